"""Plots of each quantity's distribution."""

from collections.abc import Mapping
from typing import Any

from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import validate_boolean
from pystanbook.draws.input_conversion import as_chains, as_draws
from pystanbook.draws.selection import Pars
from pystanbook.plots.draw_selection import Chains, DrawSelector, Transformations
from pystanbook.plots.layout import DARK, LIGHT, MAIN, Panels, create_panels, finalize_axes
from pystanbook.plots.primitives import draw_densities, draw_exact, draw_histogram
from pystanbook.plots.true_values import convert_to_labelled_values, resolve_true_values


@explain_unsupported_arguments
def mcmc_hist(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
    bins: Any = 30,
    binwidth: float | None = None,
    freq: bool = True,
    exact: Any = None,
) -> Any:
    """Histograms of the pooled chains, like bayesplot's ``mcmc_hist``.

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
    bins, binwidth
        The bin count or edges, or else the bin width. Discrete values get centred bins.
    freq
        False for density in place of counts.
    exact
        A SciPy distribution to overlay, such as ``scipy.stats.beta(11, 3)``.
        The bars then show density.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_hist(fit, "pi", binwidth=0.05).get_ylabel()
    'Count'
    """
    selector = DrawSelector(x, pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(label_width=34)
    density = not validate_boolean("freq", freq) or exact is not None
    axes = create_panels(len(plot_data.series), ax)
    for panel, (label, values) in zip(axes, plot_data.series.items(), strict=True):
        draw_histogram(panel, values, bins, binwidth, density=density)
        draw_exact(panel, exact)
        panel.set(xlabel=label, ylabel="Density" if density else "Count")
    return finalize_axes(axes, plot_data.note)


@explain_unsupported_arguments
def mcmc_dens(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
    exact: Any = None,
) -> Any:
    """Densities of the pooled chains, like bayesplot's ``mcmc_dens``.

    The estimate is reflected at a bound of the draws, to correct its boundary bias. A tail long
    enough to hide the bulk is clipped, and the plot says so. Integers with a small spread are
    not smoothed: the y axis is then "Probability", and 0/1 draws give two peaks.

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
    exact
        A SciPy distribution to overlay, such as ``scipy.stats.beta(11, 3)``.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> from scipy import stats
    >>> ps.mcmc_dens(fit, "pi", exact=stats.beta(11, 3)).get_xlabel()
    'pi'
    """
    selector = DrawSelector(x, pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(label_width=34)
    axes = create_panels(len(plot_data.series), ax)
    for panel, (label, values) in zip(axes, plot_data.series.items(), strict=True):
        draw_densities(panel, [(values, {"color": MAIN, "fill_color": LIGHT})])
        draw_exact(panel, exact)
        panel.set(xlabel=label, ylim=(0, None))
    return finalize_axes(axes, plot_data.note)


@explain_unsupported_arguments
def mcmc_dens_overlay(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
    exact: Any = None,
) -> Any:
    """A density for each chain, like bayesplot's ``mcmc_dens_overlay``.

    Healthy chains give the same curve. A constant chain is a dashed vertical line.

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
    exact
        A SciPy distribution to overlay, such as ``scipy.stats.beta(11, 3)``.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> len(ps.mcmc_dens_overlay(fit, "pi").lines)
    4
    """
    selector = DrawSelector(as_chains(x), pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(label_width=34)
    axes = create_panels(len(plot_data.series), ax)
    for panel, (label, values) in zip(axes, plot_data.series.items(), strict=True):
        draw_densities(panel, zip(values, plot_data.get_chain_styles(), strict=True))
        draw_exact(panel, exact)
        panel.set(xlabel=label, ylim=(0, None))
    return finalize_axes(axes, plot_data.note)


@explain_unsupported_arguments
def mcmc_recover_hist(
    x: Any,
    true: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
    bins: Any = 30,
    binwidth: float | None = None,
) -> Any:
    """Histograms with the values that the data were simulated from, like bayesplot's function.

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
    true
        A dict or a Series from names or labels to those values, and by default just these are
        shown. A variable's values may be a Series or a DataFrame, labelled as in its `coords`. Or
        a list with a value for each quantity, in the order of the summary.
    bins, binwidth
        The bin count or edges, or else the bin width. Discrete values get centred bins.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> print(ps.mcmc_recover_hist(fit, {"pi": 0.7}).lines[0].get_xdata()[0])
    0.7
    """
    draws = as_draws(x)
    true = convert_to_labelled_values(true, draws.labelling)
    if isinstance(true, Mapping) and pars is None and regex_pars is None:
        pars = list(true)
    selector = DrawSelector(draws, pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(include_lp=False, label_width=34)
    true_values = resolve_true_values(draws, true, selector.get_labels(include_lp=False))
    true_values = selector.transform_series(true_values)
    axes = create_panels(len(plot_data.series), ax)
    # Not strict: plot_data may be truncated to the first quantities.
    for panel, (label, values), true_value in zip(
        axes, plot_data.series.items(), true_values.values(), strict=False
    ):
        draw_histogram(panel, values, bins, binwidth, color=LIGHT)
        panel.axvline(true_value.item(), color=DARK, linewidth=2.5, label="true")
        panel.set(xlabel=label, ylabel="Count")
    return finalize_axes(axes, plot_data.note)
