"""Prior, scaled likelihood and posterior of the conjugate families."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from pystanbook import conjugate
from pystanbook.errors import SettingsError
from pystanbook.plots.layout import ALERT, COLOURS, MAIN, add_legend, create_panel


class _Curve(NamedTuple):
    label: str
    member: conjugate.ConjugateDistribution
    style: dict[str, Any]
    is_filled: bool = True


def draw_conjugate(
    model: conjugate.ConjugateModel,
    ax: Axes | None,
    *,
    prior: bool,
    likelihood: bool,
    posterior: bool,
) -> Axes:
    """Draw each curve that is enabled and that `model` has."""
    curves = []
    if prior:
        curves.append(_Curve("prior", model.prior, {"color": COLOURS[1]}))
    if likelihood and model.likelihood:
        style = {"color": MAIN, "linestyle": "--", "zorder": 3}
        curves.append(_Curve("scaled likelihood", model.likelihood, style, is_filled=False))
    if posterior and model.posterior:
        curves.append(_Curve("posterior", model.posterior, {"color": ALERT, "linewidth": 2.5}))
    if not curves:
        raise SettingsError(
            f"There is nothing to draw with prior={prior!r}, likelihood={likelihood!r} and "
            f"posterior={posterior!r}. Pass prior=True, or pass the data and enable another curve."
        )
    # Take points from the range of each curve, to resolve a narrow curve beside a wide one.
    ranges = np.array([curve.member.distribution.ppf([0.0002, 0.9998]) for curve in curves])
    low, high = (0, 1) if model.parameter == "pi" else _compute_x_limits(ranges)
    starts, stops = np.vstack([ranges.clip(low, high), [low, high]]).T
    points = np.unique(np.linspace(starts, stops, 300))
    is_interior = abs(points - (low + high) / 2) < 0.49 * (high - low)
    ax = create_panel(ax)
    bounded_peaks, unbounded_peaks = [], []
    for curve in curves:
        with np.errstate(over="ignore"):  # pdf() raises near a pole
            density = np.exp(curve.member.distribution.logpdf(points))
        heights = np.minimum(density, 1e300)
        ax.plot(points, heights, label=curve.label, **curve.style)
        if curve.is_filled:
            ax.fill_between(points, heights, color=curve.style["color"], alpha=0.2, linewidth=0)
        if _has_pole(curve.member):
            unbounded_peaks.append(density[is_interior].max())
        else:
            bounded_peaks.append(density.max())
    # A density with a pole raises the y limit to at most twice the highest bounded peak.
    unbounded_limit = min(max(unbounded_peaks, default=0), 2 * max(bounded_peaks, default=np.inf))
    y_limit = max([*bounded_peaks, unbounded_limit])
    ax.set(xlabel=model.parameter, ylabel="Density", ylim=(0, 1.05 * y_limit))
    if len(curves) > 1:
        add_legend([ax])
    return ax


def _has_pole(member: conjugate.ConjugateDistribution) -> bool:
    """Return whether the density of `member` is unbounded at an end of its support."""
    return any(member.parameters.get(name, 1) < 1 for name in ("alpha", "beta", "shape"))


def _compute_x_limits(ranges: np.ndarray) -> tuple[float, float]:
    """Return the union of `ranges`, of shape (curve, 2), clipping a much wider first range.

    The first range is usually the prior's, which may be too vague to show beside the others.
    """
    later_ranges = ranges[1:] if len(ranges) > 1 else ranges
    low, high = later_ranges.min(), later_ranges.max()
    width = high - low
    if np.ptp(ranges[0]) < 8 * width:
        return ranges.min(), ranges.max()
    return max(ranges.min(), low - width), min(ranges.max(), high + width)


def plot_beta_binomial(
    alpha: float,
    beta: float,
    y: int | None = None,
    n: int | None = None,
    *,
    prior: bool = True,
    likelihood: bool = True,
    posterior: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Beta prior, scaled likelihood and posterior, like bayesrules' ``plot_beta_binomial``.

    Parameters
    ----------
    alpha, beta
        The parameters of the Beta prior on the success probability.
    y, n
        The numbers of successes and trials. Omit both for the prior alone.
    prior, likelihood, posterior
        False omits that curve.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ax = ps.plot_beta_binomial(2, 2, y=9, n=10, posterior=False)
    >>> [line.get_label() for line in ax.lines]
    ['prior', 'scaled likelihood']
    """
    model = conjugate.build_beta_binomial(alpha, beta, y, n)
    return draw_conjugate(model, ax, prior=prior, likelihood=likelihood, posterior=posterior)


def plot_gamma_poisson(
    shape: float,
    rate: float,
    sum_y: int | None = None,
    n: int | None = None,
    *,
    prior: bool = True,
    likelihood: bool = True,
    posterior: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Gamma prior, scaled likelihood and posterior, like bayesrules' ``plot_gamma_poisson``.

    Parameters
    ----------
    shape, rate
        The parameters of the Gamma prior on the Poisson mean.
    sum_y, n
        The sum of the counts, and the sample size. Omit both for the prior alone.
    prior, likelihood, posterior
        False omits that curve.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_gamma_poisson(3, 1, sum_y=10, n=2).get_xlabel()
    'lambda'
    """
    model = conjugate.build_gamma_poisson(shape, rate, sum_y, n)
    return draw_conjugate(model, ax, prior=prior, likelihood=likelihood, posterior=posterior)


def plot_normal_normal(
    mean: float,
    sd: float,
    sigma: float | None = None,
    y_bar: float | None = None,
    n: int | None = None,
    *,
    prior: bool = True,
    likelihood: bool = True,
    posterior: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Normal prior, scaled likelihood and posterior, like bayesrules' ``plot_normal_normal``.

    Parameters
    ----------
    mean, sd
        The parameters of the normal prior on the population mean.
    sigma, y_bar, n
        The known sd, the sample mean and the sample size. Omit them for the prior alone.
    prior, likelihood, posterior
        False omits that curve.
    ax
        Matplotlib Axes to draw on, one per panel. The default is a new figure.

    Returns
    -------
    Axes
        Save the plot with ``ax.figure.savefig("plot.png")``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.plot_normal_normal(10, 1.2, sigma=1.3, y_bar=8.25, n=4).get_xlabel()
    'mu'
    """
    model = conjugate.build_normal_normal(mean, sd, sigma, y_bar, n)
    return draw_conjugate(model, ax, prior=prior, likelihood=likelihood, posterior=posterior)
