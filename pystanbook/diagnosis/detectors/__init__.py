"""One module for each cause of sampling problems that `diagnose` can detect."""
