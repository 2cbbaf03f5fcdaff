"""Data conversion, checked by a round trip through a Stan program that echoes its data."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from pystanbook import DataError, stan
from pystanbook.engine.cmdstan.tuples import flatten_tuple
from pystanbook.program.data_conversion import convert_data
from pystanbook.program.stan_json import iter_json_chunks
from tests.helpers import COIN_DATA, ECHO_DATA, PROGRAMS_DIRECTORY, assert_same_draws

pytestmark = pytest.mark.stan
DATE = datetime.date(2020, 1, 1)
ARRAY_VARIABLES = ["i", "r", "ints", "v", "one", "m", "stack", "z"]
REALS = st.floats(allow_nan=False, allow_subnormal=False)
INTS = st.integers(-(2**31), 2**31 - 1)


def make_labeled_array(labels):
    return xr.DataArray([1, 2], {"school": list(labels)})


def run_echo(echo_model, data):
    return echo_model.sampling(data, chains=1, iter=1, seed=1)


@pytest.fixture(scope="module")
def reference_fit(echo_model):
    return run_echo(echo_model, ECHO_DATA)


@st.composite
def generate_echo_data(draw):
    size, row_count, column_count = (draw(st.integers(0, 3)) for _ in range(3))
    matrix_shape = (row_count, column_count)
    shapes = {"r": (), "v": (size,), "one": (1,), "m": matrix_shape, "stack": (2, *matrix_shape)}
    data = {name: draw(arrays(float, shape, elements=REALS)) for name, shape in shapes.items()}
    data["z"] = draw(arrays(float, (size, 2), elements=REALS)).view(complex)[:, 0]
    data["ints"] = draw(arrays(np.int64, size, elements=INTS))
    return ECHO_DATA | data | {"N": size, "R": row_count, "C": column_count, "i": draw(INTS)}


@given(generate_echo_data())
def test_data_round_trips_exactly(echo_model, data):
    fit = run_echo(echo_model, data)
    for name in ARRAY_VARIABLES:
        expected, actual = np.asarray(data[name]), fit[f"{name}_out"][0]
        np.testing.assert_array_equal(actual, expected, strict=True)
    returned = {name: fit[f"{name}_out"][0] for name in ARRAY_VARIABLES}
    returned["t"] = tuple(element[0] for element in fit["t_out"])
    assert_same_draws(run_echo(echo_model, data | returned), fit)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_array_of_tuples_preserves_element_order(echo_model, k):
    rng = np.random.default_rng(k)
    z, n = rng.normal(size=(k, 3)), rng.integers(99, size=(k, 3, 2, k))
    m = rng.normal(size=(k, 3, 2, k, 2, 3))
    tuples = [
        [
            (z[a, b], [list(zip(n[a, b, c], m[a, b, c], strict=True)) for c in (0, 1)])
            for b in range(3)
        ]
        for a in range(k)
    ]
    for deep in (tuples, (z, (n, m))):
        first, (second, third) = run_echo(echo_model, ECHO_DATA | {"K": k, "deep": deep})[
            "deep_out"
        ]
        np.testing.assert_equal((first[0], second[0], third[0]), (z, n, m))


def test_array_of_tuples_rejects_complex_elements():
    declared = {"type": [{"type": "complex", "dimensions": 0}] * 2, "dimensions": 1}
    values = convert_data({"t": [(1j, 2j), (3j, 4j)]}, {"t": declared})
    with pytest.raises(DataError, match=r"t\.1 is complex and inside an array of tuples"):
        flatten_tuple("t", values["t"], declared)


def test_tuple_and_complex_outputs_keep_their_types(reference_fit):
    first, second = reference_fit["t_out"]
    assert (first[0].tolist(), second[0].tolist()) == ([1, 4], [[2, 3], [5, 6]])
    assert tuple(part[0].tolist() for part in reference_fit["plain_out"]) == ECHO_DATA["plain"]
    real, (integer, complex_value) = reference_fit["nested"]
    assert (real[0], integer[0], complex_value[0], integer.dtype) == (0.1, 9, 1 + 2j, np.int64)
    assert reference_fit.summary().loc["z_out[2].imag", "mean"] == -4
    assert reference_fit.idata.posterior["z_out"].values.tolist() == [[ECHO_DATA["z"]]]


@pytest.mark.parametrize(
    "overrides",
    [
        {"i": 9.0, "ints": np.array([2.0, 8.0])},
        {"i": [9], "one": 5.0},
        {"i": np.uint8(9), "ints": (2, 8)},
        {"ints": range(2, 9, 6)},
        {"ints": pd.Series([2, 8], index=[7, 3])},
        {"ints": pd.Series([2, 8], dtype="Int64"), "v": pd.array([1.5, -2.5], dtype="Float64")},
        {"ints": pd.Series([2, 8], dtype="int64[pyarrow]")},
        {"ints": np.ma.array([2, 8]), "v": np.array([1.5, -2.5], dtype=object)},
        {"m": [(1, 2, 3), (4, 5, 6)]},
        {"m": pd.DataFrame(ECHO_DATA["m"]).astype({0: "Int64", 1: float})},
        {"m": np.asfortranarray(ECHO_DATA["m"])},
        {"m": np.array([[1, 4], [2, 5], [3, 6]]).T},
        {"v": pd.DataFrame({"v": [1.5, -2.5]})},
        {"m": sparse.csr_array(ECHO_DATA["m"]), "v": sparse.csc_matrix([[1.5], [-2.5]])},
        {"m": pd.Series(list(np.array(ECHO_DATA["m"]))), "ints": {"a": 2, "b": 8}.values()},
        {"m": pl.DataFrame(ECHO_DATA["m"], orient="row"), "ints": pl.Series([2, 8])},
        {"m": pl.Series(ECHO_DATA["m"]), "v": pa.table({"v": [1.5, -2.5]})},
        {
            "m": xr.DataArray(ECHO_DATA["m"], {"a": ["x", "y"], "b": [3, 2, 1]}),
            "ints": {2: 0, 8: 0}.keys(),
        },
        {"t": (np.array([1, 4]), np.array([[2, 3], [5, 6]]))},
        {"t": ((1, np.array([2, 3])), (4, np.array([5, 6])))},
        {"unused": None, "notes": object(), 3: "text"},
    ],
    ids=lambda overrides: "-".join(f"{k}:{type(v).__name__}" for k, v in overrides.items()),
)
def test_equivalent_containers_give_identical_draws(echo_model, reference_fit, overrides):
    assert_same_draws(run_echo(echo_model, ECHO_DATA | overrides), reference_fit)


def test_booleans_convert_to_integers(echo_model):
    fit = run_echo(echo_model, ECHO_DATA | {"i": True, "ints": pd.Series([False, True])})
    assert (fit["i_out"][0], *fit["ints_out"][0]) == (1, 0, 1)


def test_dataframe_columns_are_variables():
    frame = pd.DataFrame({"y": [1.0, 2.0], "note": ["a", None]})
    declared = {"y": {"type": "real", "dimensions": 1}}
    assert convert_data(frame, declared)["y"].tolist() == [1, 2]
    with pytest.raises(DataError, match=r"declares N.*len\(frame\)"):
        stan(PROGRAMS_DIRECTORY / "normal_mean.stan", data=frame)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"v": [1, None]}, r"v\[2\] is missing"),
        ({"r": float("nan")}, "r is missing"),
        ({"ints": pd.Series([pd.NA, 8], dtype="Int64")}, r"ints\[1\] is missing"),
        ({"v": pd.Series([1, None], dtype="double[pyarrow]")}, r"v\[2\] is missing"),
        ({"v": [1, pd.NaT]}, r"v\[2\] is missing"),
        ({"m": np.ma.masked_equal(ECHO_DATA["m"], 4)}, r"m\[2,1\] is missing"),
        ({"m": list(np.ma.masked_equal(ECHO_DATA["m"], 4))}, r"m\[2,1\] is missing"),
        ({"ints": [2, 2.5]}, r"ints\[2\] is 2.5.*integer"),
        ({"i": 2**31}, "i is 2147483648.*range"),
        ({"i": 10**400}, "i .*range"),
        ({"v": ["1", "2"]}, "v must hold only numbers"),
        ({"v": [1, "n/a"]}, "v must hold only numbers, but has 'n/a'"),
        ({"r": datetime.date(2020, 1, 1)}, "r must hold only numbers"),
        ({"v": pd.date_range("2020", periods=2)}, "v must hold only numbers"),
        ({"m": [[1, 2, 3], [4]]}, "m is ragged"),
        ({"ints": pd.Series([2, 8], dtype="category")}, r"ints.cat.codes \+ 1"),
        (
            {"m": pl.DataFrame({"day": [DATE] * 2, "b": [1.0, 2], "c": [3, 4]})},
            "'day', of type Date",
        ),
        ({"m": pa.table({"a": [1.0, 2], "b": [1, 2], "wait": [DATE - DATE] * 2})}, "column 'wait'"),
        ({"v": pl.Series([DATE] * 2)}, "v must hold only numbers"),
        ({"v": pl.Series([1.0, None])}, r"v\[2\] is missing"),
        (pd.DataFrame({"v": [1.5, 2]}).to_dict(), r"v is a dict.*to_dict\('list'\)"),
        ({"v": {1.5, -2.5}}, "v must hold only numbers"),
        ({"i": 10**5000}, "i is .* 5001 digits"),
        (
            {"ints": make_labeled_array("ab"), "v": make_labeled_array("ba")},
            "ints and v have the same index",
        ),
        (
            {"ints": make_labeled_array("ab").to_series(), "v": make_labeled_array("ba")},
            "ints and v have the same index",
        ),
        (
            {"v": make_labeled_array("ab"), "m": pd.DataFrame([[1, 2]], columns=["b", "a"])},
            "v and m have",
        ),
        ({"r": 1j}, "not complex"),
        ({"t": [(1, [2, 3]), (4, [5])]}, r"t\.2 differs in size"),
        ({"t": [(1,), (2,)]}, r"t\[1\] must be a tuple of 2"),
        ({"m": [1, 2, 3, 4, 5, 6]}, "m is declared with 2 dimensions"),
        (
            {"ints": pd.Series([2, 8], ["a", "b"]), "v": pd.Series([1, 2], ["b", "a"])},
            "ints and v have the same index",
        ),
    ],
)
def test_invalid_value_error_names_variable_and_cause(echo_model, overrides, message):
    with pytest.raises(DataError, match=message):
        run_echo(echo_model, ECHO_DATA | overrides)


def test_missing_variables_error_lists_names_and_suggestions(coin_model):
    with pytest.raises(DataError, match=r"Y, alpha and beta, missing.*'y' for Y"):
        coin_model.sampling({"y": 9, "n": 10})


def test_stan_validation_error_is_reported_once(coin_model, echo_model):
    with pytest.raises(DataError) as exc_info:
        coin_model.sampling(COIN_DATA | {"Y": 11})
    assert str(exc_info.value).count("Y is 11") == 1
    assert "beta_binomial.stan, line 4" in str(exc_info.value)
    with pytest.raises(DataError, match=r"(?s)name=v;.*declared=\(2\).*found=\(3\)"):
        run_echo(echo_model, ECHO_DATA | {"v": [1, 2, 3]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_file_is_read_in_any_encoding(echo_model, reference_fit, tmp_path, encoding):
    values = json.loads("".join(iter_json_chunks(reference_fit.record.data))) | {"note": "é"}
    path = tmp_path / "my $(data) é, 1.JSON"
    path.write_text(json.dumps(values, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert_same_draws(run_echo(echo_model, str(path)), reference_fit)
