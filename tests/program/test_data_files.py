"""JSON and R dump files."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pystanbook import DataError
from pystanbook.program.data_conversion import convert_data
from pystanbook.program.rdump import parse_rdump
from pystanbook.program.stan_json import iter_json_chunks
from tests.helpers import DATA_DIRECTORY


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x <-\nc(1L, 2L,\n 3L) # counts\n", [1, 2, 3]),
        ('"x" <- 3:1\nname <- "text"', [3, 2, 1]),
        ("x <- c(1e+05, -Inf, TRUE)", [1e5, -np.inf, 1]),
        ("x <- integer(0)", []),
        ("x <- 2.5\nseed = 42", 2.5),
        ("x <- 3; K = 7", 3),
        ("x <- structure(as.integer(c(1, 2.7)), .Dim = as.integer(c(1, 2)))", [[1, 2]]),
        ("K <- 3; x = 7;", 7),
        ("x <- 1\nx <- double(2)", [0, 0]),
        ("x <- c(`a,b` = 1, '#' = 2, class = 3) # x <- 9", [1, 2, 3]),
        ('note <- "a\nx <- 9"; x <- c(-1:1, 4, c(5L, .5))', [-1, 0, 1, 4, 5, 0.5]),
        ("x <- 0x10\ry <- list(x = 2)\r", 16),
        ('{"NaN": 1, "a": "b, Inf]", "x": [Inf]}', [np.inf]),
        ("x <- structure(c(1, 2, 3, 4, 5, 6), .Dim = c(2L, 3L))", [[1, 3, 5], [2, 4, 6]]),
        ("x <-\r\nstructure(1:6, dim = 2:3)\r\n", [[1, 3, 5], [2, 4, 6]]),
        ('{"x": ["Inf", -Infinity, "-inf", 1]}', [np.inf, -np.inf, -np.inf, 1]),
    ],
)
def test_data_file_syntax_variants_are_parsed(tmp_path, text, expected):
    (tmp_path / "data").write_text(text)
    declared = {"x": {"type": "real", "dimensions": np.ndim(expected)}}
    assert convert_data(tmp_path / "data", declared)["x"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"x": [1, 2', "not valid JSON"),
        ('{"x": [1], "x": [2]}', "x more than once"),
        ("x,y\n1,2\n", "neither a JSON object"),
        ("", "neither a JSON object"),
        ('{"x": [1, "nan"]}', r"x\[2\] is missing"),
        ("x <- c(1, NA)", r"x\[2\] is missing"),
        ('x <- structure(1:2, levels = c("a", "b"), class = "factor")', "factor"),
        ('x <- system("ls")', "Cannot read x"),
        ("x <- c(1, 2)\nx[2] <- 9", "line 2: it is not a plain assignment"),
        ("x <- c(1, 2)\n\nx <- x * 2", "line 3"),
        ("x <- c(1, 2)\ny <- x <- 3", "line 2"),
        ("x <- c(1, 2)\n3 -> x", "line 2"),
        ("x <- c(1, 2)\nfor (i in 1:2) x[i] = 0", "line 2"),
        ("x <- c(1 2)", "line 1"),
        ("x <- c(1,, 2)", "line 1"),
        ("x <- 1:2 * 2", "line 1"),
        ("x <- 1:1e9", "limit"),
        ("x <- structure(1:5, dim = 2:3)", "line 1"),
        ('x <- structure(19000, class = "Date")', "Date"),
        pytest.param("x <- " + "c(" * 5000 + ")" * 5000, "line 1", id="deep-r"),
        pytest.param('{"x": ' + "[" * 10**5, "more deeply", id="deep-json"),
        pytest.param(
            '{"x": ' + "[" * 200 + "1" + "]" * 200 + "}", "ragged", id="deeper-than-numpy"
        ),
        pytest.param('{"x": [' + "9" * 5000 + "]}", "thousands of digits", id="long"),
    ],
)
def test_invalid_data_file_error_names_cause(tmp_path, text, message):
    (tmp_path / "data").write_text(text)
    with pytest.raises(DataError, match=message):
        convert_data(tmp_path / "data", {"x": {"type": "real", "dimensions": 1}})


def test_rdump_written_by_r_is_parsed():
    expected = {
        "a": np.arange(1, 13).reshape(2, 3, 2, order="F"),
        "b": [1, 0],
        "big": [1e5],
        "e": np.empty((3, 0)),
        "m": [[1.5, 3, 5], [2, 4, 1e-7]],
        "n": [1, 2],
        "r": [-2, -1, 0, 1],
        "s": [1.5, 2],
        "t": [2, 1],
        "z": [1 + 2j, 3 - 4j],
    }
    parsed = parse_rdump((DATA_DIRECTORY / "dumped.R").read_text(), DATA_DIRECTORY, expected)
    assert parsed.keys() == {*expected, "df", "f"}
    for name, values in expected.items():
        assert np.array_equal(parsed[name], values), name


@st.composite
def generate_r_assignment(draw):
    """Return an array, and R code in a random style that assigns it to NAME."""

    def choose_option(*options):
        return draw(st.sampled_from(options))

    shape = draw(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3))
    if draw(st.booleans()):
        array = draw(arrays(np.int64, shape, elements=st.integers(-(2**31) + 1, 2**31 - 1)))
        formatters = ["{}L".format, str]
    else:
        array = draw(arrays(float, shape, elements=st.floats(allow_nan=False)))
        formatters = [repr, "{:.17e}".format, "{:.17G}".format, float.hex]
    literals = [choose_option(*formatters)(number) for number in array.ravel("F").tolist()]
    literals = [literal.replace("inf", "Inf").replace("INF", "Inf") for literal in literals]
    if draw(st.booleans()):
        element_names = ["a", "`b, #)`", "class", "dim"]
        literals = [f"{choose_option(*element_names)} = {literal}" for literal in literals]
    comma = choose_option(",", ", ", ",\n", " , # x <- 1\n")
    value = f"c({comma.join(literals)})" if literals else choose_option("integer(0)", "double(0)")
    if len(shape) > 1:
        sizes = comma.join(f"{size}L" for size in shape)
        dimnames = choose_option("", ", dimnames = list(NULL)")
        value = f"structure({value}, {choose_option('.Dim', 'dim')} = c({sizes}){dimnames})"
    name = choose_option("NAME", '"NAME"', "`NAME`")
    operator = choose_option(" <- ", "<-", " <-\n", " = ")
    terminator = choose_option("\n", ";", "; ", " # a;b\n\n")
    return array, name + operator + value + terminator


@given(st.lists(generate_r_assignment(), min_size=1, max_size=4))
def test_rdump_round_trips_exactly(assignments):
    expected, text = {}, ""
    for index, (array, code) in enumerate(assignments):
        expected[f"v.{index}"] = np.atleast_1d(array)
        text += code.replace("NAME", f"v.{index}")
    parsed = parse_rdump(text, DATA_DIRECTORY, expected)
    assert list(parsed) == list(expected)
    for name, array in expected.items():
        assert np.array_equal(parsed[name], array)


@pytest.mark.parametrize("shape", [(400_000, 1), (1, 400_000), (3, 2, 70_000), (400_000,)])
def test_large_array_is_serialized_in_bounded_memory(shape, tmp_path):
    values = np.random.default_rng(1).normal(size=shape)
    tracemalloc.start()
    converted = convert_data({"x": values}, {"x": {"type": "real", "dimensions": len(shape)}})
    with (tmp_path / "data.json").open("w") as file:
        file.writelines(iter_json_chunks(converted))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * values.nbytes + 10_000_000  # Python's lists would take 40 MB or more
    assert np.array_equal(json.loads((tmp_path / "data.json").read_text())["x"], values)
