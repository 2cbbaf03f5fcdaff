"""Compare stan_glm with quadrature on Gaussian regressions whose priors are far from the data.

    python scripts/check_prior_conflicts.py [CASE_COUNT]

The priors lie 0 to 100 prior sds from the true coefficients. Half of the models have an intercept.
In every fourth case, the prior's scale is tuned until two modes have similar mass, if it can be.
"""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

import pystanbook as ps

Z_LIMIT = 4.5  # Monte Carlo standard errors; 1 in 200 runs of 700 comparisons would exceed it


class Case(NamedTuple):
    """y ~ normal(X b, sigma), b ~ normal(location, scale), sigma ~ exponential(1 / sd(y))."""

    X: np.ndarray  # with an intercept, its first column is 1 and the others are centred
    y: np.ndarray
    location: np.ndarray
    scale: np.ndarray
    has_intercept: bool


class Posterior(NamedTuple):
    means: np.ndarray  # of the coefficients and sigma
    sds: np.ndarray
    mode_masses: np.ndarray  # in order of sigma


def integrate_posterior(case: Case) -> Posterior:
    """Integrate over log sigma. Given sigma, y is normal(X location, sigma^2 I + X scale^2 X')."""
    U, singular_values, Vt = np.linalg.svd(case.X * case.scale, full_matrices=False)
    residuals = case.y - case.X @ case.location
    projections = U.T @ residuals
    sum_of_squares = ((residuals - U @ projections) ** 2).sum()
    row_count, coefficient_count = case.X.shape
    log_low, log_high = np.log([sum_of_squares / row_count, residuals @ residuals]) / 2
    sigma = np.exp(np.linspace(log_low - 3, log_high + 5, 8000))
    variances = sigma[:, None] ** 2 + singular_values**2
    log_density = (1 + coefficient_count - row_count) * np.log(sigma)
    log_density -= sum_of_squares / (2 * sigma**2)
    log_density -= (np.log(variances) + projections**2 / variances).sum(axis=1) / 2
    log_density -= sigma / case.y.std(ddof=1)
    mass = softmax(log_density)
    coefficients = case.location + (projections * singular_values / variances) @ Vt * case.scale
    values = np.column_stack([coefficients, sigma])
    conditional_variances = np.append(
        mass @ (sigma[:, None] ** 2 / variances) @ Vt**2 * case.scale**2, 0
    )
    means = mass @ values
    slopes = np.diff(log_density)
    minima = 1 + np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] > 0))
    mode_masses = np.add.reduceat(mass, [0, *minima])
    return Posterior(
        means, (mass @ (values - means) ** 2 + conditional_variances) ** 0.5, mode_masses
    )


def generate_case(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    row_count, coefficient_count = int(10 ** rng.uniform(1, 3)), rng.integers(1, 5)
    X = rng.normal(size=(row_count, coefficient_count)) + rng.normal(size=(row_count, 1))
    X *= 10 ** rng.uniform(-1, 1, coefficient_count)
    has_intercept = seed % 2 == 0
    if has_intercept:
        X -= X.mean(axis=0)
        X[:, 0] = 1
    sigma = 10 ** rng.uniform(-2, 2)
    units = sigma / np.mean(X**2, axis=0) ** 0.5
    coefficients = units * rng.normal(0, 5, coefficient_count)
    y = X @ coefficients + sigma * rng.normal(size=row_count)
    distances = rng.uniform(-1, 1, coefficient_count) * rng.uniform(0, 100)
    scale = units * 10 ** rng.uniform(-1.5, 1, coefficient_count)
    case = Case(X, y, coefficients + distances * scale, scale, has_intercept)
    return balance_modes(case) if seed % 8 >= 6 else case


def balance_modes(case: Case) -> Case:
    """Widen the priors by bisection, until two modes each hold a fifth of the mass."""
    residual_sd = np.linalg.lstsq(case.X, case.y)[1][0] ** 0.5 / len(case.y) ** 0.5
    low, high = 0.0, 6.0
    for _ in range(30):
        middle = (low + high) / 2
        widened = case._replace(scale=case.scale * np.exp(middle))
        posterior = integrate_posterior(widened)
        if np.sum(posterior.mode_masses > 0.2) > 1:
            return widened
        if posterior.means[-1] > 2 * residual_sd:
            low = middle
        else:
            high = middle
    return case


def fit_case(case: Case, **options: object) -> ps.RegressionFit:
    first = int(case.has_intercept)
    frame = pd.DataFrame(case.X[:, first:]).add_prefix("x")
    formula = "y ~ " + " + ".join([str(first), *frame.columns])
    priors = {"prior_intercept": ps.normal(case.location[0], case.scale[0])}
    if len(frame.columns):
        priors["prior"] = ps.normal(case.location[first:], case.scale[first:])
    return ps.stan_glm(formula, frame.assign(y=case.y), **priors, **options)


def compute_z_scores(fit: ps.RegressionFit, posterior: Posterior) -> np.ndarray:
    """Return the errors of the fit's means, in Monte Carlo standard errors of the exact sds."""
    summary = fit.summary()
    errors = np.maximum(summary["se_mean"], posterior.sds / summary["n_eff"] ** 0.5)
    return ((summary["mean"] - posterior.means) / errors).to_numpy()


def main(case_count: int) -> int:
    counts, z_scores = Counter[str](), []
    for seed in range(case_count):
        case = generate_case(seed)
        posterior = integrate_posterior(case)
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = fit_case(case, seed=seed)
        z_scores.append(compute_z_scores(fit, posterior))
        messages = " ".join(str(warning.message) for warning in caught)
        categories = {warning.category for warning in caught}
        is_multimodal = np.sum(posterior.mode_masses >= 0.01) > 1
        outcomes = {
            "match quadrature": abs(z_scores[-1]).max() < Z_LIMIT,
            "have two modes with 1% of the mass": is_multimodal,
            "have them and warn of them": is_multimodal and " modes" in messages,
            "warn of modes without having them": not is_multimodal and " modes" in messages,
            "warn of a conflict": "conflict" in messages,
            "warn of the sampling": ps.SamplingWarning in categories,
        }
        counts.update({outcome: int(value) for outcome, value in outcomes.items()})
        is_misreported = is_multimodal != (" modes" in messages)
        if not outcomes["match quadrature"] or outcomes["warn of the sampling"] or is_misreported:
            print(
                f"Case {seed}: z {z_scores[-1].round(1)}, masses {posterior.mode_masses.round(3)}"
            )
            print(f"  {messages}", flush=True)
    for outcome, count in counts.items():
        print(f"{count:4} of {case_count} {outcome}")
    pooled = np.concatenate(z_scores)
    print(f"{len(pooled)} z scores: sd {pooled.std():.2f}, largest {abs(pooled).max():.2f}")
    return int(counts["match quadrature"] < case_count)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 200))
