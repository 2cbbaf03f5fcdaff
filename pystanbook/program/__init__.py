"""Stan programs and their data, checked before anything runs."""
