"""A conservative test that passes clearly converged quantities, so ArviZ checks only the rest.

ArviZ takes seconds to import, and milliseconds for each quantity. This test is vectorised, and
its statistics are never reported.
"""

import numpy as np

from pystanbook.diagnostics import array_statistics, rank_normalization

# ArviZ's sum of autocorrelations includes one more lag, so the thresholds need a margin.
_ESS_MARGIN = 1.2
_RHAT_MARGIN = 0.01
_MIN_CHAIN_LENGTH = 100


def passes_convergence_prefilter(values: np.ndarray, max_rhat: float, min_ess: float) -> np.ndarray:
    """Return whether R-hat and both ESS pass with a margin; `values` is (quantity, chain, draw)."""
    if values.shape[2] < _MIN_CHAIN_LENGTH:
        return np.zeros(len(values), bool)
    split = rank_normalization.split_chains(values)
    quantiles = array_statistics.compute_quantiles(values, np.array([0.05, 0.5, 0.95]))
    lower, median, upper = quantiles.T[..., None, None]
    rhat, scores = rank_normalization.compute_rank_rhat_and_scores(split, median)
    bulk_and_tails = (scores, (split <= lower).astype(float), (split <= upper).astype(float))
    ess = [array_statistics.compute_geyer_ess(series, split.shape[2]) for series in bulk_and_tails]
    return (rhat < max_rhat - _RHAT_MARGIN) & (np.min(ess, axis=0) > _ESS_MARGIN * min_ess)
