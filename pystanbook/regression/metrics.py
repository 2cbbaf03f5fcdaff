"""Prediction error and classification accuracy of a regression, as bayesrules defines them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import (
    make_argument_error,
    validate_boolean,
    validate_open_interval,
    validate_probabilities,
)
from pystanbook.diagnostics.array_statistics import compute_quantiles
from pystanbook.errors import DataError
from pystanbook.regression.batch_predictor import BatchPredictor, ResponseUse
from pystanbook.regression.fit import RegressionFit, as_regression


class Classification(NamedTuple):
    """The result of `classification_summary`. The matrix has a row for each observed class."""

    confusion_matrix: pd.DataFrame
    accuracy_rates: pd.Series

    def __repr__(self) -> str:
        return f"{self.confusion_matrix}\n\n{self.accuracy_rates.to_string()}"


def _create_predictor(fit: RegressionFit, data: Any, seed: int | None) -> BatchPredictor:
    predictor = BatchPredictor(
        fit,
        data,
        seed=seed,
        response_use=ResponseUse.WEIGHTED_VALUES,
        argument="data",
        drop_missing=True,
    )
    if not predictor.rows.weights.any():
        raise DataError("The weight of every row of data is 0, which leaves nothing to summarize.")
    return predictor


def validate_interval_masses(prob_inner: float, prob_outer: float) -> np.ndarray:
    inner = validate_open_interval("prob_inner", prob_inner, 0, 1)
    return np.array([inner, validate_open_interval("prob_outer", prob_outer, inner, 1)])


@explain_unsupported_arguments
def prediction_summary(
    fit: RegressionFit,
    data: Any = None,
    prob_inner: float = 0.5,
    prob_outer: float = 0.95,
    stable: bool = False,
    *,
    seed: int | None = None,
) -> pd.DataFrame:
    """Summarize the prediction errors, like bayesrules' ``prediction_summary``.

    Parameters
    ----------
    fit, data
        A fit of `stan_glm` or `stan_glmer`, and the rows to predict; by default the fitted ones.
        If the fit has weights, a row of weight w counts as w copies.
    prob_inner, prob_outer
        The masses of two central predictive intervals.
    stable
        Use each prediction's median and unscaled MAD, in place of its mean and sd.
    seed
        The random seed of the predictions.

    Returns
    -------
    DataFrame
        One row. ``mae`` is the median distance of the response from the predictive mean, and
        ``mae_scaled`` the same in predictive sds. ``within_50`` and ``within_95`` are the
        proportions of rows in those intervals, endpoints included.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"x": range(15), "y": [2, 3, 1, 5, 4, 7, 5, 9, 8, 8, 12, 10, 13, 15, 13]}
    >>> fit = ps.stan_glm("y ~ x", data, seed=1)
    >>> list(ps.prediction_summary(fit, prob_outer=0.8))
    ['mae', 'mae_scaled', 'within_50', 'within_80']
    """
    masses = validate_interval_masses(prob_inner, prob_outer)
    stable = validate_boolean("stable", stable)
    predictor = _create_predictor(fit, data, seed)
    blocks = [
        _score_predictions(predictor.y[row_slice], draws, masses, stable)
        for row_slice, draws in predictor.iter_predictions()
    ]
    errors, is_covered = np.hsplit(np.concatenate(blocks), [2])
    columns = ["mae", "mae_scaled", *(f"within_{100 * mass:g}" for mass in masses)]
    weights = predictor.rows.weights
    medians = [_compute_weighted_median(column, weights) for column in errors.T]
    coverages = np.average(is_covered, axis=0, weights=weights)
    return pd.DataFrame([[*medians, *coverages]], columns=columns)


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the median of `values` if each were repeated by its weight."""
    lower = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    upper = -np.quantile(-values, 0.5, weights=weights, method="inverted_cdf")
    return float(lower + upper) / 2


def _score_predictions(
    y: np.ndarray, draws: np.ndarray, masses: np.ndarray, stable: bool
) -> np.ndarray:
    """Return each row's absolute error, scaled error, and whether each interval contains `y`.

    `draws` has shape (row, draw), and the result has shape (row, 4).
    """
    quantiles = compute_quantiles(draws, np.r_[0.5, 0.5 - masses / 2, 0.5 + masses / 2])
    median, lower, upper = quantiles[:, 0], quantiles[:, 1:3], quantiles[:, 3:]
    if stable:
        deviations = abs(draws - median[:, None])
        center, scale = median, np.median(deviations, axis=1)
    else:
        center, scale = draws.mean(axis=1), draws.std(axis=1, ddof=1)
    error = abs(y - center)
    with np.errstate(all="ignore"):
        scaled_error = np.where(y == center, 0, error / scale)
    is_covered = (lower <= y[:, None]) & (y[:, None] <= upper)
    return np.column_stack([error, scaled_error, is_covered])


def validate_cutoff(fit: RegressionFit, cutoff: float) -> float:
    """Return `cutoff` as a float, after checking that `fit` has a binary response."""
    if not as_regression(fit).distribution.has_trials or fit.design.has_trial_counts:
        raise DataError("Classifying needs family='binomial', and a response with two values.")
    if np.ndim(cutoff):
        raise make_argument_error("cutoff", cutoff, "pass one number from 0 to 1.")
    return float(validate_probabilities("cutoff", cutoff)[0])


@explain_unsupported_arguments
def classification_summary(
    fit: RegressionFit, data: Any = None, cutoff: float = 0.5, *, seed: int | None = None
) -> Classification:
    """How well a logistic regression classifies, like bayesrules' ``classification_summary``.

    Parameters
    ----------
    fit, data
        A binomial fit with a two-valued response, and the rows; by default the fitted ones.
        If the fit has weights, a row of weight w counts as w copies.
    cutoff
        A row is classed as a success if its predictive probability is at least this.
    seed
        The random seed for the effects of new groups.

    Returns
    -------
    Classification
        ``confusion_matrix``, with observed classes as rows and predicted ones as columns, and
        ``accuracy_rates``: the ``sensitivity``, ``specificity`` and ``overall_accuracy``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"x": [1, 2, 3, 7, 8, 9], "y": [0, 0, 0, 1, 1, 1]}
    >>> fit = ps.stan_glm("y ~ x", data, family="binomial", seed=1)
    >>> ps.classification_summary(fit).confusion_matrix.to_numpy().tolist()
    [[3, 0], [0, 3]]
    """
    cutoff = validate_cutoff(fit, cutoff)
    predictor = _create_predictor(fit, data, seed)
    probabilities = np.concatenate(
        [block.mean(axis=1) for _, block in predictor.iter_expected_values()]
    )
    weights = predictor.rows.weights
    if not (weights % 1).any():
        weights = weights.astype(np.int64)
    counts = np.zeros((2, 2), weights.dtype)
    np.add.at(counts, (predictor.y, np.where(probabilities >= cutoff, 1, 0)), weights)
    classes: list[Any] = fit.outcome_levels or [0, 1]
    axes = pd.Index(classes, name=fit.design.response), pd.Index(classes, name="predicted")
    with np.errstate(invalid="ignore"):
        specificity, sensitivity = counts.diagonal() / counts.sum(axis=1)
    rates = {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "overall_accuracy": counts.trace() / counts.sum(),
    }
    return Classification(pd.DataFrame(counts, *axes), pd.Series(rates))
