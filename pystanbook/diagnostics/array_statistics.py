"""Statistics of (quantity, chain, draw) arrays. An undefined statistic is NaN."""

import functools
import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from pystanbook._util.concurrency import map_in_threads
from pystanbook.diagnostics import rank_normalization
from pystanbook.diagnostics.rank_normalization import compute_scale_reduction, split_chains
from pystanbook.draws import arviz_adapter
from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import Quantities

Statistic = Callable[[np.ndarray], np.ndarray]
MIN_DRAWS = 4  # each half of a chain needs two


def map_statistic(quantities: Quantities, statistic: Statistic) -> np.ndarray:
    """Apply `statistic` to all `quantities`, in blocks on a thread pool."""

    def compute_block(load_block: Callable[[], np.ndarray]) -> np.ndarray:
        with np.errstate(all="ignore"):
            return statistic(load_block())

    results = map_in_threads(compute_block, quantities.list_block_loaders())
    return np.concatenate(results) if results else np.empty(0)


def build_statistics_table(draws: Draws, statistic: Statistic, columns: list[str]) -> pd.DataFrame:
    """Return a row for each quantity, from a `statistic` that returns (quantity, column)."""
    quantities = draws.to_quantities()
    return pd.DataFrame(
        map_statistic(quantities, statistic).reshape(-1, len(columns)), quantities.labels, columns
    )


def is_chain_constant(values: np.ndarray) -> np.ndarray:
    """Return whether each chain is constant; (quantity, chain)."""
    return values.min(axis=2) == values.max(axis=2)


def _mask_undefined(statistic: Statistic) -> Statistic:
    """Make `statistic` NaN for quantities that are constant, non-finite or too short."""

    @functools.wraps(statistic)
    def compute_masked(values: np.ndarray) -> np.ndarray:
        value_range = np.ptp(values, axis=(1, 2))
        is_defined = np.isfinite(value_range) & (value_range > 0) & (values.shape[2] >= MIN_DRAWS)
        result = np.full(len(values), np.nan)
        if is_defined.any():
            result[is_defined] = statistic(values if is_defined.all() else values[is_defined])
        return result

    return compute_masked


@_mask_undefined
def compute_split_rhat(values: np.ndarray) -> np.ndarray:
    """Return the split R-hat. ArviZ's rejects a single chain, and takes seconds to import."""
    return np.where(
        is_chain_constant(values).all(axis=1), np.inf, compute_scale_reduction(split_chains(values))
    )


@_mask_undefined
def compute_rank_rhat(values: np.ndarray) -> np.ndarray:
    if values.shape[1] > 1:
        return np.where(
            is_chain_constant(values).all(axis=1), np.inf, arviz_adapter.compute_rank_rhat(values)
        )
    # ArviZ rejects a single chain, whereas R compares its two halves.
    return rank_normalization.compute_rank_rhat_and_scores(
        split_chains(values), np.median(values, axis=2, keepdims=True)
    )[0]


@_mask_undefined
def compute_relative_efficiency(log_lik: np.ndarray) -> np.ndarray:
    """Return the likelihood's ESS divided by the draw count, like loo's ``relative_eff``."""
    likelihood = np.exp(log_lik - log_lik.max(axis=(1, 2), keepdims=True))
    return arviz_adapter.compute_ess_mean(likelihood) / log_lik[0].size


@_mask_undefined
def compute_ess_bulk(values: np.ndarray) -> np.ndarray:
    return arviz_adapter.compute_ess_bulk(values)


@_mask_undefined
def compute_ess_tail(values: np.ndarray) -> np.ndarray:
    # Tail ESS is undefined if no draw exceeds the 95% quantile; ArviZ returns the draw count.
    has_tail = np.quantile(values, 0.95, axis=(1, 2)) < values.max(axis=(1, 2))
    return np.where(has_tail, arviz_adapter.compute_ess_tail(values), np.nan)


@_mask_undefined
def compute_n_eff(values: np.ndarray) -> np.ndarray:
    """Return rstan's ``n_eff``, which divides each autocovariance by its number of terms."""
    return compute_geyer_ess(values, np.arange(values.shape[2], 0, -1))


def compute_geyer_ess(values: np.ndarray, divisor: np.ndarray | int) -> np.ndarray:
    """Return the effective sample size by Geyer's initial monotone sequence, without splitting.

    `divisor` normalises the sum of products at each lag.
    """
    _, chain_count, chain_length = values.shape
    draw_count = chain_count * chain_length
    means = values.mean(axis=2, keepdims=True)
    # Zero-padding to twice the length makes the FFT's circular correlation a linear one.
    fft_length = _get_fast_fft_length(2 * chain_length)
    spectrum = np.fft.rfft(values - means, fft_length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = np.fft.irfft(power, fft_length)[:, :chain_length] / divisor
    within_variance = autocovariance[:, :1] * chain_length / (chain_length - 1)
    between_variance = means.var(axis=1, ddof=1) if chain_count > 1 else 0
    total_variance = autocovariance[:, :1] + between_variance
    autocorrelation = 1 - (within_variance - autocovariance) / total_variance
    autocorrelation[:, 0] = 1
    pair_sums = autocorrelation[:, 0 : chain_length - 1 : 2] + autocorrelation[:, 1::2]
    monotone_sums = np.minimum.accumulate(pair_sums[:, 1:], axis=1).clip(min=0)
    ess = draw_count / (2 * (pair_sums[:, 0] + monotone_sums.sum(axis=1)) - 1)
    max_ess = draw_count * np.log10(draw_count)
    ess = np.where((ess < 0) | (ess > max_ess), max_ess, ess)
    return np.where(is_chain_constant(values).all(axis=1), np.nan, ess)


def _get_fast_fft_length(min_length: int) -> int:
    """Return the smallest length from `min_length` that is 1, 3 or 5 times a power of two."""
    exponents = {factor: (math.ceil(min_length / factor) - 1).bit_length() for factor in (1, 3, 5)}
    return min(factor * 2**exponent for factor, exponent in exponents.items())


def compute_quantiles(values: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """Return R's default (type 7) quantiles of the pooled chains; (quantity, prob)."""
    sorted_values = np.sort(values.reshape(len(values), -1))  # faster than np.quantile's partition
    positions = probs * (sorted_values.shape[1] - 1)
    fractions = positions % 1
    low = sorted_values[:, np.floor(positions).astype(int)]
    high = sorted_values[:, np.ceil(positions).astype(int)]
    quantiles = np.where(low == high, low, low * (1 - fractions) + high * fractions)
    return np.where(np.isnan(sorted_values[:, -1:]), np.nan, quantiles)  # NaN sorts last


def compute_bfmi(energy: np.ndarray) -> np.ndarray:
    """Return E-BFMI by rstan's formula; (chain, draw) -> (chain,)."""
    if energy.shape[1] < 2:
        return np.full(len(energy), np.nan)
    with np.errstate(all="ignore"):
        return (np.diff(energy) ** 2).sum(axis=1) / energy.shape[1] / energy.var(axis=1, ddof=1)
