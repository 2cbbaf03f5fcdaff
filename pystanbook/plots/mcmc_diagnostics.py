"""Plots of convergence and NUTS diagnostics."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook.diagnostics.array_statistics import compute_bfmi
from pystanbook.diagnostics.convergence_checks import MAX_RHAT
from pystanbook.diagnostics.summary_tables import neff_ratio, rhat
from pystanbook.draws.chain_reconstruction import merge_element_columns
from pystanbook.draws.containers import Draws
from pystanbook.draws.input_conversion import as_chains, as_draws
from pystanbook.draws.selection import Pars
from pystanbook.errors import DataError, SettingsError
from pystanbook.plots.draw_selection import Chains, DrawSelector, Transformations
from pystanbook.plots.layout import (
    ALERT,
    COLOURS,
    LIGHT,
    MAIN,
    Panels,
    create_panel,
    create_panels,
    create_row_panel,
    finalize_axes,
    format_label,
)
from pystanbook.plots.primitives import draw_densities, draw_histogram

_MAX_LABELS = 50
_MIN_DIVERGENCES_FOR_DENSITY = 10
_LOW_NEFF_RATIO = 0.1


def _plot_diagnostic(
    ax: Axes | None, values: pd.Series, name: str, *, baseline: float, threshold: float
) -> Axes:
    """Draw a horizontal stem from `baseline` to each of `values`, with the worst at the top.

    The ideal value is 1, so a `threshold` below 1 is a minimum and any other is a maximum.
    """
    is_minimum = threshold < 1
    values = values.sort_values(ascending=is_minimum, kind="stable")
    is_finite = np.isfinite(values.to_numpy())
    labels = [format_label(label, 60) for label in values.index]
    if len(values) <= _MAX_LABELS:
        marker_area = 28
        ax, y_positions = create_row_panel(ax, labels, 0.24)
        for y_position, value in zip(y_positions[~is_finite], values[~is_finite], strict=True):
            text = " undefined" if np.isnan(value) else " infinite"
            ax.text(baseline, y_position, text, color=ALERT, va="center")
    else:
        marker_area = 4
        ax = create_panel(ax, (6.4, 5))
        y_positions = np.arange(len(values))[::-1]
        y_label = f"{len(values):,} quantities"
        if not is_finite.all():
            y_label += f" ({(~is_finite).sum():,} not finite)"
        ax.set(yticks=[], ylabel=y_label)
        worst = [f"{label}: {value:.3g}" for label, value in zip(labels[:3], values, strict=False)]
        ax.set_title("\n".join(["Worst:", *worst]), loc="left", size="small")
    values, y_positions = values[is_finite], y_positions[is_finite]
    fails_threshold = values < threshold if is_minimum else values > threshold
    colours = np.where(fails_threshold, ALERT, MAIN).tolist()
    ax.hlines(y_positions, baseline, values, colors=colours, linewidth=1.3)
    ax.scatter(values, y_positions, c=colours or None, s=marker_area, zorder=3)
    ax.axvline(baseline, color="0.6", linewidth=0.8)
    ax.axvline(threshold, color="0.4", linestyle="--", linewidth=1)
    ax.set_xlabel(f"{name} (dashed: {threshold:g})")
    return ax


def _compute_diagnostic(
    statistic: Callable[[Draws], pd.Series],
    x: Any,
    pars: Pars,
    regex_pars: Pars,
    include: bool,
    transformations: Transformations,
    chains: Chains,
) -> pd.Series:
    """Return `statistic` of the selected draws, or select from `x` if it is a Series of it."""
    is_precomputed = isinstance(x, pd.Series) and x.index.inferred_type == "string"
    if not is_precomputed:
        selector = DrawSelector(as_chains(x), pars, regex_pars, include, transformations, chains)
        return statistic(selector.get_draws())
    if transformations is not None or chains is not None:
        raise SettingsError(
            "transformations= and chains= need the draws, but x is a Series. Pass the fit itself."
        )
    # Wrap the values as a single draw, to reuse the selection by name and label.
    variables = merge_element_columns(
        {str(label): np.array([[value]]) for label, value in x.items()}
    )
    quantities = Draws(variables).select(pars, regex_pars, include).to_quantities()
    return pd.Series({label: value.item() for label, value in quantities}, dtype=float)


@explain_unsupported_arguments
def mcmc_rhat(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Axes | None = None,
) -> Axes:
    """Each quantity's split R-hat, worst first and red above 1.05, like bayesplot's ``mcmc_rhat``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
        Or a Series from `rhat`.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
    transformations, chains
        Such as ``"log"``, a function or ``{"tau": "log"}``; the ids (from 1) of chains to show.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_rhat(fit).get_xlabel()
    'R-hat (dashed: 1.05)'
    """
    values = _compute_diagnostic(rhat, x, pars, regex_pars, include, transformations, chains)
    return _plot_diagnostic(ax, values, "R-hat", baseline=1, threshold=MAX_RHAT)


@explain_unsupported_arguments
def mcmc_neff(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Axes | None = None,
) -> Axes:
    """Each quantity's effective sample size ratio, like bayesplot's ``mcmc_neff``.

    That is effective sample size over the number of draws. The worst is first; under 0.1 is red.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
        Or a Series from `neff_ratio`.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
    transformations, chains
        Such as ``"log"``, a function or ``{"tau": "log"}``; the ids (from 1) of chains to show.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_neff(fit).get_xlabel()
    'Effective sample size ratio (dashed: 0.1)'
    """
    values = _compute_diagnostic(neff_ratio, x, pars, regex_pars, include, transformations, chains)
    return _plot_diagnostic(
        ax, values, "Effective sample size ratio", baseline=0, threshold=_LOW_NEFF_RATIO
    )


def _merge_sampler_columns(x: Any, required_column: str, description: str) -> Draws:
    """Return the draws of `x` with the sampler's columns added to the variables."""
    draws = as_draws(x)
    if required_column not in draws.sampler:
        raise DataError(
            f"These draws have no {description} ({required_column}). "
            "Pass a fit sampled with NUTS, or its idata."
        )
    return replace(draws, variables=draws.variables | draws.sampler)


@explain_unsupported_arguments
def mcmc_nuts_divergence(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
) -> Any:
    """Densities over divergent draws beside the rest, like bayesplot's ``mcmc_nuts_divergence``.

    Where the two curves differ, the divergences concentrate in one region of the posterior.

    Parameters
    ----------
    x
        A fit sampled with NUTS, or its ``idata``.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
        The default is ``lp__`` and ``accept_stat__``.
    transformations, chains
        Such as ``"log"``, a function or ``{"tau": "log"}``; the ids (from 1) of chains to show.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> [ax.get_xlabel() for ax in ps.mcmc_nuts_divergence(fit)]
    ['lp__', 'accept_stat__']
    """
    draws = _merge_sampler_columns(x, "divergent__", "record of divergences")
    if pars is None and regex_pars is None:
        pars = [name for name in ("lp__", "accept_stat__") if name in draws.variables] or None
    selector = DrawSelector(draws, pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(label_width=34)
    divergent = plot_data.divergent
    divergence_count = divergent.sum()
    non_divergent_style = {
        "color": MAIN,
        "fill_color": LIGHT,
        "label": f"not divergent ({(~divergent).sum():,})",
    }
    axes = create_panels(len(plot_data.series), ax)
    for panel, (label, values) in zip(axes, plot_data.series.items(), strict=True):
        curves = [(values[~divergent], non_divergent_style)]
        if divergence_count >= _MIN_DIVERGENCES_FOR_DENSITY:
            curves.append((values[divergent], {"color": ALERT}))
        draw_densities(panel, curves)
        panel.plot(
            values[divergent],
            np.full(divergence_count, 0.02),
            "|",
            transform=panel.get_xaxis_transform(),
            color=ALERT,
            label=f"divergent ({divergence_count:,})",
        )
        panel.set(xlabel=label, ylim=(0, None))
    return finalize_axes(axes, plot_data.note)


@explain_unsupported_arguments
def mcmc_nuts_energy(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
) -> Any:
    """For each chain, its energies and their changes, like bayesplot's ``mcmc_nuts_energy``.

    Changes much narrower than the energies mean slow exploration.

    Parameters
    ----------
    x
        A fit sampled with NUTS, or its ``idata``.
    chains
        The id of a chain to show, from 1, or several. The default is all.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.
    pars, regex_pars, include, transformations
        Accepted, as by every ``mcmc_*`` plot, but ignored.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_nuts_energy(fit, chains=2).get_title()
    'chain 2: E-BFMI ...'
    """
    draws = _merge_sampler_columns(x, "energy__", "energies")
    plot_data = (
        DrawSelector(draws, "energy__", chains=chains).require_sampling_order().select_plot_data()
    )
    energies = plot_data.series["energy__"]
    axes = create_panels(len(energies), ax)
    for panel, chain_id, energy, bfmi in zip(
        axes, plot_data.chain_ids, energies, compute_bfmi(energies), strict=True
    ):
        centred, differences = energy - energy.mean(), np.diff(energy)
        edges = np.histogram_bin_edges(np.concatenate([centred, differences]), 30)
        draw_histogram(
            panel, centred, edges, density=True, color=LIGHT, histtype="stepfilled", label="energy"
        )
        panel.hist(
            differences,
            list(edges),
            density=True,
            histtype="step",
            color=COLOURS[6],
            linewidth=1.5,
            label="its change",
        )
        panel.set(
            xlabel="Energy, centred", ylabel="Density", title=f"chain {chain_id}: E-BFMI {bfmi:.2f}"
        )
    return finalize_axes(axes)
