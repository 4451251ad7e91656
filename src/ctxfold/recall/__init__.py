"""Giving back what was removed."""
