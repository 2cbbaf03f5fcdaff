"""A regression keeps a quick run only if it passes every check."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pystanbook as ps
from pystanbook.regression import pipeline
from pystanbook.regression.sampler_settings import build_quick_settings, build_settings
from tests.helpers import call_ignoring_warnings

pytestmark = pytest.mark.stan


def test_default_fit_has_short_warmup_and_rstanarms_draw_count(linear_fit):
    assert linear_fit.as_array().shape[:2] == (1000, 4)
    assert "iter=1250, warmup=250" in str(linear_fit)
    assert linear_fit.diagnose().ok


def test_quick_run_that_fails_a_check_is_replaced(training_data):
    options = {"thin": 20, "seed": 1}  # 50 draws in a chain fail the check of the ESS
    with pytest.warns(ps.SamplingWarning) as caught:
        fit = ps.stan_glm("y ~ x", training_data, **options)
    with pytest.warns(ps.SamplingWarning):
        expected = ps.stan_glm("y ~ x", training_data, adapt_delta=0.95, warmup=1000, **options)
    assert len(caught) == 1 and "iter=2000, warmup=1000" in str(fit)
    np.testing.assert_array_equal(fit.as_array(), expected.as_array())


def test_replaced_run_gives_no_warning(training_data, monkeypatch, recwarn):
    def build_divergent_settings(specification, settings):
        return replace(settings, warmup=0, iter=1000, control={"stepsize": 100})

    monkeypatch.setattr(pipeline.sampler_settings, "build_quick_settings", build_divergent_settings)
    fit = ps.stan_glm("y ~ x", training_data, seed=1)
    assert fit.get_num_divergent() == 0 and not recwarn.list


@pytest.mark.parametrize(
    ("options", "warmup", "adapt_delta"),
    [
        ({"adapt_delta": 0.9}, 1000, 0.9),
        ({"warmup": 700}, 700, 0.95),
        ({"control": {"max_treedepth": 12}}, 1000, 0.95),
        ({"save_warmup": True}, 1000, 0.95),
        ({"iter": 900}, 450, 0.95),
        ({"prior": ps.hs(global_scale=1, slab_scale=50)}, 1000, 0.95),
    ],
)
def test_explicit_tuning_gives_a_single_run(
    training_data, monkeypatch, options, warmup, adapt_delta
):
    runs, run_sampler = [], pipeline.sampling.run_sampler

    def record_run(program, data, settings):
        runs.append((settings.warmup, settings.adapt_delta))
        return run_sampler(program, data, settings)

    monkeypatch.setattr(pipeline.sampling, "run_sampler", record_run)
    call_ignoring_warnings(ps.stan_glm, "y ~ x", training_data, chains=1, seed=1, **options)
    assert runs == [(warmup, adapt_delta)]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(iterations=st.integers(1000, 10**6), thin=st.integers(1, 1000))
def test_quick_settings_keep_the_draw_count_and_seed(linear_fit, iterations, thin):
    options = {"iter": iterations, "thin": thin}
    specification = replace(linear_fit.specification, sampling_options=options)
    full = build_settings(specification, linear_fit.record.program)
    quick = build_quick_settings(specification, full)
    assert (quick.draws_per_chain, quick.seed) == (full.draws_per_chain, full.seed)
    assert quick.warmup < full.warmup
