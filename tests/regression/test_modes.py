"""Priors far from the data: posteriors against quadrature, and the warnings."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import pystanbook as ps
from pystanbook.regression.families import FAMILIES
from pystanbook.regression.preconditioner import mode_search, normal_approximation
from pystanbook.regression.preconditioner.group_effects_matrix import GroupEffectsMatrix
from pystanbook.regression.preconditioner.regression_problem import RegressionProblem
from pystanbook.regression.prior_scaling import ModelPriors, ScaledPrior
from scripts.check_prior_conflicts import (
    Z_LIMIT,
    Case,
    compute_z_scores,
    fit_case,
    generate_case,
    integrate_posterior,
)
from tests.regression import quadrature
from tests.regression.monte_carlo import assert_moments
from tests.regression.quadrature import generate_normal

pytestmark = [
    pytest.mark.stan,
    pytest.mark.filterwarnings("error::pystanbook.SamplingWarning"),
    pytest.mark.filterwarnings("ignore::pystanbook.PriorWarning"),
]


def stack_draws(*draws):
    return np.column_stack([np.asarray(values).ravel() for values in draws])


def test_default_priors_without_intercept_give_dominant_mode():
    y, X = generate_normal(90, 37, 0.35), np.tile(np.eye(3), (30, 1))
    scale = 2.5 * y.std(ddof=1) / X.std(axis=0, ddof=1)
    expected = integrate_posterior(Case(X, y, np.zeros(3), scale, has_intercept=False))
    with pytest.warns(ps.PriorWarning, match=r"f. has the prior normal.* at 3[67]\.\d+ .* prior="):
        fit = ps.stan_glm("y ~ 0 + f", {"y": y, "f": list("abc") * 30}, seed=1)
    assert expected.means[-1] > 20
    assert_moments(fit.as_matrix(), expected.means, expected.sds)


@pytest.mark.parametrize("offset", [0, 1000])
def test_distant_intercept_prior_gives_dominant_mode(offset):
    y = generate_normal(200, 170, 10)
    expected = integrate_posterior(Case(np.ones((200, 1)), y, np.zeros(1), np.full(1, 5), True))
    data = {"y": y + offset, "o": np.full(200, offset)}
    with pytest.warns(ps.PriorWarning, match="conflict") as caught:
        fit = ps.stan_glm("y ~ 1 + offset(o)", data, prior_intercept=ps.normal(0, 5), seed=1)
    (warning,) = caught
    for part in ("(Intercept)", "normal(location=0, scale=5)", "at 170 ", "prior_intercept="):
        assert part in str(warning.message)
    assert expected.means[0] == pytest.approx(40.5, abs=0.5)
    assert_moments(fit.as_matrix(), expected.means, expected.sds)


@pytest.mark.parametrize("seed", [1, 2, 3, 6, 7])
def test_generated_conflicts_match_quadrature(seed):
    case = generate_case(seed)
    z_scores = compute_z_scores(fit_case(case, seed=1), integrate_posterior(case))
    assert abs(z_scores).max() < Z_LIMIT


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_search_finds_every_mode_that_holds_mass(seed):
    case = generate_case(seed)
    row_count = len(case.y)
    coefficients = [
        ScaledPrior(ps.normal(*pair)) for pair in zip(case.location, case.scale, strict=True)
    ]
    priors = ModelPriors(coefficients, ScaledPrior(ps.exponential(1 / case.y.std(ddof=1))), [])
    problem = RegressionProblem(
        FAMILIES["gaussian"], case.X, np.linalg.qr(case.X, mode="r"), case.y, np.ones(row_count),
        np.ones(row_count), np.zeros(row_count), GroupEffectsMatrix([], row_count), priors,
    )  # fmt: skip
    with np.errstate(all="ignore"):
        modes = mode_search.find_modes(problem, normal_approximation.approximate_posterior(problem))
    expected = integrate_posterior(case)
    sigma = special.softmax([mode.log_mass for mode in modes]) @ [mode.aux for mode in modes]
    assert abs(sigma - expected.means[-1]) < expected.sds[-1]


@pytest.mark.parametrize(
    ("y", "df", "scale", "engine"),
    [
        ((20, 1, 1), 1, 0.05, "cmdstan"),  # a second mode in the coefficient alone
        ((8, 10, 1), 7, 0.395, "cmdstan"),
        ((20, 10, 1), 30, 0.445, "stanli"),
    ],
)
def test_heavy_tailed_priors_give_both_modes(y, df, scale, engine):
    y = generate_normal(*y)
    priors = {"prior_intercept": ps.student_t(df, 0, scale), "prior_aux": ps.exponential(0.2)}
    # With so few rows, the default settings give a low tail ESS or a divergence for some seeds.
    options = {"iter": 4000, "adapt_delta": 0.99, "seed": 1, "engine": engine}
    with pytest.warns(ps.PriorWarning, match="The posterior has 2 modes"):
        fit = ps.stan_glm("y ~ 1", {"y": y}, **priors, **options)
    log_priors = stats.t(df, 0, scale).logpdf, stats.expon(0, 5).logpdf
    assert_moments(fit.as_matrix(), *quadrature.integrate_normal_mean(y, *log_priors))


def test_one_chain_visits_both_modes_by_their_mass():
    y = generate_normal(20, 10, 1)
    priors = {"prior_intercept": ps.student_t(30, 0, 0.445), "prior_aux": ps.exponential(0.2)}
    with pytest.warns(ps.PriorWarning, match=r"2 modes.*\(Intercept\) is near"):
        fit = ps.stan_glm("y ~ 1", {"y": y}, **priors, chains=1, iter=5000, warmup=1000, seed=1)
    log_priors = stats.t(30, 0, 0.445).logpdf, stats.expon(0, 5).logpdf
    assert_moments(fit.as_matrix(), *quadrature.integrate_normal_mean(y, *log_priors))


def test_distant_prior_aux_gives_both_modes():
    y = generate_normal(10, 3, 1)
    priors = {"prior_intercept": ps.normal(0, 5), "prior_aux": ps.student_t(10, 10, 0.6)}
    with pytest.warns(ps.PriorWarning, match="sigma has the prior .* prior_aux=.* 2 modes"):
        fit = ps.stan_glm("y ~ 1", {"y": y}, **priors, seed=1)
    log_priors = stats.norm(0, 5).logpdf, stats.t(10, 10, 0.6).logpdf
    assert_moments(fit.as_matrix(), *quadrature.integrate_normal_mean(y, *log_priors))


@pytest.mark.parametrize("scale", [0.81, 0.27])  # two modes, and only the one with the large sd
def test_group_sd_absorbs_conflict(scale):
    y = generate_normal(90, 10, 1).reshape(30, 3) + generate_normal(30, 0, 0.5)[:, None]
    data = {"y": y.ravel(), "g": np.repeat(range(30), 3)}
    with pytest.warns(ps.PriorWarning, match="conflict"):
        fit = ps.stan_glmer("y ~ (1 | g)", data, prior_intercept=ps.normal(0, scale), seed=1)
    draws = stack_draws(fit["(Intercept)"], fit["sigma"], np.log(fit["Sigma"]))
    assert_moments(draws, *quadrature.integrate_random_intercepts(y, scale))


def test_poisson_group_sd_absorbs_conflict():
    y = np.rint(np.exp(generate_normal(10, 4, 0.4)))
    options = {"family": "poisson", "prior_intercept": ps.normal(0, 0.573), "seed": 1}
    fit = ps.stan_glmer("y ~ (1 | g)", {"y": y, "g": range(10)}, **options)
    expected = quadrature.integrate_count_groups(
        lambda eta: stats.poisson.logpmf(y, np.exp(eta)), 0.573
    )
    assert_moments(stack_draws(fit["(Intercept)"], np.log(fit["Sigma"])), *expected)


def test_dispersion_absorbs_conflict():
    y = stats.nbinom.ppf((np.arange(20) + 0.5) / 20, 5, 5 / 205)
    options = {"family": "neg_binomial_2", "prior_intercept": ps.normal(0, 0.2), "seed": 1}
    fit = ps.stan_glm("y ~ 1", {"y": y}, **options)
    draws = stack_draws(fit["(Intercept)"], np.log(fit["reciprocal_dispersion"]))
    assert_moments(draws, *quadrature.integrate_negative_binomial(y, 0.2))


def test_negative_binomial_group_sd_absorbs_conflict():
    y = np.rint(np.exp(generate_normal(10, 4, 0.4)))
    priors = {"prior_intercept": ps.normal(0, 0.4), "prior_aux": ps.normal(20, 0.001)}
    # tau is in units of the reciprocal dispersion, so the group sd is exponential(1).
    priors["prior_covariance"] = ps.decov(scale=1 / 20)
    with pytest.warns(ps.PriorWarning, match="conflict"):
        fit = ps.stan_glmer(
            "y ~ (1 | g)", {"y": y, "g": range(10)}, family="neg_binomial_2", **priors, seed=1
        )
    expected = quadrature.integrate_count_groups(
        lambda eta: stats.nbinom.logpmf(y, 20, 20 / (20 + np.exp(eta))), 0.4
    )
    assert_moments(stack_draws(fit["(Intercept)"], np.log(fit["Sigma"])), *expected)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ x + offset(log(trials * 1e6))", {"family": "poisson"}),  # a rare event
        ("I(count * 10000) ~ x", {"family": "neg_binomial_2"}),
        ("I(x > 50) ~ x", {"family": "binomial"}),
        ("y ~ x + z", {"prior": ps.normal(0, 0.5)}),
    ],
)
def test_ordinary_fits_give_no_warning(training_data, formula, options):
    with warnings.catch_warnings(action="error"):
        assert ps.stan_glm(formula, training_data, **options, seed=1).diagnose().ok


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_huge_counts_lose_no_precision(family):
    rng = np.random.default_rng(1)
    exposure, trials = rng.uniform(0.999, 1.001, 10_000), 2 * 10**9
    options = {"family": family, "prior_intercept": None, "chains": 2, "seed": 1}
    if family == "poisson":
        y = rng.poisson(1.3e9 * exposure)
        fit = ps.stan_glm("y ~ 1 + offset(log(t))", {"y": y, "t": exposure}, **options)
        mean, sd = np.log(y.sum() / exposure.sum()), y.sum() ** -0.5
    else:
        y = rng.binomial(trials, 0.6, 10_000)
        fit = ps.stan_glm("cbind(y, n) ~ 1", {"y": y, "n": trials - y}, **options)
        failures = (trials - y).sum()
        mean, sd = np.log(y.sum() / failures), (1 / y.sum() + 1 / failures) ** 0.5
    assert_moments((np.asarray(fit.as_matrix()) - mean) / sd, 0, 1)


def test_huge_negative_binomial_counts_match_quadrature():
    y = np.rint(np.random.default_rng(1).gamma(5, 1e8 / 5, 30))
    options = {"family": "neg_binomial_2", "prior_intercept": None, "seed": 1}
    fit = ps.stan_glm("y ~ 1", {"y": y}, **options)
    intercept, phi = np.meshgrid(np.linspace(17.5, 19.5, 100), np.linspace(0.1, 15, 100))
    density = stats.nbinom.logpmf(y[:, None, None], phi, phi / (phi + np.exp(intercept)))
    assert_moments(
        fit.as_matrix(), *quadrature.integrate_grid(density.sum(0) - phi, intercept, phi)
    )


def test_decov_takes_concentration_for_each_effect(training_data):
    prior = ps.decov(regularization=[3], concentration=[20, 1], shape=[2, 3])
    options = {"family": "poisson", "prior_covariance": prior, "prior_PD": True, "seed": 1}
    fit = ps.stan_glmer("count ~ (1 | site) + (z | kind)", training_data, **options)
    first, covariance, second = np.asarray(fit["Sigma"])[:, 1:].T
    expected = stats.beta(20, 1)
    assert_moments(first / (first + second), expected.mean(), expected.std())
    assert_moments(covariance / (first * second) ** 0.5, 0, 7**-0.5)
    assert "concentration=[20, 1], shape=3" in ps.prior_summary(fit)["specified"].iloc[-1]


@pytest.mark.parametrize(
    ("terms", "prior", "message"),
    [
        ("(z | kind) + (1 | site)", {"regularization": [1, 2]}, "2 values of regularization"),
        ("(z | kind) + (1 | site)", {"concentration": [1, 2, 3]}, r"each effect: \(Intercept\)"),
        ("(1 | kind) + (1 | site)", {"concentration": [1, 2]}, r"Pass one value\."),
    ],
)
def test_decov_lists_of_wrong_length_raise_error(training_data, terms, prior, message):
    with pytest.raises(ps.SettingsError, match=message):
        ps.stan_glmer(f"y ~ {terms}", training_data, prior_covariance=ps.decov(**prior))
