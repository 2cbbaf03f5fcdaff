"""Convert a value in any supported container to a numeric NumPy array."""

import itertools
from collections.abc import Iterator, KeysView, Mapping, ValuesView
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from pystanbook._util.formatting import format_value
from pystanbook.errors import DataError

_NUMPY_COMPATIBLE_TYPES = (int, float, list, tuple, np.ndarray, np.generic, pd.Series, pd.DataFrame)


def to_numeric_array(name: str, value: Any) -> np.ndarray:
    """Return `value` as a numeric array, which may share its memory.

    Raises DataError, naming the variable `name`, for categorical, ragged, missing or non-numeric
    values.
    """
    value = _unwrap_container(name, value)
    dtypes = value.dtypes if isinstance(value, pd.DataFrame) else [getattr(value, "dtype", None)]
    if any(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
        raise DataError(f"{name} is categorical. Stan counts from 1: pass {name}.cat.codes + 1.")
    try:
        # np.ma keeps the masks of a list's rows, but is slow on a long list of plain numbers.
        is_nested = isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}
        masked = np.ma.asarray(value) if is_nested or np.ma.isMA(value) else np.asarray(value)
    except ValueError, RecursionError:
        raise DataError(
            f"{name} is ragged: its rows differ in length. Stan needs a rectangular array."
        ) from None
    array = np.asarray(masked)
    is_missing = np.ma.getmask(masked) | np.asarray(pd.isna(array))
    if is_missing.any():
        raise DataError(
            f"{_format_first_label(name, is_missing)} is missing (None, NaN, NA, NaT or masked), "
            "and Stan has no missing values. Drop those rows, or model them as parameters."
        )
    if array.size == 0:
        return np.empty(array.shape)
    if array.dtype == object and all(isinstance(item, Number | np.bool_) for item in array.flat):
        overflows = np.vectorize(_is_outside_float_range, otypes=[bool])(array)
        reject_elements(name, array, overflows, "outside the range of Stan's numbers")
        array = array.astype(complex if any(map(np.iscomplexobj, array.flat)) else float)
    if array.dtype.kind not in "biufc":
        # Search `value`, because one string makes every element of `array` a string.
        items = np.asarray(value, dtype=object).flat
        non_number = next((item for item in items if not isinstance(item, Number)), array.flat[0])
        raise _make_non_numeric_error(name, format_value(non_number))
    return array


def _is_outside_float_range(item: object) -> bool:
    return isinstance(item, int) and abs(item) > 1e308


def _unwrap_container(name: str, value: Any) -> Any:
    """Convert containers that NumPy would treat as one object, or would coerce without checks."""
    if isinstance(value, Mapping):
        raise DataError(
            f"{name} is a dict, {format_value(value)}, but Stan needs its values in order. "
            "If the data are frame.to_dict(), pass frame.to_dict('list'); "
            f"otherwise list({name}.values())."
        )
    if isinstance(value, ValuesView | KeysView | Iterator):
        return list(value)
    if isinstance(value, pd.Series | np.ndarray) and value.dtype == object and value.ndim == 1:
        holds_rows = any(np.ndim(item) for item in value[:1])
        return list(value) if holds_rows else value
    if isinstance(value, _NUMPY_COMPATIBLE_TYPES):
        return value
    if hasattr(value, "toarray"):  # SciPy's sparse arrays
        return value.toarray()
    import narwhals

    table = narwhals.from_native(value, pass_through=True, allow_series=True)
    if isinstance(table, narwhals.DataFrame):
        for column, dtype in table.schema.items():
            if not (dtype.is_numeric() or dtype == narwhals.Boolean):
                raise _make_non_numeric_error(name, f"the column {column!r}, of type {dtype}")
        return table.to_numpy()
    if isinstance(table, narwhals.Series):
        return table.to_list() if table.dtype == narwhals.List else table.to_numpy()
    return value


def _make_non_numeric_error(name: str, description: str) -> DataError:
    return DataError(
        f"{name} must hold only numbers, but has {description}. Convert strings and dates first."
    )


def check_alignment(values: Mapping[str, Any]) -> None:
    """Raise DataError if two axes of `values` have the same labels in different orders.

    Stan pairs elements by position, whereas pandas and xarray pair them by label.
    """
    axes = [(name, labels) for name, value in values.items() for labels in _get_axis_labels(value)]
    for (name, labels), (other_name, other_labels) in itertools.combinations(axes, 2):
        if len(labels) != len(other_labels) or labels.equals(other_labels):
            continue
        if set(labels) == set(other_labels):
            subject = f"The axes of {name}" if name == other_name else f"{name} and {other_name}"
            raise DataError(
                f"{subject} have the same index labels in different orders, so entries would be "
                f"paired wrongly. Put {other_name} in the same order with .loc, or pass "
                f"{other_name}.to_numpy() if the order is right."
            )


def _get_axis_labels(value: Any) -> list[pd.Index]:
    """Return the labels along each labeled axis of a pandas or xarray object."""
    if isinstance(value, pd.DataFrame):
        has_column_names = not isinstance(value.columns, pd.RangeIndex)
        return [value.index, value.columns] if has_column_names else [value.index]
    if isinstance(value, pd.Series):
        return [value.index]
    indexes = getattr(value, "indexes", None)
    if isinstance(indexes, Mapping):
        return [indexes[dimension] for dimension in value.dims if dimension in indexes]
    return []


def reject_elements(name: str, array: np.ndarray, mask: np.ndarray, reason: str) -> None:
    """Raise DataError with `reason` for the first element of `array` where `mask` is true."""
    if mask.any():
        value = format_value(array.item(int(np.argmax(mask)))).removesuffix(".0")
        raise DataError(f"{_format_first_label(name, mask)} is {value}, {reason}.")


def _format_first_label(name: str, mask: np.ndarray) -> str:
    """Return the one-based label, such as ``m[2,1]``, of the first true element of `mask`."""
    index = np.unravel_index(np.argmax(mask), np.shape(mask))
    return f"{name}[{','.join(str(i + 1) for i in index)}]" if index else name
