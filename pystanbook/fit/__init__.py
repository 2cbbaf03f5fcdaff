"""StanFit: what it holds, how it shows, and its file."""
