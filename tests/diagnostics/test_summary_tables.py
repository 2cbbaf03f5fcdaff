"""R-hat, ESS and the summary against R's values; labels and the prefilter as properties."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import pystanbook as ps
from pystanbook.diagnostics import array_statistics
from pystanbook.diagnostics.convergence_prefilter import passes_convergence_prefilter
from pystanbook.draws.labels import Quantities
from pystanbook.draws.selection import lookup_label
from tests.helpers import COIN_DATA, DATA_DIRECTORY, run_python

EXPECTED = json.loads((DATA_DIRECTORY / "expected.json").read_text())["variables"]
TABLE = pd.read_csv(DATA_DIRECTORY / "draws.csv")
DRAWS = {name: TABLE[name].to_numpy().reshape(4, -1) for name in EXPECTED}
REGULAR = [name for name in DRAWS if name not in ("constant", "all_chains_stuck")]


@pytest.mark.parametrize("name", REGULAR)
def test_statistics_match_r(name):
    expected = EXPECTED[name]
    assert ps.summary(DRAWS).loc[name].to_dict() == pytest.approx(
        expected["rstan_summary"], rel=1e-9
    )
    assert ps.neff_ratio(DRAWS)[name] == pytest.approx(
        expected["bayesplot"]["neff_ratio"], rel=1e-9
    )
    assert ps.rhat(DRAWS)[name] == pytest.approx(expected["bayesplot"]["rhat"], rel=1e-9)
    assert ps.ess_tail(DRAWS)[name] == pytest.approx(expected["rstan_rank"]["ess_tail"], rel=1e-9)
    assert ps.rhat(DRAWS, method="rank")[name] == pytest.approx(
        expected["rstan_rank"]["Rhat"], rel=2e-3
    )
    assert ps.ess_bulk(DRAWS)[name] == pytest.approx(expected["rstan_rank"]["ess_bulk"], rel=5e-3)
    is_varying = np.ptp(DRAWS[name], axis=1) > 0
    actual = ps.acf(DRAWS, name)
    np.testing.assert_allclose(
        actual[is_varying], np.array(expected["acf"], float)[is_varying], atol=1e-9
    )
    assert np.isnan(actual[~is_varying]).all()


@pytest.mark.parametrize("value", [0.75, 0.1, np.inf, np.nan])
def test_undefined_statistics_are_nan(value):
    draws = {"c": np.full((4, 50), value)}
    for statistic in (ps.rhat, ps.neff_ratio, ps.ess_bulk, ps.ess_tail):
        assert np.isnan(statistic(draws)["c"])


@pytest.mark.parametrize("method", ["split", "rank"])
def test_constant_chains_have_infinite_rhat(method):
    assert ps.rhat(DRAWS, "all_chains_stuck", method).item() == np.inf


def test_rhat_of_one_chain_compares_its_halves():
    stationary = np.random.default_rng(1).normal(size=(1, 1000))
    halves = stationary.reshape(2, 500)
    within, between = halves.var(axis=1, ddof=1).mean(), halves.mean(axis=1).var(ddof=1)
    assert ps.rhat({"a": stationary})["a"] == pytest.approx(np.sqrt(499 / 500 + between / within))
    widening = stationary * np.repeat([1, 5], 500)
    ranked = ps.rhat({"a": stationary, "b": widening}, method="rank")
    assert ranked["a"] < 1.05 < ranked["b"]


@pytest.mark.parametrize("x", [1, {"a": 1}, {"a": [[1, 2]], "b": [[1]]}, {"a": [["x"]]}])
def test_invalid_input_raises_data_error(x):
    with pytest.raises(ps.DataError):
        ps.summary(x)


@given(st.lists(st.integers(0, 3), max_size=3), st.sampled_from("CF"), st.booleans())
def test_every_label_selects_its_own_values(shape, order, is_complex):
    values = np.arange(6.0 * np.prod(shape)).reshape(2, 3, *shape)
    variables = {"v": values + 0.5j * values if is_complex else values}
    quantities = Quantities(variables, order)
    assert len(set(quantities.labels)) == np.prod(shape) * (1 + is_complex)
    for column, (label, series) in enumerate(quantities):
        assert np.array_equal(lookup_label(variables, label)[label], series)
        assert np.array_equal(quantities.to_array()[..., column], series)


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(100, 1500), st.booleans())
def test_prefilter_passes_nothing_that_fails_in_arviz(seed, chains, length, rounded):
    rng = np.random.default_rng(seed)
    noise = rng.standard_t(rng.choice([1, 30]), (30, chains, length))
    x = np.array([lfilter([1], [1, -rng.uniform(-0.7, 0.95)], series) for series in noise])
    x = x * rng.lognormal(0, 0.15, (30, chains, 1)) + rng.normal(0, 0.15, (30, chains, 1))
    x = x.round() if rounded else x
    with np.errstate(all="ignore"):
        passed = x[passes_convergence_prefilter(x, 1.05, 100 * chains)]
    assert not (array_statistics.compute_rank_rhat(passed) > 1.05).any()
    assert not (
        np.fmin(
            array_statistics.compute_ess_bulk(passed), array_statistics.compute_ess_tail(passed)
        )
        < 100 * chains
    ).any()


@pytest.mark.parametrize("chains", [1, 4])
def test_prefilter_passes_independent_draws(chains):
    x = np.random.default_rng(1).standard_t(3, (50, chains, 1000))
    assert passes_convergence_prefilter(x, 1.05, 100 * chains).all()


@pytest.mark.stan
def test_converged_fit_is_diagnosed_without_importing_arviz(coin_model):
    fit = f"ps.stan(ps.model_path('beta_binomial'), data={COIN_DATA}, seed=1)"
    loaded = "[m for m in sys.modules if m.startswith(('arviz', 'cmdstanpy', 'xarray'))]"
    assert (
        run_python(f"import sys, pystanbook as ps; print({fit}.diagnose().ok, {loaded})")
        == "True []\n"
    )
