"""Lay out the tuples in data and initial values so that CmdStan reads them correctly.

Given an array of tuples in JSON, CmdStan 2.39 permutes one of several dimensions, and rejects one
of length 1. The program queries only each member's sizes and values, so each member is written as
one plain array, in the order in which the program reads it.
"""

from typing import Any

import numpy as np

from pystanbook.errors import DataError
from pystanbook.program.stan_program import Declaration


class UnreadableTupleError(DataError):
    """A tuple member that CmdStan misreads from JSON in any layout."""


def flatten_tuple(
    name: str, value: Any, declaration: Declaration, outer_ranks: tuple[int, ...] = ()
) -> Any:
    """Return `value`, in Stan's JSON form, with each array of tuples as a tuple of arrays.

    `outer_ranks` are the ranks of the enclosing arrays of tuples.
    """
    base_type = declaration["type"]
    ranks = (*outer_ranks, declaration["dimensions"])
    if isinstance(base_type, list):
        members = {}
        for slot, member_declaration in enumerate(base_type, 1):
            key = str(slot)
            member_value = _select_member(value, sum(ranks), key)
            members[key] = flatten_tuple(f"{name}.{key}", member_value, member_declaration, ranks)
        return members
    if not any(outer_ranks):
        return value
    try:
        array = np.array(value)
    except ValueError:
        raise DataError(f"{name} differs in size from one tuple to the next.") from None
    if not array.size:
        return []
    if base_type == "complex":
        raise UnreadableTupleError(
            f"{name} is complex and inside an array of tuples, where Stan 2.39 reads the wrong "
            "memory. Declare it as two real parts, or outside the array of tuples."
        )
    return _permute_to_read_order(array, ranks).tolist()


def _select_member(value: Any, depth: int, key: str) -> Any:
    """Return the member `key` of each tuple in `value`, a list nested `depth` levels deep."""
    if depth == 0:
        return value[key]
    return [_select_member(item, depth - 1, key) for item in value]


def _permute_to_read_order(array: np.ndarray, ranks: tuple[int, ...]) -> np.ndarray:
    """Permute `array` for a program that reads tuple by tuple, column-major at each level."""
    axes_by_level = np.split(np.arange(array.ndim), np.cumsum(ranks)[:-1])
    flattened = array.transpose([axis for axes in axes_by_level for axis in axes[::-1]]).ravel()
    return flattened.reshape(array.shape, order="F")  # CmdStan flattens JSON in column-major order
