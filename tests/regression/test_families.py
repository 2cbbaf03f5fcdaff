"""The table of families and links: its formulas, and Stan's log density on every path."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pystanbook as ps
from pystanbook.program.bundled import get_programs_directory
from pystanbook.regression.families import (
    FAMILIES,
    Binomial,
    Gaussian,
    Likelihood,
    NegativeBinomial,
    Poisson,
)
from pystanbook.regression.family_functions import LINK_NAMES
from pystanbook.regression.preconditioner.group_effects_matrix import (
    GroupEffectsMatrix,
    GroupTermMatrix,
)
from pystanbook.regression.preconditioner.normal_approximation import approximate_posterior
from pystanbook.regression.preconditioner.regression_problem import RegressionProblem
from pystanbook.regression.prior_scaling import ModelPriors, ScaledPrior
from pystanbook.regression.stan_codes import get_stan_code
from pystanbook.regression.stan_data import build_stan_data
from tests.regression import quadrature
from tests.regression.monte_carlo import Z_LIMIT, assert_moments

TABLE = [type(family)(link.name) for family in FAMILIES.values() for link in family.links]
FAST_PATHS = [
    (family, likelihood)
    for family in TABLE
    for likelihood in Likelihood
    if family.has_fast_path(likelihood)
]
GENERAL_PATHS = [(family, Likelihood.GENERAL) for family in TABLE]
AUX = 1.7


def format_id(value):
    return value if isinstance(value, str) else f"{value.name}-{value.link}"


def remove_fast_paths(family):
    general = copy.copy(family)
    general.fast_paths = {}
    return general


def build_problem(family, X, y, trials, offset, terms=(), weights=None):
    """Return a regression with flat priors on the coefficients and an exponential(1) on aux."""
    aux_prior = ScaledPrior(ps.exponential(1)) if family.aux else None
    priors = ModelPriors([ScaledPrior(None)] * X.shape[1], aux_prior, [ps.decov()] * len(terms))
    groups = GroupEffectsMatrix(list(terms), len(y))
    R = np.linalg.qr(X, mode="r")
    if weights is None:
        weights = np.ones(len(y))
    return RegressionProblem(family, X, R, y, trials, weights, offset, groups, priors)


def simulate_problem(family, likelihood, *, has_groups=False, is_weighted=False):
    """Return a regression of 60 rows for which `likelihood` is chosen."""
    rng = np.random.default_rng(1)
    x, trials, intercept = np.tile(rng.normal(size=6), 10), np.ones(60, int), 0.5
    if likelihood == Likelihood.BERNOULLI_GLM:
        x = rng.normal(size=60)
    elif family.has_trials:
        trials = rng.integers(1, 4, 60)
    if likelihood == Likelihood.LARGE_COUNTS and family.has_trials:
        trials *= 10**7
    elif likelihood == Likelihood.LARGE_COUNTS:
        intercept = 17.5
    if likelihood == Likelihood.GENERAL:
        family = remove_fast_paths(family)
    offset = np.tile([0.0, 0.3], 30)
    y = family.simulate_response(intercept + 0.5 * x + offset, trials, AUX, rng)
    terms = [GroupTermMatrix(np.arange(60) % 3, np.ones((60, 1)), 3)] if has_groups else []
    X = np.column_stack([np.ones(60), x])
    weights = rng.uniform(0.5, 3, 60) if is_weighted else None
    return build_problem(family, X, y, trials, offset, terms, weights)


def encode_problem(problem):
    """Return the normal approximation, and Stan's data with beta equal to beta_raw."""
    mode = approximate_posterior(problem)
    data = build_stan_data(problem, [mode])
    data["variance_shares"][:] = 0
    data["variance_shares"][..., 0] = 1
    return mode, data


def evaluate_glm(model, data, beta, aux_raw=0.0):
    values = {"beta_raw": beta, "aux_raw": [aux_raw] if data["has_aux"] else []}
    return model.log_prob(values, data).value


@pytest.fixture(scope="module")
def glm_model():
    return ps.stan_model(get_programs_directory() / "regression" / "glm.stan")


@pytest.fixture(scope="module")
def glmer_model():
    return ps.stan_model(get_programs_directory() / "regression" / "glmer.stan")


@pytest.mark.stan
@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(("family", "likelihood"), GENERAL_PATHS + FAST_PATHS, ids=format_id)
def test_stan_log_density_differences_equal_pythons(glm_model, family, likelihood, is_weighted):
    problem = simulate_problem(family, likelihood, is_weighted=is_weighted)
    mode, data = encode_problem(problem)
    if is_weighted and likelihood == Likelihood.BERNOULLI_GLM:  # which cannot take weights
        likelihood = Likelihood.MERGED_ROWS
    assert data["likelihood"] == get_stan_code("likelihood", likelihood)
    # The mode, a point near it, and points in both tails of the link.
    shifts = np.column_stack([[0, 0], mode.basis @ [1.5, -2], [45, 1], [-45, 1]])
    aux_raws = np.array([0, 1.2, -3, 4]) if family.aux else np.zeros(4)
    betas = np.linalg.solve(mode.basis, shifts).T
    actual = np.array(
        [evaluate_glm(glm_model, data, *point) for point in zip(betas, aux_raws, strict=True)]
    )

    eta = problem.offset[:, None] + problem.X @ (mode.center[:, None] + shifts)
    aux = mode.aux * np.exp(mode.log_aux_sd * aux_raws)
    log_densities = family.compute_log_density(
        eta, problem.y[:, None], problem.trials[:, None], aux
    )
    expected = problem.weights @ log_densities + np.log(aux) - aux  # with aux's Jacobian and prior
    # With large counts, the terms of Python's sum are 1e9, and round to 1e-7.
    tolerance = 1e-4 if likelihood == Likelihood.LARGE_COUNTS else 1e-9
    np.testing.assert_allclose(actual - actual[0], expected - expected[0], 1e-10, tolerance)


@pytest.mark.stan
@pytest.mark.parametrize(
    ("family", "likelihood"),
    [path for path in FAST_PATHS if path[1] != Likelihood.CROSS_PRODUCTS],
    ids=format_id,
)
def test_multilevel_gradient_is_equal_on_fast_and_general_paths(glmer_model, family, likelihood):
    is_weighted = likelihood != Likelihood.BERNOULLI_GLM
    problem = simulate_problem(family, likelihood, has_groups=True, is_weighted=is_weighted)
    values = {
        "beta_raw": [0.5, -1],
        "aux_raw": [0.7] if family.aux else [],
        "scales_raw": [0.4],
        "correlations_raw": [],
        "effects_raw": [1, -0.5, 0.2],
    }
    modes = [approximate_posterior(problem)]
    fast, general = (
        glmer_model.log_prob(values, build_stan_data(variant, modes)).gradient
        for variant in (problem, problem._replace(family=remove_fast_paths(family)))
    )
    np.testing.assert_allclose(fast, general, atol=1e-5)


@pytest.mark.stan
def test_multilevel_gaussian_on_general_path_matches_quadrature(monkeypatch):
    monkeypatch.setattr(Gaussian, "fast_paths", {})
    y = quadrature.generate_normal(30, 1, 2).reshape(10, 3)
    y += quadrature.generate_normal(10, 0, 3)[:, None]
    data = {"y": y.ravel(), "g": np.repeat(range(10), 3)}
    fit = ps.stan_glmer("y ~ (1 | g)", data, prior_intercept=ps.normal(0, 5), seed=1)
    draws = np.column_stack([fit["(Intercept)"], fit["sigma"], np.log(fit["Sigma"])])
    assert_moments(draws, *quadrature.integrate_random_intercepts(y, 5))


@pytest.mark.stan
def test_general_path_is_accurate_for_huge_counts(glm_model):
    family, ones = remove_fast_paths(Poisson()), np.ones(10_000)
    y = np.random.default_rng(1).poisson(1.3e9, 10_000)
    mode, data = encode_problem(build_problem(family, ones[:, None], y, ones, 0 * ones))
    change = mode.basis.item()
    expected = y.sum() * change - len(y) * np.exp(mode.center.item()) * np.expm1(change)
    actual = evaluate_glm(glm_model, data, [1.0]) - evaluate_glm(glm_model, data, [0.0])
    # The plain sum of y * eta is 3e14, and would round to 0.03.
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.stan
@pytest.mark.parametrize("link", LINK_NAMES["binomial"][1:])
@pytest.mark.parametrize("eta", [-900, -41, -35.4, -35.3, -3, 0.2, 3, 35.4, 41, 900])
def test_stan_gradient_of_successes_is_exact_in_tails(glm_model, link, eta):
    """The probit's and the cloglog's formulas change at -35.36, -40 and 40."""
    family, ones = Binomial(link), np.ones(1)
    _, data = encode_problem(build_problem(family, ones[:, None], ones, 2 * ones, 0 * ones))
    data |= {"X": [[1, 0], [0, 0]], "weight": [1, 0]}  # a success, whose eta is beta
    actual = glm_model.log_prob({"beta_raw": [eta], "aux_raw": []}, data).gradient
    expected = np.exp(family.link.log_derivative(eta) - family.link.log_inverse(eta))
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("link", LINK_NAMES["binomial"][1:])
def test_rows_with_equal_predictors_are_merged(link):
    problem = simulate_problem(Binomial(link), Likelihood.GENERAL, is_weighted=True)
    _, data = encode_problem(problem)
    assert data["N"] <= 12  # 6 distinct rows, with 2 outcomes
    assert data["weight"] @ data["y"] == pytest.approx(problem.weights @ problem.y)
    assert data["weight"].sum() == pytest.approx(problem.weights @ problem.trials)


@pytest.mark.stan
@pytest.mark.parametrize("variable", ["family", "link", "likelihood"])
@pytest.mark.parametrize(("family", "likelihood"), [GENERAL_PATHS[-1], *FAST_PATHS[:3]])
def test_stan_rejects_unknown_code(glm_model, family, likelihood, variable):
    _, data = encode_problem(simulate_problem(family, likelihood))
    with pytest.raises(ps.PystanbookError, match=r"does not support .*99|99 does not support"):
        evaluate_glm(glm_model, data | {variable: 99}, [0.0, 0.0])


def test_family_without_stan_code_is_rejected():
    class Geometric(NegativeBinomial, name="geometric"):
        pass

    with pytest.raises(ps.SettingsError, match="do not implement family='geometric'"):
        encode_problem(simulate_problem(Geometric(), Likelihood.MERGED_ROWS))


@pytest.mark.stan
@pytest.mark.parametrize("value", [0, -2.5])
def test_gamma_response_must_be_positive(value):
    data = {"cost": [1.5, np.nan, 2, value], "x": [1, 2, 3, 4]}
    with (
        pytest.warns(match="1 of 4 rows"),
        pytest.raises(ps.DataError, match=f"cost has {value} in row 4, .* above 0"),
    ):
        ps.stan_glm("cost ~ x", data, family=ps.Gamma(link="log"))


def test_family_rejects_link_that_it_does_not_list():
    with pytest.raises(ps.SettingsError, match="link='logit'"):
        NegativeBinomial("logit")


@pytest.mark.parametrize("family", TABLE, ids=format_id)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(eta=st.floats(-5, 2.5))
def test_link_transforms_agree(family, eta):
    link, step = family.link, 1e-4
    mean = link.inverse(np.float64(eta))
    derivative = (link.inverse(eta + step) - link.inverse(eta - step)) / (2 * step)
    assert link.function(mean) == pytest.approx(eta, abs=1e-8)
    assert np.exp(link.log_derivative(eta)) == pytest.approx(derivative, rel=1e-5)
    if link.log_inverse:
        assert link.log_inverse(eta) == pytest.approx(np.log(mean))
    if link.log_complement:
        assert link.log_complement(eta) == pytest.approx(np.log1p(-mean))
        assert link.log_hazard(eta) == pytest.approx(np.log(derivative / (1 - mean)), abs=1e-5)


@pytest.mark.parametrize(
    ("link", "eta", "log_mean", "log_complement"),
    [
        ("probit", -1e3, -5e5 - np.log(1e3 * (2 * np.pi) ** 0.5) - 1e-6, 0),
        ("cloglog", -1e3, -1e3, 0),
        ("cloglog", 100.0, 0, -np.exp(100)),
        ("cauchit", -1e20, -np.log(1e20 * np.pi), 0),
        ("cauchit", 1e20, 0, -np.log(1e20 * np.pi)),
    ],
)
def test_log_probabilities_match_asymptotic_forms(link, eta, log_mean, log_complement):
    actual = Binomial(link).compute_log_density(
        np.full((2, 1), eta), np.array([[1], [0]]), np.ones((2, 1)), np.ones(1)
    )
    np.testing.assert_allclose(actual.ravel(), [log_mean, log_complement], 1e-13, 1e-15)


@pytest.mark.parametrize("family", TABLE, ids=format_id)
def test_curvature_is_observed_information(family):
    eta, step = np.array([-40, -3, 0.2, 3, 40]), 1e-3
    y, trials = np.full(5, 2), np.full(5, 5 if family.has_trials else 1)
    lower, upper = (
        family.compute_score_and_weights(eta + shift, y, trials, AUX)[0] for shift in (-step, step)
    )
    _, curvature = family.compute_score_and_curvature(eta, y, trials, AUX)
    np.testing.assert_allclose(curvature, (lower - upper) / (2 * step), 1e-5, 1e-9)
    assert (curvature > -1e-9).all() == family.is_log_concave


@pytest.mark.parametrize("family", TABLE, ids=format_id)
def test_score_is_derivative_of_log_density_in_tails(family):
    eta, step = np.array([-40, -3, 0.2, 3, 40]), 1e-5
    y, trials = np.full(5, 2), np.full(5, 5 if family.has_trials else 1)
    lower, upper = family.compute_log_density(
        eta[:, None] + [-step, step], y[:, None], trials[:, None], np.full(2, AUX)
    ).T
    score, weights = family.compute_score_and_weights(eta, y, trials, AUX)
    np.testing.assert_allclose(score, (upper - lower) / (2 * step), rtol=1e-6, atol=1e-10)
    assert np.isfinite(weights).all()


@pytest.mark.parametrize("family", TABLE, ids=format_id)
def test_working_weight_is_variance_of_score(family):
    eta, trials = np.full(50_000, 0.8), np.full(50_000, 5 if family.has_trials else 1)
    y = family.simulate_response(eta, trials, AUX, np.random.default_rng(1))
    score, weights = family.compute_score_and_weights(eta, y, trials, AUX)
    _, curvature = family.compute_score_and_curvature(eta, y, trials, AUX)
    for residuals in (score, score**2 - weights, curvature - weights):
        assert abs(residuals.mean()) < Z_LIMIT * residuals.std() / len(y) ** 0.5 + 1e-12
