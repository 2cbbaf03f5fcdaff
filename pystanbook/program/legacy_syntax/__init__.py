"""Rewrite programs from before Stan 2.33 in current syntax, preserving their semantics."""
