"""Validators of single arguments. Each returns the normalised value or raises SettingsError."""

import math
import sys
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from pystanbook._util.formatting import format_value, suggest_closest_name
from pystanbook.errors import SettingsError


def make_argument_error(name: str, value: object, requirement: str) -> SettingsError:
    return SettingsError(f"{name}={format_value(value)} is not allowed: {requirement}")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def validate_integer(name: str, value: Any, minimum: int, maximum: int = 2**31 - 1) -> int:
    """Require an integer from `minimum` to `maximum`. An integral float such as 1e4 is accepted."""
    if not (_is_number(value) and minimum <= value <= maximum and value == int(value)):
        raise make_argument_error(name, value, f"pass an integer from {minimum:,} to {maximum:,}.")
    return int(value)


def validate_open_interval(
    name: str, value: Any, lower: float = -math.inf, upper: float = math.inf
) -> float:
    """Require a finite number strictly between `lower` and `upper`."""
    if not (_is_number(value) and lower < value < upper and abs(value) <= sys.float_info.max):
        bounds = {"above": lower, "below": upper}
        conditions = [
            f" {side} {bound:g}" for side, bound in bounds.items() if math.isfinite(bound)
        ]
        raise make_argument_error(name, value, f"pass a finite number{' and'.join(conditions)}.")
    return float(value)


def validate_boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise make_argument_error(name, value, "pass True or False.")
    return bool(value)


def validate_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise make_argument_error(
            name, value, f"pass one of {', '.join(choices)}.{suggest_closest_name(value, choices)}"
        )
    return value


def validate_probabilities(name: str, value: Any) -> np.ndarray:
    """Require one or more numbers in [0, 1], and return them as a vector."""
    probabilities = np.atleast_1d(value)
    if (
        probabilities.ndim > 1
        or probabilities.dtype.kind not in "fi"
        or not ((probabilities >= 0) & (probabilities <= 1)).all()
    ):
        raise make_argument_error(name, value, "pass a list of numbers from 0 to 1.")
    return probabilities
