"""Detect a grid that is too narrow or too coarse, by evaluating the posterior off its points."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pystanbook.grid.density_evaluation import (
    Axes,
    LogDensityTerm,
    compute_cell_widths,
    make_sparse_mesh,
)

_MAX_TRUNCATED_MASS = 0.01  # beyond one edge, relative to the mass on the grid
_MIN_COARSE_CELL_MASS = 0.2  # if every cell has less, the bulk spans several points
_MIN_POLE_CELL_MASS = 0.02


class _Edge(NamedTuple):
    """One end of an axis."""

    outer_index: int
    inner_index: int


_EDGES = (_Edge(0, 1), _Edge(-1, -2))


@dataclass(frozen=True, eq=False)
class MarginalChecker:
    """Checks the grid approximation of the marginal posterior of the parameter `name`."""

    name: str
    axes: Axes
    cell_weights: Axes  # each cell's width divided by the largest width on its axis
    prior: LogDensityTerm
    likelihood: LogDensityTerm
    log_normalizer: float
    mass: np.ndarray  # the marginal probability of each grid value

    def iter_warnings(self) -> Iterator[str]:
        """Yield a message, with a remedy, for each inaccuracy of the grid."""
        for edge in _EDGES:
            if message := self._check_truncation(edge):
                yield message
        # A pole also makes the grid look coarse, so only the first of these is reported.
        message = self._check_pole(_EDGES[0]) or self._check_pole(_EDGES[1])
        message = message or self._check_resolution()
        if message:
            yield message

    @property
    def _values(self) -> np.ndarray:
        return self.axes[self.name].astype(float)

    def _evaluate_density(self, values: np.ndarray) -> np.ndarray:
        """Return the marginal density at `values` times the largest cell width; 0 if undefined."""
        axes = self.axes | {self.name: values}
        other_axes = tuple(axis for axis, name in enumerate(axes) if name != self.name)
        weights = math.prod(make_sparse_mesh(self.cell_weights | {self.name: np.ones(len(values))}))
        try:
            with np.errstate(all="ignore"):
                log_density = self.prior.evaluate_grid(axes) + self.likelihood.evaluate_grid(axes)
                density = np.exp(log_density - self.log_normalizer)
                return np.nansum(density * weights, axis=other_axes)
        except Exception:  # the user's functions need not be defined off the grid
            return np.zeros(len(values))

    def _check_truncation(self, edge: _Edge) -> str | None:
        """Detect mass beyond `edge`. Mass at a bound of the support is not truncation."""
        values, weight = self._values, self.cell_weights[self.name][edge.outer_index]
        if self.mass[edge.outer_index] / weight * len(values) < _MAX_TRUNCATED_MASS:
            return None
        edge_value = values[edge.outer_index]
        step = edge_value - values[edge.inner_index]
        # Doubling offsets cover another grid width with a logarithmic number of evaluations.
        offsets = 2.0 ** np.arange(len(values).bit_length())
        density = self._evaluate_density(edge_value + offsets * step)
        truncated_mass = density @ np.diff(offsets, prepend=0) * weight
        if not truncated_mass > _MAX_TRUNCATED_MASS:  # also if it is NaN
            return None
        # A formula such as p**10 keeps increasing past 1, which no density does: 1 is a bound.
        if min(abs(edge_value), abs(edge_value - 1)) <= 1.001 * abs(step):
            tail = self._evaluate_density(edge_value + step * 2.0 ** np.arange(40))
            if (tail[1:] >= tail[:-1] * (1 - 1e-9)).all():
                return None
        return (
            f"The grid truncates the posterior at its edge, {self.name}={edge_value:g}. Extend "
            f"the grid or, if that is a bound of {self.name}, make the prior zero beyond it."
        )

    def _check_pole(self, edge: _Edge) -> str | None:
        """Detect an end point near a pole of the density, which overstates its cell's mass."""
        values, edge_mass = self._values, self.mass[edge.outer_index]
        if edge_mass < _MIN_POLE_CELL_MASS:
            return None
        edge_value = values[edge.outer_index]
        edge_density = edge_mass / self.cell_weights[self.name][edge.outer_index]
        step = values[edge.inner_index] - edge_value
        inner_density, outer_density = self._evaluate_density(
            edge_value + step * np.array([0.5, -0.25])
        )
        is_steep = 0 < 2 * inner_density < edge_density
        is_defined_outside = 0 < outer_density < np.inf
        if not is_steep or is_defined_outside:
            return None
        # Round the ends of the grid to the bounds that they approach. Adding 0.0 removes -0.0.
        digits = -math.ceil(math.log10(abs(step)))
        lower = round(float(values.min()), digits) + 0.0
        upper = round(float(values.max()), digits) + 0.0
        return (
            f"The posterior density is too steep for the grid at its edge, {self.name}="
            f"{edge_value:g}, which gets {edge_mass:.0%} of the mass. Use the midpoints "
            f"of many cells: {lower:g} + {upper - lower:g} * (np.arange(10_000) + 0.5) / 10_000."
        )

    def _check_resolution(self) -> str | None:
        """Detect a grid on which adding midpoints around the mode changes the mean or the sd."""
        values, mode_index = self._values, int(self.mass.argmax())
        mode, mode_mass = values[mode_index], self.mass[mode_index]
        if mode_mass < _MIN_COARSE_CELL_MASS:
            return None
        window = slice(max(mode_index - 3, 0), mode_index + 4)
        points = values[window]
        midpoints = (points[1:] + points[:-1]) / 2
        refined_points = np.insert(points, np.arange(1, len(points)), midpoints)
        refined_density = self._evaluate_density(refined_points)
        near_mode_density = self._evaluate_density(mode + (points[points != mode] - mode) * 1e-6)
        if not (refined_density.any() and near_mode_density.any()):
            return None  # the density is zero between the points, as for a discrete parameter
        # A function that normalizes over its input has another scale here, but the same moments.
        refined_mass = np.minimum(refined_density, 1e300) * compute_cell_widths(refined_points)
        mean, sd = _compute_mean_and_sd(points, self.mass[window])
        refined_mean, refined_sd = _compute_mean_and_sd(refined_points, refined_mass)
        if (
            refined_sd > 0.2 * compute_cell_widths(values)[mode_index]
            and abs(sd / refined_sd - 1) < 1 / 3
            and abs(mean - refined_mean) < refined_sd / 2
        ):
            return None
        end_indices = [max(mode_index - 2, 0), min(mode_index + 2, len(values) - 1)]
        lower, upper = sorted(values[end_indices])
        return (
            f"The grid is too coarse for the posterior: {self.name}={mode:g} alone gets "
            f"{mode_mass:.0%} of the mass. Use more points, such as np.linspace({lower:.10g}, "
            f"{upper:.10g}, 1001), or discrete={self.name!r} if it takes only the grid's values."
        )


def _compute_mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    return mean, math.sqrt(np.average((values - mean) ** 2, weights=weights))
