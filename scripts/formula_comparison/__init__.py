"""Generated formulas and frames, compared with R and lme4."""
