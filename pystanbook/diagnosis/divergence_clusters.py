"""Finds the quantities whose divergent draws are concentrated in one tail."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pystanbook._util.formatting import format_significant_digits
from pystanbook.diagnosis.context import compute_fractional_ranks

_MIN_RANK_SHIFT = 0.2  # of the divergent draws' mean fractional rank, from 0.5
_FALSE_POSITIVE_RATE = 0.01  # over all quantities, if divergences occur at random


class DivergenceCluster(NamedTuple):
    label: str
    side: str  # "small" or "large"
    median_divergent: float
    median: float

    def __str__(self) -> str:
        return (
            f"The divergences cluster at {self.side} {self.label} (median "
            f"{format_significant_digits(self.median_divergent)}, against "
            f"{format_significant_digits(self.median)} overall)."
        )


def find_divergence_clusters(
    element_draws: Mapping[str, np.ndarray], divergent: np.ndarray
) -> list[DivergenceCluster]:
    """Return the clusters that a Bonferroni-corrected rank test finds, the strongest first."""
    is_divergent = divergent.ravel()
    if is_divergent.all() or not is_divergent.any():
        return []
    critical_z = -NormalDist().inv_cdf(_FALSE_POSITIVE_RATE / 2 / max(len(element_draws), 1))
    clusters = []
    for label, chains in element_draws.items():
        values = chains.ravel()
        # A stuck chain repeats one point, which counts as one observation.
        point_count = len(np.unique(values[is_divergent]))
        shift = compute_fractional_ranks(values)[is_divergent].mean() - 0.5
        # A uniform rank has variance 1/12.
        if abs(shift) > max(_MIN_RANK_SHIFT, critical_z / np.sqrt(12 * point_count)):
            side = "small" if shift < 0 else "large"
            medians = np.median(values[is_divergent]), np.median(values)
            clusters.append((-abs(shift), DivergenceCluster(label, side, *medians)))
    return [cluster for _, cluster in sorted(clusters)]
