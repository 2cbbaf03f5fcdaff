"""Conversion of the argument `x` of every statistic and plot to Draws."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pystanbook._util.formatting import format_list
from pystanbook.draws.array_provenance import merge_origins
from pystanbook.draws.arviz_groups import from_groups, infer_labelling
from pystanbook.draws.chain_reconstruction import build_draws, parse_chain_ids, restore_draws
from pystanbook.draws.containers import Draws
from pystanbook.draws.dataframe_conversion import check_same_order, from_frame
from pystanbook.draws.labels import Labelling, get_base_name
from pystanbook.draws.tracked_array import DrawRows, as_draw_rows
from pystanbook.errors import DataError

_MAX_UNLABELLED_CHAINS = 256


def as_draws(x: Any) -> Draws:
    """Convert a fit or its exports, an ArviZ container, a table, a mapping or an array."""
    draws = getattr(x, "draws", x)
    if isinstance(draws, Draws):
        return draws
    if hasattr(x, "posterior") and hasattr(x.posterior, "data_vars"):
        variables, sampler = from_groups(x)
        sampler = {name: _to_numeric_array(values) for name, values in sampler.items()}
        return replace(as_draws(variables), sampler=sampler)
    if isinstance(x, pd.Series) or hasattr(x, "columns"):
        return from_frame(x)
    if rows := as_draw_rows(x):
        if rows.labels:
            return restore_draws(_split_into_columns("x", rows), rows.draw_indices, rows.origin)
        return _from_tracked({"x": rows.values}, {"x": rows})
    if isinstance(x, Mapping) and x:
        return _from_mapping(dict(_flatten_tuples(x)))
    if hasattr(x, "__array__") or isinstance(x, list | tuple | range):
        return _from_array(x)
    raise DataError(
        "Expected draws: a StanFit, an ArviZ container, a DataFrame, a vector, or a mapping from "
        f"names to arrays such as grid.sample(n); not this {type(x).__name__}."
    )


def as_chains(x: Any) -> Draws:
    """Convert `x` like `as_draws`, and raise DataError unless it has chains in sampling order."""
    return as_draws(x).require_sampling_order()


def _is_pooled(values: np.ndarray) -> bool:
    """Return whether the first axis of `values` is too long to be the chain axis."""
    return len(values) > min(values.shape[1], _MAX_UNLABELLED_CHAINS)


def _from_array(x: Any) -> Draws:
    """Convert an untracked array. A wide matrix is refused: its rows could be chains or draws."""
    name = str(getattr(x, "name", None) or "x")
    values = _to_numeric_array(x)
    if values.ndim == 1 or len(values) == 1 or _has_chain_dimension(x):
        return _from_mapping({name: x})
    if values.ndim == 2 and _is_pooled(values):
        return build_draws({name: values}, None, is_ordered=not getattr(x, "is_shuffled", False))
    raise DataError(
        f"x is an unlabelled array of shape {values.shape}, which does not state which axis "
        "holds the draws. Pass {'name': values} for a (chain, draw) array, or a DataFrame with "
        "a column for each quantity."
    )


def _flatten_tuples(variables: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each variable, with the fields of a tuple ``t`` as ``t.1``, ``t.2`` and so on."""
    for name, values in variables.items():
        if isinstance(values, tuple) and all(
            isinstance(part, np.ndarray | tuple) for part in values
        ):
            yield from _flatten_tuples({f"{name}.{i}": part for i, part in enumerate(values, 1)})
        else:
            yield str(name), values


def _to_numeric_array(values: Any, name: str = "x") -> np.ndarray:
    if {"chain", "draw"} <= set(getattr(values, "dims", ())):
        values = values.transpose("chain", "draw", ...)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length.") from None
    if not array.ndim or not len(array) or array.dtype.kind not in "biufc":
        raise DataError(
            f"{name} must be numbers, one for each draw or of shape (chain, draw, ...), "
            f"not {array.dtype} of shape {array.shape}."
        )
    return array


def _from_mapping(variables: Mapping[str, Any]) -> Draws:
    arrays = {name: _to_numeric_array(values, name) for name, values in variables.items()}
    check_same_order(
        {name: values.index for name, values in variables.items() if isinstance(values, pd.Series)}
    )
    all_rows = {name: as_draw_rows(values) for name, values in variables.items()}
    tracked = {name: rows for name, rows in all_rows.items() if rows}
    has_plain_chains = len(tracked) < len(arrays) and all(
        _is_chain_by_draw(arrays[name], rows) for name, rows in tracked.items()
    )
    if tracked and not has_plain_chains:
        return _from_tracked(arrays, tracked)
    is_shuffled = any(getattr(values, "is_shuffled", False) for values in variables.values())
    if any(values.ndim == 1 for values in arrays.values()):
        _check_same_draw_count({name: len(values) for name, values in arrays.items()})
        return build_draws(arrays, None, is_ordered=not is_shuffled)
    for name, values in arrays.items():
        _check_chain_axis(name, values, is_labelled=_has_chain_dimension(variables[name]))
    _check_same_draw_count({name: values.shape[:2] for name, values in arrays.items()})
    first_name = next(iter(variables))
    chain_count, draws_per_chain = arrays[first_name].shape[:2]
    if is_shuffled:
        pooled = {
            name: values.reshape(chain_count * draws_per_chain, *values.shape[2:])
            for name, values in arrays.items()
        }
        return build_draws(pooled, None, is_ordered=False)
    chain_names = np.arange(chain_count)
    if _has_chain_dimension(variables[first_name]):
        chain_names = variables[first_name]["chain"].values
    labelling = infer_labelling(variables, is_zero_based=0 in chain_names)
    return Draws(arrays, {}, parse_chain_ids(chain_names), labelling)


def _is_chain_by_draw(values: np.ndarray, rows: DrawRows) -> bool:
    """Return whether a fit's array is laid out as (chain, draw), as ``values[None]`` is."""
    if values.ndim != 2 or _is_pooled(values) or values.size != len(rows.draw_indices):
        return False
    is_ascending = bool((np.diff(rows.draw_indices) > 0).all())
    return is_ascending and np.array_equal(values.ravel(), rows.values.ravel(), equal_nan=True)


def _has_chain_dimension(values: Any) -> bool:
    return "chain" in getattr(values, "dims", ())


def _from_tracked(arrays: Mapping[str, np.ndarray], tracked: Mapping[str, DrawRows]) -> Draws:
    """Align `arrays` with the draws of the first of `tracked`.

    An untracked array is paired with those draws by position, and the result then has no chains.
    """
    reference_name, reference = next(iter(tracked.items()))
    rows_by_name = {
        name: tracked.get(name) or reference._replace(values=values, labels=None)
        for name, values in arrays.items()
    }
    _check_same_draw_count({name: len(rows.values) for name, rows in rows_by_name.items()})
    columns: dict[str, np.ndarray] = {}
    dims = dict(reference.origin.labelling.dims)
    for name, rows in rows_by_name.items():
        if not np.array_equal(rows.draw_indices, reference.draw_indices):
            reference_ranks = reference.draw_indices.argsort().argsort()
            alignment = rows.draw_indices.argsort()[reference_ranks]
            if not np.array_equal(rows.draw_indices[alignment], reference.draw_indices):
                raise DataError(f"{name} holds other draws than {reference_name} does.")
            rows = rows._replace(values=rows.values[alignment])
        has_original_name = rows.labels and get_base_name(rows.labels[0]) == get_base_name(name)
        if not (has_original_name and rows.origin.labelling == reference.origin.labelling):
            rows = rows._replace(labels=None)
            dims.pop(name, None)
        columns |= _split_into_columns(name, rows)
    labelling = Labelling(reference.origin.labelling.coords, dims)
    origin = merge_origins([rows.origin for rows in tracked.values()])
    has_untracked = any(values.size and name not in tracked for name, values in arrays.items())
    if origin is None or has_untracked:
        is_ascending = bool((np.diff(reference.draw_indices) > 0).all())
        return build_draws(columns, None, (1,), labelling, is_ordered=is_ascending)
    return restore_draws(columns, reference.draw_indices, origin._replace(labelling=labelling))


def _split_into_columns(name: str, rows: DrawRows) -> dict[str, np.ndarray]:
    """Return a column for each label of `rows`, or all its values as `name` if it has none."""
    if not rows.labels:
        return {name: rows.values}
    return dict(zip(rows.labels, rows.values.reshape(len(rows.values), -1).T, strict=True))


def _check_same_draw_count(draw_counts: Mapping[str, Any]) -> None:
    name_by_count = {count: name for name, count in draw_counts.items()}
    if len(name_by_count) > 1:
        examples = format_list(f"{name} has {count}" for count, name in name_by_count.items())
        raise DataError(
            f"The variables differ in their numbers of draws: {examples}. To drop draws, slice "
            "fit.as_array(), since those of extract() are shuffled."
        )


def _check_chain_axis(name: str, values: np.ndarray, *, is_labelled: bool) -> None:
    """Raise DataError if the first axis of `values` could hold either chains or draws."""
    row_count, column_count = values.shape[:2]
    if not column_count or (not is_labelled and _is_pooled(values)):
        raise DataError(
            f"{name} has shape {values.shape}, which could be {row_count:,} draws of a variable "
            f"of size {column_count:,}, or {row_count:,} chains of {column_count:,} draws. For "
            "the first, pass the fit itself, or a DataFrame. For the second, pass an xarray "
            "DataArray with the dimensions chain and draw."
        )
