"""Trace, autocorrelation and rank plots."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import (
    make_argument_error,
    validate_boolean,
    validate_integer,
    validate_open_interval,
)
from pystanbook.diagnostics.summary_tables import acf
from pystanbook.draws.input_conversion import as_chains, as_draws
from pystanbook.draws.selection import Pars
from pystanbook.plots.draw_selection import Chains, DrawSelector, PlotData, Transformations
from pystanbook.plots.layout import Panels, create_panels, finalize_axes, set_integer_ticks

_MIN_LINE_WIDTH = 0.5  # points; antialiasing fades a thinner line


@explain_unsupported_arguments
def mcmc_trace(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
    window: tuple[int, int] | None = None,
    size: float | None = None,
) -> Any:
    """Each chain's values in order, like bayesplot's ``mcmc_trace``.

    Healthy chains make one level band. Ticks below it mark divergences, in a row for each chain.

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
    window
        The first and last iteration to show, counted from 1.
    size
        The lines' width in points, at least 0.5. The default suits the chains' length.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_trace(fit, "pi", window=(1, 200)).get_ylabel()
    'pi'
    """
    draws = as_draws(x)
    draws.check_not_shuffled()
    selector = DrawSelector(draws, pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(label_width=34)
    draw_indices = _resolve_window(window, plot_data.divergent.shape[1])
    line_width = None
    if size is not None:
        line_width = max(validate_open_interval("size", size, 0), _MIN_LINE_WIDTH)
    axes = create_panels(len(plot_data.series), ax, size=(7.5, 3.6))
    for panel, (label, values) in zip(axes, plot_data.series.items(), strict=True):
        traces = values[:, draw_indices]
        line_styles = _compute_line_styles(traces, line_width)
        for trace, chain_style, line_style in zip(
            traces, plot_data.get_chain_styles(), line_styles, strict=True
        ):
            panel.plot(draw_indices + 1, trace, **chain_style, **line_style)
        _draw_divergence_rug(panel, plot_data, draw_indices)
        if len(label) <= 20:
            panel.set(xlabel="Iteration", ylabel=label)
        else:
            panel.set(xlabel="Iteration", ylabel="Value", title=label)
        set_integer_ticks(panel)
    return finalize_axes(axes, plot_data.note)


def _resolve_window(window: tuple[int, int] | None, draw_count: int) -> np.ndarray:
    """Return the 0-based draw indices in `window`, which is 1-based and inclusive."""
    if window is not None and np.shape(window) != (2,):
        raise make_argument_error(
            "window", window, "pass the first and last iteration, such as (1, 200)."
        )
    first, last = (1, draw_count) if window is None else window
    first = validate_integer("window", first, 1, draw_count)
    last = validate_integer("window", last, first)
    return np.arange(first - 1, min(last, draw_count))


def _compute_line_styles(traces: np.ndarray, line_width: float | None) -> Iterator[dict[str, Any]]:
    """Yield a line style for each of `traces`, of shape (chain, draw).

    A larger total variation gives thinner and more transparent lines, to limit overplotting.
    `line_width` overrides the computed width.
    """
    with np.errstate(all="ignore"):  # in units of the y range
        total_variation = np.nan_to_num(abs(np.diff(traces)).sum() / np.ptp(traces), nan=1e3)
    if line_width is None:
        line_width = np.clip(15 / (total_variation + 1) ** 0.5, _MIN_LINE_WIDTH, 1.2)
    alphas = np.linspace(1, np.clip(1 - total_variation / 1000, 0.45, 0.9), len(traces))
    for alpha, trace in zip(alphas, traces, strict=True):
        if trace.min() == trace.max():  # a thin constant line would be hidden by the other chains
            yield {"linewidth": 2, "zorder": 3}
        else:
            yield {"linewidth": line_width, "alpha": alpha}


def _draw_divergence_rug(ax: Axes, plot_data: PlotData, draw_indices: np.ndarray) -> None:
    """Draw a row of ticks below the traces for each chain with divergences in `draw_indices`."""
    divergent = plot_data.divergent[:, draw_indices]
    chain_indices = np.flatnonzero(divergent.any(axis=1))
    if not chain_indices.size:
        return
    row_height = min(0.035, 0.2 / len(chain_indices))  # as a fraction of the panel height
    low, high = ax.get_ylim()
    ax.set_ylim(high - (high - low) / (1 - row_height * len(chain_indices)), high)
    for row, chain_index in enumerate(chain_indices[::-1]):
        iterations = draw_indices[divergent[chain_index]] + 1
        ax.plot(
            iterations,
            np.full(len(iterations), row_height * (row + 0.7)),
            "|",
            transform=ax.get_xaxis_transform(),
            color=plot_data.colours[chain_index],
            markersize=5,
            label=f"_divergences of chain {plot_data.chain_ids[chain_index]}",
        )
    ax.plot([], [], "k|", label="divergence")  # one legend entry for all chains


@explain_unsupported_arguments
def traceplot(
    fit: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    inc_warmup: bool = False,
    window: tuple[int, int] | None = None,
    ax: Panels = None,
) -> Any:
    """Each chain's values in order, like rstan's ``traceplot``.

    Parameters
    ----------
    fit
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
    inc_warmup
        Start with the warmup, shaded. It needs a fit made with ``save_warmup=True``.
    window
        The first and last iteration to show, counted from 1.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> model = ps.stan_model(ps.model_path("beta_binomial"))
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = model.sampling(data, save_warmup=True, seed=1)
    >>> ps.traceplot(fit, "pi", inc_warmup=True).get_ylabel()
    'pi'
    """
    if not validate_boolean("inc_warmup", inc_warmup):
        return mcmc_trace(fit, pars, regex_pars=regex_pars, include=include, window=window, ax=ax)
    if not hasattr(fit, "as_array"):
        raise make_argument_error("inc_warmup", inc_warmup, "only a StanFit holds its warmup.")
    draws_with_warmup = fit.as_array(pars, regex_pars=regex_pars, include=include, inc_warmup=True)
    # "." matches every label, so that mcmc_trace does not truncate an explicit selection.
    pattern = None if pars is None and regex_pars is None else "."
    axes = list(np.ravel(mcmc_trace(draws_with_warmup, regex_pars=pattern, window=window, ax=ax)))
    warmup_count = len(draws_with_warmup) - fit.draws.shape[1]
    for panel in axes:
        panel.set_xlim(panel.get_xlim())  # disable autoscaling, which would undo `window`
        panel.axvspan(0.5, warmup_count + 0.5, color="0.9", linewidth=0, zorder=0, label="warmup")
    return finalize_axes(axes)


@explain_unsupported_arguments
def mcmc_acf(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
    lags: int = 20,
) -> Any:
    """Each chain's autocorrelation, like bayesplot's ``mcmc_acf``.

    The band holds 95% of what independent draws would give. A constant chain has no
    autocorrelation and is dashed at 1.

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
    lags
        The maximum lag.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_acf(fit, "pi", lags=10).get_title()
    'pi'
    """
    selector = DrawSelector(as_chains(x), pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data()
    draw_count = plot_data.divergent.shape[1]
    lags = min(validate_integer("lags", lags, 1), draw_count - 1)
    band_limit = 1.96 / draw_count**0.5
    axes = create_panels(len(plot_data.series), ax)
    for panel, (label, values) in zip(axes, plot_data.series.items(), strict=True):
        for style, trace in zip(plot_data.get_chain_styles(), values, strict=True):
            if trace.min() == trace.max():
                panel.plot(np.ones(lags + 1), "--", **style)
            else:
                panel.plot(acf(trace[None], lags=lags)[0], "o-", markersize=3, **style)
        panel.axhspan(-band_limit, band_limit, color="0.88", linewidth=0, zorder=0)
        panel.set(xlabel="Lag", ylabel="Autocorrelation", title=label)
        set_integer_ticks(panel)
    return finalize_axes(axes, plot_data.note)


@explain_unsupported_arguments
def mcmc_rank_overlay(
    x: Any,
    pars: Pars = None,
    *,
    regex_pars: Pars = None,
    include: bool = True,
    transformations: Transformations = None,
    chains: Chains = None,
    ax: Panels = None,
    n_bins: int = 20,
) -> Any:
    """Histograms of each chain's ranks among all draws, like bayesplot's ``mcmc_rank_overlay``.

    Chains that mix give level lines.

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
    n_bins
        The number of bins.

    Returns
    -------
    Axes
        An array of them for several panels. Save with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.mcmc_rank_overlay(fit, "pi").get_xlabel()
    'Rank of pi'
    """
    from scipy.stats import rankdata  # slow to import

    selector = DrawSelector(as_chains(x), pars, regex_pars, include, transformations, chains)
    plot_data = selector.select_plot_data(label_width=34)
    n_bins = validate_integer("n_bins", n_bins, 1, 10_000)
    axes = create_panels(len(plot_data.series), ax)
    for panel, (label, values) in zip(axes, plot_data.series.items(), strict=True):
        edges = np.linspace(0.5, values.size + 0.5, n_bins + 1)
        # Break ties at random; otherwise integer draws give spikes even if the chains mix.
        order = np.random.default_rng(0).permutation(values.size)
        shuffled_ranks = rankdata(values.ravel()[order], "ordinal", nan_policy="omit")
        ranks = shuffled_ranks[order.argsort()].reshape(values.shape)
        for style, chain_ranks in zip(plot_data.get_chain_styles(), ranks, strict=True):
            counts = np.histogram(chain_ranks, edges)[0]
            panel.step(edges, [*counts, counts[-1]], where="post", **style)
        panel.axhline(values.shape[1] / n_bins, color="0.4", linestyle=":", linewidth=1)
        panel.set(xlabel=f"Rank of {label}", ylabel="Count", ylim=(0, panel.get_ylim()[1] * 1.05))
    return finalize_axes(axes, plot_data.note)
