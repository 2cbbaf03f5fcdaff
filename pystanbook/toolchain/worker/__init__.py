"""The subprocess that installs, builds and runs programs, and its client."""
