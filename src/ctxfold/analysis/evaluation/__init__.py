"""What folding saves, whether the model can still tell what happened, and whether it still finishes its work."""
