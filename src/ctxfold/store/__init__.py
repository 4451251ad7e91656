"""Where decisions, bills and removed text are kept."""
