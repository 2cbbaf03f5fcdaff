"""One distribution or one likelihood of the conjugate families, as bayesrules draws them."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import stats

from pystanbook import conjugate
from pystanbook._util.validation import (
    make_argument_error,
    validate_boolean,
    validate_open_interval,
)
from pystanbook.plots.conjugate import draw_conjugate
from pystanbook.plots.layout import ALERT, COLOURS, DARK, MAIN, create_panel, finalize_axes


def _plot_prior(
    model: conjugate.ConjugateModel, ax: Axes | None, *, mean: bool = False, mode: bool = False
) -> Axes:
    """Plot the prior of `model`, with optional vertical lines at its mean and mode."""
    ax = draw_conjugate(model, ax, prior=True, likelihood=False, posterior=False)
    ax.lines[-1].set_label("_density")  # omitted from the legend
    if validate_boolean("mean", mean) and not np.isnan(model.prior.mean):
        ax.axvline(model.prior.mean, color=DARK, linestyle="-", label="mean")
    if validate_boolean("mode", mode) and not np.isnan(model.prior.mode):
        ax.axvline(model.prior.mode, color=DARK, linestyle="--", label="mode")
    return finalize_axes([ax])


def plot_beta(
    alpha: float, beta: float, mean: bool = False, mode: bool = False, *, ax: Axes | None = None
) -> Axes:
    """A Beta density, like bayesrules' ``plot_beta``.

    Parameters
    ----------
    alpha, beta
        The parameters of the Beta distribution.
    mean, mode
        True draws a vertical line at that value.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_beta(3, 1, mean=True).lines[-1].get_xdata()[0]
    0.75
    """
    return _plot_prior(conjugate.build_beta_binomial(alpha, beta), ax, mean=mean, mode=mode)


def plot_gamma(
    shape: float, rate: float, mean: bool = False, mode: bool = False, *, ax: Axes | None = None
) -> Axes:
    """A Gamma density, like bayesrules' ``plot_gamma``.

    Parameters
    ----------
    shape, rate
        The parameters of the Gamma distribution, whose mean is shape / rate.
    mean, mode
        True draws a vertical line at that value.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_gamma(4, 2, mode=True).lines[-1].get_xdata()[0]
    1.5
    """
    return _plot_prior(conjugate.build_gamma_poisson(shape, rate), ax, mean=mean, mode=mode)


def plot_normal(mean: float, sd: float, *, ax: Axes | None = None) -> Axes:
    """A normal density, like bayesrules' ``plot_normal``.

    Parameters
    ----------
    mean, sd
        The mean and the standard deviation.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_normal(10, 1.2).get_ylabel()
    'Density'
    """
    return _plot_prior(conjugate.build_normal_normal(mean, sd), ax)


def plot_beta_ci(
    alpha: float, beta: float, ci_level: float = 0.95, *, ax: Axes | None = None
) -> Axes:
    """A Beta density with its central interval shaded, like bayesrules' ``plot_beta_ci``.

    Parameters
    ----------
    alpha, beta
        The parameters of the Beta distribution.
    ci_level
        The interval's mass.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_beta_ci(1, 1, ci_level=0.8).collections[-1].get_label()
    '80%: 0.1 to 0.9'
    """
    tail_mass = (1 - validate_open_interval("ci_level", ci_level, 0, 1)) / 2
    ax = plot_beta(alpha, beta, ax=ax)
    low, high = stats.beta.ppf([tail_mass, 1 - tail_mass], alpha, beta)
    points = np.linspace(low, high, 400)
    heights = np.exp(stats.beta.logpdf(points, alpha, beta).clip(max=690))
    label = f"{100 * ci_level:g}%: {low:.3g} to {high:.3g}"
    ax.fill_between(points, heights, color=COLOURS[1], alpha=0.6, linewidth=0, label=label)
    return finalize_axes([ax])


def _plot_likelihood(
    ax: Axes | None, name: str, points: np.ndarray, log_likelihood: np.ndarray
) -> Axes:
    """Plot the likelihood of the parameter `name`, normalized if it would overflow or underflow."""
    y_label = "Likelihood"
    if not -600 < log_likelihood.max() < 600:
        log_likelihood = log_likelihood - log_likelihood.max()
        y_label = "Likelihood, relative to its peak"
    ax = create_panel(ax)
    ax.plot(points, np.exp(log_likelihood), color=MAIN, linewidth=2)
    ax.set(xlabel=name, ylabel=y_label, ylim=(0, None))
    return ax


def _compute_evaluation_points(
    likelihood: conjugate.ConjugateDistribution | None, low: float, high: float
) -> np.ndarray:
    """Return points from `low` to `high`, with extra points in the bulk of `likelihood`."""
    assert likelihood
    start, stop = likelihood.distribution.ppf([1e-6, 1 - 1e-6])
    bulk_points = np.linspace(start, stop, 300).clip(low, high)
    return np.union1d(np.linspace(low, high, 300), bulk_points)


def _validate_observations(y: ArrayLike, description: str) -> np.ndarray:
    """Return `y` as a non-empty, finite, one-dimensional float array."""
    values = np.ravel(y)
    if not values.size or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise make_argument_error("y", y, f"pass a list of the observed {description}.")
    return values.astype(float)


def plot_binomial_likelihood(y: int, n: int, mle: bool = False, *, ax: Axes | None = None) -> Axes:
    """The likelihood of a success probability, like bayesrules' ``plot_binomial_likelihood``.

    Parameters
    ----------
    y, n
        The numbers of successes and of trials.
    mle
        True marks the maximum likelihood estimate.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_binomial_likelihood(y=9, n=10, mle=True).lines[-1].get_xdata()[0]
    0.9
    """
    points = _compute_evaluation_points(conjugate.build_beta_binomial(1, 1, y, n).likelihood, 0, 1)
    ax = _plot_likelihood(ax, "pi", points, stats.binom.logpmf(y, n, points))
    if validate_boolean("mle", mle) and n:
        ax.axvline(y / n, color=ALERT, label="maximum")
    return finalize_axes([ax])


def plot_poisson_likelihood(
    y: ArrayLike, lambda_upper_bound: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """The likelihood of a Poisson mean, like bayesrules' ``plot_poisson_likelihood``.

    Parameters
    ----------
    y
        The counts.
    lambda_upper_bound
        The upper limit of the curve. The default is 10, or more if the likelihood extends further.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_poisson_likelihood([2, 8]).get_xlabel()
    'lambda'
    """
    counts = _validate_observations(y, "counts")
    if (counts < 0).any() or (counts % 1).any():
        raise make_argument_error("y", y, "counts must be non-negative integers.")
    total, n = counts.sum(), len(counts)
    if lambda_upper_bound is None:
        lambda_upper_bound = max(10, stats.gamma.ppf(0.9998, total + 1) / n)
    upper_bound = validate_open_interval("lambda_upper_bound", lambda_upper_bound, 0)
    model = conjugate.build_gamma_poisson(1, 1, total, n)
    points = _compute_evaluation_points(model.likelihood, 0, upper_bound)
    # The total is sufficient for lambda, so its log likelihood differs only by a constant.
    constant = stats.poisson.logpmf(counts, counts.mean()).sum() - stats.poisson.logpmf(
        total, total
    )
    return _plot_likelihood(
        ax, "lambda", points, stats.poisson.logpmf(total, n * points) + constant
    )


def plot_normal_likelihood(
    y: ArrayLike, sigma: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """The likelihood of a normal mean, like bayesrules' ``plot_normal_likelihood``.

    Parameters
    ----------
    y, sigma
        The values, and the known sd of one. The default is their sample standard deviation.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_normal_likelihood([7.1, 8.9, 8.4, 8.6], sigma=1.3).get_xlabel()
    'mu'
    """
    values = _validate_observations(y, "values")
    if sigma is None and not np.ptp(values):
        raise make_argument_error(
            "sigma", sigma, "y is constant, so sigma cannot be estimated. Pass it."
        )
    sigma = validate_open_interval("sigma", values.std(ddof=1) if sigma is None else sigma, 0)
    z = np.linspace(-4, 4, 401)
    log_likelihood = stats.norm.logpdf(values, values.mean(), sigma).sum() - z**2 / 2
    return _plot_likelihood(
        ax, "mu", values.mean() + z * sigma / len(values) ** 0.5, log_likelihood
    )
