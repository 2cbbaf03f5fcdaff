"""Labelled convergence statistics, and rstan's summary tables."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import (
    make_argument_error,
    validate_choice,
    validate_integer,
    validate_probabilities,
)
from pystanbook.diagnostics import array_statistics
from pystanbook.draws import arviz_adapter
from pystanbook.draws.containers import Draws
from pystanbook.draws.input_conversion import as_chains, as_draws
from pystanbook.draws.selection import Pars

DEFAULT_PROBS = (0.025, 0.25, 0.5, 0.75, 0.975)


def _build_statistic_series(
    draws: Draws, name: str, statistic: array_statistics.Statistic
) -> pd.Series:
    quantities = draws.to_quantities()
    return pd.Series(
        array_statistics.map_statistic(quantities, statistic), quantities.labels, name=name
    )


def format_percentages(levels: np.ndarray) -> list[str]:
    return [f"{100 * level:g}%" for level in levels]


def rhat(
    x: Any,
    pars: Pars = None,
    method: Literal["split", "rank"] = "split",
    *,
    regex_pars: Pars = None,
    include: bool = True,
) -> pd.Series:
    """The potential scale reduction factor, like bayesplot's ``rhat``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.
    method
        ``"split"`` is the book's. ``"rank"``, like rstan's ``Rhat``, also detects chains that
        differ only in scale; the warnings use it.

    Returns
    -------
    Series
        Each quantity's R-hat. It is 1 for chains that agree; above 1.05, distrust them.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.rhat({"a": [[0, 1, 0, 1], [5, 6, 5, 6]]}).round(2).to_dict()
    {'a': 4.14}
    """
    statistics = {
        "split": array_statistics.compute_split_rhat,
        "rank": array_statistics.compute_rank_rhat,
    }
    return _build_statistic_series(
        as_chains(x).select(pars, regex_pars, include),
        "Rhat",
        statistics[validate_choice("method", method, statistics)],
    )


def neff_ratio(
    x: Any, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
) -> pd.Series:
    """The ratio of effective sample size to draw count, like bayesplot's ``neff_ratio``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.

    Returns
    -------
    Series
        Each quantity's ``n_eff`` over the number of draws. The book distrusts a ratio below 0.1.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> print(ps.neff_ratio(fit)["pi"] > 0.1)
    True
    """
    return _build_statistic_series(
        as_chains(x).select(pars, regex_pars, include),
        "neff_ratio",
        lambda block: array_statistics.compute_n_eff(block) / block[0].size,
    )


def ess_bulk(
    x: Any, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
) -> pd.Series:
    """Effective sample size for means and medians, like rstan's ``ess_bulk``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.

    Returns
    -------
    Series
        The effective sample size of each quantity. Aim for at least 100 per chain.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> print(ps.ess_bulk(fit)["pi"] > 400)
    True
    """
    return _build_statistic_series(
        as_chains(x).select(pars, regex_pars, include),
        "ess_bulk",
        array_statistics.compute_ess_bulk,
    )


def ess_tail(
    x: Any, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
) -> pd.Series:
    """Effective sample size for the 5% and 95% quantiles, like rstan's ``ess_tail``.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.

    Returns
    -------
    Series
        The effective sample size of each quantity. Aim for at least 100 per chain.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> print(ps.ess_tail(fit)["pi"] > 400)
    True
    """
    return _build_statistic_series(
        as_chains(x).select(pars, regex_pars, include),
        "ess_tail",
        array_statistics.compute_ess_tail,
    )


@explain_unsupported_arguments
def summary(
    x: Any,
    pars: Pars = None,
    probs: Sequence[float] = DEFAULT_PROBS,
    *,
    regex_pars: Pars = None,
    include: bool = True,
) -> pd.DataFrame:
    """The summary table of any draws, like rstan's ``summary``.

    Parameters
    ----------
    x
        A fit or anything that it returns, an ArviZ container, a DataFrame, a vector, or a dict
        from names to vectors or to (chain, draw, ...) arrays.
    pars, regex_pars, include
        The quantities to select: a name, a label such as ``"theta[1]"`` or a list of them;
        regular expressions that select more; and ``include=False`` to invert the selection.
    probs
        The probabilities of the quantiles to report.

    Returns
    -------
    DataFrame
        For each quantity: ``mean``, ``se_mean``, ``sd``, the quantiles, ``n_eff`` and split
        ``Rhat``. A matrix's rows come in row-major order. Draws that do not state their chains
        have no ``se_mean``, ``n_eff`` or ``Rhat``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> list(ps.summary({"a": [1, 3, 2, 4]}, probs=[0.5]))
    ['mean', 'se_mean', 'sd', '50%', 'n_eff', 'Rhat']
    """
    levels = validate_probabilities("probs", probs)

    def compute_rows(block: np.ndarray) -> np.ndarray:
        pooled = block.reshape(len(block), -1)
        sd = pooled.std(axis=1, ddof=1) if pooled.shape[1] > 1 else np.full(len(pooled), np.nan)
        quantiles = array_statistics.compute_quantiles(block, levels)
        n_eff = array_statistics.compute_n_eff(block)
        split_rhat = array_statistics.compute_split_rhat(block)
        se_mean = sd / n_eff**0.5
        return np.column_stack([pooled.mean(axis=1), se_mean, sd, quantiles, n_eff, split_rhat])

    draws = as_draws(x).select(pars, regex_pars, include)
    columns = ["mean", "se_mean", "sd", *format_percentages(levels), "n_eff", "Rhat"]
    table = array_statistics.build_statistics_table(draws, compute_rows, columns)
    return table if draws.has_chains else table.assign(se_mean=np.nan, n_eff=np.nan, Rhat=np.nan)


@explain_unsupported_arguments
def monitor(
    x: Any, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
) -> pd.DataFrame:
    """A summary with the newer diagnostics, like rstan's ``monitor``. No draws are dropped.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    pars, regex_pars, include
        Quantities to select by name, label or regular expression, as in `summary`.

    Returns
    -------
    DataFrame
        For each quantity: ``Q5``, ``Q50``, ``Q95``, ``Mean``, ``SD``, rank ``Rhat``, ``Bulk_ESS``
        and ``Tail_ESS``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.monitor({"a": [range(101)]}).loc["a", "Q5":"Mean"].tolist()
    [5.0, 50.0, 95.0, 50.0]
    """
    draws = as_chains(x).select(pars, regex_pars, include)
    table = summary(draws, probs=[0.05, 0.5, 0.95])[["5%", "50%", "95%", "mean", "sd"]]
    table = table.set_axis(["Q5", "Q50", "Q95", "Mean", "SD"], axis=1)
    return table.assign(
        Rhat=rhat(draws, method="rank"), Bulk_ESS=ess_bulk(draws), Tail_ESS=ess_tail(draws)
    )


def acf(x: Any, par: str | None = None, lags: int = 20) -> np.ndarray:
    """The autocorrelation function of each chain, as bayesplot's ``mcmc_acf`` plots it.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
    par
        The label of one quantity, if there are several.
    lags
        The maximum lag.

    Returns
    -------
    ndarray
        Autocorrelations from lag 0, of shape (chain, lags + 1). A constant chain has NaN.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.acf({"a": [[1, -1, 1, -1]]}, "a", lags=1).round(2)
    array([[ 1.  , -0.75]])
    """
    quantities = as_chains(x).select(par).to_quantities()
    if len(quantities) != 1:
        example = quantities.labels[0] if quantities.labels else "mu"
        raise make_argument_error("par", par, f"name one quantity, such as {example!r}.")
    values = quantities.to_array()[..., 0]
    lags = validate_integer("lags", lags, 0, values.shape[1] - 1)
    with np.errstate(all="ignore"):
        correlations = arviz_adapter.compute_autocorrelation(values)[:, : lags + 1]
    return np.where(array_statistics.is_chain_constant(values[None]).T, np.nan, correlations)
