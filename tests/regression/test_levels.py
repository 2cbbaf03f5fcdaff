"""Text is a factor only where that is unambiguous, and new data's levels match the fitted ones."""

import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pystanbook as ps
from pystanbook.regression.formula import dataframe_columns
from pystanbook.regression.formula.level_matching import select_new_columns
from tests import helpers
from tests.regression.helpers import fit_short_chain

pytestmark = pytest.mark.stan
COMPOSED, DECOMPOSED = "Zoë", unicodedata.normalize("NFD", "Zoë")


def replace_cell(column, text, index=4):
    return [*column[:index], text, *column[index + 1 :]]


@pytest.mark.parametrize("cell", ["NA", "?", " ", "n/a", "<0.5 ppm", "."])
def test_numbers_read_as_text_are_refused_with_the_cell(training_data, cell):
    text = pd.DataFrame(
        {"y": training_data["y"], "x": replace_cell(list(training_data["x"].round()), cell)}
    )
    frame = pl.read_csv(io.StringIO(text.to_csv(index=False)), schema_overrides={"x": pl.String})
    with pytest.raises(ps.DataError, match="'x' holds numbers as text: row 5 has") as caught:
        fit_short_chain("y ~ x", frame)
    assert repr(cell) in str(caught.value)
    assert "factor(x)" in str(caught.value)


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("2020-01-{:02}", "dates"),
        ("{}/3/2021 14:05", "dates"),
        ("{} Jan 2020", "dates"),
        ("March {}, 2020", "dates"),
        ("{},5", "numbers"),
        ("${},000", "numbers"),
        ("{}%", "numbers"),
        ("{}", "numbers"),
    ],
)
def test_dates_and_formatted_numbers_are_factors_only_on_request(training_data, pattern, kind):
    frame = training_data.assign(x=[pattern.format(i % 3 + 1) for i in range(len(training_data))])
    with pytest.raises(ps.DataError, match=f"'x' holds {kind} as text: row 1 has"):
        fit_short_chain("y ~ x", frame)
    explicit_draws = fit_short_chain("y ~ factor(x)", frame).as_matrix()
    assert explicit_draws.shape[1] == 4
    assert np.array_equal(
        fit_short_chain("y ~ x", frame.astype({"x": "category"})).as_matrix(), explicit_draws
    )


def test_numeric_response_stored_as_text_is_refused(training_data):
    with pytest.raises(ps.DataError, match="'y' holds numbers as text: row 5 has 'NA'"):
        fit_short_chain(
            "y ~ x", training_data.assign(y=replace_cell(list(training_data["y"].map(str)), "NA"))
        )


@pytest.mark.parametrize("formula", ["y ~ kind", "y ~ (1 | kind)"])
def test_text_na_among_levels_is_refused(training_data, formula):
    with pytest.raises(ps.DataError, match="'kind' has the text 'NA' in row 5"):
        fit_short_chain(
            formula, training_data.assign(kind=replace_cell(list(training_data["kind"]), "NA"))
        )


@pytest.mark.parametrize("blank", ["", "  ", "\N{NO-BREAK SPACE}"])
def test_blank_cell_is_a_missing_value(training_data, blank):
    with pytest.warns(UserWarning, match="Dropped 1 of 160 rows with missing values in 'kind'"):
        fit = fit_short_chain(
            "y ~ kind", training_data.assign(kind=replace_cell(list(training_data["kind"]), blank))
        )
    assert fit.as_data_frame().equals(
        fit_short_chain("y ~ kind", training_data.drop(4)).as_data_frame()
    )
    with pytest.raises(ps.DataError, match="Row 2 of newdata has a missing value in 'kind'"):
        ps.posterior_epred(fit, {"kind": ["oak", blank]})


@pytest.mark.parametrize("spelling", ["oak ", "Oak", "\N{NO-BREAK SPACE}oak", "oak\u200b"])
def test_two_spellings_are_refused_unless_the_column_is_a_categorical(training_data, spelling):
    frame = training_data.assign(kind=replace_cell(list(training_data["kind"]), spelling))
    with pytest.raises(ps.DataError, match=r"'kind' has both.*\(row 5\)"):
        fit_short_chain("y ~ (1 | kind)", frame)
    assert fit_short_chain("y ~ (1 | kind)", frame.astype({"kind": "category"}))["b"].shape[1] == 4


def test_composed_and_decomposed_accents_are_one_level(training_data):
    names = [
        (COMPOSED, DECOMPOSED)[index % 2] if kind == "oak" else kind
        for index, kind in enumerate(training_data["kind"])
    ]
    fit = fit_short_chain("y ~ (1 | kind)", training_data.assign(kind=names))
    assert fit["b"].shape[1] == 3
    expected = fit["(Intercept)"] + fit[f"b[(Intercept) kind:{COMPOSED}]"]
    np.testing.assert_allclose(ps.posterior_epred(fit, {"kind": [DECOMPOSED]})[:, 0], expected)


def test_newdata_group_is_matched_or_refused(training_data):
    cities = training_data["kind"].map({"ash": "New York", "elm": "01", "oak": "Rome"})
    fit = fit_short_chain(
        "y ~ (1 | city) + (1 | id)", training_data.assign(city=cities, id=training_data.index % 4)
    )
    expected = ps.posterior_epred(fit, {"city": ["New York"], "id": [1]})
    for city, number in [("New_York", "1.0"), ("New York", " 1"), ("New York", True)]:
        assert np.array_equal(ps.posterior_epred(fit, {"city": [city], "id": [number]}), expected)
    for city in ["new york", "Rome ", "New  York", 1]:
        with pytest.raises(ps.DataError, match="where the fitted data has"):
            ps.posterior_epred(fit, {"city": [city], "id": [1]})
    for row in ps.tidy(fit, effects="ran_vals").itertuples():
        assert np.median(fit[f"b[{row.term} {row.group}:{row.level}]"]) == pytest.approx(
            row.estimate
        )


@given(st.lists(st.text("aA _1.0é", min_size=1, max_size=4), min_size=1, unique=True), st.data())
def test_each_fitted_level_matches_itself(levels, data):
    fitted = dataframe_columns.select_columns(
        pd.DataFrame({"g": pd.Categorical(levels, levels)}), ["g"]
    )
    cells = data.draw(st.lists(st.sampled_from(levels), min_size=1))
    matched = select_new_columns(pd.DataFrame({"g": cells}), ["g"], fitted, "newdata")["g"]
    assert matched.tolist() == cells
    assert matched.cat.categories.tolist() == levels


@pytest.mark.parametrize("categories", [[1, 0], [True, False], [2, 1]])
def test_response_is_scored_by_its_values_whatever_its_type(training_data, categories):
    values = np.where(training_data["won"] == "yes", *categories)
    frame = training_data.assign(won=pd.Categorical(values, categories))
    fit, numeric_frame = (
        fit_short_chain("won ~ x", frame, family="binomial"),
        training_data.assign(won=values),
    )
    assert np.array_equal(ps.log_lik(fit, numeric_frame), ps.log_lik(fit))
    rates = ps.classification_summary(fit, numeric_frame).accuracy_rates
    assert rates.equals(ps.classification_summary(fit).accuracy_rates)


def test_numbers_are_not_taken_as_codes_of_a_text_response(training_data, logistic_fit):
    with pytest.raises(ps.DataError, match="won has '1', but was fitted on no and yes"):
        ps.log_lik(logistic_fit, training_data.assign(won=1))


@pytest.mark.filterwarnings("ignore:Dropped 1 of 160")
@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
        lambda frame: pa.concat_tables(map(pa.Table.from_pandas, [frame[:9], frame[9:]])),
    ],
)
def test_arrow_dictionary_with_a_null_matches_pandas(training_data, convert):
    kind = pd.Categorical(replace_cell(list(training_data["kind"]), None), ["oak", "ash", "elm"])
    frame = training_data[["y"]].assign(kind=kind)
    expected = fit_short_chain("y ~ kind", frame).as_data_frame()
    assert list(expected)[1:3] == ["kindash", "kindelm"]
    assert fit_short_chain("y ~ kind", convert(frame)).as_data_frame().equals(expected)


def test_dict_of_dicts_is_a_frame(training_data):
    assert np.array_equal(
        fit_short_chain("y ~ x", training_data.to_dict()).as_matrix(),
        fit_short_chain("y ~ x", training_data).as_matrix(),
    )


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, lambda frame: frame.to_dict("list")])
def test_fit_is_isolated_from_later_data_changes(training_data, convert):
    def use_other_columns():
        panels = ps.pp_check(fit, "stat_grouped", group="kind", seed=1)
        folds = helpers.call_ignoring_warnings(
            ps.prediction_summary_cv, fit, k=2, group="kind", seed=1
        ).folds
        draws = helpers.call_ignoring_warnings(ps.update, fit, ". ~ . + z").as_matrix()
        return [[ax.lines[-1].get_xdata()[0] for ax in np.ravel(panels)], folds.values, draws]

    data = convert(training_data)
    fit = fit_short_chain("y ~ x", data)
    expected = use_other_columns()
    for name in ("y", "z", "kind"):
        data[name] = sorted(data[name])
    np.testing.assert_equal(use_other_columns(), expected)


def test_dropped_text_rows_mention_keep_default_na(training_data):
    csv = training_data.assign(kind=training_data["kind"].replace("oak", "None")).to_csv()
    with pytest.warns(UserWarning, match="keep_default_na=False"):
        fit_short_chain("y ~ kind", pd.read_csv(io.StringIO(csv)))
    with pytest.warns(UserWarning, match=r"missing values in 'gappy'\.$"):
        fit_short_chain("y ~ gappy + kind", training_data)


def test_draws_in_a_long_table_are_not_overwritten(linear_fit, new_data):
    means = ps.add_epred_draws(new_data, linear_fit, ndraws=5, seed=1)
    with pytest.raises(ps.DataError, match=r"already has \.row and \.draw"):
        ps.add_predicted_draws(means, linear_fit)
    paired = means.merge(
        ps.add_predicted_draws(new_data, linear_fit, ndraws=5, seed=1), on=[".row", ".draw"]
    )
    assert len(paired) == len(means)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pl.from_pandas(frame).with_columns(
            pl.col("kind", "site").cast(pl.Categorical)
        ),
        lambda frame: pl.from_pandas(frame).cast({"kind": pl.Enum(["oak", "elm", "ash"])}).lazy(),
    ],
)
def test_polars_newdata_is_matched_by_level_name(training_data, varying_slopes_fit, convert):
    expected = np.asarray(ps.posterior_epred(varying_slopes_fit, draws=5, seed=1))[:, ::-1]
    actual = ps.posterior_epred(varying_slopes_fit, convert(training_data[::-1]), draws=5, seed=1)
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("fitted_ids", "new_id"),
    [
        (np.array([0.1, 0.2]), np.float32(0.1)),
        (np.array([0.1, 0.2], np.float32), 0.1),
        (pd.Categorical([0.1, 0.2]), np.float32(0.1)),
        (np.array([2**24 + 1, 5]), np.float32(2**24 + 1)),
    ],
)
def test_group_id_rounded_to_float32_is_refused(training_data, fitted_ids, new_id):
    fit = fit_short_chain("y ~ (1 | id)", training_data.assign(id=fitted_ids[np.arange(160) % 2]))
    with pytest.raises(ps.DataError, match=r"'id' of newdata has .* equal as float32"):
        ps.posterior_epred(fit, {"id": np.array([new_id])})


def test_exact_float32_and_adjacent_integer_ids_are_accepted(training_data):
    fit = fit_short_chain("y ~ (1 | id)", training_data.assign(id=[2**24, 5] * 80))
    actual = ps.posterior_epred(fit, {"id": np.array([5], np.float32)})[:, 0]
    np.testing.assert_allclose(actual, fit["(Intercept)"] + fit["b[(Intercept) id:5]"])
    first, second = (ps.posterior_epred(fit, {"id": [new]}, seed=1) for new in (2**24 + 1, 7))
    assert np.array_equal(first, second)


def test_text_na_is_not_a_new_group(varying_slopes_fit, new_data):
    with pytest.raises(ps.DataError, match="'site' of newdata has the text 'NA'"):
        ps.posterior_epred(varying_slopes_fit, new_data.assign(site="NA"))
    actual, expected = (
        ps.posterior_epred(varying_slopes_fit, new_data.assign(site=site), seed=1)
        for site in (pd.Categorical(["NA", "NA"]), "new")
    )
    assert np.array_equal(actual, expected)


def test_blank_level_of_categorical_is_matched_after_loading(training_data, tmp_path):
    kind = pd.Categorical(training_data["kind"].replace("oak", ""))
    fit_short_chain("y ~ (1 | kind)", training_data.assign(kind=kind)).save(tmp_path / "fit.nc")
    fit = ps.load_fit(tmp_path / "fit.nc")
    actual = ps.posterior_epred(fit, {"kind": [""]})[:, 0]
    np.testing.assert_allclose(actual, fit["(Intercept)"] + fit["b[(Intercept) kind:]"])


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("x", "?", "'x' holds numbers as text: row 5"),
        ("kind", "NA", "'kind' has the text 'NA' in row 5"),
        ("site", "NA", "'site' has the text 'NA' in row 5"),
        ("site", "S01", "'site' has both"),
    ],
)
def test_cross_validation_refuses_ambiguous_text(training_data, linear_fit, name, cell, message):
    data = training_data.assign(**{name: replace_cell(list(training_data[name].map(str)), cell)})
    with pytest.raises(ps.DataError, match=message):
        ps.prediction_summary_cv(linear_fit, data, k=2, group="site")


@pytest.mark.filterwarnings("ignore::pystanbook.SamplingWarning")
def test_cross_validation_keeps_fitted_success_level(training_data):
    won = pd.Categorical(training_data["won"], ["yes", "no"])
    fit = fit_short_chain("won ~ x", training_data.assign(won=won), family="binomial")
    actual = ps.classification_summary_cv(fit, training_data, k=2, seed=1).folds
    assert actual.equals(ps.classification_summary_cv(fit, k=2, seed=1).folds)
