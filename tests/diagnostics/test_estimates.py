"""Estimates and intervals, against distributions whose values are known."""

import numpy as np
import pytest
from scipy import stats

import pystanbook as ps

PROBABILITIES = np.random.default_rng(1).permutation((np.arange(20_000) + 0.5) / 20_000)
DRAWS = {
    "a": stats.norm.ppf(PROBABILITIES, 3, 2),
    "b": stats.cauchy.ppf(PROBABILITIES),
    "lp__": PROBABILITIES,
}


def test_tidy_and_posterior_interval_match_exact_quantiles():
    table = ps.tidy(DRAWS, conf_int=True, conf_level=0.5).set_index("term")
    expected = [[3, 2, 3 - 1.349, 3 + 1.349], [0, 1.4826, -1, 1]]
    np.testing.assert_allclose(table, expected, atol=1e-3)
    assert list(ps.tidy(DRAWS, "lp__")) == ["term", "estimate", "std_error"]
    interval = ps.posterior_interval(DRAWS, 0.5)
    assert list(interval) == ["25%", "75%"] and np.array_equal(interval, table.iloc[:, 2:])


def test_monitor_has_the_rank_statistics():
    chain = {name: values[None] for name, values in DRAWS.items()}
    table = ps.monitor(chain)
    assert list(table["Rhat"]) == list(ps.rhat(chain, method="rank"))
    assert list(table["Tail_ESS"]) == list(ps.ess_tail(chain))
    assert table.loc["a", "Q95"] == pytest.approx(stats.norm.ppf(0.95, 3, 2), abs=2e-3)


@pytest.mark.parametrize(
    ("distribution", "mode"),
    [
        (stats.beta(18, 92), 17 / 108),
        (stats.cauchy(1e9, 1e3), 1e9),
        (stats.expon(0, 1e-20), 0),
        (stats.poisson(3.5), 3),
    ],
)
def test_sample_mode_matches_exact_mode(distribution, mode):
    # Smoothing moves a skewed peak by a small fraction of the interquartile range.
    spread = distribution.ppf(0.75) - distribution.ppf(0.25)
    assert ps.sample_mode(distribution.ppf(PROBABILITIES)) == pytest.approx(mode, abs=0.03 * spread)


def test_grid_posterior_reports_exact_quantiles_and_mean():
    axes = {"k": [4, 3, 2, 1]}
    grid = ps.grid_posterior(axes, prior=lambda k: k / 10, likelihood=lambda k: k > 1)
    assert grid.quantile("k", [0, 2 / 9, 0.23, 5 / 9, 0.56, 1]).tolist() == [2, 2, 3, 3, 4, 4]
    assert grid.quantile("k", 0.5) == 3
    assert str(grid).splitlines()[-1].split()[:2] == ["k", f"{29 / 9:.2f}"]
    assert ps.summary(grid.sample(1000, seed=1)).loc["k", "50%"] == 3
