"""The schedule of the metric "auto", on simulated stages."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pystanbook.engine.cmdstan.warmup_schedule import MIN_WARMUP, StageDraws, WarmupSchedule
from pystanbook.settings import SamplingSettings


def list_plans(warmup, gradient_noise, *, is_saturated=False, max_treedepth=10):
    """Return every run for a slow program, whose gradients are a standard normal's plus noise."""
    settings = SamplingSettings(
        seed=1,
        algorithm="NUTS",
        chain_ids=[1],
        iter=warmup + 1000,
        warmup=warmup,
        thin=1,
        control={"metric": "auto", "max_treedepth": max_treedepth},
        save_warmup=False,
    )
    schedule = WarmupSchedule(settings, data_bytes=10**6)
    rng = np.random.default_rng(warmup)
    plans = [schedule.plan]
    while schedule.plan.is_stage:
        positions, noise = rng.normal(size=(2, schedule.plan.warmup, 3))
        step_sizes = np.ones(len(positions))
        depths = np.full(len(positions), schedule.plan.max_treedepth if is_saturated else 2)
        gradients = positions + gradient_noise * noise
        schedule.finish_stage(StageDraws(positions, gradients, step_sizes, depths, 2**depths - 1))
        plans.append(schedule.plan)
    return plans


@given(
    st.integers(MIN_WARMUP, 500) | st.integers(MIN_WARMUP, 10**6),
    st.sampled_from([0, 1, 3, 30, 1e9, np.nan]),
    st.booleans(),
    st.integers(1, 12),
)
def test_runs_stay_within_warmup_and_tree_depth(warmup, noise, is_saturated, max_treedepth):
    plans = list_plans(warmup, noise, is_saturated=is_saturated, max_treedepth=max_treedepth)
    assert sum(plan.warmup for plan in plans) <= warmup
    assert max(plan.max_treedepth for plan in plans) == plans[-1].max_treedepth == max_treedepth
    assert plans[-1].warmup >= 50  # Stan's own last window


def test_normal_posterior_needs_a_fraction_of_the_warmup():
    plans = list_plans(1000, 0)
    assert sum(plan.warmup for plan in plans) < 400
    np.testing.assert_allclose(plans[-1].inverse_metric, np.ones(3))


def test_poor_estimate_gives_the_rest_of_the_warmup_to_stan():
    for gradient_noise in (30, 1e9, np.nan):
        plans = list_plans(1000, gradient_noise)
        assert sum(plan.warmup for plan in plans) == 1000
        assert plans[-1].inverse_metric is None and plans[-1].metric_window is None
