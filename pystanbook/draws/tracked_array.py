"""The ndarray subclass that a fit returns, which records the draw of each element."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pystanbook.draws.array_provenance import (
    DrawsOrigin,
    Provenance,
    combine_provenance,
    compress_indices,
    compute_checksums,
    is_checkable,
    reduce_provenance,
)

__all__ = ["DrawRows", "DrawsOrigin", "Provenance", "TrackedArray", "as_draw_rows", "track_array"]


class TrackedArray(np.ndarray):
    """An ndarray with a provenance, which only the operations overridden here propagate."""

    provenance: Provenance | None = None
    is_shuffled = False  # kept when the provenance is lost, so the draws are never read as a chain

    def __array_finalize__(self, source: Any) -> None:
        self.is_shuffled = getattr(source, "is_shuffled", False)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return _wrap_result(np.asarray(array), None, self.is_shuffled)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:  # type: ignore[override]
        outputs = options.pop("out", ())
        is_elementwise = method == "__call__" and not ufunc.signature
        input_provenance = self._get_provenance()
        provenance = None
        # The inputs are verified first, because `out` may overwrite one of them.
        if options.get("where", True) is True:
            if is_elementwise:
                provenance = _combine_operands(inputs, outputs)
            elif method == "reduce" and inputs[0] is self and input_provenance:
                axis, keepdims = options.get("axis", 0), options.get("keepdims", False)
                provenance = reduce_provenance(np.asarray(self), input_provenance, axis, keepdims)
        options = {name: _unwrap_array(value) for name, value in options.items()}
        if outputs:
            options["out"] = tuple(map(_unwrap_array, outputs))
        results = getattr(ufunc, method)(*map(_unwrap_array, inputs), **options)
        results = results if isinstance(results, tuple) else (results,)
        is_shuffled = _is_any_shuffled(inputs)
        wrapped = []
        for result, output in zip(results, outputs or [None] * len(results), strict=True):
            if output is not None:
                if isinstance(output, TrackedArray):
                    output.provenance = track_array(result, provenance).provenance
                wrapped.append(output)
            elif is_elementwise or provenance or is_shuffled:
                wrapped.append(_wrap_result(result, provenance, is_shuffled))
            else:
                wrapped.append(result)
        return wrapped[0] if len(wrapped) == 1 else tuple(wrapped)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where and len(args) == 3:
            result = np.where(*map(_unwrap_array, args))
            return _wrap_result(result, _combine_operands(args), _is_any_shuffled(args))
        return super().__array_function__(function, types, args, options)

    def _get_provenance(self) -> Provenance | None:
        """Return the unverified provenance, unless the array was resized in place."""
        if self.provenance and self.provenance.checksums.shape == self.shape:
            return self.provenance
        return None

    def _rearrange_elements(self, operation: Callable[[np.ndarray], np.ndarray]) -> Any:
        result = operation(np.asarray(self))
        if type(result) is not np.ndarray:
            return result
        provenance = self._get_provenance()
        return track_array(
            result,
            provenance.rearrange_elements(operation) if provenance else None,
            self.is_shuffled,
        )

    def __getitem__(self, key: Any) -> Any:
        return self._rearrange_elements(lambda array: array[key])

    def reshape(self, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
        if order not in ("C", "F") or copy is not None:
            return super().reshape(*shape, order=order, copy=copy)
        return self._rearrange_elements(lambda array: array.reshape(*shape, order=order))

    def transpose(self, *axes: Any) -> Any:
        return self._rearrange_elements(lambda array: array.transpose(*axes))

    def swapaxes(self, axis1: Any, axis2: Any) -> Any:
        return self._rearrange_elements(lambda array: array.swapaxes(axis1, axis2))

    def squeeze(self, axis: Any = None) -> Any:
        return self._rearrange_elements(lambda array: array.squeeze(axis))

    @property
    def T(self) -> Any:
        return self.transpose()

    def astype(self, *args: Any, **options: Any) -> Any:
        result = super().astype(*args, **options)
        if result is self or not isinstance(result, TrackedArray):
            return result
        return track_array(np.asarray(result), _combine_operands([self]), self.is_shuffled)

    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        if out is not None:
            return np.asarray(self).round(decimals, out)
        result = np.asarray(self).round(decimals)
        return _wrap_result(result, _combine_operands([self]), self.is_shuffled)

    def __iter__(self) -> Any:
        return iter(np.asarray(self))  # a provenance for each row would slow loops tenfold

    def copy(self, order: Any = "C") -> Any:
        return track_array(np.asarray(self).copy(order), self.provenance, self.is_shuffled)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __copy__ = __deepcopy__

    def sort(self, *args: Any, **options: Any) -> None:
        self.provenance, self.is_shuffled = None, True
        super().sort(*args, **options)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a plain ndarray, which loads without this package, unless `is_shuffled`."""
        plain = np.asarray(self)
        if self.is_shuffled:
            return track_array, (plain, self.provenance, True)
        return plain.__reduce_ex__(protocol)


def track_array(
    values: np.ndarray, provenance: Provenance | None, is_shuffled: bool = False
) -> TrackedArray:
    """Attach `provenance` to a view of `values`. Compute its checksums if it has none."""
    if not (values.ndim and values.size and is_checkable(values)):
        provenance = None
    elif provenance and provenance.checksums is None:
        provenance = provenance._replace(checksums=compute_checksums(values))
    array = values.view(TrackedArray)
    array.provenance, array.is_shuffled = provenance, is_shuffled
    return array


def _unwrap_array(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, TrackedArray) else value


def _wrap_result(result: Any, provenance: Provenance | None, is_shuffled: bool) -> Any:
    if type(result) is not np.ndarray:
        return result
    return track_array(result, provenance, is_shuffled) if result.ndim else result[()]


def _is_any_shuffled(operands: Iterable[Any]) -> bool:
    return any(isinstance(operand, TrackedArray) and operand.is_shuffled for operand in operands)


def _combine_operands(inputs: Any, outputs: Any = ()) -> Provenance | None:
    """Return the provenance of an elementwise operation on `inputs`."""
    tracked = [
        (np.asarray(operand), operand._get_provenance())
        for operand in inputs
        if isinstance(operand, TrackedArray)
    ]
    try:
        shape = np.broadcast_shapes(
            *(np.shape(_unwrap_array(operand)) for operand in (*inputs, *outputs))
        )
    except ValueError:
        return None  # the operation itself raises NumPy's usual error
    return combine_provenance(tracked, shape)


class DrawRows(NamedTuple):
    """A tracked array with all its draws along the first axis."""

    values: np.ndarray
    draw_indices: np.ndarray
    labels: list[str] | None  # of the elements of a row
    origin: DrawsOrigin


def as_draw_rows(array: Any) -> DrawRows | None:
    """Return `array` with one row per draw, or None if it is untracked or was modified."""
    provenance = array.provenance if isinstance(array, TrackedArray) else None
    if not (provenance and provenance.matches_values(np.asarray(array))):
        return None
    draw_indices = compress_indices(provenance.draw_indices, array.shape)
    quantity_indices = compress_indices(provenance.quantity_indices, array.shape)
    quantity_axes = [
        axis for axis, size in enumerate(array.shape) if draw_indices.shape[axis] < size
    ]
    draw_axis_count = array.ndim - len(quantity_axes)
    trailing_axes = range(draw_axis_count, array.ndim)
    values = np.moveaxis(np.asarray(array), quantity_axes, trailing_axes)
    quantity_indices = np.moveaxis(quantity_indices, quantity_axes, trailing_axes)
    row_shape = values.shape[draw_axis_count:]
    labels = None
    # The labels are valid only if every draw has the same quantities, without duplicates.
    if provenance.labels and quantity_indices.shape == (1,) * draw_axis_count + row_shape:
        labels = [provenance.labels[index] for index in quantity_indices.ravel()]
        if len(set(labels)) < len(labels):
            labels = None
    return DrawRows(values.reshape(-1, *row_shape), draw_indices.ravel(), labels, provenance.origin)
