"""The metric from draws and gradients, against the covariance of a normal distribution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import linalg, stats

from pystanbook.engine.cmdstan.metric_estimation import MAX_DENSE_DIMENSION, estimate_metric

SEEDS = st.integers(0, 2**32 - 1)


def build_covariance(rng, dimension):
    """Return a covariance of condition number 1,000, rescaled by factors from 1e-4 to 1e4."""
    rotation = stats.ortho_group.rvs(dimension, random_state=rng)
    scales = 10 ** rng.uniform(-4, 4, dimension)
    return (rotation * np.geomspace(1, 1000, dimension)) @ rotation.T * np.outer(scales, scales)


def draw_normal(rng, covariance, draw_count):
    """Return draws, and the gradients of the negative log density."""
    factor = np.linalg.cholesky(covariance)
    noise = rng.normal(size=(draw_count, len(covariance)))
    return noise @ factor.T, linalg.solve_triangular(factor.T, noise.T).T


def estimate(positions, gradients, **options):
    return estimate_metric(positions, gradients, np.ones(positions.shape[1]), **options)


@given(SEEDS, st.integers(3, 12))
def test_normal_covariance_is_recovered_from_few_draws(seed, dimension):
    rng = np.random.default_rng(seed)
    covariance = build_covariance(rng, dimension)
    metric, _ = estimate(*draw_normal(rng, covariance, 6 * dimension))
    # The sample covariance of as many draws is off by a factor of 2. A cutoff may leave 1.5.
    ratios = linalg.eigvalsh(metric, covariance)
    assert np.exp(abs(np.log(ratios))).max() < 1.51
    assert np.median(ratios) == pytest.approx(1, abs=0.01)


@given(SEEDS, st.integers(1, 2 * MAX_DENSE_DIMENSION))
def test_independent_variances_are_recovered_from_any_points(seed, dimension):
    rng = np.random.default_rng(seed)
    variances = 10 ** rng.uniform(-8, 8, dimension)
    positions = np.sqrt(variances) * (5 + 0.01 * rng.uniform(size=(15, dimension)))
    metric, divergence = estimate(positions, positions / variances, min_dense_gain=1.2)
    np.testing.assert_allclose(metric, variances, rtol=1e-8)
    assert divergence == pytest.approx(25, rel=0.01)  # the points are 5 sds from the mean


@given(SEEDS)
def test_metric_follows_a_change_of_units(seed):
    rng = np.random.default_rng(seed)
    positions, gradients = draw_normal(rng, build_covariance(rng, 4), 60)
    gradients *= rng.uniform(0.8, 1.2, gradients.shape)
    units = 10 ** rng.uniform(-3, 3, 4)
    metric, divergence = estimate(positions, gradients)
    rescaled = estimate(positions * units, gradients / units)
    factors = np.outer(units, units) if metric.ndim == 2 else units**2
    np.testing.assert_allclose(rescaled.inverse_metric, metric * factors, rtol=1e-5)
    assert rescaled.fisher_divergence == pytest.approx(divergence, rel=1e-5)


@given(arrays(float, st.tuples(st.just(2), st.integers(1, 20), st.integers(1, 4))))
def test_any_numbers_give_a_positive_definite_metric(values):
    metric, _ = estimate(*values)
    assert np.isfinite(metric).all()
    matrix = metric if metric.ndim == 2 else np.diag(metric)
    np.testing.assert_array_equal(matrix, matrix.T)
    assert (np.linalg.cholesky(matrix).diagonal() > 0).all()


def test_non_finite_gradients_are_left_out():
    rng = np.random.default_rng(1)
    positions, gradients = draw_normal(rng, build_covariance(rng, 3), 40)
    expected, _ = estimate(positions[2:], gradients[2:])
    gradients[0, 1], gradients[1, 2] = np.nan, np.inf
    np.testing.assert_array_equal(estimate(positions, gradients).inverse_metric, expected)


def test_flat_dimension_gets_its_variance_and_frozen_one_keeps_the_previous():
    positions = np.column_stack([np.linspace(0, 1, 11), np.full(11, 0.1)])
    metric, _ = estimate_metric(positions, np.full((11, 2), 0.3), np.array([5.0, 7.0]))
    np.testing.assert_allclose(metric, [0.1, 7])


def test_dense_metric_must_repay_its_cost():
    # The eigenvalues are 1.8 and 0.2, which saves a factor of ((1 + 9**2) / 2) ** 0.25 = 2.53.
    draws = draw_normal(np.random.default_rng(1), np.array([[1, 0.8], [0.8, 1]]), 500)
    assert estimate(*draws, min_dense_gain=2.4).inverse_metric.ndim == 2
    assert estimate(*draws, min_dense_gain=2.7).inverse_metric.ndim == 1


def test_large_dimension_gets_a_diagonal():
    dimension = MAX_DENSE_DIMENSION + 1
    draws = draw_normal(np.random.default_rng(1), np.eye(dimension) * 0.01 + 0.99, 500)
    assert estimate(*draws).inverse_metric.shape == (dimension,)
