"""Parses the rejection messages in which Stan reports a value outside a required range."""

import re
from typing import NamedTuple

import numpy as np

from pystanbook.draws.containers import Rejection
from pystanbook.program.static_analysis import DensityArgument, ProgramOutline, RequiredRange

# For example "normal_lpdf: Scale parameter is -1, but must be positive!"
_MESSAGE_PATTERN = re.compile(
    r"(?:(\w+?)(?:_l[a-z]{3,4})?: )?(.*?) is (\S+), but must be (.*?)[!.]?"
)
_RANGE_PATTERNS = [
    re.compile(r"in the interval \[(?P<lower>\S+), (?P<upper>\S+)\]"),
    re.compile(r"greater than (?:or equal to )?(?P<lower>\S+)"),
    re.compile(r"less than (?:or equal to )?(?P<upper>\S+)"),
    re.compile(r"(?:positive|nonnegative|>=? 0)(?: finite)?(?P<lower>)"),  # empty stands for 0
]


class RangeViolation(NamedTuple):
    rejection: Rejection
    required: RequiredRange
    terms: list[DensityArgument]  # the expressions on its line that may have had the value


def parse_range_violation(rejection: Rejection, outline: ProgramOutline) -> RangeViolation | None:
    """Return the violation that `rejection` reports, or None if no bound would prevent it."""
    match = _MESSAGE_PATTERN.fullmatch(rejection.message)
    if not match:
        return None
    distribution, argument_name, value_text, requirement = match.groups()
    try:
        bounds = _parse_bounds(requirement)
        value = float(value_text)
    except ValueError:
        return None
    if not bounds or np.isinf(value) or value in map(float, bounds.values()):
        return None  # an infinite value is an overflow, and one on the bound is an underflow
    lower, upper = bounds.get("lower", ""), bounds.get("upper", "")
    required = RequiredRange(lower.replace("-inf", ""), upper.replace("inf", ""), rejection.line)
    terms = _find_terms(outline, rejection.line, distribution, argument_name)
    return RangeViolation(rejection, required, terms)


def _parse_bounds(requirement: str) -> dict[str, str]:
    """Return the "lower" and "upper" that `requirement` states; ValueError unless numeric."""
    for pattern in _RANGE_PATTERNS:
        match = pattern.fullmatch(requirement)
        if match:
            return {side: f"{float(text or 0):.15g}" for side, text in match.groupdict().items()}
    return {}


def _find_terms(
    outline: ProgramOutline, line: int, distribution: str | None, argument_name: str
) -> list[DensityArgument]:
    """Return the transformed parameter on `line`, or the matching arguments of its density."""
    if line in outline.transformed_parameters:
        return [outline.transformed_parameters[line]]
    for density in outline.densities:
        if density.distribution != distribution or not 0 <= density.line - line <= 1:
            continue
        variate, *arguments = density.terms
        if argument_name.startswith("Random "):
            return [variate]
        if arguments:
            return arguments[-1:] if argument_name.startswith("Scale ") else arguments
    return []
