"""Detects a prior whose support truncates the posterior.

Declaring such a limit as a bound would remove the divergences and keep the truncation.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pystanbook._util.formatting import format_list, format_significant_digits
from pystanbook.diagnosis.code_suggestions import STANDARD_FORMS
from pystanbook.diagnosis.context import DiagnosisContext
from pystanbook.diagnosis.findings import Cause, PlotSpecification
from pystanbook.program.static_analysis import ProgramOutline

# The median distance from the limit over its 95% quantile: 0.53 for a flat density, 0.34 for a
# half-normal, 0.23 for an exponential, and 0.41 for a normal whose mode is half an sd inside.
_MAX_QUANTILE_RATIO = 0.38
# The density next to the limit over the peak density. For a normal posterior this is reached with
# the limit 2 sd from the mode, where it removes 2% of the mass.
_MIN_RELATIVE_DENSITY = 0.18
_WINDOW_WIDTH = 0.25  # in posterior sds, for the density estimate
_PROBABILITY_FAMILIES = ("bernoulli", "binomial")
_POSITIVE_FAMILIES = (
    "poisson",
    "exponential",
    "gamma",
    "inv_gamma",
    "beta",
    "weibull",
    "neg_binomial",
    "neg_binomial_2",
    "chi_square",
    "dirichlet",
)


class _PriorLimit(NamedTuple):
    """A finite end of the support of the prior of the parameter `name`."""

    name: str
    line: int
    direction: str  # of the excluded values: "below" or "above"
    value: float
    is_uniform: bool

    @property
    def may_be_definition(self) -> bool:
        """Whether the limit may be intended: it is 0 or 1, or the prior itself may peak there."""
        return self.value in (0, 1) or not self.is_uniform


def evaluate_bounds(context: DiagnosisContext, lower: str, upper: str) -> np.ndarray:
    """Return the values of two bounds: infinite if empty, NaN unless a number or a data scalar."""
    values = []
    for code in (lower or "-inf", upper or "inf"):
        try:
            values.append(float(context.data[code].item() if code in context.data else code))
        except ValueError, AttributeError:
            values.append(np.nan)
    return np.array(values)


def detect_restrictive_prior(
    context: DiagnosisContext, names: Iterable[str], missing_bounds: Cause
) -> Cause | None:
    """Return the cause if the prior of one of the parameters `names` truncates its posterior.

    `missing_bounds` advises declaring the limits, which is right if they hold by definition.
    """
    limits = list(_iter_prior_limits(context, names))
    # A posterior that peaks at a limit is the more severe conflict, so it is reported first.
    for is_truncated in (_has_mode_at_limit, _has_substantial_density_at_limit):
        for limit in limits:
            labels = [
                label
                for label in context.get_element_labels(limit.name)
                if is_truncated(context.element_draws[label], limit.value)
            ]
            if labels:
                return _build_cause(context, limit, labels, missing_bounds)
    return None


def _build_cause(
    context: DiagnosisContext, limit: _PriorLimit, labels: list[str], missing_bounds: Cause
) -> Cause:
    bound = f"{limit.value:g}"
    condition = f"{limit.name} cannot be {limit.direction} {bound} by definition"
    if limit.may_be_definition:
        advice = (
            f"if {condition}, {missing_bounds.advice} Otherwise widen the prior: that limit "
            "truncates the posterior."
        )
        return missing_bounds._replace(advice=advice)
    values = context.element_draws[labels[0]]
    advice = (
        "widen the prior, or use one without that limit, and make the declared bounds match it."
    )
    if _has_mode_at_limit(values, limit.value):
        median = format_significant_digits(np.median(values))
        evidence = f"the median of {labels[0]} is {median}: the data favor values beyond the limit."
        advice += f" Declaring {bound} as a bound would only hide the conflict."
    else:
        density = _estimate_relative_density(values, limit.value)
        evidence = f"the density of {labels[0]} at the limit is {density:.0%} of its peak."
        advice += f" Only if {condition}, {missing_bounds.advice}"
    side = "lower" if limit.direction == "below" else "upper"
    return Cause(
        "bounds",
        f"The posterior of {format_list(labels, 4)} is truncated at {bound}, the {side} limit of "
        "the prior.",
        f"The prior is on {context.format_line(limit.line)} and {evidence}",
        advice,
        PlotSpecification("mcmc_hist", labels[:1], limits=(limit.value,)),
    )


def _iter_prior_limits(context: DiagnosisContext, names: Iterable[str]) -> Iterator[_PriorLimit]:
    """Yield the limits that priors set on the parameters `names`, except natural bounds."""
    outline = context.outline
    assert outline
    for name in names:
        for required in outline.parameters[name].required_ranges:
            distributions = [
                prior.distribution
                for prior in outline.get_priors(name)
                if prior.line == required.line
            ]
            if not distributions:
                continue
            bounds = evaluate_bounds(context, required.lower, required.upper).tolist()
            for direction, bound in zip(("below", "above"), bounds, strict=True):
                if np.isfinite(bound) and not _is_natural_bound(outline, name, bound):
                    is_uniform = "uniform" in distributions
                    yield _PriorLimit(name, required.line, direction, bound, is_uniform)


def _has_mode_at_limit(values: np.ndarray, limit: float) -> bool:
    distances = abs(values - limit)
    median, upper_quantile = np.quantile(distances, [0.5, 0.95])
    # Draws that are far from the limit for their sd can be skewed towards it by chance.
    is_near = distances.min() < values.std() / 10
    return bool(is_near and median < _MAX_QUANTILE_RATIO * upper_quantile)


def _has_substantial_density_at_limit(values: np.ndarray, limit: float) -> bool:
    return _estimate_relative_density(values, limit) > _MIN_RELATIVE_DENSITY


def _estimate_relative_density(values: np.ndarray, limit: float) -> float:
    """Return the count of the histogram bin that starts at `limit` over the largest count."""
    bin_indices = np.floor(abs(values - limit) / (_WINDOW_WIDTH * values.std()))
    _, counts = np.unique(bin_indices, return_counts=True)
    return float(np.count_nonzero(bin_indices == 0) / counts.max())


def _is_natural_bound(outline: ProgramOutline, name: str, bound: float) -> bool:
    """Return whether `bound` is the 0 of a scale or rate, or the 0 or 1 of a probability."""
    if bound == 0 and any(name in scaling.parameters for scaling in outline.scalings.values()):
        return True
    for density in outline.densities:
        names = [term.name for term in density.terms[1:]]
        if density.distribution in _PROBABILITY_FAMILIES and name in names and bound in (0, 1):
            return True
        if density.distribution in _POSITIVE_FAMILIES and name in names and bound == 0:
            return True
        is_scale = density.distribution in STANDARD_FORMS and name in density.terms[-1].parameters
        if is_scale and bound == 0:
            return True
    return False
