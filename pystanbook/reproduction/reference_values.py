"""Checks of the readings' published numbers.

An sd "across seeds" is over the seeds 1001 to 1100. A published value that is itself from one
random run has the same sd as the reproduced one, which widens the tolerance by sqrt(2).
"""

import math
from collections.abc import Iterator

from pystanbook.diagnostics.convergence_checks import MAX_RHAT
from pystanbook.diagnostics.summary_tables import acf, neff_ratio, rhat
from pystanbook.reproduction.example_models import BETA_BINOMIAL, GAMMA_POISSON, ConjugateExample
from pystanbook.reproduction.fit_cache import GRID_SAMPLE_SIZE, FitCache
from pystanbook.reproduction.registry import (
    MAX_Z_SCORE,
    Check,
    check_close,
    check_count,
    check_mcmc_distance,
    compute_dkw_bound,
    compute_grid_ks_distance,
    compute_ks_distance,
    register_checks,
)


def _check_two_runs_agree(name: str, published: float, actual: float, sd: float) -> Check:
    reason = f"{MAX_Z_SCORE} sds of the difference between two runs; one run's sd is {sd:.2g}."
    return check_close(name, published, actual, MAX_Z_SCORE * math.sqrt(2) * sd, reason)


def _check_verdict(
    name: str,
    published: float,
    actual: float,
    bounds: tuple[float, float],
    cause: str,
    verdict: str,
) -> Check:
    """Check only that `actual` supports `verdict`. `cause` says why the value cannot match."""
    reason = f"{cause}, so only the verdict is compared: {verdict}."
    return Check(name, published, actual, *bounds, reason, verdict_only=True)


def _check_high_rhat(name: str, published: float, actual: float, cause: str) -> Check:
    verdict = f"above {MAX_RHAT}, the chains disagree"
    return _check_verdict(name, published, actual, (MAX_RHAT, math.inf), cause, verdict)


def _check_grid_sample(runs: FitCache, grid_size: int, example: ConjugateExample) -> Check:
    grid, parameter, exact = runs.grids[grid_size], example.parameter, example.exact_distribution
    expected = compute_grid_ks_distance(grid.grid[parameter], grid.posterior, exact)
    actual = compute_ks_distance(runs.sample_grid(grid)[parameter], exact)
    name = f"Distance of the grid draws from {example}"
    reason = "The grid's distance, plus or minus the DKW bound at a probability of 1e-5."
    return check_close(name, expected, actual, compute_dkw_bound(GRID_SAMPLE_SIZE), reason, "exact")


@register_checks("6.1")
def check_grid_table(runs: FitCache) -> Iterator[Check]:
    table, reason = runs.grids[6].table(), "Rounding in the printed value."
    total = table["unnormalized"].sum()
    yield check_close("Sum of prior times likelihood", 0.318, total, 5e-4, reason)
    for row, published in zip(table.itertuples(), [0, 0, 0.01, 0.18, 0.81, 0], strict=True):
        yield check_close(f"Posterior at pi = {row.pi:.1f}", published, row.posterior, 5e-3, reason)


@register_checks("6.2")
def check_coarse_grid_sample(runs: FitCache) -> Iterator[Check]:
    draws = runs.sample_grid(runs.grids[6])["pi"]
    for pi, published in {0.4: 0.0069, 0.6: 0.1885, 0.8: 0.8046}.items():
        proportion = (draws.round(1) == pi).mean()
        sd = math.sqrt(published * (1 - published) / GRID_SAMPLE_SIZE)
        yield _check_two_runs_agree(f"Share of draws at pi = {pi}", published, proportion, sd)
    yield _check_grid_sample(runs, 6, BETA_BINOMIAL)


@register_checks("6.4")
def check_fine_grid_sample(runs: FitCache) -> Iterator[Check]:
    yield _check_grid_sample(runs, 101, BETA_BINOMIAL)


@register_checks("6.6")
def check_gamma_grid_sample(runs: FitCache) -> Iterator[Check]:
    yield _check_grid_sample(runs, 501, GAMMA_POISSON)


@register_checks("6.10")
def check_beta_draws(runs: FitCache) -> Iterator[Check]:
    draws, exact = runs.beta_binomial_fit["pi"], BETA_BINOMIAL.exact_distribution
    yield check_count("Draws in all", 20_000, len(draws))
    yield check_mcmc_distance(f"Distance of the draws from {BETA_BINOMIAL}", draws, exact)


@register_checks("6.11")
def check_gamma_draws(runs: FitCache) -> Iterator[Check]:
    draws, exact = runs.gamma_poisson_fit["lambda"], GAMMA_POISSON.exact_distribution
    yield check_mcmc_distance(f"Distance of the draws from {GAMMA_POISSON}", draws, exact)


@register_checks("6.14")
def check_short_chains(runs: FitCache) -> Iterator[Check]:
    yield check_count("Draws in each short chain", 50, runs.short_fit.draws.shape[1])


@register_checks("6.15")
def check_mixing(runs: FitCache) -> Iterator[Check]:
    fit = runs.beta_binomial_fit
    yield _check_two_runs_agree("neff_ratio of pi", 0.3361, neff_ratio(fit)["pi"], 0.019)
    for lag, published, sd in [(1, 0.5, 0.035), (5, 0, 0.018)]:
        reason = (
            f"0.05 for a value read off a plot, and {MAX_Z_SCORE} times the sd across seeds, {sd}."
        )
        actual, tolerance = acf(fit, "pi")[0, lag], 0.05 + MAX_Z_SCORE * sd
        yield check_close(f"Autocorrelation at lag {lag}", published, actual, tolerance, reason)


@register_checks("6.17")
def check_thinning(runs: FitCache) -> Iterator[Check]:
    yield check_count("Draws in each thinned chain", 500, runs.thinned_fit.draws.shape[1])
    reason = f"{MAX_Z_SCORE} standard errors for 500 independent draws."
    actual, tolerance = acf(runs.thinned_fit, "pi")[0, 1], MAX_Z_SCORE / math.sqrt(500)
    yield check_close("Thinned: autocorrelation at lag 1", 0, actual, tolerance, reason)


@register_checks("6.19")
def check_rhats(runs: FitCache) -> Iterator[Check]:
    reason = "It rounds to 1.00; the sd across seeds is 0.0003."
    yield check_close("R-hat of pi", 1, rhat(runs.beta_binomial_fit)["pi"], 0.005, reason)
    actual, cause = rhat(runs.unmixed_draws)["pi"], "The book's chains are hypothetical"
    yield _check_high_rhat("R-hat of the chains that disagree", 5.35, actual, cause)


@register_checks("note.1")
def check_centered_fit(runs: FitCache) -> Iterator[Check]:
    fit = runs.fit_without_warmup("centered")
    yield _check_verdict(
        "Centered: divergences",
        79_119,
        fit.get_num_divergent(),
        bounds=(41_000, 100_000),
        cause="Entire chains get stuck, and across seeds the mean is 84,000 and the sd 8,600",
        verdict="over 40% of the transitions diverge",
    )
    actual, cause = rhat(fit, method="rank").max(), "Across seeds it ranges from 1.4 to infinity"
    yield _check_high_rhat("Centered: largest R-hat", 4.88, actual, cause)


@register_checks("note.3")
def check_noncentered_fit(runs: FitCache) -> Iterator[Check]:
    yield _check_verdict(
        "Non-centered: divergences",
        11_878,
        runs.fit_without_warmup("noncentered").get_num_divergent(),
        bounds=(10_000, 21_000),
        cause="Across seeds the mean is 11,600 and the sd 220, but a stuck chain adds up to 9,000",
        verdict="many transitions diverge, but far fewer than in the centered form",
    )


@register_checks("note.7")
def check_mu_mean(runs: FitCache) -> Iterator[Check]:
    actual = runs.fit_without_warmup("noncentered")["mu"].mean()
    yield _check_two_runs_agree("Non-centered: mean of mu", 7.87, actual, 0.11)
