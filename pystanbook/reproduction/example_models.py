"""The readings' models and data: the conjugate examples, and eight schools."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from pystanbook import conjugate
from pystanbook.errors import GridWarning
from pystanbook.grid.posterior import GridPosterior, grid_posterior


@dataclass(frozen=True, eq=False)
class ConjugateExample:
    """A conjugate model with its data, and the name of the bundled Stan program that fits it."""

    program_name: str
    data: dict[str, Any]
    model: conjugate.ConjugateModel
    log_likelihood: Callable[[np.ndarray], np.ndarray]

    @property
    def parameter(self) -> str:
        return self.model.parameter

    @property
    def posterior(self) -> conjugate.ConjugateDistribution:
        """The exact posterior, which is the prior if there are no data."""
        return self.model.posterior or self.model.prior

    @property
    def exact_distribution(self) -> Any:
        """The exact posterior as a frozen SciPy distribution."""
        return self.posterior.distribution

    def compute_grid_posterior(self, values: ArrayLike) -> GridPosterior:
        log_prior = self.model.prior.distribution.logpdf
        # The readings prescribe the grids, and some are deliberately coarse.
        with warnings.catch_warnings(action="ignore", category=GridWarning):
            return grid_posterior(
                {self.parameter: values}, log_prior=log_prior, log_likelihood=self.log_likelihood
            )

    def __str__(self) -> str:
        if self.parameter == "mu":
            return f"Normal({self.posterior.mean:.4g}, sd {self.posterior.sd:.3g})"
        family = "Beta" if self.parameter == "pi" else "Gamma"
        first, second = self.posterior.parameters.values()
        return f"{family}({first:.4g}, {second:.3g})"


def make_beta_binomial(alpha: float, beta: float, y: int, n: int) -> ConjugateExample:
    data = {"alpha": alpha, "beta": beta, "Y": y, "n": n}
    model = conjugate.build_beta_binomial(alpha, beta, y, n)
    return ConjugateExample("beta_binomial", data, model, lambda pi: stats.binom.logpmf(y, n, pi))


def make_gamma_poisson(shape: float, rate: float, y: list[int]) -> ConjugateExample:
    def compute_log_likelihood(means: np.ndarray) -> np.ndarray:
        return stats.poisson.logpmf(y, means[:, None]).sum(axis=1)

    data = {"shape": shape, "rate": rate, "Y": y, "n": len(y)}
    if y:
        model = conjugate.build_gamma_poisson(shape, rate, sum_y=sum(y), n=len(y))
    else:
        model = conjugate.build_gamma_poisson(shape, rate)
    return ConjugateExample("gamma_poisson", data, model, compute_log_likelihood)


def make_normal_normal(mean: float, sd: float, sigma: float, y: list[float]) -> ConjugateExample:
    def compute_log_likelihood(means: np.ndarray) -> np.ndarray:
        return stats.norm.logpdf(y, means[:, None], sigma).sum(axis=1)

    data = {"mean": mean, "sd": sd, "sigma": sigma, "Y": y, "n": len(y)}
    if y:
        model = conjugate.build_normal_normal(mean, sd, sigma, y_bar=sum(y) / len(y), n=len(y))
    else:
        model = conjugate.build_normal_normal(mean, sd)
    return ConjugateExample("normal_normal", data, model, compute_log_likelihood)


BETA_BINOMIAL = make_beta_binomial(2, 2, y=9, n=10)
GAMMA_POISSON = make_gamma_poisson(3, 1, [2, 8])

# Rubin's (1981) eight schools, with the course note's priors.
EIGHT_SCHOOLS_DATA: dict[str, Any] = {
    "J": 8,
    "y": [28, 8, -3, 7, -1, 1, 18, 12],
    "s": [15, 10, 16, 11, 9, 11, 10, 18],
    "mu_sd": 100,
    "sigma_scale": 10,
}


def compute_eight_schools_grid() -> GridPosterior:
    """Return the posterior of mu and sigma: without theta, y ~ normal(mu, hypot(s, sigma))."""
    return grid_posterior(
        {"mu": np.arange(-40, 56, 0.4), "sigma": np.arange(0.1, 80, 0.2)},
        log_prior=lambda mu, sigma: (
            stats.norm.logpdf(mu, 0, EIGHT_SCHOOLS_DATA["mu_sd"])
            + stats.halfcauchy.logpdf(sigma, 0, EIGHT_SCHOOLS_DATA["sigma_scale"])
        ),
        log_likelihood=lambda mu, sigma: sum(
            stats.norm.logpdf(y, mu, np.hypot(s, sigma))
            for y, s in zip(EIGHT_SCHOOLS_DATA["y"], EIGHT_SCHOOLS_DATA["s"], strict=True)
        ),
    )
