"""Access to the draws: rstan's names, orders and shapes, and ArviZ's container."""

import arviz as az
import numpy as np
import pytest

from pystanbook import SettingsError, extract, load_fit, rhat, stan, summary
from tests.helpers import (
    COIN_DATA,
    NORMAL_DATA,
    PROGRAMS_DIRECTORY,
    RSTAN_REFERENCE,
    call_ignoring_warnings,
)

pytestmark = pytest.mark.stan
RSTAN = RSTAN_REFERENCE["containers"]


def test_names_and_shapes_match_rstan(containers_fit):
    fit = containers_fit
    assert fit.flat_names == RSTAN["flat_names"]
    assert list(fit.as_array().shape) == RSTAN["as_array_dim"]
    assert list(fit.as_matrix().shape) == RSTAN["as_matrix_dim"]
    assert list(fit.as_data_frame()) == RSTAN["as_data_frame_columns"]
    assert list(extract(fit)) == RSTAN["extract_names"]
    shapes = {name: list(values.shape) for name, values in fit.extract().items()}
    assert shapes == RSTAN["extract_dims"]
    assert list(fit.extract(permuted=False).shape) == RSTAN["extract_permuted_false_dim"]
    with_warmup = fit.extract(permuted=False, inc_warmup=True)
    assert list(with_warmup.shape) == RSTAN["extract_permuted_false_inc_warmup_dim"]
    assert list(fit.summary().index) == RSTAN["summary_rows"]
    assert list(fit.summary()) == RSTAN["summary_columns"]
    assert list(rhat(fit).index) == RSTAN["rhat_names"]
    assert list(fit.get_sampler_params()[0]) == RSTAN["sampler_params_columns"]
    assert list(fit.get_sampler_params()[0].shape) == RSTAN["sampler_params_dim_per_chain_default"]


def test_element_order_matches_rstan_and_integer_dtype_is_preserved(containers_fit):
    fit = containers_fit
    assert fit.extract()["code"][0].tolist() == RSTAN["extract_code_first_draw_by_row"]
    assert fit.as_matrix("code")[0].tolist() == RSTAN["as_matrix_code_first_draw"]
    assert fit["code[2, 1]"][0] == 21 == fit.summary().loc["code[2,1]", "mean"]
    assert fit["code"].dtype == fit.as_data_frame()["code[1,1]"].dtype == np.int64


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"pars": ["v", "lambda"]}, RSTAN["names_with_pars_v_lambda"]),
        ({"pars": ["m", "av"], "include": False}, RSTAN["names_with_pars_m_av_include_false"]),
        ({"pars": ["m[2,1]", "code[1,2]"]}, ["m[2,1]", "code[1,2]", "lp__"]),
        ({"pars": "v[2]", "include": False}, [n for n in RSTAN["flat_names"] if n != "v[2]"]),
        ({"pars": "lp__"}, ["lp__"]),
    ],
)
def test_pars_selects_variables_without_changing_draws(
    containers_model, containers_fit, options, names
):
    fit = call_ignoring_warnings(containers_model.sampling, chains=3, iter=200, seed=1, **options)
    assert fit.flat_names == names
    assert fit.as_data_frame().equals(containers_fit.as_data_frame(names))


def test_extract_shuffles_within_chains_and_keeps_draws_together(containers_fit):
    extracted, ordered = containers_fit.extract(), containers_fit["lambda"]
    assert np.array_equal(extracted["tp"], 2 * extracted["lambda"])
    assert not np.array_equal(extracted["lambda"], ordered)
    sorted_by_chain = np.sort(extracted["lambda"].reshape(3, 100))
    assert np.array_equal(sorted_by_chain, np.sort(ordered.reshape(3, 100)))
    assert np.array_equal(containers_fit.extract("lambda")["lambda"], extracted["lambda"])


def test_mutating_returned_arrays_does_not_change_fit(coin_fit):
    before = coin_fit["pi"].copy()
    for result in (coin_fit["pi"], coin_fit.as_array(), coin_fit.extract()["pi"]):
        result[:] = 0
    assert np.array_equal(coin_fit["pi"], before)


@pytest.mark.parametrize(
    ("label", "pattern"), [("lamda", "'lambda'"), ("v[0]", "counted from 1"), ("m[1]", r"\[2, 3\]")]
)
def test_invalid_label_error_gives_remedy(containers_fit, label, pattern):
    with pytest.raises(SettingsError, match=pattern):
        containers_fit[label]


def test_inc_warmup_requires_save_warmup(coin_fit):
    with pytest.raises(SettingsError, match="save_warmup=True"):
        coin_fit.as_array(inc_warmup=True)


def test_getters_return_seed_elapsed_time_and_bfmi(coin_fit):
    assert coin_fit.get_seed() == 84735
    assert coin_fit.get_elapsed_time().shape == (4, 2)
    energy = coin_fit.get_sampler_params()[1]["energy__"]
    expected = (energy.diff() ** 2).sum() / len(energy) / energy.var()
    assert coin_fit.get_bfmi()[1] == pytest.approx(expected)


@pytest.mark.parametrize("save_warmup", [False, True])
def test_arviz_functions_accept_idata(fit_cache, save_warmup):
    fit = fit_cache.fit_eight_schools("centered", save_warmup=save_warmup)
    idata, table = fit.idata, fit.summary()
    assert int(idata.sample_stats["diverging"].sum()) == fit.get_num_divergent() > 0
    assert hasattr(idata, "warmup_posterior") == save_warmup
    assert float(az.rhat(idata, method="split")["mu"]) == pytest.approx(table.loc["mu", "Rhat"])
    assert az.ess(idata)["theta"].shape == (8,)
    arviz_table = az.summary(idata, round_to=8)
    assert arviz_table.loc["theta[1]", "mean"] == pytest.approx(table.loc["theta[1]", "mean"])
    assert list(az.plot_trace(idata, var_names=["mu"]).viz["plot"].data_vars) == ["mu"]
    assert summary(idata).equals(table)


def test_idata_has_the_log_likelihood_and_the_data(containers_fit, coin_fit):
    assert containers_fit.idata.log_likelihood["log_lik"].shape == (3, 100, 2)
    assert int(coin_fit.idata.constant_data["Y"]) == COIN_DATA["Y"]


def test_model_name_is_escaped_in_html():
    fit = call_ignoring_warnings(
        stan, PROGRAMS_DIRECTORY / "containers.stan", model_name="<script>", iter=20
    )
    assert "&lt;script&gt;" in fit._repr_html_() and "<script>" not in fit._repr_html_()


def test_mutating_idata_does_not_change_fit(normal_model, tmp_path):
    fit = normal_model.sampling(NORMAL_DATA, seed=1)
    before = str(fit.loo())
    fit.idata.constant_data["y"].values[0] = 123
    fit.idata.log_likelihood["log_lik"] = 2 * fit.idata.log_likelihood["log_lik"]
    with pytest.raises(ValueError, match="read-only"):
        fit.idata.posterior["mu"].values[0] = 0
    fit.save(tmp_path / "fit.nc")
    assert str(fit.loo()) == before
    assert np.array_equal(load_fit(tmp_path / "fit.nc").record.data["y"], NORMAL_DATA["y"])
