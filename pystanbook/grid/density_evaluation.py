"""Evaluate a user's prior or likelihood on a grid, whether or not the function is vectorized."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pystanbook._util.formatting import format_list, format_value
from pystanbook.errors import SettingsError

Density = Callable[..., ArrayLike]
Axes = dict[str, np.ndarray]  # each parameter's grid values
CellIndex = tuple[int, ...]
BoundDensity = Callable[[dict[str, Any]], Any]  # takes the parameters' values by name

_MIN_DENSITY = 1e-300  # below this a double loses the precision to compare adjacent cells
_PROBE_FRACTIONS = (0, 0.21, 0.47, 0.83, 1)  # of each axis, where vectorization is tested


def make_sparse_mesh(axes: Axes) -> tuple[np.ndarray, ...]:
    """Return each axis along its own dimension, so that the arrays broadcast to the grid."""
    return np.meshgrid(*axes.values(), indexing="ij", sparse=True)


def get_grid_shape(axes: Axes) -> tuple[int, ...]:
    return tuple(len(values) for values in axes.values())


def compute_cell_widths(values: np.ndarray) -> np.ndarray:
    """Return the distances between midpoints. End cells are symmetric, so even grids stay even."""
    return abs(np.gradient(values)) if len(values) > 1 else np.ones(1)


def _format_point(axes: Axes, cell: CellIndex) -> str:
    return ", ".join(
        f"{name}={axes[name][index]:g}" for name, index in zip(axes, cell, strict=True)
    )


def _bind_arguments(function: Density, label: str, grid_names: Collection[str]) -> BoundDensity:
    """Bind arguments to the grid's parameters by name, and the remaining ones by position."""
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in without a signature
        arguments = []
    kinds = [argument.kind for argument in arguments]
    if kinds == [inspect.Parameter.VAR_KEYWORD]:
        return lambda point: function(**point)
    has_varargs = inspect.Parameter.VAR_POSITIONAL in kinds
    variadic_kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    arguments = [argument for argument in arguments if argument.kind not in variadic_kinds]
    argument_names = [argument.name for argument in arguments]
    unmatched_grid_names = [name for name in grid_names if name not in argument_names]
    if len(unmatched_grid_names) == len(grid_names):
        return lambda point: function(*point.values())

    required_names = [
        argument.name
        for argument in arguments
        if argument.kind != argument.KEYWORD_ONLY and argument.default is argument.empty
    ]
    unmatched_arguments = [name for name in required_names if name not in grid_names]
    # A function may omit a grid parameter only if all of its arguments match by name.
    surplus_count = len(unmatched_grid_names) - len(unmatched_arguments)
    is_ambiguous = bool(unmatched_arguments) and surplus_count > 0 and not has_varargs
    if surplus_count < 0 or is_ambiguous:
        raise SettingsError(
            f"{label} takes {format_list(required_names)}, "
            f"but the grid has {format_list(grid_names)}. "
            "Name its arguments after the grid's parameters."
        )
    grid_name_by_argument = dict(zip(unmatched_arguments, unmatched_grid_names, strict=False))
    positional_names = [grid_name_by_argument.get(name, name) for name in required_names]
    if has_varargs:
        positional_names += unmatched_grid_names[len(unmatched_arguments) :]
    keyword_names = [
        name for name in argument_names if name in grid_names and name not in required_names
    ]

    def call_function(point: dict[str, Any]) -> ArrayLike:
        keywords = {name: point[name] for name in keyword_names}
        return function(*(point[name] for name in positional_names), **keywords)

    return call_function


@dataclass
class LogDensityTerm:
    """The prior or the likelihood. Every method returns log values."""

    name: str
    function: BoundDensity
    returns_log: bool
    is_pointwise: bool = False  # the function must be called once per cell

    @classmethod
    def from_arguments(
        cls, name: str, density: Density | None, log_density: Density | None, axes: Axes
    ) -> LogDensityTerm:
        """Create the term from the arguments `name` and `log_<name>`, of which one must be set."""
        returns_log = density is None
        function = log_density if returns_log else density
        if not callable(function) or (density is not None and log_density is not None):
            raise SettingsError(
                f"Pass a function as exactly one of {name} and log_{name}; "
                f"got {name}={format_value(density)} and log_{name}={format_value(log_density)}."
            )
        label = f"log_{name}" if returns_log else name
        return cls(name, _bind_arguments(function, label, axes), returns_log)

    def evaluate_grid(self, axes: Axes) -> np.ndarray:
        """Return an array that broadcasts to the grid."""
        if not self.is_pointwise:
            mesh = [values.astype(float) for values in make_sparse_mesh(axes)]
            return self._call_function(axes, mesh)
        log_values = np.empty(get_grid_shape(axes))
        for cell in np.ndindex(log_values.shape):
            try:
                value = self._evaluate_cell(axes, cell)
            except Exception as error:
                error.add_note(f"The {self.name} was called at {_format_point(axes, cell)}.")
                raise
            if value.size != 1:
                raise SettingsError(
                    f"The {self.name} has shape {value.shape} at {_format_point(axes, cell)}. "
                    "Return one value for each grid point, combining the observations first."
                )
            log_values[cell] = value.item()
        return log_values

    def evaluate_and_validate(self, axes: Axes) -> np.ndarray:
        """Set `is_pointwise`, evaluate the grid, and reject NaN, infinite or all-zero densities."""
        log_values = self._try_vectorized_call(axes)
        if log_values is None:
            self.is_pointwise = True
            log_values = self.evaluate_grid(axes)
        maximum = log_values.max()
        if np.isnan(maximum) or maximum == np.inf:
            raise self._make_invalid_value_error(axes, log_values)
        underflows = not self.returns_log and maximum < math.log(_MIN_DENSITY)
        if maximum == -np.inf or underflows:
            remedy = "Change the grid's range"
            if not self.returns_log:
                remedy += f", or pass log_{self.name}= if it underflows"
            raise SettingsError(
                f"The {self.name}, and so the posterior, is zero everywhere on the grid. {remedy}."
            )
        return log_values

    def _make_invalid_value_error(self, axes: Axes, log_values: np.ndarray) -> SettingsError:
        log_values = np.broadcast_to(log_values, get_grid_shape(axes))
        cell: Any = np.unravel_index(np.argmin(log_values < np.inf), log_values.shape)
        point = _format_point(axes, cell)
        if np.isnan(log_values[cell]):
            return SettingsError(
                f"The {self.name} is NaN or negative at {point}. Remove that point from the grid, "
                "or fix the function."
            )
        return SettingsError(
            f"The {self.name} is infinite at {point}. Use the midpoints of cells, which never "
            "fall on a bound: for 0 to 1, (np.arange(1000) + 0.5) / 1000."
        )

    def _call_function(self, names: Iterable[str], values: Iterable[Any]) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = np.asarray(self.function(dict(zip(names, values, strict=True))), dtype=float)
            return result if self.returns_log else np.log(result)

    def _evaluate_cell(self, axes: Axes, cell: CellIndex) -> np.ndarray:
        point = [values[index] for values, index in zip(axes.values(), cell, strict=True)]
        # Python integers work with range() and math.comb(), and cannot overflow.
        point = [value if isinstance(value, float) else int(value) for value in point]
        return self._call_function(axes, point)

    def _try_vectorized_call(self, axes: Axes) -> np.ndarray | None:
        """Return the result of one call on the grid, or None if pointwise calls contradict it."""
        shape = get_grid_shape(axes)
        center = tuple(size // 2 for size in shape)
        try:
            log_values = self.evaluate_grid(axes)
            full_values = np.broadcast_to(log_values, shape)
        except Exception as error:
            try:
                self._evaluate_cell(axes, center)
            except Exception:  # it fails on scalars too
                raise error from None
            return None
        if log_values.ndim not in (0, len(shape)):
            return None
        mode = (
            np.unravel_index(log_values.argmax(), log_values.shape) if log_values.ndim else center
        )
        probes = [_choose_probe_cells(mode, axis, size) for axis, size in enumerate(shape)]
        try:
            pointwise = [
                np.array([self._evaluate_cell(axes, cell) for cell in cells]) for cells in probes
            ]
        except Exception:  # it accepts only arrays
            return log_values
        if any(values.size != len(values) for values in pointwise):
            # A constant table of values is valid; one value per observation is not.
            is_table = all(_is_close(values, values[0]) for values in pointwise)
            return log_values if is_table else None
        pairs = [
            (values.ravel(), np.array([full_values[cell] for cell in cells]))
            for values, cells in zip(pointwise, probes, strict=True)
        ]
        if any(_is_constant(scalar) and not _is_constant(vector) for scalar, vector in pairs):
            return log_values  # it normalizes over its input, as w / w.sum() does
        is_consistent = all(_is_close(scalar, vector) for scalar, vector in pairs)
        return log_values if is_consistent and full_values[mode] > -np.inf else None


def _choose_probe_cells(origin: tuple[Any, ...], axis: int, size: int) -> list[CellIndex]:
    """Return `origin` and a few other cells on the line through it along `axis`."""
    indices = {origin[axis], *(round(fraction * (size - 1)) for fraction in _PROBE_FRACTIONS)}
    return [(*origin[:axis], index, *origin[axis + 1 :]) for index in indices]


def _is_close(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=1e-9, atol=1e-9, equal_nan=True)


def _is_constant(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    return _is_close(values, values[:1])
