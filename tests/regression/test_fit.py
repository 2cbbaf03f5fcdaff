"""RegressionFit supports StanFit's display, selection, conversion and serialization."""

import json
import pickle
import shutil

import arviz as az
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import pystanbook as ps
from tests import helpers
from tests.regression.helpers import fit_short_chain

pytestmark = pytest.mark.stan
FORMAT_4_PATH = helpers.DATA_DIRECTORY / "format-4-regression.nc"


def collect_plot_texts(axes):
    """Return every text in the figure of `axes`, joined by spaces, and close the figure."""
    figure = np.ravel(axes)[0].figure
    texts = " ".join(text.get_text() for text in figure.findobj(Text))
    plt.close(figure)
    return texts.replace("\n", "")  # long labels are wrapped


def test_display_shows_model_and_rstanarm_labels(varying_slopes_fit, logistic_fit):
    text = str(varying_slopes_fit)
    assert "y ~ scale(x) + I(z/2) + kind + (z | site), gaussian" in text
    assert "14 of site" in text
    assert "b[(Intercept) site:s02] ..." in text
    assert "Sigma[site:z,(Intercept)]" in text
    assert "Success is won = yes." in str(logistic_fit)
    assert "<table" in logistic_fit._repr_html_()
    assert list(varying_slopes_fit) == [*varying_slopes_fit.flat_names[:5], "b", "sigma", "Sigma"]
    assert varying_slopes_fit.diagnose().ok
    assert varying_slopes_fit.as_array(inc_warmup=True).shape == (2000, 4, 37)


def test_labels_select_parameters_in_statistics_and_plots(varying_slopes_fit):
    assert np.array_equal(varying_slopes_fit["b[z site:s01]"], varying_slopes_fit["b"][:, 1])
    assert list(ps.rhat(varying_slopes_fit, regex_pars=r"^b\[z .*s0[12]").index) == [
        "b[z site:s01]",
        "b[z site:s02]",
    ]
    assert list(ps.tidy(varying_slopes_fit, "Sigma")["term"]) == varying_slopes_fit.flat_names[-3:]
    labels = ["I(z/2)", "Sigma[site:z,(Intercept)]"]
    for name in (name for name in ps.__all__ if name.startswith("mcmc_") and "recover" not in name):
        texts = collect_plot_texts(getattr(ps, name)(varying_slopes_fit, labels))
        expected = ["energy"] if name == "mcmc_nuts_energy" else labels
        assert all(text.lower() in texts.lower() for text in expected), name
    assert "accept_stat__" in collect_plot_texts(ps.mcmc_nuts_divergence(varying_slopes_fit))
    assert "kindelm" in collect_plot_texts(varying_slopes_fit.plot())
    assert "kindelm" in collect_plot_texts(ps.traceplot(varying_slopes_fit))


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_idata_has_response_and_log_likelihood(varying_slopes_fit, training_data):
    assert np.array_equal(varying_slopes_fit.idata.observed_data["y"], training_data["y"])
    table = ps.loo_compare(
        {
            "pystanbook": varying_slopes_fit.loo(),
            "arviz": az.loo(varying_slopes_fit.idata, pointwise=True),
        }
    )
    assert abs(table["elpd_diff"]).max() < 0.1  # ArviZ takes one relative efficiency for all rows
    array_loo = ps.loo(
        {"log_lik": np.reshape(np.asarray(ps.log_lik(varying_slopes_fit)), (4, 1000, -1))}
    )
    table = ps.loo_compare(varying_slopes_fit, array_loo)
    np.testing.assert_allclose(table.iloc[0], table.iloc[1], atol=1e-9)
    assert "elpd_loo" in str(varying_slopes_fit.loo())
    assert len(az.compare({"a": varying_slopes_fit.loo(), "b": array_loo})) == 2


@pytest.mark.parametrize(
    "name", ["b", "Sigma", "sigma", "x.1", "chain", "log_lik", "lp__", "a/b", "x[1]", "<i>$"]
)
def test_special_column_name_survives_conversions(training_data, name, tmp_path):
    data = training_data.assign(
        **{name: training_data["z"]},
        g=training_data["kind"].map({"ash": "a b", "elm": "a_b", "oak": "n/a"}),
    )
    fit = fit_short_chain(f"y ~ x + `{name}` + factor(flag/2) + (1 | g)", data)
    fit.save(tmp_path / "fit.nc")
    assert len(set(fit.flat_names)) == 9
    assert name in fit.flat_names[2]
    assert "<i>" not in fit._repr_html_()
    assert np.array_equal(fit[fit.flat_names[2]], fit.as_matrix()[:, 2])
    assert len(ps.tidy(fit, effects=["fixed", "ran_vals", "aux", "ran_pars"])) == 10
    representations = [
        fit.idata,
        fit.extract(),
        fit.as_array(),
        fit.as_data_frame(),
        ps.load_fit(tmp_path / "fit.nc"),
    ]
    for representation in representations:
        assert ps.summary(representation)["mean"].to_dict() == pytest.approx(
            fit.summary()["mean"].to_dict()
        )


def test_update_keeps_unspecified_arguments(training_data):
    fit = fit_short_chain("y ~ x", training_data, prior=ps.normal(1, 2), iter=40, warmup=10)
    assert (
        helpers.call_ignoring_warnings(ps.update, fit).as_data_frame().equals(fit.as_data_frame())
    )
    grouped = helpers.call_ignoring_warnings(ps.update, fit, "log(.) ~ . + z + (1 | site)", iter=30)
    assert (grouped.formula, grouped.draws.shape) == ("log(y) ~ x + z + (1 | site)", (1, 15))
    assert ps.prior_summary(grouped).loc["z", "adjusted"] == "normal(location=1, scale=2)"
    assert (
        helpers.call_ignoring_warnings(ps.update, grouped, "y ~ x", data=training_data[:50]).nobs
        == 50
    )
    assert (
        helpers.call_ignoring_warnings(ps.update, grouped, ". ~ . - z - (1 | site)").flat_names
        == fit.flat_names
    )
    with pytest.raises(ps.DataError, match="kept only those it used, so pass data="):
        ps.update(pickle.loads(pickle.dumps(fit)), ". ~ . + z")


def test_new_formula_needs_no_build(varying_slopes_fit, logistic_fit, training_data, forbid_build):
    nested = "count ~ z * kind + (1 | year/site)"
    assert (
        fit_short_chain(nested, training_data[:99], family="neg_binomial_2", prior=ps.cauchy()).nobs
        == 99
    )
    assert fit_short_chain(
        "hits ~ poly(x, 2)", training_data, family="poisson", prior_PD=True
    ).nobs == len(training_data)


def test_sampling_problem_warns_once_with_regression_advice(training_data):
    with pytest.warns(
        ps.SamplingWarning, match="ESS is only .* for (b|Sigma|sigma|x|.Intercept)"
    ) as caught:
        fit = ps.stan_glmer(
            "y ~ x + (x | site)", training_data, iter=100, seed=1, adapt_delta=0.999
        )
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert "update(fit, iter=400)" in str(fit.diagnose())
    assert "scale(x)" in str(fit.diagnose())
    with pytest.warns(ps.SamplingWarning, match="kindoak has a flat prior"):
        ps.stan_glm(
            "I(flag | kind == 'oak') ~ kind",
            training_data,
            family="binomial",
            prior=None,
            prior_intercept=None,
            iter=400,
            seed=1,
        )


def test_saved_fit_predicts_identically_in_new_process(varying_slopes_fit, new_data, tmp_path):
    varying_slopes_fit.save(tmp_path / "fit.nc")
    code = (
        "import sys, numpy as np, pystanbook as ps\n"
        f"fit = ps.load_fit({str(tmp_path / 'fit.nc')!r})\n"
        f"drawn = ps.posterior_predict(fit, {new_data.to_dict('list')}, seed=2)\n"
        f"np.save({str(tmp_path / 'new')!r}, drawn)\n"
        "print(fit)"
    )
    assert helpers.start_python(code).communicate()[0] == f"{varying_slopes_fit}\n"
    expected = ps.posterior_predict(varying_slopes_fit, new_data, seed=2)
    assert np.array_equal(np.load(tmp_path / "new.npy"), expected)
    assert np.array_equal(
        ps.posterior_predict(pickle.loads(pickle.dumps(varying_slopes_fit)), new_data, seed=2),
        expected,
    )
    assert az.from_netcdf(tmp_path / "fit.nc").posterior["b"].shape == (4, 1000, 28)


def test_unused_columns_are_not_serialized(training_data, tmp_path):
    fit = fit_short_chain("y ~ x", training_data.assign(patient="Secret Name"))
    fit.save(tmp_path / "fit.nc")
    for content in ((tmp_path / "fit.nc").read_bytes(), pickle.dumps(fit)):
        assert b"Secret" not in content
        assert b"patient" not in content


def test_format_4_opens_and_predicts():
    fit = ps.load_fit(FORMAT_4_PATH)
    assert (fit.nobs, fit.family, list(fit.data)) == (
        11,
        "binomial",
        ["won", "x", "kind", "flag", "t", "g"],
    )
    row = {"x": [9.5], "kind": ["n/a"], "flag": [True], "t": [np.e], "g": [2]}
    z = (9.5 - 6.5) / 13**0.5  # x is 1 to 12
    parts = fit["(Intercept)"] + fit["kindn/a"] + fit["flagTRUE"] + fit["b[(Intercept) g:2]"] + 1
    expected = parts + z * (fit["scale(x)"] + fit["b[scale(x) g:2]"])
    np.testing.assert_allclose(ps.posterior_linpred(fit, row)[:, 0], expected)
    assert (
        ps.prior_summary(fit).loc["flagTRUE", "specified"] == "student_t(df=4, location=0, scale=3)"
    )
    with pytest.warns(UserWarning, match="1 of 12 rows"):
        assert helpers.call_ignoring_warnings(ps.update, fit).flat_names == fit.flat_names


def test_saved_formula_is_not_executed(tmp_path):
    path, marker_path = shutil.copy(FORMAT_4_PATH, tmp_path / "fit.nc"), tmp_path / "mark"
    with h5py.File(path, "a") as file:
        saved = json.loads(file.attrs["pystanbook_fit"])
        saved["layer"]["design"]["offsets"] = [f"open('{marker_path}', 'w')"]
        file.attrs["pystanbook_fit"] = json.dumps(saved)
    with pytest.raises(ps.SettingsError, match=r"open\(\) is not among"):
        ps.posterior_predict(ps.load_fit(path))
    assert not marker_path.exists()
