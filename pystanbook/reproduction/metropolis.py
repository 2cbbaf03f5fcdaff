"""Poorly tuned Metropolis samplers for Beta(11, 3), in place of the chapter's hypothetical chains.

Each is a valid sampler of that posterior, and returns ``{"pi": (chain, draw) array}``.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

_CHAIN_LENGTH = 5000


def _sample_chain(
    initial_value: float,
    propose: Callable[[float], float],
    exponents: tuple[int, int],
    rng: np.random.Generator,
) -> list[float]:
    """Accept proposals by the ratio of the weights pi**exponents[0] * (1 - pi)**exponents[1]."""

    def compute_log_weight(pi: float) -> float:
        if not 0 < pi < 1:
            return -math.inf
        return exponents[0] * math.log(pi) + exponents[1] * math.log1p(-pi)

    draws = [initial_value]
    for log_uniform in -rng.exponential(size=_CHAIN_LENGTH - 1):
        current = draws[-1]
        proposal = propose(current)
        is_accepted = log_uniform < compute_log_weight(proposal) - compute_log_weight(current)
        draws.append(proposal if is_accepted else current)
    return draws


def sample_random_walk(
    initial_values: Sequence[float], step_size: float, seed: int
) -> dict[str, np.ndarray]:
    """Run a chain from each initial value. They mix slowly if `step_size` is far below 0.106."""
    rng = np.random.default_rng(seed)
    chains = [
        _sample_chain(initial_value, lambda pi: rng.normal(pi, step_size), (10, 2), rng)
        for initial_value in initial_values
    ]
    return {"pi": np.array(chains)}


def sample_independence_chain(seed: int) -> dict[str, np.ndarray]:
    """Propose from Beta(30, 3), so that the chain rarely enters the left tail, and sticks there."""
    rng = np.random.default_rng(seed)
    exponents = (11 - 30, 3 - 3)  # of the posterior density divided by the proposal density
    return {"pi": np.array([_sample_chain(0.85, lambda pi: rng.beta(30, 3), exponents, rng)])}
