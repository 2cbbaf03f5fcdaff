"""Helpers shared by the regression tests."""

import pystanbook as ps
from tests.helpers import call_ignoring_warnings


def fit_short_chain(formula, data, **options):
    """Fit one seeded chain of 20 iterations, ignoring its convergence warnings."""
    function = ps.stan_glmer if "|" in formula else ps.stan_glm
    defaults = {"chains": 1, "iter": 20, "seed": 1}
    return call_ignoring_warnings(function, formula, data, **defaults | options)
