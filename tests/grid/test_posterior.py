"""Grid approximation, against exact posteriors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pystanbook import GridWarning, SettingsError, grid_posterior
from pystanbook.reproduction import example_models
from tests.helpers import run_python

pytestmark = pytest.mark.filterwarnings("error::pystanbook.GridWarning")


def compute_beta_binomial_grid(values):
    return grid_posterior(
        {"pi": values},
        prior=lambda p: stats.beta.pdf(p, 2, 2),
        likelihood=lambda p: stats.binom.pmf(9, 10, p),
    )


def test_six_point_table_matches_book():
    table = compute_beta_binomial_grid(np.linspace(0, 1, 6)).table()
    assert list(table) == ["pi", "prior", "likelihood", "unnormalized", "posterior"]
    assert round(table["unnormalized"].sum(), 3) == 0.318
    assert table["posterior"].round(2).tolist() == [0, 0, 0.01, 0.18, 0.81, 0]


def test_sample_is_reproducible_and_follows_posterior():
    grid = compute_beta_binomial_grid(np.linspace(0, 1, 6))
    draws = grid.sample(10_000, seed=1)["pi"]
    assert np.array_equal(draws, grid.sample(10_000, seed=1)["pi"])
    proportions, p = (draws[:, None] == grid.grid["pi"]).mean(axis=0), grid.posterior
    assert (abs(proportions - p) <= 4.5 * np.sqrt(p * (1 - p) / 10_000)).all()


def test_log_likelihood_of_100_000_observations_does_not_underflow():
    y = np.random.default_rng(1).normal(3, 1, 100_000)
    grid = grid_posterior(
        {"mu": np.linspace(2.97, 3.03, 61)},
        prior=lambda mu: 1,
        log_likelihood=lambda mu: stats.norm.logpdf(y, mu[:, None]).sum(axis=1),
    )
    assert (grid.mean("mu"), grid.sd("mu")) == pytest.approx((y.mean(), 100_000**-0.5))


@given(st.floats(0.5, 3), st.booleans())
def test_mean_is_invariant_to_grid_spacing(power, is_descending):
    values = np.linspace(0, 1, 2001) ** power
    assert compute_beta_binomial_grid(values[::-1] if is_descending else values).mean(
        "pi"
    ) == pytest.approx(11 / 14, 1e-4)


def test_two_parameters_match_quadrature():
    grid = example_models.compute_eight_schools_grid()
    moments = grid.mean("mu"), grid.sd("mu"), grid.mean("sigma")
    assert moments == pytest.approx((7.837, 4.676, 4.750), abs=2e-3)
    assert grid.marginal("sigma").argmax() == 0


def test_discrete_parameter_is_not_weighted_by_spacing():
    flat = {"prior": lambda k: 1, "likelihood": lambda k: 1}
    assert grid_posterior({"k": [1, 2, 9]}, discrete="k", **flat).mean("k") == pytest.approx(4)


def test_only_truncating_edge_warns():
    with pytest.warns(GridWarning, match="pi=0.7"):
        compute_beta_binomial_grid(np.linspace(0, 0.7, 50))
    mode_at_bound = grid_posterior(
        {"pi": np.linspace(0, 1, 50)},
        log_prior=stats.beta(1, 1).logpdf,
        log_likelihood=lambda pi: stats.binom.logpmf(10, 10, pi),
    )
    assert mode_at_bound.posterior.argmax() == 49


@pytest.mark.parametrize(
    ("grid", "prior", "message_pattern"),
    [
        ({"a": [0, 1]}, lambda a: 0 * a, "zero everywhere"),
        ({"a": [0, 1]}, lambda a: 1 / a, "infinite at a=0"),
        ({"a": [1, 2], "b": [-1, 1]}, lambda a, b: a * np.sqrt(b), "NaN.* at a=1, b=-1"),
        ({"a": [0, 1]}, lambda a: np.ones(3), "shape"),
        ({"a": [0, 2, 1]}, lambda a: 1, "in order"),
        (dict.fromkeys("abc", range(1000)), lambda *_: 1, "limit of 50,000,000"),
    ],
)
def test_invalid_grid_error_names_point_or_limit(grid, prior, message_pattern):
    with pytest.raises(SettingsError, match=message_pattern):
        grid_posterior(grid, prior=prior, likelihood=lambda *_: 1)


def test_import_is_lazy_and_grid_imports_only_numpy(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTANBOOK_CACHE", str(tmp_path / "cache"))
    print_modules = "print(*{'numpy', 'scipy', 'pandas', 'arviz', 'matplotlib'} & set(sys.modules))"
    output = run_python(
        f"import sys, pystanbook; {print_modules}; pystanbook.grid_posterior; {print_modules}"
    )
    assert (output, list(tmp_path.iterdir())) == ("\nnumpy\n", [])
