"""Posterior moments of small models by quadrature, independent of the package."""

import numpy as np
from scipy import special, stats


def integrate_grid(log_density, *values):
    """Return the means and sds of `values` on a uniform grid."""
    mass = special.softmax(log_density)
    means = np.array([(mass * value).sum() for value in values])
    second_moments = np.array([(mass * value**2).sum() for value in values])
    return means, (second_moments - means**2) ** 0.5


def generate_normal(row_count, mean, sd):
    """Return values with exactly this mean and sd."""
    return mean + sd * stats.zscore(np.random.default_rng(1).normal(size=row_count))


def integrate_normal_mean(y, log_prior, log_sigma_prior):
    """Return the moments of the mean and of sigma."""
    mean, log_sigma = np.meshgrid(np.linspace(-30, 40, 3500), np.linspace(-2, 5, 300))
    sigma = np.exp(log_sigma)
    log_density = (1 - len(y)) * log_sigma - len(y) * (
        y.var() + (mean - y.mean()) ** 2
    ) / 2 / sigma**2
    return integrate_grid(
        log_density + log_prior(mean[:1]) + log_sigma_prior(sigma[:, :1]), mean, sigma
    )


def integrate_random_intercepts(y, prior_scale):
    """Return the moments of the intercept, sigma and the log group variance; y is (group, row)."""
    group_count, group_size = y.shape
    sigma, tau = np.exp(np.meshgrid(np.linspace(-2, 5, 400), np.linspace(-12, 4, 400)))
    mean_variance = sigma**2 * (tau**2 + 1 / group_size)
    marginal_variance = mean_variance / group_count + prior_scale**2
    log_density = -group_count * (group_size - 1) * np.log(sigma)
    log_density -= y.var(1).sum() * group_size / 2 / sigma**2
    log_density -= (group_count - 1) / 2 * np.log(mean_variance)
    log_density -= group_count * y.mean(1).var() / 2 / mean_variance
    log_density += stats.norm.logpdf(y.mean(), 0, marginal_variance**0.5)
    log_density += np.log(sigma * tau) - tau - sigma / y.std(ddof=1)
    intercept = y.mean() * prior_scale**2 / marginal_variance
    means, sds = integrate_grid(log_density, intercept, sigma, 2 * np.log(sigma * tau))
    variances = prior_scale**2 * (1 - prior_scale**2 / marginal_variance)
    conditional_variance = (special.softmax(log_density) * variances).sum()
    sds[0] = (sds[0] ** 2 + conditional_variance) ** 0.5
    return means, sds


def integrate_negative_binomial(y, prior_scale):
    """Return the moments of the intercept and the log reciprocal dispersion."""
    intercept, log_phi = np.meshgrid(np.linspace(-3, 8, 400), np.linspace(-8, 4, 120))
    phi = np.exp(log_phi)
    log_density = stats.norm.logpdf(intercept, 0, prior_scale) + log_phi - phi
    for count in y:
        log_density += stats.nbinom.logpmf(count, phi, phi / (phi + np.exp(intercept)))
    return integrate_grid(log_density, intercept, log_phi)


def integrate_count_groups(compute_log_likelihoods, prior_scale):
    """Return the moments of the intercept and the log group variance, for one row in each group."""
    eta = np.linspace(1, 7, 400)
    intercept, log_tau = np.linspace(-3, 7, 200), np.linspace(-4, 3, 70)
    likelihoods = np.exp(compute_log_likelihoods(eta[:, None]))
    sds = np.exp(log_tau)[:, None, None]
    kernels = np.exp(-(((eta - intercept[:, None]) / sds) ** 2) / 2) / sds
    log_density = np.log(kernels @ likelihoods + 1e-300).sum(axis=2)
    intercept, log_tau = np.meshgrid(intercept, log_tau)
    log_density += stats.norm.logpdf(intercept, 0, prior_scale) + log_tau - np.exp(log_tau)
    return integrate_grid(log_density, intercept, 2 * log_tau)
