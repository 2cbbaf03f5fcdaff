"""Statistics of draws: R-hat, effective sample size, summaries, densities and PSIS-LOO."""
