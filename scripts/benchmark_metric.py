"""Compare the metric "auto" with the default and with nutpie, and print Markdown tables.

Needs a checkout of https://github.com/stan-dev/posteriordb, nutpie and stanli. Every fit has four
chains, run one at a time. See docs/performance.md.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from bench.gradient_count import record_leapfrog_counts
from bench.nutpie_route import MAX_DIMENSION, GradientLimitError, sample_with_nutpie
from bench.posteriordb import HELD_OUT, TUNED, load_posterior
from bench.tables import format_row, print_header

import pystanbook as ps

CONTROLS = {"default": {}, "auto": {"metric": "auto"}}
MIN_TIMED_SECONDS = 4  # a faster default fit is timed on several seeds
MAX_TIMED_SEEDS = 7
MIN_CONVERGED_ESS = 100
FUNNEL_SEEDS = range(1, 21)
NEALS_FUNNEL = """parameters { real v; vector[9] x; }
model { v ~ normal(0, 3); x ~ normal(0, exp(v / 2)); }"""


class Run(NamedTuple):
    draws: dict  # (chain, draw) for each element of a parameter
    ess: float  # the smallest bulk ESS
    gradient_count: int
    divergence_count: int

    @property
    def efficiency(self):
        return 1000 * self.ess / self.gradient_count


class Result(NamedTuple):
    name: str
    default: Run
    auto: Run
    nutpie: Run | None  # None if it was not run, or was stopped
    default_seconds: float
    speedup: float  # in ESS per second
    has_reference: bool
    max_z_scores: dict  # by the key of CONTROLS


def select_parameters(model, draws):
    parameters = model.program.blocks["parameters"]
    return {
        label: values
        for label, values in draws.items()
        if label.partition("[")[0] in parameters and np.ptp(values) > 0
    }


def compute_min_ess(draws):
    values = np.array(list(draws.values()))
    return float(array_stats.ess(values, chain_axis=1, draw_axis=2, method="bulk").min())


def fit_model(model, data, route, seed):
    return model.sampling(data, seed=seed, cores=1, refresh=0, control=CONTROLS[route])


def measure_gradients(model, data, route, seed):
    with record_leapfrog_counts() as counts:
        fit = fit_model(model, data, route, seed)
    draws = select_parameters(model, dict(fit.draws.to_quantities()))
    # Stan also evaluates the gradient at the start of each iteration.
    gradient_count = sum(counts) + len(counts)
    return Run(draws, compute_min_ess(draws), gradient_count, fit.get_num_divergent())


def measure_nutpie(posterior, seed):
    try:
        draws, gradient_count, divergence_count = sample_with_nutpie(posterior, seed)
    except GradientLimitError:
        return None
    return Run(draws, compute_min_ess(draws), gradient_count, divergence_count)


def measure_speedup(model, data, first_seed):
    """Return the default's median seconds, and the median ratio of ESS per second."""
    default_seconds, ratios = [], []
    while sum(default_seconds) < MIN_TIMED_SECONDS and len(ratios) < MAX_TIMED_SEEDS:
        seconds, rates = {}, {}
        for route in CONTROLS:
            start = time.perf_counter()
            fit = fit_model(model, data, route, first_seed + len(ratios))
            seconds[route] = time.perf_counter() - start
            draws = select_parameters(model, dict(fit.draws.to_quantities()))
            rates[route] = compute_min_ess(draws) / seconds[route]
        default_seconds.append(seconds["default"])
        ratios.append(rates["auto"] / rates["default"])
    return median(default_seconds), median(ratios)


def compute_max_z_score(draws, reference):
    """Return the largest difference of a mean or an sd, in Monte Carlo standard errors."""
    labels = [label for label in draws if label in reference]
    samples = [np.array([source[label] for label in labels]) for source in (draws, reference)]
    z_scores = []
    for method, statistic in (("mean", np.mean), ("sd", np.std)):
        first, second = (statistic(sample, axis=(1, 2)) for sample in samples)
        errors = [array_stats.mcse(s, chain_axis=1, draw_axis=2, method=method) for s in samples]
        z_scores.append(abs(first - second) / np.hypot(*errors))
    return float(np.max(z_scores))


def measure_program(checkout, name, seed):
    posterior = load_posterior(checkout, name)
    model = ps.stan_model(model_code=posterior.code)
    runs = {route: measure_gradients(model, posterior.data, route, seed) for route in CONTROLS}
    reference = posterior.reference or runs["default"].draws
    return Result(
        name,
        runs["default"],
        runs["auto"],
        measure_nutpie(posterior, seed) if len(runs["auto"].draws) <= MAX_DIMENSION else None,
        *measure_speedup(model, posterior.data, seed),
        has_reference=posterior.reference is not None,
        max_z_scores={key: compute_max_z_score(run.draws, reference) for key, run in runs.items()},
    )


def format_result(result):
    runs = (result.default, result.auto, result.nutpie)
    z_scores = result.max_z_scores
    return format_row(
        [
            result.name + (" †" if result.name in HELD_OUT else ""),
            len(result.auto.draws),
            *(f"{run.efficiency:.3g}" if run else "-" for run in runs),
            f"{result.default_seconds:.1f}",
            f"{result.speedup:.2f}",
            " / ".join(str(run.divergence_count) if run else "-" for run in runs),
            f"{z_scores['auto']:.1f} "
            + (f"({z_scores['default']:.1f})" if result.has_reference else "‡"),
        ]
    )


def format_summary(title, results):
    compared = [r for r in results if r.nutpie]
    auto_ratios = [r.auto.efficiency / r.default.efficiency for r in compared]
    nutpie_ratios = [r.nutpie.efficiency / r.default.efficiency for r in compared]
    speedups = [r.speedup for r in results]
    figures = [median(auto_ratios), median(nutpie_ratios), median(speedups), min(speedups)]
    return format_row(
        [title, f"{len(results)} ({len(compared)})", *(f"{figure:.2f}" for figure in figures)]
    )


def compare_programs(checkout, names, seed):
    print_header(
        "Program",
        "Parameters",
        "ESS per 1,000 gradients: default",
        "auto",
        "nutpie",
        "Default, seconds",
        "ESS per second, auto / default",
        "Divergences: default / auto / nutpie",
        "Largest z: auto (default)",
    )
    results = []
    for name in names:
        results.append(measure_program(checkout, name, seed))
        print(format_result(results[-1]), flush=True)
    print("\n† Not tuned on. ‡ Against the default's draws: posteriordb has no reference.")
    print(f"- nutpie was not run on more than {MAX_DIMENSION} parameters, or was stopped.\n")
    print_header(
        "Over the default",
        "Programs (with nutpie)",
        "Median ESS per gradient: auto",
        "nutpie",
        "Median ESS per second",
        "Smallest",
    )
    groups = {
        "All": results,
        "Not tuned on": [r for r in results if r.name in HELD_OUT],
        f"nutpie's ESS is at least {MIN_CONVERGED_ESS}": [
            r for r in results if r.nutpie and r.nutpie.ess >= MIN_CONVERGED_ESS
        ],
    }
    for title, group in groups.items():
        if any(result.nutpie for result in group):
            print(format_summary(title, group), flush=True)


def compare_funnels(checkout):
    schools = load_posterior(checkout, "eight_schools-eight_schools_centered")
    programs = {
        "Centered eight schools": (schools.code, schools.data),
        "Neal's funnel": (NEALS_FUNNEL, {}),
    }
    print_header("Program", "Metric", "Seeds", "Warns", "Names the funnel", "Median divergences")
    for title, (code, data) in programs.items():
        model = ps.stan_model(model_code=code)
        for route in CONTROLS:
            warned_count, named_count, divergence_counts = 0, 0, []
            for seed in FUNNEL_SEEDS:
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always", ps.SamplingWarning)
                    fit = fit_model(model, data, route, seed)
                if caught:
                    warned_count += 1
                if any(finding.topic == "funnel" for finding in fit.diagnose().findings):
                    named_count += 1
                divergence_counts.append(fit.get_num_divergent())
            counts = [len(FUNNEL_SEEDS), warned_count, named_count, median(divergence_counts)]
            print(format_row([title, route, *counts]), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the root directory of posteriordb")
    parser.add_argument("--programs", nargs="+", default=TUNED + HELD_OUT, metavar="NAME")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--only", choices=("programs", "funnels"))
    arguments = parser.parse_args()
    if not (arguments.checkout / "posterior_database").is_dir():
        sys.exit(f"{arguments.checkout} has no directory posterior_database.")
    warnings.simplefilter("ignore")
    if arguments.only != "funnels":
        compare_programs(arguments.checkout, arguments.programs, arguments.seed)
        print()
    if arguments.only != "programs":
        compare_funnels(arguments.checkout)


if __name__ == "__main__":
    main()
