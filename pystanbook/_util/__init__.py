"""Utilities that do not depend on Stan: validation, files, console, concurrency, formatting."""
