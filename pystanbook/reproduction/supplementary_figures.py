"""Figures that the readings lack: eight schools with warmup, and the cost of grids by dimension."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from pystanbook.errors import GridWarning
from pystanbook.grid.posterior import grid_posterior
from pystanbook.plots.grid import plot_grid
from pystanbook.plots.layout import COLOURS, add_legend
from pystanbook.plots.mcmc_distributions import mcmc_dens
from pystanbook.plots.mcmc_scatterplots import mcmc_scatter
from pystanbook.reproduction.example_models import BETA_BINOMIAL, EIGHT_SCHOOLS_DATA
from pystanbook.reproduction.fit_cache import FitCache
from pystanbook.reproduction.registry import (
    MAX_Z_SCORE,
    Check,
    check_close,
    compute_grid_ks_distance,
    compute_ks_distance,
    create_mosaic,
    register_checks,
    register_figure,
    remove_legends,
)

_DIMENSIONS = (1, 2, 4, 8)
_INDEPENDENT_COINS_PROGRAM = """// D unrelated copies of the chapter's beta-binomial problem.
data { int D; }
parameters { vector<lower=0, upper=1>[D] pi; }
model {
  pi ~ beta(2, 2);
  9 ~ binomial(10, pi);
}
"""


@register_figure(
    "beyond.funnel",
    "Both forms with warmup. The centered one cannot enter the funnel's neck at small sigma and "
    "diverges there; the non-centered one goes far down it.",
)
def plot_funnel(runs: FitCache) -> Any:
    axes = create_mosaic("ab", sharex=True, sharey=True)
    for parameterization, ax in zip(("centered", "noncentered"), axes, strict=True):
        fit = runs.fit_eight_schools(parameterization)
        mcmc_scatter(fit, ["theta[1]", "sigma"], ax=ax)
        ax.set(yscale="log", title=f"{parameterization}: {fit.get_num_divergent()} divergent")
    remove_legends(*axes)
    add_legend(axes)
    return axes


@register_figure(
    "beyond.schools",
    "With theta integrated out, a grid over mu and sigma gives the posterior without MCMC. "
    "The non-centered form with warmup agrees with its marginals.",
)
def plot_eight_schools_grid(runs: FitCache) -> Any:
    grid = runs.eight_schools_grid
    joint_ax, *marginal_axes = create_mosaic("abc", width=12)
    plot_grid(grid, ax=joint_ax).set(xlim=(-10, 25), ylim=(0, 20))
    for name, limits, ax in zip(grid.grid, [(-10, 25), (0, 25)], marginal_axes, strict=True):
        values = grid.grid[name]
        density = grid.marginal(name) / np.gradient(values)
        mcmc_dens(runs.converged_eight_schools_fit, name, ax=ax)
        ax.plot(values, density, color="black", linewidth=1.3, label="grid")
        ax.set(xlim=limits, ylim=(0, 1.08 * ax.dataLim.y1))
    add_legend(marginal_axes)
    return joint_ax


@register_checks("beyond.schools")
def check_eight_schools_means(runs: FitCache) -> Iterator[Check]:
    grid, summary = runs.eight_schools_grid, runs.converged_eight_schools_fit.summary()
    mu, sigma = np.ix_(*grid.grid.values())
    # Given mu and sigma, theta's mean is the precision-weighted mean of y and mu.
    data_weight = sigma**2 / (sigma**2 + EIGHT_SCHOOLS_DATA["s"][0] ** 2)
    conditional_mean = data_weight * EIGHT_SCHOOLS_DATA["y"][0] + (1 - data_weight) * mu
    expected_means = {
        "mu": grid.mean("mu"),
        "sigma": grid.mean("sigma"),
        "theta[1]": (grid.posterior * conditional_mean).sum(),
    }
    reason = f"{MAX_Z_SCORE} Monte Carlo standard errors."
    for label, expected in expected_means.items():
        name, row = f"Non-centered with warmup: mean of {label}", summary.loc[label]
        yield check_close(name, expected, row["mean"], MAX_Z_SCORE * row["se_mean"], reason, "grid")


def _compute_grid_error(dimension: int, points_per_axis: int) -> float:
    values = (np.arange(points_per_axis) + 0.5) / points_per_axis
    with warnings.catch_warnings(action="ignore", category=GridWarning):  # deliberately coarse
        grid = grid_posterior(
            {f"pi{i}": values for i in range(dimension)},
            log_prior=lambda *pis: sum(np.log(pi * (1 - pi)) for pi in pis),
            log_likelihood=lambda *pis: sum(np.log(pi**9 * (1 - pi)) for pi in pis),
        )
    return compute_grid_ks_distance(values, grid.marginal("pi0"), BETA_BINOMIAL.exact_distribution)


def _compute_grid_curve(dimension: int) -> tuple[list[int], list[float]]:
    """Return the cell counts and the errors of grids with up to two million cells."""
    sizes = np.unique(np.geomspace(2, 2e6 ** (1 / dimension), 7).astype(int)).tolist()
    errors = [_compute_grid_error(dimension, size) for size in sizes]
    return [size**dimension for size in sizes], errors


def _compute_mcmc_curve(runs: FitCache, dimension: int) -> tuple[list[int], list[float]]:
    """Return the gradient counts, including warmup, and the errors of increasingly long chains."""
    warmup, chain_lengths = 200, (20, 80, 320, 1250, 5000)
    fit = runs.fit_program(
        model_code=_INDEPENDENT_COINS_PROGRAM,
        model_name="coins",
        data={"D": dimension},
        iter=warmup + chain_lengths[-1],
        warmup=warmup,
        save_warmup=True,
    )
    leapfrog_steps = [chain["n_leapfrog__"] for chain in fit.get_sampler_params()]
    cumulative_steps = np.sum(leapfrog_steps, axis=0).cumsum()
    draws = fit.as_array("pi[1]")
    errors = [
        compute_ks_distance(draws[:length], BETA_BINOMIAL.exact_distribution)
        for length in chain_lengths
    ]
    return [cumulative_steps[warmup + length - 1] for length in chain_lengths], errors


@register_figure(
    "beyond.cost",
    "Error against cost for d copies of the beta-binomial. Error is the largest difference in "
    "one parameter's distribution function. A grid wins in one dimension, but each added "
    "dimension flattens its line; MCMC's hardly moves.",
)
def plot_error_against_cost(runs: FitCache) -> Any:
    left, right = create_mosaic("ab", sharex=True, sharey=True)
    for dimension, color in zip(_DIMENSIONS, COLOURS, strict=False):
        curves = {left: _compute_grid_curve(dimension), right: _compute_mcmc_curve(runs, dimension)}
        for ax, (costs, errors) in curves.items():
            ax.loglog(costs, errors, "o-", color=color, markersize=4, label=f"d = {dimension}")
    left.set(title="Grid", xlabel="Density evaluations", ylabel="Error", ylim=(1e-4, 1))
    right.set(title="MCMC", xlabel="Gradient evaluations")
    add_legend([left, right])
    return left
