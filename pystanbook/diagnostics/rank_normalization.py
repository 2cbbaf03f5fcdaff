"""Rank normalisation of (quantity, chain, draw) arrays, for one chain and for the prefilter."""

import functools
from statistics import NormalDist

import numpy as np


def split_chains(values: np.ndarray) -> np.ndarray:
    """Split each chain into halves, dropping the middle draw if the length is odd."""
    half = values.shape[2] // 2
    return np.concatenate([values[..., :half], values[..., -half:]], axis=1)


def compute_scale_reduction(values: np.ndarray) -> np.ndarray:
    """Return R-hat without splitting or ranking."""
    chain_length = values.shape[2]
    ratio = values.mean(axis=2).var(axis=1, ddof=1) / values.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(ratio + (chain_length - 1) / chain_length)


def compute_rank_rhat_and_scores(
    split: np.ndarray, median: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximum of bulk and folded R-hat, and the bulk normal scores, of `split`."""
    bulk, folded = _compute_normal_scores(split), _compute_normal_scores(abs(split - median))
    return np.fmax(compute_scale_reduction(bulk), compute_scale_reduction(folded)), bulk


@functools.lru_cache(maxsize=1)
def _build_score_table(size: int) -> np.ndarray:
    """Return the normal scores of the ranks 1, 1.5, 2, ..., `size`."""
    probabilities = (np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    return np.fromiter(map(NormalDist().inv_cdf, probabilities.tolist()), float)


def _compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Replace each value with the normal score of its rank among the pooled chains."""
    pooled = values.reshape(len(values), -1)
    order = pooled.argsort()
    ranks = np.arange(pooled.shape[1], dtype=np.int32)
    is_tie_boundary = (
        np.diff(np.take_along_axis(pooled, order, 1), prepend=np.nan, append=np.nan) != 0
    )
    # Ties share the mean of their first and last rank.
    tie_starts = ranks * is_tie_boundary[:, :-1]
    reversed_tie_ends = ranks * is_tie_boundary[:, :0:-1]
    first_ranks = np.maximum.accumulate(tie_starts, axis=1)
    last_ranks = ranks[-1] - np.maximum.accumulate(reversed_tie_ends, axis=1)[:, ::-1]
    scores = np.empty_like(pooled)
    np.put_along_axis(scores, order, _build_score_table(len(ranks))[first_ranks + last_ranks], 1)
    return scores.reshape(values.shape)
