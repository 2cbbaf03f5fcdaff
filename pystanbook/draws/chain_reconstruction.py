"""Reconstruction of chains and variables from a table of draws (rows) by quantities."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pystanbook.draws.array_provenance import DrawsOrigin
from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import NUMERIC_LABELLING, Labelling, make_element_labels, parse_label

Columns = Mapping[str, np.ndarray]


def parse_chain_ids(names: Sequence[object] | np.ndarray) -> tuple[int, ...]:
    """Return `names` if they are positive integers, and otherwise 1, 2, ..., ``len(names)``."""
    ids = np.asarray(names)
    if ids.dtype.kind in "iuf" and ids.min() >= 1 and (ids % 1 == 0).all():
        return tuple(map(int, ids))
    return tuple(range(1, len(ids) + 1))


def group_rows_by_chain(chains: np.ndarray, iterations: np.ndarray) -> np.ndarray | None:
    """Return row indices of shape (chain, draw), given each row's chain and iteration.

    Returns None if the chains differ in length or the iterations are unevenly spaced.
    """
    _, chain_lengths = np.unique(chains, return_counts=True)
    if chain_lengths.min() != chain_lengths.max():
        return None
    row_indices = np.lexsort((iterations, chains)).reshape(len(chain_lengths), -1)
    return row_indices if _is_evenly_spaced(iterations[row_indices]) else None


def _is_evenly_spaced(iterations: np.ndarray) -> bool:
    """Return whether `iterations` increases by one constant step along its last axis."""
    steps = np.diff(iterations)
    return bool((steps == steps[..., :1].max(initial=1)).all())


def build_draws(
    columns: Columns,
    row_indices: np.ndarray | None,
    chain_ids: tuple[int, ...] = (1,),
    labelling: Labelling = NUMERIC_LABELLING,
    *,
    is_ordered: bool = True,
) -> Draws:
    """Arrange `columns`, each of shape (row, ...), by `row_indices`, of shape (chain, draw).

    If `row_indices` is None, the result is pooled and has no chains.
    """
    variables, sampler = {}, {}
    for name, values in columns.items():
        chain_values = values[None] if row_indices is None else values[row_indices]
        if name.endswith("__") and name != "lp__":
            sampler[name] = chain_values
        else:
            variables[name] = chain_values
    return Draws(
        merge_element_columns(variables or sampler),
        sampler,
        chain_ids,
        labelling,
        is_ordered=is_ordered,
        has_chains=row_indices is not None,
    )


def restore_draws(columns: Columns, draw_indices: np.ndarray, origin: DrawsOrigin) -> Draws:
    """Arrange rows from a fit in its chains, or pool them if `draw_indices` form no chains."""
    chains, iterations = np.divmod(draw_indices, origin.draws_per_chain)
    sampler = {name: values.ravel()[draw_indices] for name, values in origin.sampler.items()}
    columns = sampler | dict(columns)
    row_indices = group_rows_by_chain(chains, iterations)
    if row_indices is None:
        is_ordered = _is_evenly_spaced(draw_indices)
        return build_draws(columns, None, (1,), origin.labelling, is_ordered=is_ordered)
    chain_ids = tuple(origin.chain_ids[index] for index in chains[row_indices[:, 0]])
    return build_draws(columns, row_indices, chain_ids, origin.labelling)


def merge_element_columns(columns: Columns) -> dict[str, np.ndarray]:
    """Merge elements such as ``m[1,2]`` into their variable, if none of them is missing."""
    elements_by_variable: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for label, values in columns.items():
        name = parse_label(label)[0] if values.ndim == 2 else label
        elements_by_variable[name][label] = values
    variables: dict[str, np.ndarray] = {}
    for name, elements in elements_by_variable.items():
        variables |= _stack_elements(name, elements)
    return variables


def _stack_elements(name: str, elements: Columns) -> Columns:
    """Return the variable `name` if `elements` is complete, and otherwise `elements`."""
    _, last_index, complex_part = max(map(parse_label, elements), key=lambda parsed: parsed[1])
    shape = tuple(index + 1 for index in last_index)
    suffixes = (".real", ".imag") if complex_part else ("",)
    if name in elements or math.prod(shape) * len(suffixes) != len(elements):
        return elements
    labels = [label + suffix for label in make_element_labels(name, shape) for suffix in suffixes]
    if set(labels) != set(elements):
        return elements
    stacked = np.moveaxis(np.array([elements[label] for label in labels]), 0, 2)
    if complex_part:
        stacked = np.ascontiguousarray(stacked, float).view(complex)
    return {name: stacked.reshape(*stacked.shape[:2], *shape)}
