"""Conversion of the `true` argument of `mcmc_recover_hist` to one value per label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pystanbook._util.formatting import format_list
from pystanbook._util.validation import make_argument_error
from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import Labelling
from pystanbook.draws.tracked_array import as_draw_rows


def convert_to_labelled_values(true: Any, labelling: Labelling) -> Any:
    """Return `true` as a dict if it has labels, with an entry for each labelled element."""
    rows = as_draw_rows(true)
    if rows and rows.labels and len(rows.values) == 1:  # one draw of a fit
        return dict(zip(rows.labels, rows.values.ravel(), strict=True))
    if isinstance(true, pd.DataFrame):
        if len(true) != 1:
            raise make_argument_error(
                "true", true, "pass one row, with a column for each quantity."
            )
        true = true.iloc[0]
    if hasattr(true, "to_series") and getattr(true, "dims", None):  # xarray
        true = {true.name: true} if true.name else true.to_series()
    if isinstance(true, pd.Series) and not _is_positional(true.index):
        if true.index.has_duplicates:
            duplicates = format_list(true.index[true.index.duplicated()], 4)
            raise make_argument_error(
                "true", true, f"its index repeats {duplicates}. Keep one value for each."
            )
        true = {str(label): value for label, value in true.items()}
    if not isinstance(true, Mapping):
        return true
    labelled: dict[str, Any] = {}
    for name, values in true.items():
        labelled |= _label_elements(name, values, labelling)
    return labelled


def resolve_true_values(draws: Draws, true: Any, labels: list[str]) -> dict[str, np.ndarray]:
    """Return the true value of each of `labels`, as a 0-dimensional array.

    `true` maps variable names or labels to values, or is a sequence in the order of `labels`.
    """
    if isinstance(true, Mapping):
        groups = [
            (draws.select(name).to_quantities().labels, values) for name, values in true.items()
        ]
    else:
        groups = [(labels, true)]
    by_label: dict[str, np.ndarray] = {}
    for group_labels, values in groups:
        flat_values = np.ravel(values)
        if len(flat_values) != len(group_labels) or flat_values.dtype.kind not in "biuf":
            raise make_argument_error(
                "true", values, f"pass a number for each of {format_list(group_labels, 4)}."
            )
        for label, value in zip(group_labels, flat_values, strict=True):
            by_label[label] = np.array(value, dtype=float)
    missing_labels = [label for label in labels if label not in by_label]
    if missing_labels:
        raise make_argument_error(
            "true", true, f"it has no value for {format_list(missing_labels, 4)}."
        )
    return {label: by_label[label] for label in labels}


def _is_positional(index: pd.Index) -> bool:
    """Return whether `index` is pandas' default index: 0, 1, 2 and so on."""
    return index.equals(pd.RangeIndex(len(index)))


def _label_elements(name: str, values: Any, labelling: Labelling) -> dict[str, Any]:
    """Key one variable's `values` by their elements' labels, if they have an index."""
    if isinstance(values, pd.DataFrame):
        values = values.stack()
    elif hasattr(values, "to_series") and getattr(values, "dims", None):
        values = values.to_series()
    if not isinstance(values, pd.Series):
        return {name: values}
    levels = [values.index.get_level_values(i) for i in range(values.index.nlevels)]
    dims = labelling.dims.get(name) or [None] * len(levels)
    if len(dims) != len(levels) or values.index.has_duplicates:
        raise make_argument_error(
            f"true[{name!r}]", values, f"its index must name each element of {name} once."
        )
    stan_indices = [
        _convert_to_stan_indices(name, level, labelling.coords.get(dim or "", []))
        for level, dim in zip(levels, dims, strict=True)
    ]
    if not labelling.dims.get(name) and _is_positional(values.index):
        return {name: values.to_numpy()}
    labels = [f"{name}[{','.join(index)}]" for index in zip(*stan_indices, strict=True)]
    return dict(zip(labels, values, strict=True))


def _convert_to_stan_indices(name: str, level: pd.Index, coordinates: list[Any]) -> list[str]:
    """Return Stan's index, from 1, of each label in one `level` of an index."""
    index_by_label = {str(label): str(i) for i, label in enumerate(coordinates, 1)}
    unknown_labels = [str(label) for label in level.unique() if str(label) not in index_by_label]
    if not unknown_labels:
        return [index_by_label[str(label)] for label in level]
    if _is_positional(level.unique()):
        return [str(i + 1) for i in level]
    if not coordinates and level.dtype.kind in "iu" and level.min() >= 1:
        return list(map(str, level))
    valid_labels = format_list(index_by_label, 8) if index_by_label else "1, 2 and so on"
    raise make_argument_error(
        f"true[{name!r}]",
        unknown_labels[0],
        f"the labels are {valid_labels}. Use those, or a list.",
    )
