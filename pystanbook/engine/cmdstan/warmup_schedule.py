"""The schedule of the metric "auto": a chain's next run, given its last stage. It reads no clock.

Short stages with shallow trees follow one another until the chain has reached the typical set.
If the metric then makes the posterior nearly a standard normal, the final run follows. Otherwise
one long stage comes first. Stan's own adaptation takes over where the estimate is poor, and where
a very fast program would get only a diagonal.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pystanbook.engine.cmdstan.metric_estimation import estimate_metric
from pystanbook.settings import SamplingSettings

MIN_WARMUP = 150  # with less, Stan's own adaptation takes all of it
# (iterations, maximum tree depth)
_SHORT_STAGES = ((24, 4), (20, 5), (24, 5), (32, 6), (40, 7), (40, 8), (40, 8), (40, 8))
_TRANSIENT_STAGE_ITERATIONS = 40
_SHORT_FALLBACK_ITERATIONS = 500  # or half of `warmup`, if that is more
_LONG_STAGE_ITERATIONS = (200, 1000)  # the limits of a fifth of `warmup`
_MIN_STAGE_ITERATIONS = 40
_FINAL_ITERATIONS = 50  # as in Stan, whose short last window gives a cautious step size
_NORMAL_FINAL_ITERATIONS = 100  # a nearly normal posterior needs no such caution
# Stan shrinks the step size toward 10 times the initial one, and about 1 suits a good metric.
_INITIAL_STEP_SIZE = 0.1

# Limits of the Fisher divergence per dimension.
_NORMAL_DIVERGENCE = 0.15
_SETTLED_DIVERGENCE = 1
_POOR_DIVERGENCE = 10
_TRANSIENT_DIVERGENCE = 1e4
_MAX_SETTLING_STAGES = 6  # after these, a divergence above _SETTLED_DIVERGENCE is the posterior's
_MIN_DRAWS_PER_DIMENSION = 1.5  # to judge a dense metric
_MAX_SATURATED_FRACTION = 0.2  # of trees that reach the maximum depth
_FAST_RUN_COST = 1.5e8  # nanoseconds; about 8 process starts
_MIN_EXPLORED_FRACTION = 0.1  # the variance of the draws over the estimated one


class RunKind(Enum):
    SHORT_STAGE = auto()
    LONG_STAGE = auto()
    FINAL = auto()  # makes the kept draws


@dataclass(frozen=True)
class RunPlan:
    kind: RunKind
    warmup: int  # all iterations of a stage, or those of a final run before its kept draws
    max_treedepth: int
    step_size: float | None  # the initial one; None for Stan's default
    inverse_metric: np.ndarray | None = None  # None for the unit metric
    # The first iterations, from which Stan estimates a diagonal metric; None for its own windows.
    metric_window: int | None = 0

    @property
    def is_stage(self) -> bool:
        return self.kind is not RunKind.FINAL


class StageDraws(NamedTuple):
    """The iterations of a stage, along the first axis."""

    positions: np.ndarray  # unconstrained
    gradients: np.ndarray  # of the negative log density
    step_sizes: np.ndarray
    tree_depths: np.ndarray
    leapfrog_counts: np.ndarray

    @property
    def dimension(self) -> int:
        return self.positions.shape[1]

    @property
    def spans_all_dimensions(self) -> bool:
        return len(self.positions) >= _MIN_DRAWS_PER_DIMENSION * self.dimension


class WarmupSchedule:
    """Plans the runs of one chain, within `settings.warmup` iterations in all."""

    def __init__(self, settings: SamplingSettings, data_bytes: int) -> None:
        self._settings = settings
        self._data_bytes = data_bytes
        self.stage_count = 0  # finished ones
        self.remaining_warmup = settings.warmup
        self.plan = self._plan_short_stage(None, settings.control.get("stepsize"))

    def fall_back(self) -> None:
        """Give the rest of the warmup to Stan's own adaptation."""
        self.plan = self._plan_fallback()

    def finish_stage(self, draws: StageDraws) -> None:
        """Replace `plan`, a stage that gave `draws`, by the next run."""
        self.stage_count += 1
        self.remaining_warmup -= self.plan.warmup
        # The first iterations still show the previous stage's metric, or the initial point.
        discarded_fraction = 0.5 if self.stage_count == 1 else 0.3
        discarded_count = min(int(discarded_fraction * self.plan.warmup), 20)
        self.plan = self._plan_next_run(StageDraws(*(rows[discarded_count:] for rows in draws)))

    def _plan_next_run(self, draws: StageDraws) -> RunPlan:
        variances = _get_variances(self.plan.inverse_metric, draws.dimension)
        min_gain = self._compute_min_dense_gain(draws)
        metric, divergence = estimate_metric(draws.positions, draws.gradients, variances, min_gain)
        if self.plan.kind is RunKind.LONG_STAGE:
            if divergence < _POOR_DIVERGENCE:
                return self._plan_final_run(metric, divergence)
            return self._plan_fallback()

        available_count = self.remaining_warmup - _FINAL_ITERATIONS
        can_add_stage = available_count >= _MIN_STAGE_ITERATIONS
        can_add_short_stage = can_add_stage and self.stage_count < len(_SHORT_STAGES)
        if not divergence < _TRANSIENT_DIVERGENCE:
            # The gradients changed by orders of magnitude, so they say little about the posterior.
            if not can_add_short_stage:
                return self._plan_fallback()
            step_size = float(np.median(draws.step_sizes))
            plan = self._plan_short_stage(self.plan.inverse_metric, step_size)
            return replace(plan, warmup=_TRANSIENT_STAGE_ITERATIONS)

        is_settled = self.stage_count > 1 and self._is_settled(draws, divergence)
        if is_settled and draws.spans_all_dimensions and divergence < _NORMAL_DIVERGENCE:
            return self._plan_final_run(metric, divergence)
        if self._is_fast(draws) and self._stays_diagonal(draws, metric, divergence):
            return self._plan_short_fallback(metric)  # more stages would cost more than they gain
        if can_add_short_stage and not is_settled:
            return self._plan_short_stage(metric, _INITIAL_STEP_SIZE)
        if not can_add_stage:
            return self._plan_final_run(metric, divergence)
        iterations = int(np.clip(self._settings.warmup // 5, *_LONG_STAGE_ITERATIONS))
        return self._plan_full_depth(RunKind.LONG_STAGE, min(iterations, available_count), metric)

    def _compute_min_dense_gain(self, draws: StageDraws) -> float:
        """Return a dense step's relative cost, with a margin since few draws overstate the gain."""
        gradient_cost = _predict_gradient_cost(draws.dimension, self._data_bytes)
        cost_ratio = 1 + _predict_dense_cost(draws.dimension) / gradient_cost
        if self.plan.kind is RunKind.LONG_STAGE:
            return 1.2 * cost_ratio
        if self.stage_count > 1 or draws.spans_all_dimensions:
            return 1.5 * cost_ratio
        return 3 * cost_ratio

    def _is_fast(self, draws: StageDraws) -> bool:
        gradient_count = self._settings.iter * float(draws.leapfrog_counts.mean())
        gradient_cost = _predict_gradient_cost(draws.dimension, self._data_bytes)
        return gradient_count * gradient_cost < _FAST_RUN_COST

    def _stays_diagonal(self, draws: StageDraws, metric: np.ndarray, divergence: float) -> bool:
        """Return whether more stages would be unlikely to find a correlation."""
        is_conclusive = self.stage_count > 1 and draws.spans_all_dimensions
        max_divergence = _POOR_DIVERGENCE if is_conclusive else _SETTLED_DIVERGENCE
        if metric.ndim == 2 or divergence >= max_divergence:
            return False
        return bool((draws.positions.var(axis=0) > _MIN_EXPLORED_FRACTION * metric).all())

    def _is_settled(self, draws: StageDraws, divergence: float) -> bool:
        """Return whether another short stage would hardly improve the metric."""
        if np.mean(draws.tree_depths >= self.plan.max_treedepth) > _MAX_SATURATED_FRACTION:
            return False
        is_early = self.stage_count < _MAX_SETTLING_STAGES
        return divergence < (_SETTLED_DIVERGENCE if is_early else _POOR_DIVERGENCE)

    def _plan_short_stage(self, metric: np.ndarray | None, step_size: float | None) -> RunPlan:
        iterations, max_treedepth = _SHORT_STAGES[self.stage_count]
        max_treedepth = min(max_treedepth, self._settings.max_treedepth)
        return RunPlan(RunKind.SHORT_STAGE, iterations, max_treedepth, step_size, metric)

    def _plan_final_run(self, metric: np.ndarray, divergence: float) -> RunPlan:
        is_normal = divergence < _NORMAL_DIVERGENCE
        iterations = _NORMAL_FINAL_ITERATIONS if is_normal else _FINAL_ITERATIONS
        return self._plan_full_depth(RunKind.FINAL, iterations, metric)

    def _plan_short_fallback(self, variances: np.ndarray) -> RunPlan:
        iterations = max(_SHORT_FALLBACK_ITERATIONS, self._settings.warmup // 2)
        plan = self._plan_full_depth(RunKind.FINAL, iterations, variances)
        return replace(plan, metric_window=plan.warmup - _FINAL_ITERATIONS)

    def _plan_full_depth(self, kind: RunKind, iterations: int, metric: np.ndarray) -> RunPlan:
        iterations = min(iterations, self.remaining_warmup)
        return RunPlan(kind, iterations, self._settings.max_treedepth, _INITIAL_STEP_SIZE, metric)

    def _plan_fallback(self) -> RunPlan:
        settings = self._settings
        step_size = settings.control.get("stepsize")
        return RunPlan(
            RunKind.FINAL,
            self.remaining_warmup,
            settings.max_treedepth,
            step_size,
            metric_window=None,
        )


def _get_variances(inverse_metric: np.ndarray | None, dimension: int) -> np.ndarray:
    if inverse_metric is None:
        return np.ones(dimension)
    return inverse_metric if inverse_metric.ndim == 1 else inverse_metric.diagonal()


def _predict_gradient_cost(dimension: int, data_bytes: int) -> float:
    """Return a low guess of a leapfrog step's nanoseconds, so that we err toward a diagonal."""
    return 2000 + 50 * dimension + 2 * data_bytes


def _predict_dense_cost(dimension: int) -> float:
    """Return the nanoseconds that a dense metric adds: products, and part of a factorization."""
    return 2 * dimension**2 + dimension**3 / 100
