"""Formulas give R's columns. designs.R wrote the expected ones."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pystanbook import DataError, PystanbookError, SettingsError
from pystanbook.regression.formula import dataframe_columns, expression_parser, formula_parser
from pystanbook.regression.formula.design_builder import build_design
from pystanbook.regression.formula.design_matrix import ModelFrame
from tests.helpers import DATA_DIRECTORY

EXPECTED = json.loads((DATA_DIRECTORY / "regression" / "designs.json").read_text(encoding="utf-8"))


def add_special_columns(frame):
    cased = frame["kind"].map({"ash": "banana", "elm": "Cherry", "oak": "Éclair"})
    return frame.assign(
        **{"my var": frame["x"] / 10, "a.b": frame["z"], "x.1": frame["hours"], "cased": cased}
    )


def build_rows(text, frame):
    return build_design(formula_parser.parse_formula(text, list(frame)), frame)[1]


def compute_checksums(rows):
    return np.arange(1, len(rows) + 1) @ rows.build_fixed_matrix()


@pytest.mark.filterwarnings("ignore:Dropped 3 of 160 rows")
@pytest.mark.parametrize("case", EXPECTED["fixed"], ids=lambda case: case["formula"])
def test_columns_match_r_for_training_and_new_rows(training_data, new_data, case):
    rows = build_rows(case["formula"], add_special_columns(training_data))
    design = rows.design
    assert design.coefficient_names == case["names"]
    np.testing.assert_allclose(compute_checksums(rows), case["sums"], rtol=1e-9, atol=1e-9)
    labels = design.list_variables(response=False)
    frame = dataframe_columns.select_columns(
        add_special_columns(new_data), design.list_data_columns(labels)
    )
    new_rows = ModelFrame(design, frame, labels, np.ones(2, bool))
    np.testing.assert_allclose(compute_checksums(new_rows), case["new"], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("case", EXPECTED["grouped"], ids=lambda case: case["formula"])
def test_group_terms_match_lme4(training_data, case):
    design = build_rows(case["formula"], add_special_columns(training_data)).design
    assert ([group.name for group in design.groups], design.effect_names) == (
        case["groups"],
        case["effects"],
    )
    assert [":".join(group.levels[-1]) for group in design.groups] == case["last"]


def test_typographic_characters_are_normalized(training_data):
    pasted = "y\xa0\u223c x +\n   I(kind == \u201coak\u201d) \u2212 1"
    assert (
        formula_parser.parse_formula(pasted, [])[1:]
        == formula_parser.parse_formula('y ~ x + I(kind=="oak") - 1', [])[1:]
    )


def test_mean_uses_training_rows(training_data):
    design = build_rows("y ~ I(x - mean(x))", training_data).design
    new_rows = ModelFrame(
        design,
        dataframe_columns.select_columns(training_data[:1], ["x"]),
        design.list_predictors(),
        np.ones(1, bool),
    )
    assert new_rows.build_fixed_matrix()[0, 1] == pytest.approx(
        training_data["x"][0] - training_data["x"].mean()
    )


def test_categorical_keeps_order_and_drops_unused_levels(training_data):
    kind = pd.Categorical(training_data["kind"], ["yew", "oak", "ash", "elm"], ordered=True)
    assert build_rows("y ~ kind", training_data.assign(kind=kind)).design.coefficient_names[1:] == [
        "kindash",
        "kindelm",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y", "needs a response"),
        ("~ x", "needs a response"),
        ("y ~ x ~ z", "one ~"),
        ("y ~ x +", "ends where"),
        ("y ~ (x", "brackets"),
        ("y ~ log(x", "not closed"),
        ("y ~ x z", "cannot read x z: unexpected 'z'"),
        ("y ~ 2 * x", r"2 cannot stand there.*I\(\)"),
        ("y ~ x + 1 | site", "brackets of its own"),
        ("y ~ x:(1 | site)", "brackets of its own"),
        ("y ~ x - (1 | site)", "cannot be subtracted"),
        ("y ~ (1 | site + year)", "one group"),
        ("y ~ (year | year)", "both a slope and a grouping variable"),
        ("y ~ (0 | site)", "needs effects"),
        ("y ~ x:offset(z)", "only be added"),
        ("y ~ y + x", "both sides"),
        ("y ~ np.log(x)", "np.log.*Did you mean 'log'"),
        ("y ~ C(kind)", r"C\(\) is not among"),
        ("y ~ I(year %% 4)", "cannot read"),
        ("y ~ I(1 < x < 2)", "cannot read"),
        ("y ~ I(__import__('os'))", "not among"),
        ("y ~ {x.__class__}", "unsupported syntax"),
        ("y ~ .^9", "more than 2,000|too many terms"),
        ("y ~ relevel(kind, ref = 'Oak')", "'Oak' is not a level. Choose from ash, elm and oak"),
        ("relevel(won, 'Yes') ~ x", "'Yes' is not a level"),
        ("y ~ . - Site", "subtracts 'Site'.*Did you mean 'site'"),
        ("y ~ x - log(Z)", "subtracts 'Z'"),
        ("y ~ x + offset(z) - offset(z)", "R applies it even"),
        ("y ~ poly(cbind(x, z), 2)", r"cbind\(x, z\) has several columns"),
        ("y ~ poly(x, z)", "takes one column"),
        ("y ~ I(poly(x, 2) * z)", "several columns"),
        ("y ~ cbind(x, z)", "only be a response"),
        ("y ~ as.numeric(kind)", r"as.numeric\(factor"),
        ("y ~ ifelse(flag, kind, 'a')", "cannot select from kind"),
        ("y ~ factor(kind, labels = c('a', 'b'))", "2 values for 3 levels"),
        ("y ~ I(flag | z > mean(gappy))", "na.rm = TRUE"),
        ("y ~ I(x %in% z)", "not a column"),
        ("y ~ I(x<-1)", "assignment"),
        ("y ~ is.na(c(1, 2))", "supported only after"),
        ("y ~ `(`()", "cannot read"),
        ("y ~ 1/x", "a term on each side"),
        ("y ~ ((x > 50) || site)", r"written as I\(x > 50\)"),
        pytest.param(f"y ~ {'(' * 5000}x{')' * 5000}", "nested", id="deep nesting"),
        pytest.param(f"y ~ I(x{'+x' * 5000})", "over the limit", id="long term"),
    ],
)
def test_invalid_formula_error_names_cause(training_data, text, message):
    with pytest.raises((SettingsError, DataError), match=message):
        build_rows(text, training_data)


TOKENS = ["x", "z", "kind", "site", ".", "1", "0", "2", "log(", "I(", "scale(", "poly(", "'a'", "`"]


@given(st.lists(st.sampled_from([*TOKENS, *"+-*/:^()|,=!~ %"]), max_size=9))
@pytest.mark.filterwarnings("ignore:Dropped 3 of 160 rows")
def test_arbitrary_text_gives_design_or_pystanbook_error(training_data, tokens):
    try:
        rows = build_rows(f"y ~ {''.join(tokens)}", training_data)
    except PystanbookError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert rows.build_fixed_matrix().shape == (
            len(rows),
            len(rows.design.coefficient_names),
        )


@given(st.text(min_size=1).filter(lambda name: "`" not in name), st.floats(1e-300, 1e300))
def test_label_round_trips(name, number):
    parsed = expression_parser.parse_expression(f"I(`{name}`*{number!r})")
    assert parsed.list_variable_names() == [name]
    assert expression_parser.parse_expression(parsed.label).label == parsed.label
