"""Convert Python values to Stan data, according to their declared types."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.files import PathLike, as_path, read_text
from pystanbook._util.formatting import format_list, format_value, suggest_closest_name
from pystanbook.errors import DataError, SettingsError
from pystanbook.program.array_conversion import check_alignment, reject_elements, to_numeric_array
from pystanbook.program.rdump import parse_rdump
from pystanbook.program.stan_json import read_json, to_json_value
from pystanbook.program.stan_program import Declaration, Program

Data = Mapping[str, Any] | pd.DataFrame | PathLike | None
_SEQUENCE_TYPES = (tuple, list, np.ndarray)


def convert_data(
    data: Any, declared: Mapping[str, Declaration], argument_name: str = "data"
) -> dict[str, Any]:
    """Return an array for each variable in `declared`, or the JSON form for a tuple.

    Other keys of `data` are ignored. Error messages refer to `data` as `argument_name`.
    """
    if isinstance(data, str | os.PathLike):
        data = _read_data_file(data, declared)
    elif data is None:
        data = {}
    if not (isinstance(data, Mapping) or hasattr(data, "columns")):
        raise DataError(
            f"{argument_name} must be a dict, a DataFrame or a file's path, "
            f"not {type(data).__name__}."
        )
    _check_missing_variables(data, declared, argument_name)
    values = {name: data[name] for name in declared}
    with WARNING_FILTERS_LOCK:
        check_alignment(values)
        return {name: _convert_value(name, value, declared[name]) for name, value in values.items()}


def _check_missing_variables(data: Any, declared: Collection[str], argument_name: str) -> None:
    """Raise DataError if the mapping or table `data` lacks any of the names in `declared`."""
    is_mapping = isinstance(data, Mapping)
    supplied = set(data if is_mapping else getattr(data, "column_names", data.columns))
    missing = [name for name in declared if name not in supplied]
    if not missing:
        return
    message = f"The program declares {format_list(missing, 100)}, missing from {argument_name}."
    unused = supplied - set(declared)
    for name in missing:
        message += suggest_closest_name(name, unused).replace("?", f" for {name}?")
    if not is_mapping:
        message += " To add sizes to a DataFrame, pass {**frame, 'N': len(frame)}."
    raise DataError(message)


def convert_init(values: Mapping[str, Any], program: Program) -> dict[str, Any]:
    """Return the initial values of parameters in JSON form.

    Other outputs and ``lp__`` are ignored, so that `values` can be the result of an optimization.
    """
    parameters = program.blocks["parameters"]
    for name in values:
        if name not in program.outputs and name != "lp__":
            hint = suggest_closest_name(name, parameters)
            raise SettingsError(
                f"init: there is no parameter {name!r}.{hint} "
                f"The parameters are {format_list(parameters, 20)}."
            )
    declared = {name: declaration for name, declaration in parameters.items() if name in values}
    try:
        converted = convert_data(values, declared)
    except DataError as error:
        raise SettingsError(f"init: {error}") from None
    return {name: to_json_value(value) for name, value in converted.items()}


def read_rdump(path: PathLike) -> dict[str, Any]:
    """Read the variables of an R dump file, like rstan's ``read_rdump``.

    Parameters
    ----------
    path
        A file from R's ``dump()`` or ``stan_rdump()``. It is read, not run.

    Returns
    -------
    dict
        Arrays in R's shapes. A single value is a Python number, and a variable whose values are all
        integers has an integer dtype.

    Examples
    --------
    >>> import pystanbook as ps
    >>> from pathlib import Path
    >>> size = Path("counts.R").write_text("n <- 2; Y <- c(2, 8)")
    >>> ps.read_rdump("counts.R")
    {'n': 2, 'Y': array([2, 8])}
    """
    variables = {}
    for name, value in _read_data_file(path, required_names=None).items():
        array = _cast_integral_floats(np.asarray(value))
        variables[name] = array.item() if array.shape in ((), (1,)) else array
    return variables


def _cast_integral_floats(array: np.ndarray) -> np.ndarray:
    """Return `array` as int64 if it holds floats that are all exact integers."""
    is_integral = array.dtype.kind == "f" and (abs(array) < 2**53).all() and (array % 1 == 0).all()
    return array.astype(np.int64) if is_integral else array


def _read_data_file(file: PathLike, required_names: Collection[str] | None) -> dict[str, Any]:
    """Return the variables of a JSON or R dump file, whose content determines the format."""
    path = as_path(file)
    try:
        text = read_text(path).replace("\xa0", " ").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise DataError(f"Cannot read the data file {path}: {error.strerror}.") from None
    if text.lstrip().startswith("{"):
        return read_json(text, path)
    return parse_rdump(text, path, required_names)


def _convert_value(name: str, value: Any, declaration: Declaration) -> Any:
    """Return `value` as an array of the declared type and rank, or the JSON form of a tuple."""
    base_type, rank = declaration["type"], declaration["dimensions"]
    if isinstance(base_type, list):
        return _convert_tuple(name, value, base_type, rank)
    array = to_numeric_array(name, value)
    if base_type == "complex" and array.dtype.kind != "c" and array.shape[rank:] == (2,):
        # The last axis holds (real, imaginary) pairs, as in Stan's JSON.
        array = np.ascontiguousarray(array, dtype=float).view(complex)[..., 0]
    array = _reshape_to_rank(name, array, rank)
    if base_type == "complex":
        return array.astype(complex)
    if array.dtype.kind == "c":
        reject_elements(name, array, array.imag != 0, f"but {base_type} is declared, not complex")
    array = array.real.astype(float)
    if base_type == "real":
        return array
    reject_elements(name, array, array != np.floor(array), "but int is declared: pass an integer")
    overflows = (array < -(2**31)) | (array >= 2**31)
    reject_elements(name, array, overflows, "outside the range of Stan's int, -2**31 to 2**31 - 1")
    return array.astype(np.int64)


def _reshape_to_rank(name: str, array: np.ndarray, rank: int) -> np.ndarray:
    """Return `array` with `rank` dimensions, if that is unambiguous; otherwise raise DataError."""
    if array.ndim == rank:
        return array
    if array.size == 1 or (array.size == 0 and rank > 0):
        return array.reshape((array.size,) * rank)
    if array.shape[rank:] == (1,):
        return array[..., 0]
    expected = {0: "as a scalar", 1: "with 1 dimension"}.get(rank, f"with {rank} dimensions")
    raise DataError(f"{name} is declared {expected}, but has shape {array.shape}.")


def _convert_tuple(name: str, value: Any, elements: list[Declaration], rank: int) -> Any:
    """Return the JSON form of a tuple of `elements`, or of a `rank`-dimensional array of them."""
    if rank > 0:
        if _is_tuple_of_arrays(value, elements, rank):
            value = _split_first_axis(name, value)
        if not isinstance(value, _SEQUENCE_TYPES):
            raise DataError(f"{name} must be a list of tuples, not {format_value(value)}.")
        return [
            _convert_tuple(f"{name}[{index}]", item, elements, rank - 1)
            for index, item in enumerate(value, 1)
        ]
    if isinstance(value, Mapping):  # the JSON form, with keys "1", "2", ...
        value = [value.get(str(index + 1)) for index in range(len(value))]
    if not isinstance(value, _SEQUENCE_TYPES) or len(value) != len(elements):
        raise DataError(
            f"{name} must be a tuple of {len(elements)} values, not {format_value(value)}."
        )
    return {
        str(index): to_json_value(_convert_value(f"{name}.{index}", item, element))
        for index, (item, element) in enumerate(zip(value, elements, strict=True), 1)
    }


def _is_tuple_of_arrays(value: Any, elements: list[Declaration], rank: int) -> bool:
    """Return whether an array of tuples has the layout of results: one array per element."""
    if not isinstance(value, tuple) or len(value) != len(elements):
        return False
    for item, element in zip(value, elements, strict=True):
        item_rank = rank + element["dimensions"]
        if isinstance(element["type"], list):
            if not _is_tuple_of_arrays(item, element["type"], item_rank):
                return False
        elif not isinstance(item, np.ndarray) or item.ndim != item_rank:
            return False
    return True


def _split_first_axis(name: str, value: Any) -> list[Any]:
    """Return a nested tuple of arrays as a list of such tuples, one per index of the first axis."""
    if not isinstance(value, tuple):
        return list(value)
    columns = [_split_first_axis(name, item) for item in value]
    if len(set(map(len, columns))) > 1:
        raise DataError(f"The arrays in the tuple {name} differ in length.")
    return list(zip(*columns, strict=True))
