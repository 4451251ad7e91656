"""Sizes: tokens, media, model limits, and the correction that bills give them."""
