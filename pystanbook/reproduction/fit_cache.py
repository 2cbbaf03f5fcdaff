"""A lazy cache of the fits that the figures and the checks share."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from pystanbook.api import stan
from pystanbook.errors import SamplingWarning
from pystanbook.fit.stanfit import StanFit
from pystanbook.grid.posterior import GridPosterior
from pystanbook.program.bundled import model_path
from pystanbook.reproduction import metropolis
from pystanbook.reproduction.example_models import (
    BETA_BINOMIAL,
    EIGHT_SCHOOLS_DATA,
    GAMMA_POISSON,
    ConjugateExample,
    compute_eight_schools_grid,
)
from pystanbook.reproduction.sampler_presets import BOOK_SEED, SAMPLER_PRESETS
from pystanbook.settings import EngineName, check_seed

GRID_SAMPLE_SIZE = 10_000


class FitCache:
    """Computes each fit, grid and Metropolis sample on first use, with one seed, and caches it."""

    def __init__(self, seed: int = BOOK_SEED, engine: EngineName | None = None) -> None:
        self.seed, self.engine = check_seed(seed), engine
        self.fits: dict[str, StanFit] = {}

    def fit_program(self, **arguments: Any) -> StanFit:
        """Call `stan` without SamplingWarning, since several fits are meant not to converge."""
        key = repr(arguments)
        if key not in self.fits:
            with warnings.catch_warnings(action="ignore", category=SamplingWarning):
                self.fits[key] = stan(seed=self.seed, refresh=0, engine=self.engine, **arguments)
        return self.fits[key]

    def fit_example(self, example: ConjugateExample, preset: str = "chapter") -> StanFit:
        path = model_path(example.program_name)
        return self.fit_program(file=path, data=example.data, **SAMPLER_PRESETS[preset])

    def fit_eight_schools(
        self, parameterization: str, preset: str = "defaults", **options: Any
    ) -> StanFit:
        """Fit the "centered" or the "noncentered" eight schools program."""
        path = model_path(f"eight_schools_{parameterization}")
        return self.fit_program(
            file=path, data=EIGHT_SCHOOLS_DATA, **SAMPLER_PRESETS[preset], **options
        )

    def fit_without_warmup(self, parameterization: str) -> StanFit:
        """Fit eight schools as the course note does, without warmup."""
        return self.fit_eight_schools(parameterization, "note")

    def sample_grid(self, grid: GridPosterior) -> dict[str, np.ndarray]:
        return grid.sample(GRID_SAMPLE_SIZE, seed=self.seed)

    @cached_property
    def grids(self) -> dict[int, GridPosterior]:
        """The chapter's three grids, by number of points."""
        return {
            6: BETA_BINOMIAL.compute_grid_posterior(np.linspace(0, 1, 6)),
            101: BETA_BINOMIAL.compute_grid_posterior(np.linspace(0, 1, 101)),
            501: GAMMA_POISSON.compute_grid_posterior(np.linspace(0, 15, 501)),
        }

    @cached_property
    def eight_schools_grid(self) -> GridPosterior:
        return compute_eight_schools_grid()

    @property
    def beta_binomial_fit(self) -> StanFit:
        return self.fit_example(BETA_BINOMIAL)

    @property
    def gamma_poisson_fit(self) -> StanFit:
        return self.fit_example(GAMMA_POISSON)

    @property
    def short_fit(self) -> StanFit:
        return self.fit_example(BETA_BINOMIAL, "short")

    @property
    def thinned_fit(self) -> StanFit:
        return self.fit_example(BETA_BINOMIAL, "thinned")

    @property
    def converged_eight_schools_fit(self) -> StanFit:
        return self.fit_eight_schools("noncentered", "careful")

    @cached_property
    def drifting_draws(self) -> dict[str, np.ndarray]:
        return metropolis.sample_random_walk([0.95], 0.003, self.seed)

    @cached_property
    def stuck_draws(self) -> dict[str, np.ndarray]:
        return metropolis.sample_independence_chain(self.seed)

    @cached_property
    def slow_mixing_draws(self) -> dict[str, np.ndarray]:
        return metropolis.sample_random_walk([0.8], 0.011, self.seed)

    @cached_property
    def unmixed_draws(self) -> dict[str, np.ndarray]:
        return metropolis.sample_random_walk([0.55, 0.68, 0.8, 0.93], 0.0012, self.seed)
