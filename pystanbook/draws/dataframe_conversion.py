"""Conversion of draws to a DataFrame, and of any DataFrame to draws."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pystanbook._util.formatting import format_list
from pystanbook.draws.array_provenance import DrawsOrigin
from pystanbook.draws.chain_reconstruction import (
    build_draws,
    group_rows_by_chain,
    parse_chain_ids,
    restore_draws,
)
from pystanbook.draws.containers import Draws
from pystanbook.draws.frame_provenance import (
    INDEX_DTYPE,
    FrameMetadata,
    compute_column_checksum,
    has_draw_index,
    has_reordered_new_column,
    match_checksums,
    match_originals,
)
from pystanbook.draws.labels import Labelling
from pystanbook.errors import DataError

# The column names that other Bayesian packages use, in order of precedence.
_CHAIN_COLUMNS = ("chain", ".chain", "chain__", "Chain")
_ITERATION_COLUMNS = ("draw", "iteration", ".iteration", ".draw", "iter__", "draw__", "Iteration")
_METADATA_KEY = "pystanbook"


def to_frame(draws: Draws) -> pd.DataFrame:
    """Return the concatenated chains, with the index and `attrs` that `from_frame` needs."""
    quantities = draws.to_quantities("F")
    originals = dict(quantities)
    columns = {label: values.ravel() for label, values in originals.items()}
    frame = pd.DataFrame(columns, np.arange(np.prod(draws.shape), dtype=INDEX_DTYPE))
    divergent_indices = None
    if "divergent__" in draws.sampler:
        divergent_indices = np.flatnonzero(draws.divergent).tolist()
    # A variable named like a chain or iteration column is listed too, to mark it as a variable.
    numeric_labels = {
        label: numeric_label
        for label, numeric_label in zip(quantities.labels, quantities.numeric_labels, strict=True)
        if label != numeric_label or label in _CHAIN_COLUMNS + _ITERATION_COLUMNS
    }
    metadata = {
        "chains": draws.chain_ids,
        "length": draws.shape[1],
        "divergent": divergent_indices,
        "labelling": [draws.labelling.coords, draws.labelling.dims],
        "numbered": numeric_labels,
        "checksums": {label: compute_column_checksum(values) for label, values in columns.items()},
    }
    # A string, because pandas deep-copies attrs in every operation and writes them to Parquet.
    serialized = FrameMetadata(json.dumps(metadata))
    serialized.originals = originals
    frame.attrs[_METADATA_KEY] = serialized
    return frame


def from_frame(table: Any) -> Draws:
    """Convert a table with one column per quantity. Non-numeric columns are ignored."""
    frame = _as_pandas(table)
    metadata = json.loads(frame.attrs.get(_METADATA_KEY, "{}"))
    numeric_labels = metadata.get("numbered", {})
    numeric_columns, chains, iterations = _split_columns(frame, numeric_labels)
    columns = {numeric_labels.get(name, name): values for name, values in numeric_columns.items()}
    if not (columns and len(frame)):
        raise DataError("This DataFrame has no draws: it needs a row, and a column of numbers.")
    labelling = Labelling(*metadata.get("labelling", ()))
    draw_indices = _get_verified_draw_indices(frame, numeric_columns, metadata)
    if chains is not None and iterations is not None:
        return _group_by_chain_column(columns, chains, iterations, labelling, require_unique=True)
    if chains is not None and (draw_indices is not None or not metadata):
        return _group_by_chain_column(
            columns, chains, draw_indices, labelling, require_unique=False
        )
    if draw_indices is None:
        return build_draws(columns, None, (1,), labelling, is_ordered=not metadata)
    chain_ids, draws_per_chain = tuple(metadata["chains"]), metadata["length"]
    sampler = {}
    if metadata["divergent"] is not None:
        draw_count = len(chain_ids) * draws_per_chain
        sampler["divergent__"] = np.bincount(metadata["divergent"], minlength=draw_count)
    origin = DrawsOrigin(chain_ids, draws_per_chain, sampler, labelling)
    return restore_draws(columns, draw_indices, origin)


def _split_columns(
    frame: pd.DataFrame, variable_names: Collection[str]
) -> tuple[dict[str, np.ndarray], np.ndarray | None, np.ndarray | None]:
    """Return the numeric columns, the chain column and the iteration column of `frame`.

    The last two may be index levels, are never among `variable_names`, and are None if absent.
    """
    columns = {str(name): frame.index.get_level_values(name) for name in frame.index.names if name}
    columns |= {str(name): column for name, column in frame.items()}

    def pop_columns(candidates: tuple[str, ...]) -> np.ndarray | None:
        names = [name for name in candidates if name in columns and name not in variable_names]
        removed = [columns.pop(name) for name in names]
        return removed[0].to_numpy() if removed else None

    chains = pop_columns(_CHAIN_COLUMNS)
    iterations = None if chains is None else pop_columns(_ITERATION_COLUMNS)
    numeric_columns = {
        name: _to_numeric_array(column)
        for name, column in columns.items()
        if isinstance(column, pd.Series) and pd.api.types.is_numeric_dtype(column)
    }
    return numeric_columns, chains, iterations


def _get_verified_draw_indices(
    frame: pd.DataFrame, columns: Mapping[str, np.ndarray], metadata: Mapping[str, Any]
) -> np.ndarray | None:
    """Return the index of `frame` if it still identifies the fit's draws, and otherwise None."""
    draws_per_chain = metadata.get("length", 0)
    if not has_draw_index(frame.index, len(metadata.get("chains", ())) * draws_per_chain):
        return None
    draw_indices = frame.index.to_numpy()
    serialized = frame.attrs[_METADATA_KEY]
    if isinstance(serialized, FrameMetadata):
        originals = serialized.originals
        is_valid = match_originals(columns, originals, draw_indices)
    else:
        checksums = metadata.get("checksums", {})
        is_valid = match_checksums(columns, checksums, draw_indices)
        draw_order = draw_indices.argsort()
        originals = {name: columns[name][draw_order] for name in columns if name in checksums}
    if not is_valid or has_reordered_new_column(columns, originals, draw_indices, draws_per_chain):
        return None
    return draw_indices


def check_same_order(indexes: Mapping[str, pd.Index]) -> None:
    """Raise DataError if two `indexes`, keyed by argument name, differ only in order."""
    distinct: dict[str, pd.Index] = {}
    for name, index in indexes.items():
        if any(index.equals(other) for other in distinct.values()):
            continue
        for other_name, other in distinct.items():
            if len(index) == len(other) and set(index) == set(other):
                raise DataError(
                    f"{other_name} and {name} have the same labels in different orders, so their "
                    "values would be paired wrongly. Reindex one like the other, or pass arrays."
                )
        distinct[name] = index


def _as_pandas(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.Series):
        table = table.to_frame("x" if table.name is None else table.name)
    elif not isinstance(table, pd.DataFrame):
        import narwhals

        source = narwhals.from_native(table, eager_only=True)
        table = pd.DataFrame({name: source[name].to_numpy() for name in source.columns})
    names = table.columns.map(str)
    duplicates = names[names.duplicated()]
    if len(duplicates):
        raise DataError(f"There are two columns called {format_list(duplicates)}. Rename one.")
    return table


def _to_numeric_array(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    return values if values.dtype.kind in "biufc" else column.to_numpy(float, na_value=np.nan)


def _group_by_chain_column(
    columns: dict[str, np.ndarray],
    chains: np.ndarray,
    iterations: np.ndarray | None,
    labelling: Labelling,
    *,
    require_unique: bool,
) -> Draws:
    """Group rows by `chains`, in the order of `iterations` if numeric and else in row order."""
    codes, chain_names = pd.factorize(chains, sort=chains.dtype.kind in "iuf")
    if codes.min() < 0:
        raise DataError(f"The chain column has a missing value in row {codes.argmin() + 1:,}.")
    if iterations is None or iterations.dtype.kind not in "iuf":
        iterations = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    elif require_unique and pd.MultiIndex.from_arrays([codes, iterations]).has_duplicates:
        raise DataError(
            "This DataFrame has several rows for one draw of one chain. Pivot it, so that each "
            "draw is a row and each quantity a column."
        )
    row_indices = group_rows_by_chain(codes, iterations)
    if row_indices is None:
        return build_draws(columns, None, (1,), labelling, is_ordered=False)
    return build_draws(columns, row_indices, parse_chain_ids(chain_names), labelling)
