"""Find or install CmdStan, and build programs with it."""
