"""R's operators and the functions of formulas that learn nothing from the data.

A value is a scalar, a list from ``c()``, a float array with NaN for NA, or a pandas Series that is
numeric, boolean or categorical.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pystanbook.regression.formula.dataframe_columns import is_factor
from pystanbook.regression.formula.factors import as_factor, format_level

CONSTANTS = {"pi": np.pi, "T": True, "F": False}  # a column of the same name takes precedence
MAX_RANGE_LENGTH = 10_000


class EvaluationError(Exception):
    """An invalid argument. The evaluator reports it as a DataError that names the variable."""


def convert_to_numbers(value: Any) -> np.ndarray:
    """Return `value` as floats, with NaN for a missing value."""
    if _is_text(value):
        raise EvaluationError("it needs numbers, not text or a factor")
    if isinstance(value, list):
        raise EvaluationError("c() and ranges are supported only after %in% and in factor()")
    if isinstance(value, pd.Series):
        return value.to_numpy(float, na_value=np.nan)
    return np.asarray(value, float)


def convert_to_factor(value: Any) -> pd.Series:
    if isinstance(value, list) or np.ndim(value) != 1:
        raise EvaluationError("it needs one column")
    return as_factor(pd.Series(value))


def convert_to_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if np.ndim(value):
        raise EvaluationError("it needs constants such as c(1, 2), not a column")
    return [value.item() if isinstance(value, np.ndarray | np.generic) else value]


def is_logical(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, pd.Series) and value.dtype == "boolean")


def _is_text(value: Any) -> bool:
    return is_factor(value) or isinstance(value, str)


def _make_logical(truth: Any, is_missing: Any = False) -> Any:
    if not np.ndim(truth):
        return math.nan if is_missing else bool(truth)
    truth = np.asarray(truth, bool)
    return pd.Series(pd.arrays.BooleanArray(truth, is_missing | np.zeros_like(truth)))


def _convert_to_strings(value: Any) -> Any:
    if isinstance(value, list) or np.ndim(value):
        return convert_to_factor(value).to_numpy(object)
    return format_level(convert_to_list(value)[0])


def _compare_values(comparison: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if comparison in (operator.eq, operator.ne) and (_is_text(left) or _is_text(right)):
        left, right = _convert_to_strings(left), _convert_to_strings(right)
    else:
        left, right = convert_to_numbers(left), convert_to_numbers(right)
    return _make_logical(comparison(left, right), pd.isna(left) | pd.isna(right))


def _match_values(values: Any, table: Any) -> Any:
    """Evaluate ``%in%``, which is FALSE for a missing value."""
    table = convert_to_list(table)
    if _is_text(values) or any(map(_is_text, table)):
        return _make_logical(convert_to_factor(values).isin([format_level(item) for item in table]))
    return _make_logical(np.isin(convert_to_numbers(values), table))


def _evaluate_and(left: Any, right: Any) -> Any:
    left, right = convert_to_numbers(left), convert_to_numbers(right)
    is_false = (left == 0) | (right == 0)
    return _make_logical(~is_false, ~is_false & (np.isnan(left) | np.isnan(right)))


def _evaluate_not(value: Any) -> Any:
    return _compare_values(operator.eq, convert_to_numbers(value), 0)


def _evaluate_or(left: Any, right: Any) -> Any:
    return _evaluate_not(_evaluate_and(_evaluate_not(left), _evaluate_not(right)))


def _make_range(start: Any, stop: Any) -> list[float]:
    start, stop = convert_to_numbers(start), convert_to_numbers(stop)
    if start.ndim or stop.ndim or not abs(stop - start) < MAX_RANGE_LENGTH:
        raise EvaluationError(f"a range needs two numbers less than {MAX_RANGE_LENGTH:,} apart")
    steps = np.arange(int(abs(stop - start) + 1e-10) + 1)
    return (start + np.sign(stop - start) * steps).tolist()


def _combine_values(*values: Any) -> list[Any]:
    items = [item for value in values for item in convert_to_list(value)]
    if any(map(_is_text, items)):
        return [format_level(item) for item in items]
    return items if all(map(is_logical, items)) else [float(item) for item in items]


def _select_values(test: Any, yes: Any, no: Any) -> Any:
    """Evaluate ``ifelse``. It is logical if both branches are."""
    test = convert_to_numbers(test)
    if not test.ndim and (np.ndim(yes) or np.ndim(no)):
        raise EvaluationError("the test of ifelse() must have a value for each row")
    if _is_text(yes) and _is_text(no):
        strings = np.where(test != 0, _convert_to_strings(yes), _convert_to_strings(no))
        return convert_to_factor(np.where(np.isnan(test), np.array(None), strings))
    selected = np.where(test != 0, convert_to_numbers(yes), convert_to_numbers(no))
    selected = np.where(np.isnan(test), np.nan, selected)
    if is_logical(yes) and is_logical(no):
        return _make_logical(selected != 0, np.isnan(selected))
    return selected


def _find_missing_values(x: Any) -> Any:
    return _make_logical(pd.isna(x if _is_text(x) else convert_to_numbers(x)))


def _compute_logarithm(x: Any, base: Any = math.e) -> np.ndarray:
    x, base = convert_to_numbers(x), convert_to_numbers(base)
    if not base.ndim and base in (2, 10):  # exact at powers of the base, as in R
        return np.log2(x) if base == 2 else np.log10(x)
    return np.log(x) / np.log(base)


def _bind_columns(first: Any, second: Any, /) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*map(convert_to_numbers, (first, second))))


def _wrap_unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(convert_to_numbers(x))


def _wrap_binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(convert_to_numbers(x), convert_to_numbers(y))


UNARY_OPERATORS: dict[str, Callable[..., Any]] = {
    "(": lambda x: x,
    "+": convert_to_numbers,
    "-": _wrap_unary(np.negative),
    "!": _evaluate_not,
}
BINARY_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": _wrap_binary(np.add),
    "-": _wrap_binary(np.subtract),
    "*": _wrap_binary(np.multiply),
    "/": _wrap_binary(np.divide),
    "^": _wrap_binary(np.power),
    "==": functools.partial(_compare_values, operator.eq),
    "!=": functools.partial(_compare_values, operator.ne),
    "<": functools.partial(_compare_values, operator.lt),
    "<=": functools.partial(_compare_values, operator.le),
    ">": functools.partial(_compare_values, operator.gt),
    ">=": functools.partial(_compare_values, operator.ge),
    "&": _evaluate_and,
    "|": _evaluate_or,
    "%in%": _match_values,
    ":": _make_range,
}
STATELESS_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: _wrap_unary(getattr(np, name))
        for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "floor")
    },
    "ceiling": _wrap_unary(np.ceil),
    "log": _compute_logarithm,
    "pmin": _wrap_binary(np.minimum),
    "pmax": _wrap_binary(np.maximum),
    "I": lambda x: x,
    "offset": lambda x: convert_to_numbers(x),
    "c": _combine_values,
    "cbind": _bind_columns,
    "ifelse": _select_values,
    "is.na": _find_missing_values,
    "as.factor": lambda x: convert_to_factor(x),
}
