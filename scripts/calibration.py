"""Simulation-based calibration of stan_glmer. Exits with 1 if any quantity's ranks are not uniform.

Parameters are drawn from the priors here, with NumPy, and data from them. If the fit is correct,
the rank of each true value among the draws is uniform.
"""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import pystanbook as ps

ROW_COUNT, G_LEVEL_COUNT, H_LEVEL_COUNT, BIN_COUNT = 80, 8, 5, 10
FORMULA = "y ~ x + (x | g) + (1 | h)"
FAMILIES = {
    "gaussian": ps.gaussian(),
    "binomial": ps.binomial(),
    "probit": ps.binomial(link="probit"),
    "neg_binomial_2": ps.neg_binomial_2(),
    "Gamma": ps.Gamma(link="log"),
}
REGULARIZATION, CONCENTRATION, SHAPE, SCALE = 2, 2, 2, 0.3


def draw_covariance(rng, size, scale_factor):
    """Draw a covariance matrix from the decov prior, for one or two effects."""
    tau = scale_factor * rng.gamma(SHAPE, SCALE)
    sds = tau * (size * rng.dirichlet([CONCENTRATION] * size)) ** 0.5
    correlation = 2 * rng.beta(REGULARIZATION, REGULARIZATION) - 1
    return np.outer(sds, sds) * np.where(np.eye(size), 1, correlation)


def simulate_ranks(seed, family):
    """Simulate and fit one data set, and return the rank of each true value among the draws."""
    rng = np.random.default_rng(seed)
    x, g, h = (
        rng.normal(1, 1, ROW_COUNT),
        np.arange(ROW_COUNT) % G_LEVEL_COUNT,
        rng.permutation(ROW_COUNT) % H_LEVEL_COUNT,
    )
    # As in rstanarm, the probit link widens the coefficients' priors.
    prior_factor = stats.norm.pdf(0) / stats.logistic.pdf(0) if family == "probit" else 1
    centered_intercept = rng.normal(0.5, prior_factor)
    slope = prior_factor * 0.3 * rng.standard_t(7)
    has_aux = FAMILIES[family].family != "binomial"
    aux = stats.truncnorm(-2, np.inf, 1, 0.5).rvs(random_state=rng) if has_aux else 1
    g_covariance, h_covariance = draw_covariance(rng, 2, aux), draw_covariance(rng, 1, aux)
    g_effects, h_effects = (
        rng.multivariate_normal([0, 0], g_covariance, G_LEVEL_COUNT),
        rng.normal(0, h_covariance[0, 0] ** 0.5, H_LEVEL_COUNT),
    )
    eta = (
        centered_intercept
        + slope * (x - x.mean())
        + g_effects[g, 0]
        + g_effects[g, 1] * x
        + h_effects[h]
    )
    options = {"prior_aux": ps.normal(1, 0.5)} if has_aux else {}
    if family == "gaussian":
        y = rng.normal(eta, aux)
    elif family == "binomial":
        y = rng.binomial(1, special.expit(eta))
    elif family == "probit":
        y = rng.binomial(1, special.ndtr(eta))
    elif family == "Gamma":
        y = rng.gamma(aux, np.exp(eta) / aux)
        if y.min() == 0:  # underflow, for a shape near 0
            return simulate_ranks(seed + 10**6, family)
    else:
        y = rng.poisson(np.exp(eta.clip(max=30)) * rng.gamma(aux, 1 / aux, ROW_COUNT))
        if y.max() > 10**6:  # rejection based only on the data leaves the ranks uniform
            return simulate_ranks(seed + 10**6, family)
    warnings.simplefilter("ignore", ps.SamplingWarning)  # fits that warn are ranked too
    fit = ps.stan_glmer(
        FORMULA,
        {"y": y, "x": x, "g": g, "h": h},
        family=FAMILIES[family],
        prior_intercept=ps.normal(0.5, 1),
        prior=ps.student_t(7, 0, 0.3),
        prior_covariance=ps.decov(REGULARIZATION, CONCENTRATION, SHAPE, SCALE),
        **options,
        chains=1,
        seed=seed,
    )
    true_values = [centered_intercept - slope * x.mean(), slope, *g_effects.ravel(), *h_effects]
    if has_aux:
        true_values.append(aux)
    true_values += [*g_covariance[np.triu_indices(2)], h_covariance[0, 0]]
    return (fit.as_data_frame()[10::10] < true_values).sum()  # 99 nearly independent draws


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=500)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    args = parser.parse_args()
    count, passed = args.data_sets, True
    for family in args.families:
        with ProcessPoolExecutor() as pool:
            rank_table = pd.DataFrame(
                pool.map(partial(simulate_ranks, family=family), range(count))
            )
        histograms = rank_table.apply(
            lambda column: np.bincount(column * BIN_COUNT // 100, minlength=BIN_COUNT)
        )
        p_values = histograms.apply(lambda column: stats.chisquare(column).pvalue)
        adjusted_p = min(p_values.min() * len(p_values), 1)
        if not adjusted_p > 0.01:
            passed = False
        print(
            f"{family}: {len(p_values)} quantities in {count} data sets. "
            f"The smallest p is {p_values.min():.3f}, for {p_values.idxmin()}; "
            f"{adjusted_p:.2f} after Bonferroni's correction."
        )
    sys.exit(0 if passed else 1)
