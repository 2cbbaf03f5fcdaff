"""The figures of Matthew Stephens's note on eight schools: ten chains, no warmup."""

from typing import Any

import numpy as np

from pystanbook.fit.stanfit import StanFit
from pystanbook.plots.draw_selection import DrawSelector
from pystanbook.plots.layout import ALERT, add_legend, create_panel
from pystanbook.plots.mcmc_distributions import mcmc_hist
from pystanbook.reproduction.fit_cache import FitCache
from pystanbook.reproduction.registry import register_figure

_DISCARDED_DRAW_COUNT = 5000  # at the start of a chain, as burn-in
_BURN_IN_NOTE = "The note slices extract(), whose draws are shuffled, and so drops no burn-in."


def _plot_concatenated_chains(fit: StanFit, label: str) -> Any:
    """Plot the trace of the quantity `label`, with the chains one after another."""
    selection = DrawSelector(fit, label).select_plot_data()
    ax = create_panel(None, (8.5, 3.8))
    draws = selection.series[label]
    draw_numbers = np.arange(draws.size).reshape(draws.shape) + 1
    for chain_id, color, chain_draw_numbers, chain_draws in zip(
        selection.chain_ids, selection.colours, draw_numbers, draws, strict=True
    ):
        is_stuck = chain_draws.min() == chain_draws.max()
        width = 2 if is_stuck else 0.4
        ax.plot(
            chain_draw_numbers, chain_draws, color=color, linewidth=width, label=f"chain {chain_id}"
        )
    ax.set(xlabel="Draw, chain after chain", ylabel=label)
    add_legend([ax])
    return ax


def _plot_sigma_after_burn_in(runs: FitCache, chain_id: int) -> Any:
    draws = runs.fit_without_warmup("noncentered").as_array("sigma")
    sigma = draws[_DISCARDED_DRAW_COUNT:, chain_id - 1, 0]
    ax = mcmc_hist({"sigma": sigma}, bins=np.arange(0, sigma.max() + 2, 2))
    ax.set_title(f"Chain {chain_id}")
    return ax


@register_figure(
    "note.1",
    "Centered form: mu. The chains disagree, and a flat stretch is a chain that never moved.",
)
def plot_centered_mu(runs: FitCache) -> Any:
    return _plot_concatenated_chains(runs.fit_without_warmup("centered"), "mu")


@register_figure("note.2", "Centered form: the log density, on which the chains disagree too.")
def plot_centered_lp(runs: FitCache) -> Any:
    return _plot_concatenated_chains(runs.fit_without_warmup("centered"), "lp__")


@register_figure("note.3", "Non-centered form: mu. The ten chains now look alike.")
def plot_noncentered_mu(runs: FitCache) -> Any:
    return _plot_concatenated_chains(runs.fit_without_warmup("noncentered"), "mu")


@register_figure("note.4", "Non-centered form: the log density.")
def plot_noncentered_lp(runs: FitCache) -> Any:
    return _plot_concatenated_chains(runs.fit_without_warmup("noncentered"), "lp__")


@register_figure(
    "note.5", f"sigma in the last 5,000 draws of chain 1; its mode is at 0. {_BURN_IN_NOTE}"
)
def plot_sigma_chain_1(runs: FitCache) -> Any:
    return _plot_sigma_after_burn_in(runs, 1)


@register_figure("note.6", "sigma in the last 5,000 draws of chain 2.")
def plot_sigma_chain_2(runs: FitCache) -> Any:
    return _plot_sigma_after_burn_in(runs, 2)


@register_figure("note.7", "mu in all 100,000 draws, with no burn-in dropped, as the note chooses.")
def plot_pooled_mu(runs: FitCache) -> Any:
    return mcmc_hist(runs.fit_without_warmup("noncentered"), "mu")


@register_figure(
    "note.8",
    "The first school's effect shrinks from its own estimate, 28, towards the common mean, 7.7.",
)
def plot_shrinkage(runs: FitCache) -> Any:
    ax = mcmc_hist(runs.fit_without_warmup("noncentered"), "theta[1]")
    ax.axvline(28, color="black", label="own estimate, 28")
    ax.axvline(7.7, color=ALERT, label="common mean, 7.7")
    add_legend([ax])
    return ax
