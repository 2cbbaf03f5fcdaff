"""`grid_posterior` and its result."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pystanbook._util.console import emit_warning
from pystanbook._util.formatting import format_to_precision
from pystanbook._util.validation import (
    make_argument_error,
    validate_choice,
    validate_integer,
    validate_probabilities,
)
from pystanbook.errors import GridWarning, SettingsError
from pystanbook.grid.accuracy_checks import MarginalChecker
from pystanbook.grid.density_evaluation import (
    Axes,
    Density,
    LogDensityTerm,
    compute_cell_widths,
    get_grid_shape,
    make_sparse_mesh,
)

if TYPE_CHECKING:
    import pandas as pd

MAX_CELLS = 50_000_000
MAX_SAMPLE_SIZE = 100_000_000
_PRIOR_SUM_TOLERANCE = 0.011  # allows for rounded probabilities, such as 0.33 three times


@dataclass(frozen=True, eq=False, repr=False)
class GridPosterior:
    """The result of `grid_posterior`. Print it for each parameter's mean, sd and quantiles.

    Attributes
    ----------
    grid
        Each parameter's values.
    posterior
        Each cell's probability: an array of the grid's shape that sums to 1.
    log_prior, log_likelihood
        Arrays that broadcast to that shape.

    Examples
    --------
    >>> import pystanbook as ps
    >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
    ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
    >>> grid.posterior.round(2)
    array([0.13, 0.33, 0.53])
    """

    grid: Axes
    posterior: np.ndarray
    log_prior: np.ndarray
    log_likelihood: np.ndarray

    def __repr__(self) -> str:
        return f"{self._format_heading()}\n\n{self._build_summary_table().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{self._format_heading()}</p>{self._build_summary_table().to_html(border=0)}"

    def _format_heading(self) -> str:
        shape = " x ".join(f"{size:,}" for size in self.posterior.shape)
        return f"A posterior on a grid of {shape} points."

    def _build_summary_table(self) -> pd.DataFrame:
        import pandas as pd

        rows = []
        for name, values in self.grid.items():
            mean, sd = self.mean(name), self.sd(name)
            quantiles = self.quantile(name, [0.025, 0.5, 0.975])
            statistics = [mean, sd, *quantiles, values.min(), values.max()]
            rows.append(format_to_precision(sd or abs(mean), statistics))
        columns = ["mean", "sd", "2.5%", "50%", "97.5%", "grid from", "to"]
        return pd.DataFrame(rows, list(self.grid), columns)

    def table(self) -> pd.DataFrame:
        """The steps of the calculation, as a table like the book's.

        Returns
        -------
        DataFrame
            A row for each cell: the parameters, ``prior``, ``likelihood``, ``unnormalized`` and
            ``posterior``.

        Examples
        --------
        >>> import pystanbook as ps
        >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
        ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
        >>> grid.table().round(2)
            pi  prior  likelihood  unnormalized  posterior
        0  0.2    1.0         0.2           0.2       0.13
        1  0.5    1.0         0.5           0.5       0.33
        2  0.8    1.0         0.8           0.8       0.53
        """
        import pandas as pd

        log_terms = [self.log_prior, self.log_likelihood, self.log_prior + self.log_likelihood]
        with np.errstate(over="ignore"):
            terms = [np.exp(log_term) for log_term in log_terms]
        columns = np.broadcast_arrays(*make_sparse_mesh(self.grid), *terms, self.posterior)
        names = [*self.grid, "prior", "likelihood", "unnormalized", "posterior"]
        return pd.DataFrame(np.column_stack([column.ravel() for column in columns]), columns=names)

    def sample(self, size: int, *, seed: int | None = None) -> dict[str, np.ndarray]:
        """Draw grid points by their probabilities, as dplyr's ``sample_n`` does in the book.

        Parameters
        ----------
        size
            The number of independent draws.
        seed
            The random seed, from 0 to 2**32 - 1. The default is random.

        Returns
        -------
        dict
            An array of shape (size,) for each parameter. Statistics and plots take it.

        Examples
        --------
        >>> import pystanbook as ps
        >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
        ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
        >>> grid.sample(100, seed=1)["pi"].shape
        (100,)
        """
        rng = np.random.default_rng(
            None if seed is None else validate_integer("seed", seed, 0, 2**32 - 1)
        )
        cdf = self.posterior.cumsum()
        uniform = rng.random(validate_integer("size", size, 0, MAX_SAMPLE_SIZE))
        flat_indices = cdf.searchsorted(uniform * cdf[-1], side="right")
        axis_indices = np.unravel_index(flat_indices, self.posterior.shape)
        return {
            name: self.grid[name][indices]
            for name, indices in zip(self.grid, axis_indices, strict=True)
        }

    def marginal(self, name: str) -> np.ndarray:
        """One parameter's distribution, with the others summed over.

        Parameters
        ----------
        name
            The parameter.

        Returns
        -------
        ndarray
            The probability of each of its values.

        Examples
        --------
        >>> import pystanbook as ps
        >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
        ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
        >>> grid.marginal("pi").round(2)
        array([0.13, 0.33, 0.53])
        """
        validate_choice("name", name, self.grid)
        other_axes = tuple(axis for axis, other in enumerate(self.grid) if other != name)
        return self.posterior.sum(axis=other_axes)

    def mean(self, name: str) -> float:
        """One parameter's posterior mean.

        Parameters
        ----------
        name
            The parameter.

        Returns
        -------
        float

        Examples
        --------
        >>> import pystanbook as ps
        >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
        ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
        >>> round(grid.mean("pi"), 2)
        0.62
        """
        return float(self.marginal(name) @ self.grid[name])

    def sd(self, name: str) -> float:
        """One parameter's posterior standard deviation.

        Parameters
        ----------
        name
            The parameter.

        Returns
        -------
        float

        Examples
        --------
        >>> import pystanbook as ps
        >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
        ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
        >>> round(grid.sd("pi"), 2)
        0.21
        """
        return math.sqrt(self.marginal(name) @ (self.grid[name] - self.mean(name)) ** 2)

    def quantile(self, name: str, probs: ArrayLike) -> Any:
        """One parameter's posterior quantiles.

        Parameters
        ----------
        name, probs
            The parameter, and a probability or a list of them.

        Returns
        -------
        float or ndarray
            For each probability, the smallest grid value whose cumulative probability reaches it.

        Examples
        --------
        >>> import pystanbook as ps
        >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
        ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
        >>> grid.quantile("pi", [0.1, 0.5])
        array([0.2, 0.8])
        """
        mass, values = self.marginal(name), self.grid[name]
        order = values.argsort()
        order = order[mass[order] > 0]
        cdf = mass[order].cumsum()
        levels = validate_probabilities("probs", probs).reshape(np.shape(probs))
        return values[order[cdf.searchsorted(levels * cdf[-1] * (1 - 1e-12))]]


def grid_posterior(
    grid: Mapping[str, ArrayLike],
    *,
    prior: Density | None = None,
    likelihood: Density | None = None,
    log_prior: Density | None = None,
    log_likelihood: Density | None = None,
    discrete: str | Collection[str] = (),
) -> GridPosterior:
    """Approximate a posterior on a grid.

    Parameters
    ----------
    grid
        Each parameter's values, in increasing or decreasing order. Where they are unevenly
        spaced, a cell's probability allows for its width.
    prior, likelihood
        Functions of the parameters: by name where an argument has a grid's name, else in the
        grid's order. They may be written for one point, or (faster) for broadcastable arrays.
    log_prior, log_likelihood
        Alternatives to `prior` and `likelihood` that do not underflow on large data.
    discrete
        Parameters that take only the grid's values: their prior is a probability, not a density.
        A prior whose values sum to 1 over the grid is taken as probabilities without this.

    Returns
    -------
    GridPosterior
        With ``table()``, ``sample(size)`` and ``mean(name)``. `plot_grid` draws it.

    Warns
    -----
    GridWarning
        If the grid truncates the posterior, or is too coarse for it. To detect that, the
        functions are also called beyond and between the grid's points.

    Examples
    --------
    >>> import pystanbook as ps
    >>> grid = ps.grid_posterior({"pi": [0, 0.2, 0.4, 0.6, 0.8, 1]},
    ...                          prior=lambda p: p * (1 - p), likelihood=lambda p: p**9 * (1 - p))
    >>> grid.posterior.round(2)
    array([0.  , 0.  , 0.01, 0.18, 0.81, 0.  ])
    """
    axes = _validate_grid(grid)
    discrete_names = [discrete] if isinstance(discrete, str) else list(discrete)
    for name in discrete_names:
        validate_choice("discrete", name, axes)
    prior_term = LogDensityTerm.from_arguments("prior", prior, log_prior, axes)
    likelihood_term = LogDensityTerm.from_arguments("likelihood", likelihood, log_likelihood, axes)
    log_prior_values = prior_term.evaluate_and_validate(axes)
    log_likelihood_values = likelihood_term.evaluate_and_validate(axes)
    if _is_probability_mass(log_prior_values, axes):
        discrete_names = list(axes)
    cell_weights = _compute_cell_weights(axes, discrete_names)
    posterior, log_normalizer = _normalize_posterior(
        log_prior_values, log_likelihood_values, cell_weights
    )
    float_axes = {name: values.astype(float) for name, values in axes.items()}
    result = GridPosterior(float_axes, posterior, log_prior_values, log_likelihood_values)
    for name, values in axes.items():
        if name in discrete_names or len(values) == 1:
            continue
        mass = result.marginal(name)
        checker = MarginalChecker(
            name, axes, cell_weights, prior_term, likelihood_term, log_normalizer, mass
        )
        for message in checker.iter_warnings():
            emit_warning(message, GridWarning)
    return result


def _compute_cell_weights(axes: Axes, discrete_names: Collection[str]) -> Axes:
    """Return each cell's width relative to the largest on its axis; 1 for discrete parameters."""
    weights = {}
    for name, values in axes.items():
        widths = np.ones(len(values)) if name in discrete_names else compute_cell_widths(values)
        weights[name] = widths / widths.max()
    return weights


def _normalize_posterior(
    log_prior: np.ndarray, log_likelihood: np.ndarray, cell_weights: Axes
) -> tuple[np.ndarray, float]:
    """Return each cell's probability and the log normalizing constant, using one array in place."""
    posterior = np.add(log_prior, log_likelihood, out=np.empty(get_grid_shape(cell_weights)))
    log_maximum = posterior.max()
    if log_maximum == -np.inf:
        raise SettingsError(
            "The posterior is zero everywhere: prior and likelihood do not overlap on this grid."
        )
    posterior -= log_maximum
    np.exp(posterior, out=posterior)
    for weights in make_sparse_mesh(cell_weights):
        if weights.min() < 1 - 1e-6:  # uneven by more than rounding error
            posterior *= weights
    total = posterior.sum()
    posterior /= total
    return posterior, log_maximum + math.log(total)


def _is_probability_mass(log_prior: np.ndarray, axes: Axes) -> bool:
    """Return whether the prior sums to 1 over the grid, and is not also a density on it."""
    with np.errstate(over="ignore"):
        subsample = log_prior.flat[:: 1 + log_prior.size // 10_000]
        if np.exp(subsample).sum() > 1 + _PRIOR_SUM_TOLERANCE:
            return False  # a shortcut for large grids
        prior = np.exp(log_prior)
    sum_error = abs(prior.mean() * math.prod(get_grid_shape(axes)) - 1)
    if sum_error > _PRIOR_SUM_TOLERANCE:
        return False
    # On cells of volume 1 a density also sums to 1, but it decays toward the ends of the grid.
    widths = {name: compute_cell_widths(values) for name, values in axes.items()}
    cell_volumes = math.prod(make_sparse_mesh(widths))
    integrates_to_1 = abs((prior * cell_volumes).sum() - 1) <= sum_error + 1e-9
    decays_at_ends = max(prior.flat[0], prior.flat[-1]) < prior.max() / 10
    return not (integrates_to_1 and decays_at_ends)


def _validate_grid(grid: Mapping[str, ArrayLike]) -> Axes:
    if not (isinstance(grid, Mapping) and grid):
        raise make_argument_error(
            "grid", grid, "pass a dict such as {'pi': np.linspace(0, 1, 101)}."
        )
    axes = {name: np.asarray(values) for name, values in grid.items()}
    cell_count = math.prod(values.size for values in axes.values())
    if cell_count > MAX_CELLS:
        raise SettingsError(
            f"grid has {cell_count:,} cells, which exceeds the limit of {MAX_CELLS:,}. "
            "Use fewer values, or stan()."
        )
    for name, values in axes.items():
        if not _is_valid_axis(values):
            remedy = "pass a list of distinct finite numbers, in order."
            raise make_argument_error(f"grid[{name!r}]", values, remedy)
        axes[name] = values.astype(float if values.dtype.kind == "f" else np.int64)
    return axes


def _is_valid_axis(values: np.ndarray) -> bool:
    """Return whether `values` is a non-empty, finite, strictly monotonic numeric vector."""
    if values.ndim != 1 or values.size == 0 or values.dtype.kind not in "iuf":
        return False
    is_monotonic = (values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all()
    return bool(is_monotonic and np.isfinite(values).all())
