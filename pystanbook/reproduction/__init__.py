"""Reproduce the two readings: their fits, figures, published numbers and exercises."""
