"""Fifteen calls, compared with rstanarm 2.32.2's 20,000 draws of each."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import pystanbook as ps
from tests.helpers import DATA_DIRECTORY
from tests.regression.monte_carlo import Z_LIMIT, compute_mean_mcse, compute_sd_mcse

pytestmark = pytest.mark.stan
CASES = json.loads((DATA_DIRECTORY / "regression" / "expected.json").read_text())


def evaluate_r_call(call, data):
    """Run an rstanarm call in Python, with its formula and family put in quotes."""
    call = re.sub(r"\((.*), data = d", r"('\1', data = d, seed = 1", call)
    call = re.sub(r"family = (\w+)", r"family = '\1'", call)
    public_names = {name: getattr(ps, name) for name in ps.__all__}
    r_names = {"d": data, "TRUE": True, "c": lambda *values: list(values)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*3 of 160 rows")
        return eval(call, public_names, r_names)


@pytest.fixture(
    scope="module",
    params=[(case, "cmdstan") for case in CASES] + [(case, "stanli") for case in CASES[::2]],
    ids=lambda run: f"{run[1]}-{run[0]['call'][:60]}",
)
def fit_and_case(request, training_data):
    case, engine = request.param
    options = f"engine='{engine}', iter={6000 if engine == 'cmdstan' else 2000}"
    return evaluate_r_call(f"{case['call'][:-1]}, {options})", training_data), case


def get_reference_ess(case):
    """Return rstanarm's smallest effective sample size."""
    return min(np.divide(case["sd"], case["mcse_mean"]) ** 2)


def compute_combined_limit(fit, case):
    """Return Z_LIMIT in units of the fit's standard error, widened for rstanarm's."""
    return Z_LIMIT * (1 + ps.ess_bulk(fit).min() / get_reference_ess(case)) ** 0.5


def test_labels_and_row_count_match_rstanarm(fit_and_case):
    fit, case = fit_and_case
    assert (fit.flat_names, fit.nobs) == (case["names"], case["nobs"])
    assert list(fit.summary().index) == list(fit.as_data_frame()) == case["names"]


def test_scaled_priors_match_rstanarm(fit_and_case):
    fit, case = fit_and_case
    locations, scales = [], []
    for prior in filter(None, case["priors"].values()):
        prior_scales = np.atleast_1d(prior["adjusted_scale"] or prior["scale"] or 1 / prior["rate"])
        scales += list(prior_scales)
        locations += prior["location"] or [0]
    table = ps.prior_summary(fit).dropna()
    np.testing.assert_allclose(table["scale"], scales, rtol=1e-6)
    np.testing.assert_allclose(table["location"], locations, rtol=1e-6)


def test_means_and_sds_match_rstanarm(fit_and_case):
    fit, case = fit_and_case
    draws = np.asarray(fit.as_matrix())
    z_scores = (draws.mean(axis=0) - case["mean"]) / np.hypot(
        compute_mean_mcse(draws), case["mcse_mean"]
    )
    assert abs(z_scores).max() < Z_LIMIT
    z_scores = (draws.std(axis=0) - case["sd"]) / np.hypot(compute_sd_mcse(draws), case["mcse_sd"])
    assert abs(z_scores).max() < Z_LIMIT


def test_tidy_matches_rstanarm(fit_and_case):
    fit, case = fit_and_case
    ess = 1 / (
        1 / get_reference_ess(case) + 1 / min(ps.ess_bulk(fit).min(), ps.ess_tail(fit).min())
    )
    for effects in ("fixed", "aux"):
        table = ps.tidy(fit, effects=effects, conf_int=True, conf_level=0.8).set_index("term")
        expected = case["tidy"].get(effects)
        if expected:
            assert list(table.index) == [row["term"] for row in expected]
        for row in expected or []:
            actual, draws = table.loc[row["term"]], fit[row["term"]]
            for column, p in {"estimate": 0.5, "conf.low": 0.1, "conf.high": 0.9}.items():
                assert abs((draws < row[column]).mean() - p) < Z_LIMIT * (p * (1 - p) / ess) ** 0.5
                assert actual[column.replace(".", "_")] == pytest.approx(np.quantile(draws, p))
            # A normal's MAD has a relative error of 1.17 / sqrt(n), an exponential's sd of 1.41.
            assert actual["std_error"] == pytest.approx(
                row["std.error"], rel=Z_LIMIT * 1.41 / ess**0.5
            )
    if case["tidy"].get("ran_pars"):
        table, expected = ps.tidy(fit, effects="ran_pars"), pd.DataFrame(case["tidy"]["ran_pars"])
        assert table[["term", "group"]].equals(expected[["term", "group"]])
        # The relative error of a mean variance.
        relative_error = max(np.divide(case["sd"], case["mean"])[-1], 1) / ess**0.5
        unit = np.where(table["term"].str.startswith("cor"), 1, expected["estimate"] / 2)
        assert (
            abs(table["estimate"] - expected["estimate"]) < Z_LIMIT * relative_error * unit
        ).all()


@pytest.mark.parametrize("function", ["posterior_predict", "posterior_epred"])
def test_predictions_match_rstanarm(fit_and_case, new_data, function):
    fit, case = fit_and_case
    draws = np.asarray(getattr(ps, function)(fit, new_data, seed=1))
    assert draws.shape == ({"cmdstan": 12_000, "stanli": 4000}[fit.engine], 2)
    expected = case.get(function)
    if expected:
        limit = compute_combined_limit(fit, case)
        assert (abs(draws.mean(axis=0) - expected["mean"]) < limit * compute_mean_mcse(draws)).all()
        assert (abs(draws.std(axis=0) - expected["sd"]) < limit * compute_sd_mcse(draws)).all()


@pytest.mark.filterwarnings("ignore:The Pareto shape")
def test_elpd_loo_matches_rstanarm(fit_and_case):
    fit, case = fit_and_case
    if "elpd_loo" not in case:
        assert "prior alone" in str(fit)
        return
    result = ps.loo(fit)
    table = ps.loo_compare({"a": result, "b": result})
    # By the delta method, elpd moves as the mean of the summed, normalised importance ratios.
    ratios = np.exp(-np.asarray(ps.log_lik(fit)))
    error = compute_mean_mcse((ratios / ratios.mean(axis=0)).sum(axis=1, keepdims=True))[0]
    assert (
        abs(table["elpd_loo"].iloc[0] - case["elpd_loo"])
        < compute_combined_limit(fit, case) * error
    )


def test_decov_prior_of_three_effects_has_exact_moments(training_data):
    eta, alpha, shape, scale = 2, 3, 4, 0.5
    prior = ps.decov(eta, alpha, shape, scale)
    options = {"prior_covariance": prior, "prior_PD": True, "iter": 6000, "seed": 1}
    fit = ps.stan_glmer("count ~ (x + z | kind)", training_data, family="poisson", **options)
    Sigma, b = np.asarray(fit["Sigma"]), np.asarray(fit["b"])
    variances = Sigma[:, [0, 3, 5]]
    shares, tau = variances / variances.sum(axis=1)[:, None], variances.mean(axis=1)[:, None] ** 0.5
    correlations = Sigma[:, [1, 2, 4]] / (variances[:, [0, 0, 1]] * variances[:, [1, 2, 2]]) ** 0.5
    for values, mean in [
        (tau, shape * scale),
        (tau**2, shape * (shape + 1) * scale**2),
        (shares, 1 / 3),
        (shares**2, (alpha + 1) / (3 * (3 * alpha + 1))),
        (correlations, 0),
        (correlations**2, 1 / (2 * eta + 2)),
        (b[:, :3] ** 2 / variances, 1),
        (b[:, [0, 0, 1]] * b[:, [1, 2, 2]] - Sigma[:, [1, 2, 4]], 0),
    ]:
        assert (abs(values.mean(axis=0) - mean) < Z_LIMIT * compute_mean_mcse(values)).all()
