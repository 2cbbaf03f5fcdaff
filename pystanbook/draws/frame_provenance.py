"""Whether the index of a DataFrame from a fit still identifies the draw in each row.

pandas copies `attrs` through operations that renumber the rows or move values between them, so
`attrs` proves nothing. The index and the values must both agree with the fit.
"""

import zlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

# pandas numbers rows in int64, so reset_index, ignore_index and merge all replace this dtype.
INDEX_DTYPE = np.int32
# Independent draws are monotonic over this many steps with probability 2 / 11!, or 5e-8.
_MIN_SORTED_STEPS = 10


class FrameMetadata(str):
    """JSON text for `attrs`. In memory it also refers to the fit's values, without a copy."""

    __slots__ = ("originals",)
    originals: Mapping[str, np.ndarray]  # by column name; (chain, draw)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return str, (str(self),)


def compute_column_checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values, float).data)


def has_draw_index(index: pd.Index, draw_count: int) -> bool:
    """Return whether `index` is a selection from the index that `as_data_frame` made."""
    is_original = index.dtype == INDEX_DTYPE and index.name is None
    return bool(is_original and index.min() >= 0 and index.max() < draw_count)


def match_originals(
    columns: Mapping[str, np.ndarray], originals: Mapping[str, np.ndarray], draw_indices: np.ndarray
) -> bool:
    """Return whether the `columns` named in `originals` belong to the draws at `draw_indices`.

    A column does if it equals or is a simple function of the original, or if it was recomputed
    and another column verifies the index. It never does if it is a permutation of the original.
    """
    has_verified, has_recomputed = False, False
    for name in columns.keys() & originals.keys():
        values, original = columns[name], originals[name].ravel()
        expected = original[draw_indices]
        if not np.array_equal(values, expected, equal_nan=True):
            if np.array_equal(np.sort(values), np.sort(expected), equal_nan=True):
                return False
            if not _is_simple_function(values, expected):
                if np.isin(values[~np.isnan(values)], original).all():
                    return False
                has_recomputed = True
                continue
        has_verified |= bool((values != values[0]).any())  # a constant verifies nothing
    return has_verified or not has_recomputed


def match_checksums(
    columns: Mapping[str, np.ndarray], checksums: Mapping[str, int], draw_indices: np.ndarray
) -> bool:
    """Return whether the fit's columns are complete and unchanged, for a deserialised frame."""
    order = draw_indices.argsort()
    names = columns.keys() & checksums.keys()
    if not (names and np.array_equal(draw_indices[order], np.arange(len(draw_indices)))):
        return False
    return all(
        compute_column_checksum(columns[name][order].real) == checksums[name] for name in names
    )


@np.errstate(all="ignore")  # differences of infinite values
def has_reordered_new_column(
    columns: Mapping[str, np.ndarray],
    originals: Mapping[str, np.ndarray],
    draw_indices: np.ndarray,
    draws_per_chain: int,
) -> bool:
    """Return whether a column that `originals` lacks was evidently reordered without the index.

    The evidence is that it is sorted, or that it is a permutation of an original. Any other
    sequence of values could be a function of the draws.
    """
    new_columns = [
        values.real.astype(float) for name, values in columns.items() if name not in originals
    ]
    if not new_columns:
        return False
    draw_order = draw_indices.argsort()
    is_within_chain = np.diff(draw_indices[draw_order] // draws_per_chain) == 0
    # A column of the fit shows whether sorted rows took their index along, as in sort_values.
    has_fit_column = len(new_columns) < len(columns)
    for values in new_columns:
        is_sorted = _is_sorted(np.diff(values[draw_order])[is_within_chain])
        if not has_fit_column:
            is_sorted |= _is_sorted(np.diff(values))
        if is_sorted and not any(
            _is_simple_function(values, original.ravel()[draw_indices])
            for original in originals.values()
        ):
            return True
    return _has_permuted_original(new_columns, originals, draw_indices)


def _is_sorted(differences: np.ndarray) -> bool:
    """Return whether successive `differences` share one sign. A row counter is not sorted data."""
    steps = differences[np.isfinite(differences) & (differences != 0)]
    if len(steps) < _MIN_SORTED_STEPS or not ((steps > 0).all() or (steps < 0).all()):
        return False
    is_counter = np.allclose(differences, steps[0], atol=0)
    return not is_counter


def _has_permuted_original(
    columns: list[np.ndarray], originals: Mapping[str, np.ndarray], draw_indices: np.ndarray
) -> bool:
    """Return whether one of `columns` holds an original's values in other rows."""
    # Two integer columns, such as z and 1 - z, can be permutations of each other by chance.
    columns_by_minimum = {
        values.min(): values for values in columns if (values != values.round()).any()
    }
    for original in originals.values():
        expected = original.ravel()[draw_indices]
        values = columns_by_minimum.get(expected.min())
        if values is None or _is_simple_function(values, expected):
            continue
        if np.array_equal(np.sort(values), np.sort(expected)):
            return True
    return False


def _is_simple_function(values: np.ndarray, original: np.ndarray) -> bool:
    """Return whether `values` is a function of `original` with at most one turning point."""
    order = original.argsort()
    order = order[~np.isnan(values[order])]  # the log of a negative number is NaN
    values, original = values[order], original[order]
    is_step = values[:-1] != values[1:]
    if is_step[original[:-1] == original[1:]].any():
        return False
    is_rising = (values[:-1] < values[1:])[is_step]
    return bool(np.count_nonzero(is_rising[:-1] != is_rising[1:]) <= 1)
