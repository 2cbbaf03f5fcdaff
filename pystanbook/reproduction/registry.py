"""The registries of figures and of numerical checks, and helpers for defining both."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from pystanbook.plots.layout import style_axes
from pystanbook.reproduction.fit_cache import FitCache

# A correct run is further than this many standard errors from the mean once in 150,000 runs.
MAX_Z_SCORE = 4.5
_DKW_SIGNIFICANCE = 1e-5
_ASSUMED_NEFF_RATIO = 0.25  # a constant, so that poor mixing cannot widen its own tolerance


@dataclass(frozen=True)
class Check:
    """A computed value, a reference value, and the range in which the check passes.

    If `verdict_only`, the reference value is not reproducible within Monte Carlo error, and the
    range holds the values that lead to the same conclusion.
    """

    name: str
    expected: float
    actual: float
    lower: float
    upper: float
    reason: str  # for the range
    source: str = "published"  # of the expected value
    verdict_only: bool = False

    @property
    def ok(self) -> bool:
        return bool(self.lower <= self.actual <= self.upper)

    @property
    def result(self) -> str:
        if not self.ok:
            return "MISS"
        return "same verdict" if self.verdict_only else "match"


def check_close(
    name: str,
    expected: float,
    actual: float,
    tolerance: float,
    reason: str,
    source: str = "published",
) -> Check:
    lower, upper = float(expected - tolerance), float(expected + tolerance)
    return Check(name, float(expected), float(actual), lower, upper, reason, source)


def check_count(name: str, expected: int, actual: int) -> Check:
    return check_close(name, expected, actual, 0, "A count that the settings fix.")


def compute_ks_distance(draws: np.ndarray, distribution: Any) -> float:
    """Return the Kolmogorov-Smirnov distance of `draws` from a frozen SciPy distribution."""
    return float(stats.ks_1samp(draws.ravel(), distribution.cdf, method="asymp").statistic)


def compute_grid_ks_distance(values: np.ndarray, mass: np.ndarray, distribution: Any) -> float:
    """Return that distance for the discrete distribution with `mass` at the sorted `values`."""
    grid_cdf, exact_cdf = mass.cumsum(), distribution.cdf(values)
    return max(abs(grid_cdf - exact_cdf).max(), abs(grid_cdf - mass - exact_cdf).max())


def compute_dkw_bound(independent_draws: float) -> float:
    """Return the Dvoretzky-Kiefer-Wolfowitz bound on the Kolmogorov-Smirnov distance."""
    return math.sqrt(math.log(2 / _DKW_SIGNIFICANCE) / (2 * independent_draws))


def check_mcmc_distance(name: str, draws: np.ndarray, distribution: Any) -> Check:
    """Check that MCMC `draws` follow a frozen SciPy distribution."""
    bound = compute_dkw_bound(_ASSUMED_NEFF_RATIO * draws.size)
    reason = "DKW bound at a probability of 1e-5, counting four draws as one independent draw."
    return Check(name, 0, compute_ks_distance(draws, distribution), 0, bound, reason, "exact")


PlotFunction = Callable[[FitCache], Any]  # draws one figure, and returns one or more of its Axes
CheckFunction = Callable[[FitCache], Iterable[Check]]


class FigureDefinition(NamedTuple):
    caption: str
    plot: PlotFunction

    def draw_figure(self, runs: FitCache) -> Figure:
        return np.ravel(self.plot(runs))[0].figure


FIGURES: dict[str, FigureDefinition] = {}
CHECKS: dict[str, CheckFunction] = {}  # by figure id


def register_figure(figure_id: str, caption: str) -> Callable[[PlotFunction], PlotFunction]:
    def register_function(plot: PlotFunction) -> PlotFunction:
        FIGURES[figure_id] = FigureDefinition(caption, plot)
        return plot

    return register_function


def register_checks(figure_id: str) -> Callable[[CheckFunction], CheckFunction]:
    def register_function(function: CheckFunction) -> CheckFunction:
        CHECKS[figure_id] = function
        return function

    return register_function


def create_mosaic(layout: str, width: float = 10, **options: Any) -> list[Any]:
    """Return the Axes of Matplotlib's ``subplot_mosaic(layout)``, in alphabetical order."""
    row_count = layout.count(";") + 1
    size = (width, 0.4 + 3 * row_count)
    _, axes = plt.subplot_mosaic(layout, figsize=size, layout="constrained", **options)
    for ax in axes.values():
        style_axes(ax)
    return [axes[key] for key in sorted(axes)]


def remove_legends(*axes: Any) -> Any:
    """Remove legends that another panel or the caption makes redundant, and return `axes`."""
    for ax in axes:
        if ax.get_legend():
            ax.get_legend().remove()
    return axes
