"""Point estimates and intervals, for which the order of the draws does not matter."""

from typing import Any

import numpy as np
import pandas as pd

from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import validate_boolean, validate_open_interval
from pystanbook.diagnostics import array_statistics
from pystanbook.diagnostics.summary_tables import format_percentages
from pystanbook.draws.containers import Draws
from pystanbook.draws.input_conversion import as_draws
from pystanbook.draws.selection import Pars

_MAD_TO_SD = 1.4826  # R's constant


def select_estimands(x: Any, pars: Pars, regex_pars: Pars, include: bool) -> Draws:
    """Select draws from `x`, omitting lp__ unless `pars` or `regex_pars` requests it."""
    draws = as_draws(x).select(pars, regex_pars, include)
    is_explicit = include and (pars is not None or regex_pars is not None)
    return draws if is_explicit else draws.drop_lp()


def _compute_interval_levels(name: str, mass: float) -> np.ndarray:
    """Validate `mass`, the argument `name`, and return its central interval's quantile levels."""
    return 0.5 + np.array([-0.5, 0.5]) * validate_open_interval(name, mass, 0, 1)


def build_estimates_table(draws: Draws, conf_int: bool, conf_level: float) -> pd.DataFrame:
    """Return the table of `tidy`: median, scaled MAD and, if `conf_int`, a central interval."""
    levels = np.array([0.5, *_compute_interval_levels("conf_level", conf_level)])

    def compute_rows(block: np.ndarray) -> np.ndarray:
        median, low, high = array_statistics.compute_quantiles(block, levels).T
        median_deviation = array_statistics.compute_quantiles(
            abs(block - median[:, None, None]), levels[:1]
        )[:, 0]
        return np.column_stack([median, _MAD_TO_SD * median_deviation, low, high])

    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    table = array_statistics.build_statistics_table(draws, compute_rows, columns)
    if not validate_boolean("conf_int", conf_int):
        table = table[["estimate", "std_error"]]
    return table.reset_index(names="term")


@explain_unsupported_arguments
def posterior_interval(
    x: Any, prob: float = 0.9, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
) -> pd.DataFrame:
    """Central credible intervals, like rstanarm's ``posterior_interval``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
    prob
        The probability mass of each interval.

    Returns
    -------
    DataFrame
        The lower and upper bounds, with a row for each quantity.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.posterior_interval({"a": range(101)})
        5%   95%
    a  5.0  95.0
    """
    levels = _compute_interval_levels("prob", prob)
    draws = select_estimands(x, pars, regex_pars, include)
    return array_statistics.build_statistics_table(
        draws,
        lambda block: array_statistics.compute_quantiles(block, levels),
        format_percentages(levels),
    )


def sample_mode(
    draws: Any, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
) -> Any:
    """The mode of the draws, like bayesrules' ``sample_mode``.

    Parameters
    ----------
    draws
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.

    Returns
    -------
    float or Series
        A number for one quantity, and a Series for several. It is the peak of the curve that
        `mcmc_dens` draws or, for integers, the most frequent value.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.sample_mode([1, 2, 2, 5])
    2.0
    """
    from pystanbook.diagnostics.kde import estimate_mode  # SciPy is slow to import

    quantities = select_estimands(draws, pars, regex_pars, include).to_quantities()
    modes = [estimate_mode(values.ravel().astype(float)) for _, values in quantities]
    return modes[0] if len(modes) == 1 else pd.Series(modes, quantities.labels, float, "mode")
