"""Deciding what a request loses, and writing what stands in for it. Nothing here does I/O."""
