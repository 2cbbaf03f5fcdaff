"""An inaccurate grid gets a warning, and the grid that the warning suggests is accurate."""

import re

import numpy as np
import pytest
from scipy import stats

from pystanbook import GridWarning, SettingsError, grid_posterior

pytestmark = pytest.mark.filterwarnings("error::pystanbook.GridWarning")


def compute_binomial_grid(values, y, n, prior_shape=1):
    return grid_posterior(
        {"pi": values},
        log_prior=stats.beta(prior_shape, prior_shape).logpdf,
        log_likelihood=lambda pi: stats.binom.logpmf(y, n, pi),
    )


def evaluate_suggested_grid(message):
    pattern = r"np\.linspace\(.*?\)|[\d.]+ \+ .*10_000|\(np\.arange.*1000"
    return eval(re.search(pattern, str(message))[0])


@pytest.mark.parametrize("y", [300_000, 302_500, 305_000])
@pytest.mark.parametrize("n", [10**6, 10**8])
def test_suggested_grid_resolves_narrow_posterior(y, n):
    y *= n // 10**6
    with pytest.warns(GridWarning, match="too coarse") as caught:
        compute_binomial_grid(np.linspace(0, 1, 101), y, n)
    refined_grid = compute_binomial_grid(evaluate_suggested_grid(caught[0].message), y, n)
    assert refined_grid.sd("pi") == pytest.approx((y / n * (1 - y / n) / n) ** 0.5, rel=0.01)


@pytest.mark.parametrize("offset", [1e-9, 1e-4, 1e-3])
def test_end_point_near_pole_warns(offset):
    with pytest.warns(GridWarning, match="midpoints") as caught:
        compute_binomial_grid(np.linspace(offset, 1 - offset, 101), 0, 10, 0.5)
    assert compute_binomial_grid(evaluate_suggested_grid(caught[0].message), 0, 10, 0.5).mean(
        "pi"
    ) == pytest.approx(1 / 22, rel=0.02)


def test_error_at_pole_suggests_accurate_grid():
    with pytest.raises(SettingsError, match="infinite at pi=0") as caught:
        compute_binomial_grid(np.linspace(0, 1, 101), 0, 10, 0.5)
    assert compute_binomial_grid(evaluate_suggested_grid(caught.value), 0, 10, 0.5).mean(
        "pi"
    ) == pytest.approx(1 / 22, rel=0.05)


@pytest.mark.parametrize(
    ("values", "likelihood", "mean"),
    [
        (np.linspace(0, 1, 1001), lambda p: p**10, 11 / 12),
        (np.linspace(0, 1, 1001), lambda p: (1 - p) ** 10, 1 / 12),
        ((np.arange(1000) + 0.5) / 1000, lambda p: p**10, 11 / 12),
        (np.linspace(0, 5, 1001), lambda rate: np.exp(-4 * rate), 1 / 4),
        (np.arange(30), stats.poisson(2).pmf, 2),
    ],
)
def test_support_bound_or_discrete_parameter_does_not_warn(values, likelihood, mean):
    grid = grid_posterior({"a": values}, prior=lambda a: 1, likelihood=likelihood)
    assert grid.mean("a") == pytest.approx(mean, rel=0.02)


@pytest.mark.parametrize(("upper", "likelihood"), [(0.7, lambda p: p**10), (1, stats.norm(3).pdf)])
def test_edge_inside_support_warns(upper, likelihood):
    with pytest.warns(GridWarning, match=f"truncates the posterior at its edge, a={upper}"):
        grid_posterior(
            {"a": np.linspace(0.3, upper, 50)}, prior=lambda a: a > 0.29, likelihood=likelihood
        )
