"""The plot of a grid approximation."""

import numpy as np
from matplotlib.axes import Axes

from pystanbook._util.validation import validate_choice
from pystanbook.draws.selection import Pars, as_names
from pystanbook.errors import SettingsError
from pystanbook.grid.density_evaluation import compute_cell_widths
from pystanbook.grid.posterior import GridPosterior
from pystanbook.plots.layout import DARK, MAIN, create_panel

_MAX_STEMS = 2000  # a larger grid is drawn as a filled area


def plot_grid(grid: GridPosterior, pars: Pars = None, *, ax: Axes | None = None) -> Axes:
    """Plot a grid posterior: a stem plot for one parameter, a density heat map for two.

    Parameters
    ----------
    grid
        From `grid_posterior`.
    pars
        One or two of its parameters; the others are summed over.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> grid = ps.grid_posterior({"pi": [0.2, 0.5, 0.8]}, discrete="pi",
    ...                          prior=lambda pi: 1, likelihood=lambda pi: pi)
    >>> ps.plot_grid(grid).get_ylabel()
    'Posterior probability'
    """
    names = [
        validate_choice("pars", name, grid.grid)
        for name in as_names(list(grid.grid) if pars is None else pars)
    ]
    if len(names) not in (1, 2):
        raise SettingsError(
            f"plot_grid shows one or two parameters, not {len(names)}. Choose with pars=."
        )
    ax = create_panel(ax)
    if len(names) == 1:
        _draw_marginal(ax, grid, names[0])
    else:
        _draw_heat_map(ax, grid, names[0], names[1])
    return ax


def _draw_marginal(ax: Axes, grid: GridPosterior, name: str) -> None:
    """Draw the marginal probability of each grid point of the parameter `name`."""
    points, mass = grid.grid[name], grid.marginal(name)
    if len(points) > _MAX_STEMS:
        ax.fill_between(points, mass, color=MAIN)
    else:
        marker_size = float(np.clip(30 / len(points) ** 0.5, 1.5, 7))
        ax.vlines(points, 0, mass, color=MAIN, linewidth=marker_size / 3.5)
        ax.plot(points, mass, "o", color=DARK, markersize=marker_size, clip_on=False)
    ax.set(xlabel=name, ylabel="Posterior probability", ylim=(0, None))


def _draw_heat_map(ax: Axes, grid: GridPosterior, x_name: str, y_name: str) -> None:
    """Draw the joint density of two parameters, marginalized over the others."""
    x, y = grid.grid[x_name], grid.grid[y_name]
    names = list(grid.grid)
    mass = np.einsum(grid.posterior, range(len(names)), [names.index(y_name), names.index(x_name)])
    density = mass / np.outer(compute_cell_widths(y), compute_cell_widths(x))
    mesh = ax.pcolormesh(x, y, density, shading="nearest", cmap="Blues", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="Posterior density")
    ax.set(xlabel=x_name, ylabel=y_name)
