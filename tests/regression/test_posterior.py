"""Posteriors with known moments, on designs unlike those of the rstanarm comparison."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pystanbook as ps
from tests.regression.monte_carlo import assert_moments
from tests.regression.quadrature import integrate_grid

pytestmark = [pytest.mark.stan, pytest.mark.filterwarnings("error::pystanbook.SamplingWarning")]
FLAT_PRIORS = {"prior": None, "prior_intercept": None}


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e10, 1), (0, 1e-30), (0, 1e30)])
def test_flat_priors_give_student_t_posterior_at_any_scale(training_data, shift, unit):
    data = training_data[:12].assign(
        y=training_data["y"] * unit + shift, year=training_data["year"] / unit
    )
    fit = ps.stan_glm("y ~ year + offset(I(0 * x))", data, **FLAT_PRIORS, prior_aux=None, seed=1)
    line = stats.linregress(training_data["year"][:12], training_data["y"][:12])
    # A flat prior on sigma leaves n - 3 degrees of freedom.
    assert_moments(fit["year"] / unit**2, line.slope, line.stderr * (10 / 7) ** 0.5)


@pytest.mark.parametrize(
    "terms", ["(z | site) + (1 | year) + (0 + z | kind)", "(1 | kind/site)", "(x || site)"]
)
def test_known_variances_give_normal_posterior(training_data, terms):
    concentrated = ps.decov(regularization=1e6, concentration=1e6, shape=1e6, scale=0.5e-6)
    priors = {"prior": ps.normal(1, 0.1), "prior_intercept": None, "prior_aux": ps.normal(4, 1e-3)}
    fit = ps.stan_glmer(
        f"y ~ x + {terms}", training_data, **priors, prior_covariance=concentrated, chains=2, seed=1
    )
    columns = [np.ones(len(training_data)), training_data["x"]]
    for level, group, term in ps.tidy(fit, effects="ran_vals").iloc[:, :3].to_numpy():
        members = training_data[group.split(":")].astype(str).agg(":".join, axis=1) == level
        columns.append(members * (1 if term == "(Intercept)" else training_data[term]))
    X, prior = np.column_stack(columns), np.r_[0, 100, np.full(len(columns) - 2, 1 / 4)]
    covariance = np.linalg.inv(X.T @ X / 16 + np.diag(prior))
    mean = covariance @ (X.T @ training_data["y"] / 16 + 100 * np.eye(len(prior))[1])
    assert_moments(fit.as_matrix()[:, : len(mean)], mean, covariance.diagonal() ** 0.5)


def test_merged_poisson_rows_give_gamma_posterior(training_data):
    fit = ps.stan_glm(
        "count ~ 0 + kind + offset(log(trials))",
        training_data,
        family="poisson",
        **FLAT_PRIORS,
        seed=1,
    )
    y, exposure = training_data.groupby("kind")[["count", "trials"]].sum().to_numpy().T
    assert_moments(np.exp(fit.as_matrix()), y / exposure, y**0.5 / exposure)


def test_merged_bernoulli_rows_give_beta_posterior(training_data):
    fit = ps.stan_glm("won ~ 0 + kind", training_data, family="binomial", **FLAT_PRIORS, seed=1)
    exact = stats.beta(
        *pd.crosstab(training_data["kind"], training_data["won"])[["yes", "no"]].to_numpy().T
    )
    assert_moments(special.expit(fit.as_matrix()), exact.mean(), exact.std())


def test_merged_negative_binomial_rows_match_quadrature(training_data):
    priors = {"prior_intercept": ps.cauchy(1, 0.1), "prior_aux": ps.normal(2, 0.5)}
    fit = ps.stan_glm("count ~ 1", training_data[:40], family="neg_binomial_2", **priors, seed=1)
    intercept, phi = np.meshgrid(np.linspace(0.5, 3.5, 200), np.linspace(0.01, 5, 200))
    counts = training_data["count"][:40].to_numpy()[:, None, None]
    log_density = stats.nbinom.logpmf(counts, phi, phi / (phi + np.exp(intercept))).sum(axis=0)
    log_density += stats.cauchy.logpdf(intercept, 1, 0.1) + stats.norm.logpdf(phi, 2, 0.5)
    assert_moments(fit.as_matrix(), *integrate_grid(log_density, intercept, phi))


def test_crossed_counts_match_importance_sampling():
    data = {
        "y": [0, 3, 1, 1, 0, 2],
        "g": list("aabbcc"),
        "h": list("uvuvuv"),
        "x": [1, 2, 0, 1, 2, 1],
    }
    priors = {"prior_intercept": ps.normal(0, 1), "prior_covariance": ps.decov(shape=3, scale=0.2)}
    fit = ps.stan_glmer("y ~ (0 + x | g) + (1 | h)", data, family="poisson", **priors, seed=1)
    rng, count = np.random.default_rng(1), 1_000_000
    intercept, sds = rng.normal(size=(count, 1)), rng.gamma(3, 0.2, (count, 2))
    g_effects = rng.normal(size=(count, 3)) * sds[:, :1]
    h_effects = rng.normal(size=(count, 2)) * sds[:, 1:]
    eta = intercept + np.repeat(g_effects, 2, axis=1) * data["x"] + np.tile(h_effects, 3)
    weights = special.softmax(eta @ data["y"] - np.exp(eta).sum(axis=1))
    assert 1 / (weights**2).sum() > 100_000  # so its error is small compared with the fit's
    values = np.hstack([intercept, g_effects, h_effects, sds**2])
    means = weights @ values
    assert_moments(fit.as_matrix(), means, (weights @ values**2 - means**2) ** 0.5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ year + I(year^2) + (year | site)", "gaussian"),
        ("y ~ x + (1 | kind/site) + (1 | year)", "gaussian"),
        ("I(y * 1e12) ~ I(1 / (z - 1.001)) + (1 | kind)", "gaussian"),
        ("I(count * 1e6) ~ x + (1 | site)", "poisson"),
        ("y ~ 0 + (1 | site)", "gaussian"),
    ],
)
def test_ill_conditioned_designs_pass_diagnostics(training_data, formula, family):
    assert ps.stan_glmer(formula, training_data, family=family, seed=1).diagnose().ok
