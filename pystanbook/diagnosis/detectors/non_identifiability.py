"""Detects parameters of which the data identify only a combination."""

import numpy as np

from pystanbook._util.formatting import format_list, format_significant_digits
from pystanbook.diagnosis.context import DiagnosisContext, compute_fractional_ranks
from pystanbook.diagnosis.detectors.improper_posterior import MAX_DATA_SCALE_RATIO
from pystanbook.diagnosis.findings import Cause
from pystanbook.diagnosis.linear_dependence import Ridge
from pystanbook.diagnosis.predictor_analysis import find_ridge_predictors
from pystanbook.draws.labels import get_base_name


def detect_non_identifiability(context: DiagnosisContext) -> Cause | None:
    """Return the cause if the likelihood is constant along a ridge."""
    ridge = context.ridge
    if not ridge or not _is_unidentified(context, ridge):
        return None
    combination_lower, combination_upper = _format_interval(ridge, ridge.values)
    term_lower, term_upper = _format_interval(ridge, ridge.first_term)
    combination = f"abs({ridge})" if ridge.logarithmic else str(ridge)
    return Cause(
        "unidentified",
        f"The data fix {ridge}, but cannot tell {format_list(ridge.weights, 4)} apart.",
        f"{combination} stays between {combination_lower} and {combination_upper}, while "
        f"{next(iter(ridge.weights))} ranges from {term_lower} to {term_upper}.",
        _format_advice(context, ridge),
        ridge.plot_specification,
    )


def _is_unidentified(context: DiagnosisContext, ridge: Ridge) -> bool:
    if not ridge.logarithmic and ridge.values.std() > MAX_DATA_SCALE_RATIO * context.data_scale:
        return False  # the combination is unbounded too, so the posterior is improper
    predictors = find_ridge_predictors(context, ridge)
    if predictors:  # their rank decides it exactly
        return predictors.compute_min_singular_value(centered=bool(predictors.intercepts)) <= 1e-7
    return ridge.has_unit_weights or _is_flat(context, ridge)


def _is_flat(context: DiagnosisContext, ridge: Ridge) -> bool:
    """Return whether lp__ is as high in the tails of `ridge`; a normal's is about 1.4 lower."""
    if context.lp is None:
        return False
    lp = context.lp.ravel()
    is_tail = abs(compute_fractional_ranks(ridge.first_term) - 0.5) > 0.4
    standard_error = lp.std() * (2 / is_tail.sum()) ** 0.5
    return bool(lp[~is_tail].mean() - lp[is_tail].mean() + 2 * standard_error < 0.5)


def _format_interval(ridge: Ridge, values: np.ndarray) -> list[str]:
    """Return the 5% and 95% quantiles of `values`, exponentiated if `ridge` is logarithmic."""
    quantiles = np.quantile(values, [0.05, 0.95])
    if ridge.logarithmic:
        quantiles = np.exp(quantiles)
    return [format_significant_digits(quantile) for quantile in quantiles]


def _format_advice(context: DiagnosisContext, ridge: Ridge) -> str:
    assert context.outline
    names = {get_base_name(label) for label in ridge.weights}
    label = list(ridge.weights)[-1]
    name = get_base_name(label)
    declaration = context.outline.parameters[name]
    # A shift adds one constant to every element of a vector, alone or against another variable.
    is_contrast = len(names) == 1 and abs(sum(ridge.weights.values())) < 0.1
    is_shift = (
        ridge.has_unit_weights
        and not ridge.logarithmic
        and (is_contrast or len(names) == len(ridge.weights))
    )
    pooled = names & context.outline.find_hierarchical_parameters()[0]
    if is_shift and len(pooled) == 1 and len(names) == 2 and min(ridge.weights.values()) > 0:
        # Removing an element, or a sum-to-zero type, would change the posterior of their scale.
        (effects,) = pooled
        (intercept,) = names - pooled
        if context.get_element_labels(intercept) == [intercept]:
            return (
                f"add {intercept} to the mean in the prior of {effects}, and remove it from where "
                f"it is added to {effects}. The model is the same, and {effects} then includes "
                f"{intercept}."
            )
    is_free_vector = (
        declaration.template.startswith("vector{}") and declaration.transform == "Identity"
    )
    if is_shift and is_free_vector and not (declaration.predictor_names or name in pooled):
        code = declaration.template.replace("vector{}", "sum_to_zero_vector")
        return f"declare `{code}` so that its elements are differences from their mean."
    identity = 1 if ridge.logarithmic else 0
    if context.parameters[name].ndim > 3:  # each row or column may have a ridge of its own
        return (
            f"fix {label} at {identity}, and likewise each other element of {name} that belongs "
            "to the same reference category."
        )
    if not ridge.logarithmic and {declaration.lower, declaration.upper} - {"", "0"}:
        return f"replace {label} with a constant within its bounds."
    return (
        f"remove {label} from the model, as if it were {identity}. A prior on it would only "
        "choose a value that the data do not determine."
    )
