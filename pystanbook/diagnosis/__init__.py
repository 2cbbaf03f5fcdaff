"""Finds the cause of failed convergence checks, and suggests a fix."""
