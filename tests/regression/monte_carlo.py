"""Monte Carlo standard errors, and comparisons of draws with exact moments."""

import numpy as np

import pystanbook as ps

Z_LIMIT = 4.5  # standard errors: of about 2,000 comparisons, 1 in 70 runs would have one beyond


def compute_mean_mcse(draws):
    """Return the standard error of each column's mean; `draws` is (4 chains * draws, columns)."""
    chains = np.asarray(draws, float).reshape(4, -1, draws.shape[1])
    return ps.summary({"values": chains})["se_mean"].to_numpy()


def compute_sd_mcse(draws):
    """Return the standard error of each column's sd, by the delta method."""
    return compute_mean_mcse((draws - draws.mean(axis=0)) ** 2) / (2 * draws.std(axis=0))


def assert_moments(draws, mean, sd):
    draws = np.asarray(draws).reshape(len(draws), -1)
    assert (abs(draws.mean(axis=0) - mean) < Z_LIMIT * compute_mean_mcse(draws)).all()
    assert (abs(draws.std(axis=0) - sd) < Z_LIMIT * compute_sd_mcse(draws)).all()
