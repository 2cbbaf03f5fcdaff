"""`tidy`, for any draws and for the effects of a regression."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import make_argument_error
from pystanbook.diagnostics import estimates
from pystanbook.draws.selection import Pars
from pystanbook.fit.stanfit import StanFit


@explain_unsupported_arguments
def tidy(
    x: Any,
    pars: Pars = None,
    conf_int: bool = False,
    conf_level: float | None = None,
    *,
    effects: str | Iterable[str] | None = None,
    regex_pars: Pars = None,
    include: bool = True,
) -> pd.DataFrame:
    """A row for each quantity, like broom.mixed's ``tidy``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
    conf_int, conf_level
        Whether to add a central interval, and its mass: 0.95, or for a regression 0.9, as in R.
    effects
        For a regression, in place of `pars`: any of ``"fixed"`` (the default), ``"aux"``,
        ``"ran_vals"`` (each group's effects) and ``"ran_pars"`` (the sds and correlations of the
        mean of ``Sigma``, and the mean of ``sigma``).

    Returns
    -------
    DataFrame
        ``term``, ``estimate`` (the median), ``std_error`` (the median absolute deviation, scaled to
        match a normal's sd; for ``"aux"``, the sd) and any ``conf_low`` and ``conf_high``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.tidy({"a": range(101)}, conf_int=True, conf_level=0.8)
      term  estimate  std_error  conf_low  conf_high
    0    a      50.0     37.065      10.0       90.0
    """
    is_regression = isinstance(x, StanFit) and bool(x.record.layer)
    if conf_level is None:
        conf_level = 0.9 if is_regression else 0.95
    if is_regression and pars is None and regex_pars is None:
        with WARNING_FILTERS_LOCK:
            from pystanbook.regression import tables
        return tables.tidy_regression(
            x, "fixed" if effects is None else effects, conf_int, conf_level
        )
    if effects is not None:
        raise make_argument_error(
            "effects", effects, "it is for a regression, and in place of pars."
        )
    return estimates.build_estimates_table(
        estimates.select_estimands(x, pars, regex_pars, include), conf_int, conf_level
    )
