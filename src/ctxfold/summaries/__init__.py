"""Summaries by a model: what it is asked, how its answer is checked, and when it is not asked at all."""
