"""Interval plots with one row per quantity."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import (
    make_argument_error,
    validate_boolean,
    validate_open_interval,
)
from pystanbook.diagnostics.kde import (
    compute_bulk_range,
    estimate_density,
    estimate_support,
    is_constant,
    merge_intervals,
    select_finite,
)
from pystanbook.draws.selection import Pars
from pystanbook.plots.draw_selection import Chains, DrawSelector, PlotData, Transformations
from pystanbook.plots.layout import DARK, LIGHT, MAIN, create_row_panel, finalize_axes
from pystanbook.plots.primitives import annotate_clipped_fraction

_AREA_HEIGHT = 0.85  # peak of each density, in rows


def compute_interval_levels(prob: float, prob_outer: float) -> np.ndarray:
    """Return the quantile levels: outer lower, inner lower, median, inner upper, outer upper."""
    inner_mass = validate_open_interval("prob", prob, 0, 1)
    outer_mass = validate_open_interval("prob_outer", prob_outer, 0)
    if not inner_mass <= outer_mass <= 1:
        raise make_argument_error("prob_outer", prob_outer, f"pass a number from prob={prob} to 1.")
    return 0.5 + np.array([-prob_outer, -prob, 0, prob, prob_outer]) / 2


def _compute_row_quantiles(
    plot_data: PlotData, prob: float, prob_outer: float, sort: bool
) -> tuple[list[str], np.ndarray]:
    """Return the labels and the quantiles of the finite draws, of shape (quantity, level).

    With `sort`, the rows are ordered by decreasing median.
    """
    levels = compute_interval_levels(prob, prob_outer)
    labels = list(plot_data.series)
    quantiles = np.full((len(labels), len(levels)), np.nan)
    for index, values in enumerate(plot_data.series.values()):
        finite_values = select_finite(values)
        if finite_values.size:
            quantiles[index] = np.quantile(finite_values, levels)
    if not validate_boolean("sort", sort):
        return labels, quantiles
    order = np.argsort(-quantiles[:, 2], kind="stable")
    return [labels[index] for index in order], quantiles[order]


@explain_unsupported_arguments
def mcmc_intervals(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Axes | None = None,
    prob: float = 0.5,
    prob_outer: float = 0.9,
    sort: bool = False,
) -> Axes:
    """Medians and two central intervals, like bayesplot's ``mcmc_intervals``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
        Without a selection, only the first few quantities are shown.
    transformations, chains
        Such as ``"log"``, a function or ``{"tau": "log"}``; the ids (from 1) of chains to show.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.
    prob, prob_outer
        The probability masses of the inner and outer central intervals.
    sort
        Put the largest median at the top.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"x": range(15), "y": [2, 3, 1, 5, 4, 7, 5, 9, 8, 8, 12, 10, 13, 15, 13]}
    >>> fit = ps.stan_glm("y ~ x", data, seed=1)
    >>> ps.mcmc_intervals(fit, prob=0.8, prob_outer=0.95).get_xlabel()
    'Median, with 80% and 95% intervals'
    """
    selector = DrawSelector(x, pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(
        max_count=200, truncate_above=200, truncate_to=20, include_lp=False, label_width=60
    )
    labels, quantiles = _compute_row_quantiles(plot_data, prob, prob_outer, sort)
    outer_low, inner_low, median, inner_high, outer_high = quantiles.T
    ax, y_positions = create_row_panel(ax, labels, 0.28)
    ax.hlines(y_positions, outer_low, outer_high, color=MAIN, linewidth=1.3)
    ax.hlines(y_positions, inner_low, inner_high, color=DARK, linewidth=4)
    ax.plot(median, y_positions, "o", markerfacecolor=LIGHT, markeredgecolor=DARK, markersize=7)
    ax.set_xlabel(f"Median, with {100 * prob:g}% and {100 * prob_outer:g}% intervals")
    return finalize_axes([ax], plot_data.note)


@explain_unsupported_arguments
def mcmc_areas(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Axes | None = None,
    prob: float = 0.5,
    prob_outer: float = 1,
    sort: bool = False,
) -> Axes:
    """Densities of equal height with a central interval shaded, like bayesplot's ``mcmc_areas``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
        Without a selection, only the first few quantities are shown.
    transformations, chains
        Such as ``"log"``, a function or ``{"tau": "log"}``; the ids (from 1) of chains to show.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.
    prob, prob_outer
        The central masses that are shaded, and that a curve spans.
    sort
        Put the largest median at the top.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_areas(fit, "pi", prob=0.95).get_xlabel()
    'Value (median and 95% interval)'
    """
    selector = DrawSelector(x, pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(
        max_count=60, truncate_above=60, truncate_to=20, include_lp=False, label_width=60
    )
    labels, quantiles = _compute_row_quantiles(plot_data, prob, prob_outer, sort)
    ax, y_positions = create_row_panel(ax, labels, 0.45 if len(labels) > 2 else 0.8)
    clipped_fractions = []
    for baseline, label, row_quantiles in zip(y_positions, labels, quantiles, strict=True):
        values = select_finite(plot_data.series[label]).astype(float)
        clipped_fractions.append(_draw_area(ax, values, row_quantiles, baseline))
    annotate_clipped_fraction(ax, max(clipped_fractions))
    ax.set(
        xlabel=f"Value (median and {100 * prob:g}% interval)",
        ylim=(-0.04 * len(labels) ** 0.5, len(labels) - 0.1),
    )
    return finalize_axes([ax], plot_data.note)


def _draw_area(ax: Axes, values: np.ndarray, quantiles: np.ndarray, baseline: float) -> float:
    """Draw one row of `mcmc_areas` above y = `baseline`.

    Return the fraction of `values` that lie in the outer interval but are clipped.
    """
    outer_low, inner_low, median, inner_high, outer_high = quantiles
    if not values.size or is_constant(values):
        ax.vlines(median, baseline, baseline + _AREA_HEIGHT, color=MAIN, linewidth=2)
        return 0
    view = merge_intervals(compute_bulk_range(values), (inner_low, inner_high))
    points, density = estimate_density(values, view, estimate_support(values))
    curve = baseline + _AREA_HEIGHT * density / density.max()
    inner = np.linspace(inner_low, inner_high, len(points))
    outer = np.linspace(max(outer_low, view[0]), min(outer_high, view[1]), len(points))
    ax.fill_between(inner, baseline, np.interp(inner, points, curve), color=LIGHT, linewidth=0)
    ax.plot(outer, np.interp(outer, points, curve), color=DARK, linewidth=1)
    ax.hlines(baseline, outer[0], outer[-1], color="0.7", linewidth=0.6)
    ax.vlines(median, baseline, np.interp(median, points, curve), color=MAIN, linewidth=2)
    is_in_outer = (values >= outer_low) & (values <= outer_high)
    is_clipped = (values < view[0]) | (values > view[1])
    return float(np.mean(is_in_outer & is_clipped))
