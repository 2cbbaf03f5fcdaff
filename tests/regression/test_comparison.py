"""loo_compare pairs only results that are about the same observations on the same scale."""

import pickle

import numpy as np
import pytest
from scipy import stats

import pystanbook as ps
from tests.regression.helpers import fit_short_chain

pytestmark = [pytest.mark.stan, pytest.mark.filterwarnings("ignore:.*(Pareto|Dropped)")]


def assert_elpd_difference(first, second):
    """Assert that loo_compare accepts the two results, and subtracts their elpds."""
    table = ps.loo_compare(first, second)
    expected = abs(float(np.sum(first.elpd_i)) - float(np.sum(second.elpd_i)))
    assert sorted(abs(table["elpd_diff"])) == pytest.approx([0, expected])


@pytest.mark.parametrize("response", ["log(y)", "I(y / 1000)", "scale(y)", "z"])
def test_different_responses_are_refused(training_data, linear_fit, response):
    result = pickle.loads(pickle.dumps(ps.loo(fit_short_chain(f"{response} ~ x", training_data))))
    with pytest.raises(ps.DataError, match=r"one predicts y and the other.*log_jacobian"):
        ps.loo_compare(linear_fit, result)


def test_continuous_and_discrete_responses_are_refused(training_data):
    fits = {
        family: fit_short_chain("count ~ x", training_data, family=family)
        for family in ("gaussian", "poisson")
    }
    with pytest.raises(ps.DataError, match="poisson gives each observation a probability"):
        ps.loo_compare(fits)
    with pytest.raises(ps.SettingsError, match="a discrete response has no Jacobian"):
        ps.loo(fits["poisson"], log_jacobian=0)
    overdispersed = fit_short_chain("count ~ x", training_data, family="neg_binomial_2")
    assert_elpd_difference(ps.loo(fits["poisson"]), ps.loo(overdispersed))


def test_jacobian_gives_density_of_untransformed_response(training_data, linear_fit):
    fit = ps.stan_glm("log(y) ~ x", training_data, seed=1)
    result = ps.loo(fit, log_jacobian=-np.log(fit.data["y"]))
    medians = np.exp(np.asarray(ps.posterior_linpred(fit)))
    log_lik = stats.lognorm.logpdf(
        training_data["y"], np.asarray(fit["sigma"])[:, None], scale=medians
    )
    expected = ps.loo({"log_lik": log_lik.reshape(4, 1000, -1)})
    np.testing.assert_allclose(result.elpd_i, expected.elpd_i)
    assert ps.loo_compare({"log": result, "y": linear_fit}).loc["log", "p_loo"] == pytest.approx(
        expected.p
    )
    with pytest.raises(ps.DataError, match="one predicts"):
        ps.loo_compare(result, fit_short_chain("sqrt(y) ~ x", training_data))


def test_precomputed_transformation_must_be_monotonic(training_data, linear_fit):
    jacobian = -2 * np.log(training_data["y"])
    reciprocal_fit = fit_short_chain("u ~ x", training_data.assign(u=1 / training_data["y"]))
    assert_elpd_difference(ps.loo(linear_fit), ps.loo(reciprocal_fit, log_jacobian=jacobian))
    with pytest.raises(ps.DataError, match="one predicts"):
        ps.loo_compare(
            linear_fit, ps.loo(fit_short_chain("z ~ x", training_data), log_jacobian=jacobian)
        )


@pytest.mark.parametrize("log_jacobian", [[0, 0], np.inf, "log"])
def test_invalid_jacobian_is_refused(linear_fit, log_jacobian):
    with pytest.raises(ps.SettingsError, match="log_jacobian="):
        ps.loo(linear_fit, log_jacobian=log_jacobian)


def test_different_rows_are_refused_despite_equal_responses(training_data):
    frame = training_data.sort_values("won", ignore_index=True)
    frame = frame.assign(x=frame["x"].drop(0), z=frame["z"].drop(1))
    fits = [fit_short_chain(f"won ~ {name}", frame, family="binomial") for name in "xz"]
    with pytest.raises(ps.DataError, match="only one of them was fitted to row 1"):
        ps.loo_compare(fits)


def test_equal_rows_are_compared_however_selected(training_data, linear_fit):
    filtered = training_data.dropna(subset="gappy", ignore_index=True)
    assert_elpd_difference(
        ps.loo(fit_short_chain("y ~ gappy", training_data)),
        ps.loo(fit_short_chain("y ~ x", filtered)),
    )
    with pytest.raises(ps.DataError, match="their values of y differ"):
        ps.loo_compare(linear_fit, fit_short_chain("y ~ x", training_data.sort_values("x")))
