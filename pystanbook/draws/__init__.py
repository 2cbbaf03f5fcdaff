"""Containers, labels and selection of draws, and conversion to and from other formats."""
