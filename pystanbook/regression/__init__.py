"""Regression by formula, as in rstanarm: a layer over fixed Stan programs."""
