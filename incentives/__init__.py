"""Shapley values, scores, reputation and pay. Pure functions, no I/O."""
