"""Solutions of the chapter's computing exercises, each checked against its exact posterior."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pystanbook.plots.grid import plot_grid
from pystanbook.plots.mcmc_distributions import mcmc_dens_overlay
from pystanbook.plots.mcmc_traces import mcmc_trace
from pystanbook.reproduction.example_models import (
    ConjugateExample,
    make_beta_binomial,
    make_gamma_poisson,
    make_normal_normal,
)
from pystanbook.reproduction.fit_cache import FitCache
from pystanbook.reproduction.registry import (
    Check,
    check_close,
    check_count,
    check_mcmc_distance,
    create_mosaic,
    register_checks,
    register_figure,
    remove_legends,
)
from pystanbook.reproduction.sampler_presets import SAMPLER_PRESETS

_BINOMIAL_EXAMPLE = make_beta_binomial(3, 8, y=2, n=10)
_POISSON_EXAMPLE = make_gamma_poisson(20, 5, [0, 1, 0])
_NORMAL_EXAMPLE = make_normal_normal(10, 1.2, 1.3, [7.1, 8.9, 8.4, 8.6])


def _register_grid_exercise(
    number: str, example: ConjugateExample, lower: float, upper: float, coarse_size: int
) -> None:
    coarse_values, fine_values = (np.linspace(lower, upper, size) for size in (coarse_size, 201))
    caption = f"Grids of {coarse_size} and of 201 points. The exact posterior is {example}."

    @register_figure(f"exercise.{number}", caption)
    def plot_grids(runs: FitCache) -> Any:
        left, right = create_mosaic("ab")
        plot_grid(example.compute_grid_posterior(coarse_values), ax=left)
        return plot_grid(example.compute_grid_posterior(fine_values), ax=right)

    @register_checks(f"exercise.{number}")
    def check_grids(runs: FitCache) -> Iterator[Check]:
        exact = example.exact_distribution
        density = exact.pdf(coarse_values)
        coarse_mass = example.compute_grid_posterior(coarse_values).posterior
        max_error = abs(coarse_mass - density / density.sum()).max()
        name = "Coarse grid: largest gap from the exact density, normalised"
        yield check_close(name, 0, max_error, 1e-12, "Rounding.", "exact")
        mean = example.compute_grid_posterior(fine_values).mean(example.parameter)
        tolerance, reason = (upper - lower) / 400, "Half a grid step."
        yield check_close("Fine grid: mean", exact.mean(), mean, tolerance, reason, "exact")


def _check_draws(runs: FitCache, example: ConjugateExample, preset: str = "chapter") -> Check:
    draws = runs.fit_example(example, preset)[example.parameter]
    return check_mcmc_distance(
        f"Distance of the draws from {example}", draws, example.exact_distribution
    )


def _register_three_model_exercise(
    number: str, caption: str, examples: list[ConjugateExample]
) -> None:
    @register_figure(f"exercise.{number}", f"{caption} {', '.join(map(str, examples))}.")
    def plot_densities(runs: FitCache) -> Any:
        axes = create_mosaic("abc", width=12)
        for example, ax in zip(examples, axes, strict=True):
            fit = runs.fit_example(example)
            mcmc_dens_overlay(fit, example.parameter, exact=example.exact_distribution, ax=ax)
        return remove_legends(*axes[:2])

    @register_checks(f"exercise.{number}")
    def check_fits(runs: FitCache) -> list[Check]:
        return [_check_draws(runs, example) for example in examples]


def _register_mcmc_exercise(
    number: str, example: ConjugateExample, preset: str = "chapter"
) -> None:
    chains, iterations = SAMPLER_PRESETS[preset]["chains"], SAMPLER_PRESETS[preset]["iter"]
    caption = (
        f"{chains} chains of {iterations:,} iterations. The trace ends at {iterations // 2:,} "
        f"because the first half is warmup. The exact posterior is {example}, with its mode at "
        f"{example.posterior.mode:.3g}."
    )

    @register_figure(f"exercise.{number}", caption)
    def plot_chains(runs: FitCache) -> Any:
        fit = runs.fit_example(example, preset)
        left, right = create_mosaic("ab")
        mcmc_dens_overlay(fit, example.parameter, exact=example.exact_distribution, ax=right)
        return remove_legends(mcmc_trace(fit, example.parameter, size=0.2, ax=left))

    @register_checks(f"exercise.{number}")
    def check_fit(runs: FitCache) -> Iterator[Check]:
        yield _check_draws(runs, example, preset)
        draw_count = runs.fit_example(example, preset).draws.shape[1]
        yield check_count("Draws in each chain", iterations // 2, draw_count)


_register_grid_exercise("6.5", _BINOMIAL_EXAMPLE, lower=0, upper=1, coarse_size=5)
_register_grid_exercise("6.6", _POISSON_EXAMPLE, lower=0, upper=8, coarse_size=9)
_register_grid_exercise("6.7", _NORMAL_EXAMPLE, lower=5, upper=15, coarse_size=11)
_register_three_model_exercise(
    "6.11",
    "The three models are the bundled programs with these priors. Given no data, they return them:",
    [
        make_beta_binomial(1, 1, y=0, n=0),
        make_gamma_poisson(4, 2, []),
        make_normal_normal(0, 10, 1, []),
    ],
)
_register_three_model_exercise(
    "6.12",
    "The same three models, given their data. The exact posteriors are",
    [
        make_beta_binomial(1, 1, y=12, n=20),
        make_gamma_poisson(4, 2, [3]),
        make_normal_normal(0, 10, 1, [12.2]),
    ],
)
_register_mcmc_exercise("6.13", _BINOMIAL_EXAMPLE, "three_chains")
_register_mcmc_exercise("6.14", make_beta_binomial(4, 3, y=4, n=12), "three_chains")
_register_mcmc_exercise("6.15", _POISSON_EXAMPLE)
_register_mcmc_exercise("6.16", make_gamma_poisson(5, 5, [0, 1, 0]))
_register_mcmc_exercise("6.17", _NORMAL_EXAMPLE)
_register_mcmc_exercise("6.18", make_normal_normal(-14, 2, 8, [-10.1, 5.5, 0.1, -1.4, 11.5]))
