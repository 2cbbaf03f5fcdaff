"""Detects posterior correlations that are too strong for a diagonal metric."""

import numpy as np

from pystanbook._util.formatting import format_list, format_significant_digits
from pystanbook.diagnosis.context import DiagnosisContext
from pystanbook.diagnosis.findings import Cause, PlotSpecification
from pystanbook.diagnosis.linear_dependence import Ridge
from pystanbook.diagnosis.predictor_analysis import (
    PredictorSet,
    find_predictor_sets,
    find_ridge_predictors,
)
from pystanbook.draws.labels import get_base_name
from pystanbook.engine import DEFAULT_ENGINE_NAME, get_engine

_MAX_STANDARDIZED_MEAN = 3  # abs(mean) / sd of a predictor that needs no centering
_MAX_ESS_RATIO = 0.25  # ESS per draw; above it, the run was only too short
_MAX_DENSE_SIZE = 200  # parameters; the default warmup cannot estimate a larger covariance matrix


def detect_high_correlation(context: DiagnosisContext) -> Cause | None:
    """Return the cause if a ridge or an uncentered predictor slows the sampler."""
    ridge, checks = context.ridge, context.checks
    if not ridge:
        if context.outline and checks.max_treedepth_hits:
            return _detect_uncentered_predictor(context)
        return None
    min_ess = checks.table["ess_bulk"].reindex(list(ridge.weights)).min()
    if not (checks.max_treedepth_hits or min_ess < _MAX_ESS_RATIO * checks.draw_count):
        return None
    evidence = _describe_correlation(context, ridge)
    predictors = find_ridge_predictors(context, ridge)
    if predictors and predictors.intercepts and _find_uncentered_columns(predictors):
        evidence += f" {_describe_least_centered_column(predictors)}"
        advice = _format_centering_advice(context, predictors)
    else:
        advice = _format_ridge_advice(context, ridge)
    headline = _format_headline(list(ridge.weights))
    return Cause("correlated", headline, evidence, advice, _build_ridge_plot(context, ridge))


def _build_ridge_plot(context: DiagnosisContext, ridge: Ridge) -> PlotSpecification:
    """Return the ridge's scatter plot, with the parameter that scales its terms if there is one."""
    assert context.outline
    for label in ridge.weights:
        scaling = context.outline.scalings.get(get_base_name(label))
        if scaling and scaling.is_scale and not ridge.logarithmic:
            scales = context.get_element_labels(scaling.parameters[0])[:1]
            labels = dict.fromkeys([*ridge.plot_specification.pars, *scales])
            return PlotSpecification("mcmc_pairs", list(labels))
    return ridge.plot_specification


def _detect_uncentered_predictor(context: DiagnosisContext) -> Cause | None:
    """Use the data alone: on a very narrow ridge the chains move too little to reveal it."""
    for predictors in find_predictor_sets(context):
        means = predictors.compute_standardized_means()
        limit = _MAX_STANDARDIZED_MEAN * (1 if predictors.is_nearly_collinear else 10)
        coefficients = [
            label
            for column, label in zip(predictors.columns, predictors.coefficients, strict=True)
            if means.get(column, 0) > limit
        ]
        if coefficients and predictors.intercepts:
            labels = [predictors.intercepts[0], *coefficients]
            return Cause(
                "correlated",
                _format_headline(labels),
                _describe_least_centered_column(predictors),
                _format_centering_advice(context, predictors),
                PlotSpecification("mcmc_scatter", labels[-2:]),
            )
    return None


def _format_headline(labels: list[str]) -> str:
    return f"{format_list(labels, 4)} are so strongly correlated that the chains mix slowly."


def _describe_correlation(context: DiagnosisContext, ridge: Ridge) -> str:
    if len(ridge.weights) > 2 or ridge.logarithmic:
        return f"{ridge} is known far better than any of them."
    pair = [context.element_draws[label].ravel() for label in ridge.weights]
    correlation = np.corrcoef([values / abs(values).max() for values in pair])[0, 1]
    # Show enough decimals to distinguish it from 1.
    decimals = int(np.clip(1 - np.log10(1 - abs(correlation) + 1e-16), 2, 9))
    return f"Their correlation is {correlation:.{decimals}f}."


def _find_uncentered_columns(predictors: PredictorSet) -> list[str]:
    means = predictors.compute_standardized_means()
    return [name for name, mean in means.items() if mean > _MAX_STANDARDIZED_MEAN]


def _describe_least_centered_column(predictors: PredictorSet) -> str:
    means = predictors.compute_standardized_means()
    name = max(_find_uncentered_columns(predictors), key=means.__getitem__)
    mean = format_significant_digits(predictors.columns[name].mean(), 4)
    sd = format_significant_digits(predictors.columns[name].std(ddof=1))
    return f"{name} lies far from zero: its mean is {mean}, and its sd {sd}."


def _format_centering_advice(context: DiagnosisContext, predictors: PredictorSet) -> str:
    assert context.outline
    metric_option = _suggest_metric_option(context)
    if predictors.is_nearly_collinear:
        alternative = f", or use {metric_option}" if metric_option else ""
        return (
            "center each predictor first, and only then form its powers and products. If two "
            f"predictors are still nearly collinear, drop one{alternative}."
        )
    names = _find_uncentered_columns(predictors)
    types = {context.outline.types.get(get_base_name(name)) for name in names}
    if types <= {"vector", "matrix"}:
        method = "as " + format_list((f"`{name} - mean({name})`" for name in names), 3)
    else:  # Stan has no arithmetic on arrays
        means = format_list((f"`mean({name})`" for name in names), 3)
        method = f"by subtracting {means} from its elements"
    has_prior = any(map(context.outline.has_prior, map(get_base_name, predictors.intercepts)))
    advice = f"center the predictor, {method}; the intercept is then the value at its mean"
    advice += ", so restate its prior." if has_prior else "."
    if metric_option:
        advice += f" Or keep the model as it is, with {metric_option}."
    return advice


def _format_ridge_advice(context: DiagnosisContext, ridge: Ridge) -> str:
    metric_option = _suggest_metric_option(context)
    if metric_option and _is_linear_when_unconstrained(context, ridge):
        return f"{metric_option}, which lets the sampler move along the ridge."
    return (
        f"make {ridge} a parameter with a prior of its own, and compute "
        f"{next(iter(ridge.weights))} from it."
    )


def _suggest_metric_option(context: DiagnosisContext) -> str | None:
    """Return the option for a dense metric on the fit's engine; None if in use or too large."""
    engine_name = context.program.engine if context.program else DEFAULT_ENGINE_NAME
    metric = get_engine(engine_name).decorrelating_metric
    is_in_use = context.settings and context.settings.control.get("metric") == metric
    if is_in_use or len(context.element_draws) > _MAX_DENSE_SIZE:
        return None
    return f"`control={{'metric': '{metric}'}}`"


def _is_linear_when_unconstrained(context: DiagnosisContext, ridge: Ridge) -> bool:
    """Return whether `ridge` is linear on the unconstrained scale, as a dense metric needs."""
    assert context.outline
    columns = []
    for label in ridge.weights:
        name = get_base_name(label)
        scaling = context.outline.scalings.get(name)
        if scaling and scaling.is_scale and not ridge.logarithmic:
            return False  # its slope changes with the scale
        declaration = context.outline.parameters[name]
        is_positive = (declaration.transform, declaration.lower) == ("Lower", "0")
        values = context.element_draws[label].ravel()
        columns.append(np.log(values) if is_positive else values / abs(values).max())
    variance_ratio = 1 / np.linalg.pinv(np.corrcoef(columns), rcond=1e-15).diagonal().max()
    return bool(variance_ratio < 10 * ridge.variance_ratio)
