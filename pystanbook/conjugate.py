"""The three conjugate families, and their exact posteriors."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy import stats

from pystanbook._util.validation import validate_integer, validate_open_interval
from pystanbook.errors import SettingsError

_MAX_COUNT = 2**53  # the largest count that a float represents exactly


@dataclass(frozen=True)
class ConjugateDistribution:
    """A frozen SciPy distribution, with its parameters and moments."""

    distribution: Any
    parameters: dict[str, float]
    mean: float
    mode: float
    sd: float


@dataclass(frozen=True)
class ConjugateModel:
    """A prior and, given data, the likelihood scaled to a density and the posterior."""

    parameter: str
    prior: ConjugateDistribution
    likelihood: ConjugateDistribution | None = None
    posterior: ConjugateDistribution | None = None

    def to_summary_table(self) -> pd.DataFrame:
        rows = {}
        for label, distribution in [("prior", self.prior), ("posterior", self.posterior)]:
            if distribution:
                rows[label] = distribution.parameters | {
                    "mean": distribution.mean,
                    "mode": distribution.mode,
                    "var": distribution.sd * distribution.sd,  # ** would raise on overflow
                    "sd": distribution.sd,
                }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _make_beta(alpha: float, beta: float) -> ConjugateDistribution:
    if alpha > 1 and beta > 1:
        mode = (alpha - 1) / (alpha + beta - 2)
    elif alpha == beta or max(alpha, beta) < 1:
        mode = math.nan  # uniform, or a mode at each bound
    else:
        mode = 1.0 if alpha > beta else 0.0
    total = alpha + beta
    sd = math.sqrt(alpha / total * (beta / total)) / math.sqrt(total + 1)
    return ConjugateDistribution(
        stats.beta(alpha, beta), {"alpha": alpha, "beta": beta}, alpha / total, mode, sd
    )


def _make_gamma(shape: float, rate: float) -> ConjugateDistribution:
    mean, mode, sd = shape / rate, max(shape - 1, 0) / rate, math.sqrt(shape) / rate
    return ConjugateDistribution(
        stats.gamma(shape, scale=1 / rate), {"shape": shape, "rate": rate}, mean, mode, sd
    )


def _make_normal(mean: float, sd: float) -> ConjugateDistribution:
    return ConjugateDistribution(stats.norm(mean, sd), {}, mean, mean, sd)


def _has_data(**data: object) -> bool:
    """Return whether all data arguments are set. Raise SettingsError if only some are."""
    missing_names = [name for name, value in data.items() if value is None]
    if 0 < len(missing_names) < len(data):
        raise SettingsError(
            f"Pass both {' and '.join(data)}, or neither for the prior alone; "
            f"got {missing_names[0]}=None."
        )
    return not missing_names


def build_beta_binomial(
    alpha: float, beta: float, y: int | None = None, n: int | None = None
) -> ConjugateModel:
    alpha, beta = validate_open_interval("alpha", alpha, 0), validate_open_interval("beta", beta, 0)
    prior = _make_beta(alpha, beta)
    if not _has_data(y=y, n=n):
        return ConjugateModel("pi", prior)
    n = validate_integer("n", n, 0, _MAX_COUNT)
    y = validate_integer("y", y, 0, n)
    likelihood = _make_beta(y + 1.0, n - y + 1.0)
    return ConjugateModel("pi", prior, likelihood, _make_beta(alpha + y, beta + (n - y)))


def build_gamma_poisson(
    shape: float, rate: float, sum_y: int | None = None, n: int | None = None
) -> ConjugateModel:
    shape, rate = validate_open_interval("shape", shape, 0), validate_open_interval("rate", rate, 0)
    prior = _make_gamma(shape, rate)
    if not _has_data(sum_y=sum_y, n=n):
        return ConjugateModel("lambda", prior)
    sum_y, n = (
        validate_integer("sum_y", sum_y, 0, _MAX_COUNT),
        validate_integer("n", n, 1, _MAX_COUNT),
    )
    likelihood = _make_gamma(sum_y + 1.0, float(n))
    return ConjugateModel("lambda", prior, likelihood, _make_gamma(shape + sum_y, rate + n))


def build_normal_normal(
    mean: float,
    sd: float,
    sigma: float | None = None,
    y_bar: float | None = None,
    n: int | None = None,
) -> ConjugateModel:
    mean, sd = validate_open_interval("mean", mean), validate_open_interval("sd", sd, 0)
    prior = _make_normal(mean, sd)
    if not _has_data(y_bar=y_bar, n=n):
        return ConjugateModel("mu", prior)
    y_bar = validate_open_interval("y_bar", y_bar)
    standard_error = (
        validate_open_interval("sigma", sigma, 0) / validate_integer("n", n, 1, _MAX_COUNT) ** 0.5
    )
    # The formulas use ratios to hypot(sd, standard_error), since the squares may overflow.
    combined_sd = math.hypot(sd, standard_error)
    posterior_mean = mean * (standard_error / combined_sd) ** 2 + y_bar * (sd / combined_sd) ** 2
    posterior_sd = min(sd, standard_error) * (max(sd, standard_error) / combined_sd)
    likelihood = _make_normal(y_bar, standard_error)
    return ConjugateModel("mu", prior, likelihood, _make_normal(posterior_mean, posterior_sd))


def summarize_beta_binomial(
    alpha: float, beta: float, y: int | None = None, n: int | None = None
) -> pd.DataFrame:
    """The exact posterior of a probability, like bayesrules' ``summarize_beta_binomial``.

    Parameters
    ----------
    alpha, beta
        The parameters of the Beta prior on the success probability.
    y, n
        The numbers of successes and trials. Omit both for the prior alone.

    Returns
    -------
    DataFrame
        The parameters, mean, mode, variance and sd of the prior and of the posterior.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.summarize_beta_binomial(2, 2, y=9, n=10).round(3)
               alpha  beta   mean   mode    var     sd
    model
    prior        2.0   2.0  0.500  0.500  0.050  0.224
    posterior   11.0   3.0  0.786  0.833  0.011  0.106
    """
    return build_beta_binomial(alpha, beta, y, n).to_summary_table()


def summarize_gamma_poisson(
    shape: float, rate: float, sum_y: int | None = None, n: int | None = None
) -> pd.DataFrame:
    """The exact posterior of a mean count, like bayesrules' ``summarize_gamma_poisson``.

    Parameters
    ----------
    shape, rate
        The parameters of the Gamma prior on the Poisson mean.
    sum_y, n
        The sum of the counts, and the sample size. Omit both for the prior alone.

    Returns
    -------
    DataFrame
        The parameters, mean, mode, variance and sd of the prior and of the posterior.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.summarize_gamma_poisson(3, 1, sum_y=10, n=2)["mode"].to_dict()
    {'prior': 2.0, 'posterior': 4.0}
    """
    return build_gamma_poisson(shape, rate, sum_y, n).to_summary_table()


def summarize_normal_normal(
    mean: float,
    sd: float,
    sigma: float | None = None,
    y_bar: float | None = None,
    n: int | None = None,
) -> pd.DataFrame:
    """The exact posterior of a normal mean, like bayesrules' ``summarize_normal_normal``.

    Parameters
    ----------
    mean, sd
        The parameters of the normal prior on the population mean.
    sigma, y_bar, n
        The known sd, the sample mean and the sample size. Omit them for the prior alone.

    Returns
    -------
    DataFrame
        The mean, mode, variance and sd of the prior and of the posterior.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.summarize_normal_normal(0, 1, sigma=2, y_bar=10, n=4)["mean"].round(1).to_dict()
    {'prior': 0.0, 'posterior': 5.0}
    """
    return build_normal_normal(mean, sd, sigma, y_bar, n).to_summary_table()


def summarize_beta(alpha: float, beta: float) -> pd.DataFrame:
    """Describe a Beta distribution, like bayesrules' ``summarize_beta``.

    Parameters
    ----------
    alpha, beta
        The parameters of the Beta distribution.

    Returns
    -------
    DataFrame
        One row: the mean, mode, variance and sd.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.summarize_beta(2, 2).round(2)
       mean  mode   var    sd
    0   0.5   0.5  0.05  0.22
    """
    return _summarize_prior(build_beta_binomial(alpha, beta))


def summarize_gamma(shape: float, rate: float) -> pd.DataFrame:
    """Describe a Gamma distribution, like bayesrules' ``summarize_gamma``.

    Parameters
    ----------
    shape, rate
        The parameters of the Gamma distribution, whose mean is shape / rate.

    Returns
    -------
    DataFrame
        One row: the mean, mode, variance and sd.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.summarize_gamma(4, 2)
       mean  mode  var   sd
    0   2.0   1.5  1.0  1.0
    """
    return _summarize_prior(build_gamma_poisson(shape, rate))


def _summarize_prior(model: ConjugateModel) -> pd.DataFrame:
    return model.to_summary_table()[["mean", "mode", "var", "sd"]].reset_index(drop=True)
