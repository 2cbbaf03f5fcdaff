"""The search for all modes of a regression's posterior that hold mass.

Where a prior is far from the data, the posterior can follow the data, or follow the prior and
explain the misfit by a large sigma, a small reciprocal dispersion or a large group sd. A
heavy-tailed prior can also keep a mode of its own. Each of these explanations is a starting point.
"""

from collections.abc import Iterator

import numpy as np

from pystanbook.regression.preconditioner.local_mode import find_local_mode, fit_without_priors
from pystanbook.regression.preconditioner.log_posterior import Point, get_center
from pystanbook.regression.preconditioner.regression_problem import (
    NormalApproximation,
    RegressionProblem,
)
from pystanbook.regression.preconditioner.variance_components import compute_tau

MAX_MODES = 8  # the cost of a gradient grows with the square of their number
_MAX_SWITCHES = 64  # ascents that start with one coefficient moved between its prior and its data
# Modes this far below the best in log mass are dropped. It allows for Laplace's error.
_LOG_MASS_RANGE = 12
_MIN_SEPARATION = 3  # in posterior sds; one set of coordinates covers modes that are closer
_PINNED_INVERSE_SCALE = 10  # over the prior's scale; it holds a coefficient at its prior's location


def may_conflict(problem: RegressionProblem, mode: NormalApproximation) -> bool:
    """Return whether the likelihood peaks more than about two prior sds from the priors.

    If not, the log prior at that peak is too high for another mode to have comparable mass.
    """
    if not len(problem.y):
        return False
    location, scale, _ = problem.get_prior_parameters()
    # At a mode, the gradients of the log likelihood and the log prior cancel.
    step = -mode.prior_gradient / (1 - mode.prior_shares).clip(1e-12)
    z_scores = problem.remove_unidentified(mode.center + mode.basis @ step - location) / scale
    if not (z_scores**2).sum() < 4:  # also if it is NaN
        return True
    for factor, prior in zip(mode.cholesky_factors, problem.covariance_priors, strict=True):
        if compute_tau(factor) / mode.aux > np.multiply(prior.scale, np.add(prior.shape, 10)):
            return True
    aux_prior = problem.priors.aux
    if not (aux_prior and aux_prior.specified):
        return False
    if not problem.family.has_response_scale:
        if not (aux_prior.is_exponential and aux_prior.specified.autoscale):
            return True
        return problem.aux_scales_variance and mode.aux > 3 * aux_prior.scale
    residual_sd = (
        problem.compute_residual_sum_of_squares(mode.eta) / problem.observation_count
    ) ** 0.5
    return bool(abs(residual_sd - aux_prior.location) > 2 * aux_prior.scale)


def find_modes(
    problem: RegressionProblem, initial: NormalApproximation
) -> list[NormalApproximation]:
    """Return an approximation of each mode that may hold mass, the heaviest first."""
    search = _ModeSearch(problem)
    start = get_center(problem, initial)
    search.add_mode(start)
    has_heavy_tails = np.isfinite(problem.get_prior_parameters()[2]).any()
    has_heavy_tails |= not problem.family.is_log_concave
    # With normal priors and no group terms, the scan of a linear model's sigma is exhaustive, and
    # the posterior of a log-concave family without aux is log-concave.
    has_unscanned_aux = problem.family.aux and not problem.family.is_linear
    if has_heavy_tails or problem.group_matrix.terms or has_unscanned_aux:
        unpenalized = fit_without_priors(problem, start)
        search.add_mode(get_center(problem, unpenalized))
        search.add_absorbing_modes(unpenalized)
        search.add_switched_modes(unpenalized)
    if problem.family.is_linear:
        search.add_scanned_modes()
    return search.get_heaviest_modes() or [initial]


class _ModeSearch:
    """The distinct modes found so far, the heaviest first."""

    def __init__(self, problem: RegressionProblem) -> None:
        self.problem = problem
        self.modes: list[NormalApproximation] = []
        self.location, self.scale, self.df = problem.get_prior_parameters()

    def get_heaviest_modes(self) -> list[NormalApproximation]:
        modes = self.modes[:MAX_MODES]
        return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _LOG_MASS_RANGE]

    def add_mode(self, start: Point, inverse_scales: np.ndarray | None = None) -> None:
        """Ascend from `start`; first under normal priors with `inverse_scales`, if given."""
        try:
            if inverse_scales is not None:
                pinned = find_local_mode(self.problem, start, inverse_scales)
                start = get_center(self.problem, pinned)
            new_mode = find_local_mode(self.problem, start)
        except np.linalg.LinAlgError:  # the likelihood overflows there, so it has no mass
            return
        if not np.isfinite(new_mode.log_mass):
            return
        candidates = sorted([*self.modes, new_mode], key=lambda mode: -mode.log_mass)
        self.modes = []
        for candidate in candidates:
            if all(_are_distinct(candidate, mode) for mode in self.modes):
                self.modes.append(candidate)

    def add_absorbing_modes(self, unpenalized: NormalApproximation) -> None:
        """Pin the coefficients at their priors, and let aux or a group term absorb the misfit."""
        problem, start = self.problem, get_center(self.problem, unpenalized)
        is_pinned = abs(start.coefficients - self.location) > self.scale
        inverse_scales = np.where(is_pinned, _PINNED_INVERSE_SCALE, 1) / self.scale
        distance = np.where(is_pinned, start.coefficients - self.location, 0)
        misfit = problem.average_rows((problem.X @ distance) ** 2) ** 0.5
        for index, term in enumerate(problem.group_matrix.terms):
            factors = list(start.cholesky_factors)
            root_mean_squares = problem.average_rows(term.Z**2) ** 0.5
            extra_sds = misfit / np.where(root_mean_squares > 0, root_mean_squares, 1)
            sds = np.hypot(np.linalg.norm(factors[index], axis=1), extra_sds)
            factors[index] = np.diag(sds)
            self.add_mode(start._replace(cholesky_factors=factors), inverse_scales)
        if not problem.family.is_log_concave:  # the likelihood's own tail absorbs it
            self.add_mode(start._replace(coefficients=start.coefficients - distance))
        if problem.priors.aux:
            if problem.family.has_response_scale:
                aux = np.hypot(start.aux, misfit)
            else:
                aux = min(start.aux, 0.01)  # a small shape parameter gives a large variance
            self.add_mode(start._replace(aux=aux), inverse_scales)
            if problem.priors.aux.location > 0:
                self.add_mode(start._replace(aux=problem.priors.aux.location))

    def add_switched_modes(self, unpenalized: NormalApproximation) -> None:
        """From each heavy mode, move one coefficient from its data to its prior, or back."""
        standard_errors = np.linalg.norm(unpenalized.basis, axis=1)
        distances = abs(unpenalized.center - self.location)
        is_far = distances > 2.5 * np.maximum(standard_errors, self.scale)
        family = self.problem.family
        if family.is_log_concave and not (self.problem.group_matrix.terms or family.aux):
            is_far &= np.isfinite(self.df)
        # Those nearest to their priors in standard errors are the likeliest to have two modes.
        indices = [index for index in np.argsort(distances / standard_errors) if is_far[index]]
        visited: set[bytes] = set()
        for _ in range(_MAX_SWITCHES):
            switch = next(self._iterate_switches(unpenalized.center, indices, visited), None)
            if switch is None:
                return
            mode, index, is_pinned = switch
            inverse_scales = self.problem.compute_inverse_scales(mode.center)
            if is_pinned:
                inverse_scales[index] = _PINNED_INVERSE_SCALE / self.scale[index]
            else:
                inverse_scales[index] = 1 / distances[index]
            self.add_mode(get_center(self.problem, mode), inverse_scales)

    def _iterate_switches(
        self, estimates: np.ndarray, indices: list[int], visited: set[bytes]
    ) -> Iterator[tuple[NormalApproximation, int, bool]]:
        """Yield a mode, a coefficient's index and whether to pin it, for each unvisited pattern.

        A pattern says which of the coefficients `indices` are nearer their priors than `estimates`.
        """
        patterns = [
            (abs(mode.center - self.location) < abs(mode.center - estimates))[indices]
            for mode in self.modes
        ]
        visited.update(pattern.tobytes() for pattern in patterns)
        for mode, pattern in zip(self.get_heaviest_modes(), patterns, strict=False):
            for position, index in enumerate(indices):
                switched = pattern.copy()
                switched[position] = not pattern[position]
                if switched.tobytes() not in visited:
                    visited.add(switched.tobytes())
                    yield mode, index, bool(switched[position])

    def add_scanned_modes(self) -> None:
        """Start from each peak of sigma's marginal posterior, as seen from each mode so far."""
        for mode in self.modes[:MAX_MODES]:
            start = get_center(self.problem, mode)
            for sigma in scan_sigma(self.problem, mode):
                if abs(np.log(sigma / mode.aux)) > mode.log_aux_sd + 0.02:
                    factors = [factor * sigma / mode.aux for factor in mode.cholesky_factors]
                    self.add_mode(start._replace(aux=sigma, cholesky_factors=factors))


def scan_sigma(problem: RegressionProblem, mode: NormalApproximation) -> np.ndarray:
    """Return the local maxima of the marginal posterior of log sigma, the highest first.

    It is exact for normal priors, with the group sds fixed in units of sigma. In the axes where the
    prior has the precisions p and the gradient g, and with r = (sigma / mode.aux)^2, it is

        log prior(sigma) + (1 - n) log sigma - S / (2 r) + sum(g^2 (1 - 1 / r)^2 / h - log h) / 2,

    where h = p + (1 - p) / r, and S sums the mode's squared standardized residuals and effects.
    """
    prior = problem.priors.aux
    assert prior
    prior_root = problem.compute_inverse_scales(mode.center)[:, None] * mode.basis
    shares, axes = np.linalg.eigh(prior_root.T @ prior_root)
    shares, gradient = shares.clip(0, 1), mode.prior_gradient @ axes
    sum_of_squares = problem.compute_residual_sum_of_squares(mode.eta) / mode.aux**2
    sum_of_squares += (mode.effects[:, -1] ** 2).sum()
    sigmas = mode.aux * np.exp(np.linspace(-15, 25, 2001))
    if prior.location > 0:
        sigmas = np.union1d(sigmas, [prior.location])
    inverse_ratios = (mode.aux / sigmas[:, None]) ** 2
    precisions = shares + (1 - shares) * inverse_ratios
    axis_terms = (gradient * (1 - inverse_ratios)) ** 2 / precisions - np.log(precisions)
    log_density = prior.compute_log_density(sigmas) + (1 - problem.observation_count) * np.log(
        sigmas
    )
    log_density += (axis_terms.sum(axis=1) - sum_of_squares * inverse_ratios[:, 0]) / 2
    slopes = np.diff(log_density)
    peaks = 1 + np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
    return sigmas[peaks[np.argsort(-log_density[peaks])][:MAX_MODES]]


def _are_distinct(first: NormalApproximation, second: NormalApproximation) -> bool:
    center_difference = first.center - second.center
    log_aux_ratio = np.log(first.aux / second.aux)
    distances = []
    for mode in (first, second):
        beta_difference = np.linalg.solve(mode.basis, center_difference)
        beta_distance = np.linalg.norm(beta_difference)
        distances.append(np.hypot(beta_distance, log_aux_ratio / mode.log_aux_sd))
    if min(distances) > _MIN_SEPARATION:
        return True
    # Either of two terms may absorb the same misfit. EM is slow near tau = 0, so one term whose
    # tau differs is no evidence of another mode.
    pairs = zip(first.cholesky_factors, second.cholesky_factors, strict=True)
    log_ratios = np.log([compute_tau(left) / compute_tau(right) for left, right in pairs])
    return bool((log_ratios > 1).any() and (log_ratios < -1).any())
