"""Selection, labelling and printing of quantities."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import pystanbook as ps
from tests import helpers as h
from tests.helpers import GAUSSIAN_DATA, LABEL_OPTIONS, SCHOOL_NAMES

pytestmark = pytest.mark.stan
THETA_LABELS = [f"theta[{name}]" for name in SCHOOL_NAMES]


def test_tables_show_labels_and_numeric_indices_still_select(labelled_fit):
    fit = labelled_fit
    assert list(fit.summary("theta").index) == fit.flat_names[:3] == THETA_LABELS
    assert list(fit.as_data_frame("theta")) == list(ps.tidy(fit, "theta")["term"]) == THETA_LABELS
    for index, label in enumerate(THETA_LABELS):
        for name in (label, f"theta[{index + 1}]"):
            assert np.array_equal(fit[name], fit["theta"][:, index])
    assert fit.summary("products[3, 1]").index.item() == "products['a, b [c]',St. Paul's]"
    with pytest.raises(ps.SettingsError, match=r"Did you mean .theta.St. Paul"):
        fit["theta[St Pauls]"]
    markup = fit._repr_html_()
    assert "&lt; x_{ &amp;" in markup and markup.count("$") == markup.count("<span>$</span>")


def test_integer_labels_are_quoted_to_differ_from_indices(gaussian_model):
    labels = {"coords": {"k": np.array([3, 1, 2])}, "dims": {"theta": "k"}}
    fit = h.call_ignoring_warnings(gaussian_model.sampling, GAUSSIAN_DATA, iter=20, **labels)
    assert fit.flat_names[:3] == ["theta['3']", "theta['1']", "theta['2']"]
    assert np.array_equal(fit["theta[1]"], fit["theta['3']"])
    assert np.array_equal(fit.idata.posterior["theta"].sel(k=3).values.ravel(), fit["theta[1]"])


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"regex_pars": "^th"}, THETA_LABELS),
        ({"regex_pars": r"theta\[[23]\]", "pars": "lengthy[1]"}, ["lengthy[1]", *THETA_LABELS[1:]]),
        ({"regex_pars": ["^theta.*Paul"]}, THETA_LABELS[:1]),
        (
            {"pars": THETA_LABELS[1], "regex_pars": "^[yp]|^l[eo]", "include": False},
            THETA_LABELS[::2],
        ),
    ],
)
def test_selection_arguments_are_consistent_across_functions(
    gaussian_model, labelled_fit, options, labels
):
    fit = labelled_fit
    label_options = {key: LABEL_OPTIONS[key] for key in ("coords", "dims")}
    subset_fit = gaussian_model.sampling(
        GAUSSIAN_DATA, seed=1, save_warmup=True, **label_options, **options
    )
    assert (
        subset_fit.summary(labels).equals(fit.summary(labels))
        and subset_fit.flat_names[:-1] == labels
    )
    tables = [function(fit, **options) for function in (ps.rhat, ps.ess_tail, ps.monitor)]
    tables += [fit.summary(**options), fit.as_data_frame(**options).T]
    tables += [ps.summary(get(**options)) for get in (fit.extract, fit.as_array, fit.as_matrix)]
    for table in [*tables, ps.posterior_interval(fit, **options)]:
        assert [label for label in table.index if label != "lp__"] == labels
    assert len(fit.plot(**options).get_yticks()) == len(labels)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"coords": {"k": "abc"}}, "list of labels"),
        ({"coords": {"k": ["a", "b", "a"]}}, "duplicate label 'a'"),
        ({"coords": {"k": ["a", None, "c"]}}, "label 2 is missing"),
        ({"coords": {"k": [1, 2, 3]}}, "coords requires dims"),
        ({"coords": {"k": ["a", "b"]}, "dims": {"theta": ["k"]}}, "theta has size 3 along 'k'"),
        ({"dims": {"thetas": ["k"]}}, "Did you mean 'theta'"),
        ({"dims": {"products": ["k"]}}, "per dimension; products has 2"),
        ({"dims": {"theta": ["chain"]}}, "other than chain"),
        ({"posterior_predictive": {"y_rep": "y"}}, "posterior_predictive key"),
        ({"posterior_predictive": {"y": "products"}}, r"y has size \[3\]"),
        ({"regex_pars": "theta["}, "no regular expression"),
        ({"regex_pars": "nothing"}, "matches nothing"),
        ({"sample_file": "a.csv"}, r"fit\.save"),
        ({"adapt_delta": 0.9}, "goes in control"),
        ({"chain": 2}, "Did you mean 'chains'"),
    ],
)
def test_invalid_arguments_are_rejected_before_sampling(gaussian_model, options, pattern):
    with pytest.raises(ps.SettingsError, match=pattern):
        gaussian_model.sampling(GAUSSIAN_DATA, iter=100_000_000, thin=100_000, **options)


def test_size_mismatch_after_sampling_warns_and_keeps_draws(gaussian_model):
    dims = {"lengthy": "school", "theta": "school"}
    pattern = "lengthy has size 12 along 'school'|all elements of y_rep"
    with pytest.warns(UserWarning, match=pattern) as caught:
        fit = gaussian_model.sampling(
            GAUSSIAN_DATA, pars=["theta", "lengthy"], **LABEL_OPTIONS | {"dims": dims}
        )
    assert len(caught) == 2 and fit.flat_names[2:4] == [THETA_LABELS[2], "lengthy[1]"]
    assert not hasattr(fit.idata, "observed_data")


def test_arviz_predictive_plots_accept_idata(labelled_fit):
    idata = labelled_fit.idata
    assert list(idata.observed_data["y"]["school"].values) == SCHOOL_NAMES
    replicates = idata.posterior_predictive["y"].sel(school=SCHOOL_NAMES[1]).values.ravel()
    assert np.array_equal(replicates, labelled_fit["y_rep[2]"])
    assert idata.log_likelihood["y"].dims == ("chain", "draw", "school")
    for plot_function in (az.plot_ppc_dist, az.plot_ppc_tstat, az.plot_loo_pit):
        assert list(plot_function(idata).viz["plot"].data_vars) == ["y"]
    assert ps.summary(idata).equals(labelled_fit.summary())


def test_print_folds_long_variables_and_respects_options(
    gaussian_model, labelled_fit, fit_cache, capsys
):
    fit = gaussian_model.sampling(GAUSSIAN_DATA, seed=1, pars=["lengthy", "theta"])
    *rows, note = str(fit).splitlines()[3:]
    assert [row[:15].split()[0] for row in rows[2:5]] == ["theta[3]", "lengthy[1]", "lengthy[2]"]
    assert rows[5].startswith("lengthy[3] ...") and note == "9 more rows are in fit.summary()."
    fit.print("lengthy", probs=[0.1], digits=3)
    lines = capsys.readouterr().out.splitlines()
    expected = fit.summary("lengthy[12]", [0.1]).iloc[0]
    assert len(lines) == 15
    assert lines[-1].split()[1:5] == [f"{value:.3f}" for value in expected[:4]]
    assert "diagnose()" in str(fit_cache.fit_eight_schools("centered")).splitlines()[-1]


def test_adaptation_info_matches_posterior_covariance(gaussian_model, labelled_fit):
    dense_fit = gaussian_model.sampling(
        GAUSSIAN_DATA, seed=1, iter=6000, control={"metric": "dense_e"}
    )
    for fit, expected_metric in [
        (labelled_fit, h.GAUSSIAN_COVARIANCE.diagonal()),
        (dense_fit, h.GAUSSIAN_COVARIANCE),
    ]:
        for info, params in zip(fit.get_adaptation_info(), fit.get_sampler_params(), strict=True):
            assert info["step_size"] == params["stepsize__"].iloc[-1]
            # The last window has 500 draws or more, so about 10% error in a variance.
            np.testing.assert_allclose(info["inverse_metric"], expected_metric, rtol=0.5, atol=0.6)


def test_messages_are_counted_by_line_and_phase(failure_modes_model, capsys):
    options = {"iter": 40, "warmup": 25, "seed": 1, "init_r": 200, "chains": 1, "verbose": True}
    control = {"stepsize": 500, "adapt_engaged": False}
    fit = h.call_ignoring_warnings(
        failure_modes_model.sampling, h.REJECTS_TAILS_DATA, control=control, **options
    )
    (row,) = fit.get_messages().itertuples()
    assert (row.file, row.line, row.message) == ("failure_modes.stan", 26, "too far out")
    assert row.statement.startswith("if (kind == 7")
    start, _, rest = capsys.readouterr().out.partition("Gradient evaluation")
    counts = [text.count("too far out") for text in (start, *rest.split("(Sampling)", 1))]
    assert [row.start, row.warmup, row.sampling] == counts and min(counts[1:]) > 0


def test_read_rdump_parses_scalars_vectors_and_matrices(tmp_path):
    path = tmp_path / "d.R"
    path.write_text("N <- 2\nx <- c(1.5, NA)\nm <- structure(1:4, .Dim = c(2, 2))")
    variables = ps.read_rdump(path)
    np.testing.assert_equal(variables, {"N": 2, "x": [1.5, np.nan], "m": [[1, 3], [2, 4]]})
    assert type(variables["N"]) is int and variables["m"].dtype == np.int64


def test_dates_and_categoricals_are_valid_labels(gaussian_model):
    coords = {"day": pd.date_range("2020-01-01", periods=3), "k": pd.Categorical(["z", "y", "x"])}
    options = {"coords": coords, "dims": {"products": ["day", "k"]}, "iter": 20}
    fit = h.call_ignoring_warnings(gaussian_model.sampling, GAUSSIAN_DATA, **options)
    assert np.array_equal(fit["products[2020-01-02, z]"], fit["products[2,1]"])
