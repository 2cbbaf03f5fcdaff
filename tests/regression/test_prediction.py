"""Predictions, and the summaries of how good they are."""

import inspect

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import pystanbook as ps
from pystanbook.regression import linear_predictor
from tests.regression.helpers import fit_short_chain

pytestmark = pytest.mark.stan


@pytest.mark.parametrize(
    ("formula", "family", "make_distribution"),
    [
        ("y ~ x", "gaussian", lambda frame, mean, aux: stats.norm(mean, aux)),
        (
            "cbind(hits, trials - hits) ~ x",
            "binomial",
            lambda frame, p, _: stats.binom(frame["trials"], p),
        ),
        ("count ~ x", "poisson", lambda frame, mean, _: stats.poisson(mean)),
        ("count ~ x", "neg_binomial_2", lambda frame, mean, n: stats.nbinom(n, n / (n + mean))),
    ],
)
def test_log_lik_and_predictions_match_scipy(training_data, formula, family, make_distribution):
    fit = fit_short_chain(formula, training_data, family=family, iter=400)
    distribution = make_distribution(
        training_data, np.asarray(ps.posterior_epred(fit)), np.asarray(fit.as_matrix())[:, -1:]
    )
    density = distribution.logpdf if family == "gaussian" else distribution.logpmf
    y = training_data[formula.removeprefix("cbind(").replace(",", " ").split()[0]].to_numpy()
    np.testing.assert_allclose(ps.log_lik(fit), density(y), rtol=1e-9)
    predictions = np.asarray(ps.posterior_predict(fit, seed=1))
    assert predictions.dtype.kind == ("f" if family == "gaussian" else "i")
    # The randomized probability integral transform is uniform for counts too.
    cdf_below = distribution.cdf(predictions if family == "gaussian" else predictions - 1)
    uniform_values = cdf_below + np.random.default_rng(1).random(predictions.shape) * (
        distribution.cdf(predictions) - cdf_below
    )
    assert stats.kstest(uniform_values.ravel(), "uniform").pvalue > 0.001


def test_new_group_shares_one_effect_across_rows(varying_slopes_fit):
    rows = {"x": 50, "kind": "ash", "z": [0, 1, 0, 0], "site": ["new", "new", "new", "other"]}
    fixed_part = ps.posterior_linpred(
        varying_slopes_fit, {k: rows[k] for k in ("x", "kind", "z")}, re_form=False
    )
    b = np.asarray(ps.posterior_linpred(varying_slopes_fit, rows, seed=1) - fixed_part)
    assert np.array_equal(b[:, 0], b[:, 2])
    Sigma = np.asarray(varying_slopes_fit["Sigma"])[:, [0, 1, 1, 2]].reshape(-1, 2, 2)
    effects = np.column_stack([b[:, 0], b[:, 1] - b[:, 0]])[..., None]
    whitened = np.linalg.solve(np.linalg.cholesky(Sigma), effects)[..., 0]
    whitened = np.column_stack([whitened, b[:, 3] / Sigma[:, 0, 0] ** 0.5])
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(3), atol=4.5 * (2 / 4000) ** 0.5)


def test_block_size_does_not_affect_predictions(varying_slopes_fit, monkeypatch):
    expected = ps.posterior_predict(varying_slopes_fit, draws=30, seed=1)
    monkeypatch.setattr(linear_predictor, "_BLOCK_VALUES", 210)
    np.testing.assert_allclose(
        ps.posterior_predict(varying_slopes_fit, draws=30, seed=1), expected, rtol=1e-12
    )


def test_predictions_work_with_statistics_and_plots(linear_fit, new_data, training_data):
    predictions = ps.posterior_predict(linear_fit, new_data, seed=1)
    table = ps.posterior_interval(predictions, prob=0.8)
    np.testing.assert_allclose(
        table.loc[["1", "2"]].T, np.quantile(predictions, [0.1, 0.9], axis=0)
    )
    assert {label.get_text() for label in ps.mcmc_areas(predictions).get_yticklabels()} == {
        "1",
        "2",
    }
    subsample = ps.posterior_predict(linear_fit, new_data[:1], draws=500, seed=1)
    low, high = np.ravel(ps.mcmc_dens(subsample))[0].get_xlim()
    assert low < subsample.mean() < high
    ax = ps.ppc_intervals(
        training_data["y"], ps.posterior_predict(linear_fit), x=training_data["x"]
    )
    assert ax.dataLim.intervalx.tolist() == training_data["x"].agg(["min", "max"]).tolist()


def test_long_table_indexes_rows_and_draws(linear_fit, new_data):
    table = ps.add_epred_draws(new_data.set_axis([5, 5]), linear_fit, ndraws=7, seed=1)
    assert list(table) == [*new_data, ".row", ".draw", ".epred"]
    assert table[".draw"].nunique() == 7
    expected = np.asarray(ps.posterior_epred(linear_fit, new_data))[
        table[".draw"] - 1, table[".row"] - 1
    ]
    np.testing.assert_allclose(table[".epred"], expected)
    assert table["x"].tolist() == [40] * 7 + [60] * 7
    table = ps.add_predicted_draws(new_data, linear_fit, seed=1)
    assert np.array_equal(
        table[".prediction"], ps.posterior_predict(linear_fit, new_data, seed=1).T.ravel()
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "oaks"}, "level 'oaks', which the fitted data lacks. Did you mean 'oak'"),
        ({"kind": "Oak"}, "'kind' of newdata has 'Oak', where the fitted data has 'oak'"),
        ({"x": [1, None]}, "Row 2 of newdata has a missing value in 'x'"),
        ({"z": "one"}, r"I\(z/2\): it needs numbers"),
        ({"site": None}, "Row 1 of newdata has a missing value in 'site'"),
    ],
)
def test_invalid_newdata_error_names_cause(varying_slopes_fit, new_data, changes, message):
    with pytest.raises(ps.DataError, match=message):
        ps.posterior_predict(varying_slopes_fit, new_data.assign(**changes))


def test_missing_group_column_and_oversized_result_are_refused(
    varying_slopes_fit, linear_fit, new_data
):
    with pytest.raises(ps.DataError, match=r"'site', which is no column of newdata.*any new name"):
        ps.posterior_epred(varying_slopes_fit, new_data.drop(columns="site"))
    long_fit = ps.update(linear_fit, chains=1, iter=101_000, warmup=1000)
    with pytest.raises(ps.SettingsError, match="Ask for fewer draws"):
        ps.posterior_epred(long_fit, {"x": np.zeros(3_000_000), "kind": "ash"})


def test_pp_check_matches_each_ppc_plot(training_data):
    fit = fit_short_chain("count ~ x + kind", training_data, family="poisson", iter=200)
    replicates = ps.posterior_predict(fit, draws=6, seed=1)
    columns_by_plot = {"ppc_stat_grouped": {"group": "flag"}, "ppc_ribbon": {"x": "x"}}
    for name in (name for name in ps.__all__ if name.startswith("ppc_") and "_loo_" not in name):
        plot, columns = getattr(ps, name), columns_by_plot.get(name, {})
        options = {argument: training_data[column] for argument, column in columns.items()}
        if "draws" in inspect.signature(plot).parameters:
            options["draws"] = 6
        expected = plot(training_data["count"], replicates, **options)
        actual = ps.pp_check(fit, name.removeprefix("ppc_"), nreps=6, seed=1, **columns)
        np.testing.assert_allclose(
            [ax.dataLim.bounds for ax in np.ravel(actual)],
            [ax.dataLim.bounds for ax in np.ravel(expected)],
            err_msg=name,
        )
        plt.close("all")
    few, more = (len(ps.pp_check(fit, "ecdf_overlay", nreps=n).lines) for n in (5, 70))
    assert (few, more) == (6, 71)


@pytest.mark.parametrize("stable", [False, True])
def test_prediction_summary_matches_definition(training_data, stable):
    fit = fit_short_chain("count ~ x", training_data, family="neg_binomial_2", iter=400)
    predictions, y = (
        np.asarray(ps.posterior_predict(fit, training_data, seed=1)),
        training_data["count"].to_numpy(),
    )
    center = np.median(predictions, axis=0) if stable else predictions.mean(axis=0)
    scale = stats.median_abs_deviation(predictions) if stable else predictions.std(axis=0, ddof=1)
    intervals = np.quantile(predictions, [[0.25, 0.75], [0.1, 0.9]], axis=0)
    expected = [np.median(abs(y - center) / unit) for unit in (1, scale)]
    expected += [((low - 1e-9 <= y) & (y <= high + 1e-9)).mean() for low, high in intervals]
    table = ps.prediction_summary(fit, training_data, prob_outer=0.8, stable=stable, seed=1)
    assert list(table) == ["mae", "mae_scaled", "within_50", "within_80"]
    np.testing.assert_allclose(table.iloc[0], expected)


def test_classification_summary_matches_definition(logistic_fit, linear_fit, training_data):
    is_predicted, won = (
        np.asarray(ps.posterior_epred(logistic_fit)).mean(axis=0) >= 0.3,
        training_data["won"] == "yes",
    )
    matrix, rates = ps.classification_summary(logistic_fit, training_data, cutoff=0.3)
    assert matrix.loc["yes", "no"] == (won & ~is_predicted).sum()
    assert matrix.to_numpy().sum() == 160
    assert rates.tolist() == [
        is_predicted[won].mean(),
        (~is_predicted[~won]).mean(),
        (is_predicted == won).mean(),
    ]
    with pytest.raises(ps.DataError, match="needs family='binomial'"):
        ps.classification_summary(linear_fit)


def test_cross_validation_holds_out_rows_or_whole_groups(
    varying_slopes_fit, logistic_fit, training_data
):
    by_row = ps.prediction_summary_cv(varying_slopes_fit, training_data, k=2, seed=1)
    by_site = ps.prediction_summary_cv(varying_slopes_fit, k=2, group="site", seed=1)
    # The sites' sd is above the noise's, so a site that was never seen is predicted worse: by a
    # factor of about 1.2 on these folds.
    assert by_site.cv["mae"].item() > 1.1 * by_row.cv["mae"].item()
    assert by_row.cv.iloc[0].equals(by_row.folds.mean())
    assert "mean" in str(by_row)
    first, second = (ps.classification_summary_cv(logistic_fit, k=4, seed=1) for _ in range(2))
    assert first.folds.equals(second.folds)
    correct_counts = first.folds["overall_accuracy"] * 40  # each fold has 40 rows
    np.testing.assert_allclose(correct_counts, correct_counts.round(), atol=1e-9)
    with pytest.raises(ps.SettingsError, match=r"k=15 .* from 2 to 14"):
        ps.prediction_summary_cv(varying_slopes_fit, k=15, group="site")
    with pytest.raises(ps.DataError, match="With fold 1 left out: kind has the level"):
        ps.prediction_summary_cv(varying_slopes_fit, k=3, group="kind")
