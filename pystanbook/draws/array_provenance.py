"""The draw and quantity of each element of an array, and the operations that preserve them.

NumPy cannot report every write to an array: a view, ``np.asarray`` or ``Generator.shuffle`` reaches
its memory directly. So a provenance holds a checksum of each element, verified before each use.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import Labelling

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_BLOCK_SIZE = 2**15  # elements; the temporaries then stay in the CPU cache
_NO_QUANTITY_INDICES = np.zeros((), np.int32)


class DrawsOrigin(NamedTuple):
    """The metadata of a fit's draws: every field of `Draws` that an exported array lacks."""

    chain_ids: tuple[int, ...]
    draws_per_chain: int
    sampler: dict[str, np.ndarray]
    labelling: Labelling

    @classmethod
    def from_draws(cls, draws: Draws) -> DrawsOrigin:
        return cls(draws.chain_ids, draws.shape[1], draws.sampler, draws.labelling)


class Provenance(NamedTuple):
    """The draw index and quantity index of each element. Both broadcast to the array's shape."""

    origin: DrawsOrigin
    draw_indices: np.ndarray  # into the concatenated chains
    quantity_indices: np.ndarray = _NO_QUANTITY_INDICES  # in `labels`
    labels: list[str] | None = None  # numeric labels; None after arithmetic
    checksums: Any = None  # of the array's shape; None until `track_array` computes them

    def matches_values(self, values: np.ndarray) -> bool:
        """Return whether `values` still has the recorded checksums."""
        return is_checkable(values) and np.array_equal(compute_checksums(values), self.checksums)

    def rearrange_elements(self, operation: Callable[[np.ndarray], np.ndarray]) -> Provenance:
        """Apply an `operation` that moves or selects elements, such as indexing."""
        shape = self.checksums.shape
        draw_indices = operation(np.broadcast_to(self.draw_indices, shape))
        quantity_indices = _NO_QUANTITY_INDICES
        if self.labels:
            quantity_indices = operation(np.broadcast_to(self.quantity_indices, shape))
        return Provenance(
            self.origin, draw_indices, quantity_indices, self.labels, operation(self.checksums)
        )


def is_checkable(values: np.ndarray) -> bool:
    """Return whether the dtype is numeric, with real parts of at most 64 bits."""
    return values.dtype.kind in "biufc" and values.real.itemsize <= 8


def compute_checksums(values: np.ndarray) -> np.ndarray:
    """Return a 16-bit checksum of each element's bits, by multiplicative hashing."""
    if values.dtype.kind == "c":
        return compute_checksums(values.real) + 3 * compute_checksums(values.imag)
    bits = values.view(f"u{values.itemsize}")
    checksums = np.empty_like(values, np.uint16)
    with np.nditer(
        [bits, checksums],
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_flags=[["readonly"], ["writeonly"]],
        buffersize=_BLOCK_SIZE,
    ) as blocks:
        for source, target in blocks:
            target[...] = (source * _HASH_MULTIPLIER) >> np.uint64(48)
    return checksums


def compress_indices(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Broadcast `indices` to `shape`, and cut each axis along which they are constant to size 1.

    >>> compress_indices(np.array([[4, 4], [7, 7]]), (3, 2, 2)).shape
    (1, 2, 1)
    """
    indices = np.broadcast_to(indices, shape)
    indices = indices[tuple(slice(None if stride else 1) for stride in indices.strides)]
    for axis in range(indices.ndim):
        if indices.shape[axis] > 1:
            first = indices[(*[slice(None)] * axis, slice(1))]
            if (indices == first).all():
                indices = first
    return indices


def merge_origins(origins: Sequence[DrawsOrigin]) -> DrawsOrigin | None:
    """Return the shared metadata of `origins`, or None if their chain counts or lengths differ."""
    first = origins[0]
    if len({(len(origin.chain_ids), origin.draws_per_chain) for origin in origins}) > 1:
        return None
    if any(origin.sampler is not first.sampler for origin in origins):
        return first._replace(sampler={})  # several fits, each with its own divergences
    return first


def combine_provenance(
    operands: Sequence[tuple[np.ndarray, Provenance | None]], shape: Any
) -> Provenance | None:
    """Return the provenance of an elementwise result of `shape`, from its tracked `operands`.

    Returns None unless every operand that varies over the draws is unmodified and holds the same
    draws in the same order.
    """
    provenances = [provenance for _, provenance in operands if provenance]
    if not provenances:
        return None
    draw_indices = max(
        (compress_indices(provenance.draw_indices, shape) for provenance in provenances),
        key=np.size,
    )
    origins = []
    for values, provenance in operands:
        padded_shape = (1,) * (len(shape) - values.ndim) + values.shape
        is_constant = all(
            size == 1 or draw_count == 1
            for size, draw_count in zip(padded_shape, draw_indices.shape, strict=True)
        )
        if is_constant and draw_indices.size > 1:
            continue  # such as each column's median
        if not (
            provenance
            and np.array_equal(compress_indices(provenance.draw_indices, shape), draw_indices)
        ):
            return None
        if not provenance.matches_values(values):
            return None
        origins.append(provenance.origin)
    origin = merge_origins(origins)
    return Provenance(origin, draw_indices) if origin else None


def reduce_provenance(
    values: np.ndarray, provenance: Provenance, axis: Any, keepdims: bool
) -> Provenance | None:
    """Return the provenance of a reduction along `axis`, or None if it combines draws."""
    if axis is None:
        return None
    axes = np.lib.array_utils.normalize_axis_tuple(axis, values.ndim)
    draw_indices = compress_indices(provenance.draw_indices, values.shape)
    if any(draw_indices.shape[index] != 1 for index in axes) or not provenance.matches_values(
        values
    ):
        return None
    return Provenance(provenance.origin, draw_indices if keepdims else draw_indices.squeeze(axes))
