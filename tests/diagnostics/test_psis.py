"""PSIS-LOO, against a closed form and R's loo 2.9.0."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import pystanbook as ps
from pystanbook import DataError
from pystanbook.diagnostics.psis import loo
from pystanbook.draws.containers import Draws
from tests.helpers import DATA_DIRECTORY, NORMAL_DATA, NORMAL_Y

AUTOCORRELATED = (
    pd.read_csv(DATA_DIRECTORY / "draws.csv")["autocorrelated"].to_numpy().reshape(4, -1, 1)
)
LOG_LIK = stats.norm.logpdf(
    [0, 1, 2, 4], 0.4 * (AUTOCORRELATED - AUTOCORRELATED.mean()) / AUTOCORRELATED.std(ddof=1)
)


def get_pointwise(result):
    return result.elpd_i.values, result.pareto_k.values


def compute_pointwise_loo(log_lik, **other_variables):
    return get_pointwise(
        loo(Draws({"log_lik": log_lik, **other_variables}, {}, (1, 2, 3, 4)[: len(log_lik)]))
    )


def test_loo_matches_r_and_ignores_other_variables():
    elpd, pareto_k = compute_pointwise_loo(LOG_LIK, other=np.nan * AUTOCORRELATED)
    assert elpd == pytest.approx([-1.0036935, -1.6066343, -3.3938273, -10.440781], rel=1e-4)
    assert pareto_k == pytest.approx([0.11089301, 0.064372881, 0.2005554, 0.53912624], abs=0.01)


def test_tail_length_matches_r_for_1000_draws():
    _, pareto_k = compute_pointwise_loo(LOG_LIK[:, :250])
    assert pareto_k == pytest.approx([0.16702789, 9.1957252e-05, 0.12736388, 0.43958012], abs=1e-5)


def test_standard_error_matches_r_and_loo_compare():
    result = loo(Draws({"log_lik": LOG_LIK}, {}, (1, 2, 3, 4)))
    expected = 2 * np.std([-1.0036935, -1.6066343, -3.3938273, -10.440781], ddof=1)
    assert result.se == pytest.approx(expected, rel=1e-4)
    assert ps.loo_compare(result, result)["se_elpd_loo"].iloc[0] == pytest.approx(result.se)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("constant", [0, -0.1, -1e4])
def test_constant_log_lik_gives_exact_elpd(constant):
    elpd, pareto_k = compute_pointwise_loo(
        np.concatenate([LOG_LIK, 0 * AUTOCORRELATED + constant], axis=2)
    )
    assert (elpd[-1], pareto_k[-1]) == pytest.approx((constant, 0)) and elpd[
        0
    ] == compute_pointwise_loo(LOG_LIK)[0][0]


def test_loo_is_invariant_to_shape_and_offset():
    elpd, _ = compute_pointwise_loo(LOG_LIK.reshape(4, -1, 2, 2) - 5000)
    assert elpd + 5000 == pytest.approx(compute_pointwise_loo(LOG_LIK)[0].reshape(2, 2))


@pytest.mark.parametrize(
    "log_lik", [LOG_LIK[:1, :1], LOG_LIK[:2, :6], np.sign(AUTOCORRELATED) * [1, 2]]
)
def test_degenerate_tail_gives_unsmoothed_weights_and_a_warning(log_lik):
    with pytest.warns(UserWarning, match="Pareto"):
        elpd, _ = compute_pointwise_loo(log_lik)
    assert elpd == pytest.approx(-np.log(np.exp(-log_lik).mean(axis=(0, 1))))


@pytest.mark.parametrize("value", [-np.inf, np.inf, np.nan])
def test_nonfinite_log_lik_error_names_the_observation(value):
    log_lik = LOG_LIK.copy()
    log_lik[1, :3, 2] = value
    with pytest.raises(DataError, match=rf"log_lik\[3\] is {value} in 3 of"):
        compute_pointwise_loo(log_lik)


@pytest.mark.stan
def test_loo_needs_only_log_lik(normal_model, normal_fit):
    log_lik_fit = normal_model.sampling(NORMAL_DATA, iter=6000, warmup=1000, seed=1, pars="log_lik")
    for fit in (log_lik_fit, normal_model.gqs(normal_fit, NORMAL_DATA)):
        np.testing.assert_allclose(
            get_pointwise(fit.loo()), get_pointwise(normal_fit.loo()), atol=1e-9
        )
    assert "not all of mu" in str(log_lik_fit.diagnose()).replace("\n", " ")


@pytest.mark.stan
def test_loo_matches_the_closed_form(normal_fit):
    other_means = (NORMAL_Y.sum() - NORMAL_Y) / 24
    exact = stats.norm.logpdf(NORMAL_Y, other_means, np.sqrt(1 + 1 / 24))
    elpd, _ = get_pointwise(normal_fit.loo())
    # A point's log likelihood has an sd of about 0.2 |y - 3|, over at least 5,000 effective draws.
    assert (abs(elpd - exact) < 4.5 * 0.2 * (abs(NORMAL_Y - 3) + 0.2) / np.sqrt(5000)).all()


@pytest.mark.stan
def test_fits_work_in_az_compare(normal_model, normal_fit):
    worse = normal_model.sampling(NORMAL_DATA | {"y": 2 * NORMAL_Y}, seed=1)
    assert az.compare({"worse": worse.idata, "good": normal_fit.idata}).index[0] == "good"
    assert az.compare({"worse": worse.loo(), "good": normal_fit.loo()}).index[0] == "good"


@pytest.mark.stan
def test_loo_needs_log_lik(coin_fit):
    with pytest.raises(DataError, match="log_lik"):
        coin_fit.loo()


def test_loo_compare_matches_the_closed_form():
    """With a flat prior on a normal mean, a left-out value is normal about the others' mean."""
    y, rng, fits, exact = NORMAL_Y, np.random.default_rng(1), {}, {}
    n, other_means = len(y), (y.sum() - y) / (len(y) - 1)
    for name, sd in {"wide": 3, "right": 1, "narrow": 0.7}.items():
        mu = rng.normal(y.mean(), sd / n**0.5, (4, 10_000, 1))
        fits[name] = {"log_lik": stats.norm.logpdf(y, mu, sd)}
        exact[name] = stats.norm.logpdf(y, other_means, sd * (n / (n - 1)) ** 0.5)
    table = ps.loo_compare(fits | {"right": ps.loo(fits["right"])})
    assert list(table.index) == ["right", "narrow", "wide"]
    for name, sd in {"wide": 3, "right": 1, "narrow": 0.7}.items():
        pointwise_elpd, differences = exact[name], exact[name] - exact["right"]
        fitted = stats.norm.logpdf(y, y.mean(), sd * (1 + 1 / n) ** 0.5)
        errors = [values.std(ddof=1) * n**0.5 for values in (differences, pointwise_elpd)]
        expected = [
            differences.sum(),
            errors[0],
            pointwise_elpd.sum(),
            errors[1],
            (fitted - pointwise_elpd).sum(),
        ]
        # An elpd's Monte Carlo error is at most about sqrt(n p_loo / draws) = 0.035.
        np.testing.assert_allclose(table.loc[name], expected, atol=0.1)
    assert list(ps.loo_compare(fits["wide"], fits["right"]).index) == ["model2", "model1"]
    with pytest.raises(ps.DataError, match="a has 25 and b has 24"):
        ps.loo_compare({"a": fits["wide"], "b": {"log_lik": fits["wide"]["log_lik"][..., 1:]}})


def test_observations_with_other_labels_or_shapes_are_not_paired():
    def label_observations(labels):
        dims = ["chain", "draw", "school"]
        return {"log_lik": xr.DataArray(LOG_LIK, dims=dims, coords={"school": list(labels)})}

    assert len(ps.loo_compare(label_observations("abcd"), label_observations("abcd"))) == 2
    for fits in [
        [label_observations("abcd"), label_observations("dcba")],
        [{"log_lik": LOG_LIK.reshape(4, -1, *shape)} for shape in [(1, 4), (2, 2)]],
    ]:
        with pytest.raises(DataError, match="different shapes or labels"):
            ps.loo_compare(fits)
