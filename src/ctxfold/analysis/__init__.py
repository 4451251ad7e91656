"""Logs that agents wrote: reading them, seeing where their tokens go, and replaying them under a policy."""
