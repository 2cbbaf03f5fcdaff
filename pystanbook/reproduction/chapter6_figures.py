"""The figures of Bayes Rules!, chapter 6. Figure 6.7 is a photograph."""

from typing import Any

import numpy as np

from pystanbook.plots.conjugate import plot_gamma_poisson
from pystanbook.plots.grid import plot_grid
from pystanbook.plots.mcmc_distributions import mcmc_dens, mcmc_dens_overlay, mcmc_hist
from pystanbook.plots.mcmc_traces import mcmc_acf, mcmc_trace
from pystanbook.reproduction.example_models import BETA_BINOMIAL, GAMMA_POISSON, ConjugateExample
from pystanbook.reproduction.fit_cache import FitCache
from pystanbook.reproduction.registry import create_mosaic, register_figure, remove_legends

_METROPOLIS_NOTE = (
    "The book's chains here are hypothetical; ours are from a mistuned Metropolis sampler"
)


def _plot_grid_sample(
    runs: FitCache, grid_size: int, example: ConjugateExample, bin_edges: np.ndarray
) -> Any:
    grid = runs.grids[grid_size]
    ax = mcmc_hist(runs.sample_grid(grid), bins=bin_edges, exact=example.exact_distribution)
    ax.set_xlim(0, grid.grid[example.parameter][-1])
    return ax


def _plot_trace_and_acf(draws: Any) -> Any:
    left, right = create_mosaic("ab")
    mcmc_trace(draws, "pi", chains=1, ax=left)
    mcmc_acf(draws, "pi", chains=1, ax=right)
    return remove_legends(left, right)


@register_figure(
    "6.1", "The posterior of pi on six grid points. Nearly all of it falls on 0.6 and 0.8."
)
def plot_coarse_grid(runs: FitCache) -> Any:
    return plot_grid(runs.grids[6])


@register_figure(
    "6.2", "10,000 draws from the six-point grid look nothing like the exact Beta(11, 3)."
)
def plot_coarse_grid_sample(runs: FitCache) -> Any:
    return _plot_grid_sample(runs, 6, BETA_BINOMIAL, (np.arange(32) - 0.5) / 30)


@register_figure("6.3", "The posterior of pi on 101 grid points.")
def plot_fine_grid(runs: FitCache) -> Any:
    return plot_grid(runs.grids[101])


@register_figure("6.4", "10,000 draws from the 101-point grid follow the exact Beta(11, 3).")
def plot_fine_grid_sample(runs: FitCache) -> Any:
    return _plot_grid_sample(runs, 101, BETA_BINOMIAL, (np.arange(22) - 0.5) / 20)


@register_figure(
    "6.5",
    "The Gamma(3, 1) prior and the likelihood of counts 2 and 8. Neither reaches much past 15.",
)
def plot_gamma_prior(runs: FitCache) -> Any:
    ax = plot_gamma_poisson(3, 1, sum_y=10, n=2, posterior=False)
    ax.set_xlim(0, 15)
    return ax


@register_figure(
    "6.6",
    "10,000 draws of lambda from 501 grid points, with the exact Gamma(13, 3). "
    "The book's caption says 101 points, but its code has 501.",
)
def plot_gamma_grid_sample(runs: FitCache) -> Any:
    # Every bin contains exactly 16 grid points, which avoids aliasing.
    return _plot_grid_sample(runs, 501, GAMMA_POISSON, np.arange(-0.015, 15.5, 0.48))


@register_figure("6.8", "Four chains for pi, 5,000 draws each after warmup.")
def plot_traces(runs: FitCache) -> Any:
    return mcmc_trace(runs.beta_binomial_fit, "pi", size=0.2)


@register_figure("6.9", "The first 20 and the first 200 draws of chain 1.")
def plot_first_draws(runs: FitCache) -> Any:
    left, right = create_mosaic("ab", sharey=True)
    mcmc_trace(runs.beta_binomial_fit, "pi", chains=1, window=(1, 20), ax=left)
    mcmc_trace(runs.beta_binomial_fit, "pi", chains=1, window=(1, 200), ax=right)
    return remove_legends(left, right)


@register_figure(
    "6.10", "All 20,000 draws of pi as a histogram, and as a density beside the exact Beta(11, 3)."
)
def plot_pooled_draws(runs: FitCache) -> Any:
    left, right = create_mosaic("ab")
    mcmc_hist(runs.beta_binomial_fit, "pi", ax=left)
    return mcmc_dens(runs.beta_binomial_fit, "pi", exact=BETA_BINOMIAL.exact_distribution, ax=right)


@register_figure(
    "6.11", "Four chains for lambda, then their 20,000 draws beside the exact Gamma(13, 3)."
)
def plot_gamma_chains(runs: FitCache) -> Any:
    top, left, right = create_mosaic("aa;bc")
    mcmc_trace(runs.gamma_poisson_fit, "lambda", size=0.2, ax=top)
    mcmc_hist(runs.gamma_poisson_fit, "lambda", ax=left)
    return mcmc_dens(
        runs.gamma_poisson_fit, "lambda", exact=GAMMA_POISSON.exact_distribution, ax=right
    )


@register_figure(
    "6.12",
    "Chain A drifts and chain B sticks at low values; neither matches Beta(11, 3), in black. "
    f"{_METROPOLIS_NOTE}: steps too small for A, proposals too narrow for B.",
)
def plot_nonconverged_chains(runs: FitCache) -> Any:
    axes = create_mosaic("ab;cd")
    rows = zip("AB", [runs.drifting_draws, runs.stuck_draws], axes[::2], axes[1::2], strict=True)
    for name, draws, left, right in rows:
        mcmc_trace(draws, ax=left).set_title(f"Chain {name}")
        mcmc_dens(draws, exact=BETA_BINOMIAL.exact_distribution, ax=right).set_title(
            f"Chain {name}"
        )
    return remove_legends(*axes)


@register_figure("6.13", "The four chains give almost the same density.")
def plot_chain_densities(runs: FitCache) -> Any:
    return mcmc_dens_overlay(runs.beta_binomial_fit, "pi")


@register_figure("6.14", "With only 50 draws each, the four chains give different densities.")
def plot_short_chains(runs: FitCache) -> Any:
    left, right = create_mosaic("ab")
    mcmc_dens_overlay(runs.short_fit, "pi", ax=right)
    return remove_legends(mcmc_trace(runs.short_fit, "pi", ax=left))


@register_figure(
    "6.15", "Chain 1 and its autocorrelation, which is about 0.5 at lag 1 and gone by lag 5."
)
def plot_fast_mixing(runs: FitCache) -> Any:
    return _plot_trace_and_acf(runs.beta_binomial_fit)


@register_figure(
    "6.16", f"A slow chain is still strongly correlated at lag 20. {_METROPOLIS_NOTE}."
)
def plot_slow_mixing(runs: FitCache) -> Any:
    return _plot_trace_and_acf(runs.slow_mixing_draws)


@register_figure("6.17", "Chain 1 with thin=10: hardly any autocorrelation, but only 500 draws.")
def plot_thinned_chain(runs: FitCache) -> Any:
    return _plot_trace_and_acf(runs.thinned_fit)


@register_figure(
    "6.18",
    f"Every tenth draw of the slow chain: less correlated, yet still slow. {_METROPOLIS_NOTE}.",
)
def plot_thinned_slow_chain(runs: FitCache) -> Any:
    return _plot_trace_and_acf({"pi": runs.slow_mixing_draws["pi"][:, 9::10]})


@register_figure(
    "6.19",
    "Traces, each chain's density, and the pooled density: for Stan's chains (top), "
    f"and for four that disagree (bottom). {_METROPOLIS_NOTE}.",
)
def plot_within_and_between_variation(runs: FitCache) -> Any:
    axes = create_mosaic("abc;def", width=12)
    for draws, (left, middle, right) in [
        (runs.beta_binomial_fit, axes[:3]),
        (runs.unmixed_draws, axes[3:]),
    ]:
        mcmc_trace(draws, "pi", ax=left)
        mcmc_dens_overlay(draws, "pi", ax=middle)
        mcmc_dens(draws, "pi", ax=right)
    return remove_legends(axes[0], axes[3])
