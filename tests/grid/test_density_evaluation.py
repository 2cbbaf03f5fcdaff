"""Priors and likelihoods give the same posterior however they are written."""

import math

import numpy as np
import pytest
from scipy import stats

from pystanbook import GridWarning, SettingsError, grid_posterior

pytestmark = pytest.mark.filterwarnings("error::pystanbook.GridWarning")
Y = np.array([1.2, 0.4, 2.0, 1.6])
MU, SIGMA = np.linspace(-3, 6, 61), np.linspace(0.2, 9, 45)


def compute_log_likelihood(mu, sigma):
    return sum(stats.norm.logpdf(y, mu, sigma) for y in Y)


def compute_with_keywords(*, sigma, mu):
    return compute_log_likelihood(mu, sigma)


@pytest.mark.parametrize(
    "log_likelihood",
    [
        lambda mu, sigma: compute_log_likelihood(mu, sigma),
        lambda mu, s: compute_log_likelihood(mu, s),
        lambda s, m: compute_log_likelihood(m, s),
        lambda mu, sigma, y=Y: sum(stats.norm.logpdf(v, mu, sigma) for v in y),
        lambda **point: compute_log_likelihood(**point),
        compute_with_keywords,
        lambda *mu: compute_log_likelihood(*mu[::-1]),
        lambda mu, *rest: compute_log_likelihood(mu, *rest),
        lambda mu, sigma: -4 * np.log(sigma) - np.sum([(y - mu) ** 2 for y in Y]) / 2 / sigma**2,
        lambda mu, sigma: -4 * math.log(sigma) - np.sum((Y - mu) ** 2) / 2 / sigma**2,
    ],
)
def test_arguments_are_bound_by_name(log_likelihood):
    grid = grid_posterior(
        {"sigma": SIGMA[4:], "mu": MU},
        prior=lambda sigma: np.exp(-sigma) * (sigma > 0.99),
        log_likelihood=log_likelihood,
    )
    expected = np.exp(compute_log_likelihood(MU, SIGMA[4:, None]) - SIGMA[4:, None])
    np.testing.assert_allclose(grid.posterior, expected / expected.sum(), rtol=1e-9, atol=1e-30)


def test_misspelled_argument_is_rejected():
    with pytest.raises(SettingsError, match="prior takes a and bb, but the grid has a, b and c"):
        grid_posterior(dict.fromkeys("abc", (1, 2)), prior=lambda a, bb: 1, likelihood=lambda *_: 1)


@pytest.mark.parametrize(
    "likelihood_argument",
    [
        {"log_likelihood": lambda mu: np.sum([stats.norm.logpdf(y, mu, 1) for y in Y])},
        {"log_likelihood": lambda mu: stats.norm.logpdf(Y, mu, 1).sum()},
        {"log_likelihood": lambda mu: -2 * mu**2 + np.sum([y * mu for y in Y])},
        {"log_likelihood": lambda mu: stats.norm.logpdf(Y, mu[:, None], 1).sum(axis=1)},
        {"likelihood": lambda mu: np.prod([stats.norm.pdf(y, mu, 1) for y in Y])},
        {"likelihood": lambda mu: math.exp(-2 * (mu - 1.3) ** 2)},
        {"likelihood": lambda mu: np.exp(-2 * (mu - 1.3) ** 2) if mu > -100 else 0},
        {"likelihood": lambda mu: (w := np.exp(-2 * (mu - 1.3) ** 2)) / w.sum()},
        {"log_likelihood": lambda mu: (logs := -2 * (mu - 1.3) ** 2) - logs.max()},
    ],
)
def test_pointwise_and_vectorized_functions_agree(likelihood_argument):
    grid = grid_posterior({"mu": MU}, prior=lambda mu: 1, **likelihood_argument)
    assert (grid.mean("mu"), grid.sd("mu")) == pytest.approx((1.3, 0.5))


def test_per_observation_values_are_rejected_when_length_equals_grid_size():
    with pytest.raises(SettingsError, match="combining the observations"):
        grid_posterior(
            {"mu": np.arange(4.0)}, prior=lambda mu: 1, likelihood=lambda mu: stats.norm.pdf(Y, mu)
        )


def test_integer_grid_passes_integers_to_function():
    grid = grid_posterior(
        {"n": [3, 4, 5]}, prior=lambda n: 1, likelihood=lambda n: math.comb(n, 3), discrete="n"
    )
    assert grid.posterior == pytest.approx(np.array([1, 4, 10]) / 15)


@pytest.mark.parametrize(
    ("prior", "weights"),
    [
        (lambda pi: np.array([0.1, 0.2, 0.4, 0.3]), [1, 2, 4, 3]),
        (lambda pi: {0.4: 0.1, 0.5: 0.2, 0.6: 0.4, 0.9: 0.3}[pi], [1, 2, 4, 3]),
        (lambda pi: 0.25, [1, 1, 1, 1]),
        (lambda pi: np.array([0.33, 0.33, 0.33, 0]), [1, 1, 1, 0]),
    ],
)
def test_prior_values_that_sum_to_one_are_probabilities(prior, weights):
    pi = np.array([0.4, 0.5, 0.6, 0.9])
    grid = grid_posterior({"pi": pi}, prior=prior, likelihood=lambda pi: pi**3 * (1 - pi))
    expected = weights * pi**3 * (1 - pi)
    assert grid.posterior == pytest.approx(expected / expected.sum())


def test_integer_grid_warns_for_density_but_not_for_probabilities():
    grid = grid_posterior({"k": [1, 2, 3]}, prior=lambda k: 1 / 3, likelihood=lambda k: k**3.0)
    assert grid.posterior == pytest.approx(np.array([1, 8, 27]) / 36)
    with pytest.warns(GridWarning, match="too coarse"):
        grid_posterior(
            {"mu": range(-8, 9)}, prior=stats.norm(0, 2).pdf, likelihood=stats.norm(1, 0.1).pdf
        )
