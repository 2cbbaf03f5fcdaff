"""Plots that return Matplotlib axes and neither show nor save."""
