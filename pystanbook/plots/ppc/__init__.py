"""Posterior predictive checks: the data `y`, of shape (N,), beside `yrep`, of shape (draws, N)."""
