"""The measurements. Each job runs in a new process and prints its results as JSON."""

import json
import re
import sys
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from bench.cases import PROGRAM_DIRECTORY, simulate_data, simulate_wide_data
from bench.routes import create_route
from bench.timing import measure_interleaved, time_call


def read_peak_memory_mb(process="self"):
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def prepare_route(name, work_directory, program):
    route = create_route(name, work_directory)
    route.build_program(PROGRAM_DIRECTORY / f"{program}.stan")
    return route


def run_end_to_end(work_directory, name, program, iter=2000):
    """Build if needed, sample and summarize. The caller times the entire process."""
    route = create_route(name, work_directory)
    route.import_modules()
    build_seconds = time_call(route.build_program, PROGRAM_DIRECTORY / f"{program}.stan")
    route.fit_and_summarize(simulate_data(program), iter)
    return {"build": build_seconds}


def measure_large_build(work_directory, name, kind, count):
    """Time the build of a program with `count` named variables."""
    if kind == "generated vectors":
        lines = "".join(f"vector[2] v{i} = x;\n" for i in range(count))
        text = "parameters { vector[2] x; } model { x ~ normal(0, 1); } generated quantities {"
    else:
        lines = "".join(f"p{i} ~ normal({i % 7}, 1);\n" for i in range(count))
        text = f"parameters {{ {''.join(f'real<lower=0> p{i}; ' for i in range(count))} }} model {{"
    path = Path(work_directory, f"long_{kind[0]}{count}.stan")
    path.write_text(f"{text}\n{lines}}}")
    return {"build": time_call(create_route(name, work_directory).build_program, path)}


def measure_interpreted(work_directory, program, repeats):
    """Time stanli in a running process. A new comment defeats its cache on each call."""
    text, data = (PROGRAM_DIRECTORY / f"{program}.stan").read_text(), simulate_data(program)

    def time_route(name):
        path = Path(work_directory, "new.stan")
        path.write_text(f"// {perf_counter()}\n{text}")
        route = create_route(name, work_directory)
        return time_call(lambda: (route.build_program(path), route.fit_and_summarize(data)))

    for name in ("ours+stanli", "stanli"):
        prepare_route(name, work_directory, "scalar").fit_and_summarize(
            {"Y": 9}, 100
        )  # triggers all imports
    return measure_interleaved(
        {name: partial(time_route, name) for name in ("ours+stanli", "stanli")}, repeats
    )


def measure_comment_edit(work_directory):
    import pystanbook

    text = (PROGRAM_DIRECTORY / "multilevel.stan").read_text()
    pystanbook.stan_model(model_code=text)
    return {"seconds": time_call(pystanbook.stan_model, model_code=f"// edited\n{text}")}


def measure_leapfrog_steps(work_directory, program, repeats):
    """Return seconds per leapfrog step, and the largest relative error in log_prob or gradient."""
    routes = {
        name: prepare_route(name, work_directory, program) for name in ("ours", "shipped", "stanli")
    }
    data, pystanbook_route = simulate_data(program), routes["ours"]
    iter = 10_000 if program == "scalar" else 100
    timers = {
        name: lambda route=route: route.time_leapfrog_step(data, iter)
        for name, route in routes.items()
    }
    fit, differences = pystanbook_route.model.sampling(data, chains=1, iter=100, seed=1), []
    for draw in range(0, 50, 10):
        point = {
            k: fit[k][draw].tolist() for k in pystanbook_route.model.program.blocks["parameters"]
        }
        first, second = (
            np.array(routes[name].compute_log_prob(point, data)) for name in ("ours", "shipped")
        )
        differences.append((abs(first - second) / np.maximum(abs(second), 1)).max())
    # Machine speed drifts by more than the routes differ, so use ratios within each round.
    rounds = np.array([[timer() for timer in timers.values()] for _ in range(5 * repeats)])
    seconds = np.median(rounds[:, 0]) * np.median(rounds / rounds[:, :1], axis=0)
    return dict(zip(timers, seconds, strict=True)) | {"max_difference": max(differences)}


def measure_warm_process(work_directory, repeats):
    """Time the chapter's beta-binomial in a running process."""
    names = ("ours", "shipped", "ours+stanli", "stanli")
    routes = {name: prepare_route(name, work_directory, "scalar") for name in names}
    timers = {
        k: lambda route=route: time_call(route.fit_and_summarize, {"Y": 9}, 10_000)
        for k, route in routes.items()
    }
    measure_interleaved(timers, 1)
    return measure_interleaved(timers, 3 * repeats)


def measure_wide_output(work_directory, name, size, **options):
    route = prepare_route(name, work_directory, "wide")
    route.fit_and_summarize(
        simulate_wide_data(5), **options
    )  # so that imports are measured separately
    import_mb = read_peak_memory_mb()
    seconds = time_call(route.fit_and_summarize, simulate_wide_data(size // 2), **options)
    import psutil

    worker_mb = sum(read_peak_memory_mb(child.pid) for child in psutil.Process().children())
    return {
        "seconds": seconds,
        "above imports": read_peak_memory_mb() - import_mb,
        "worker": worker_mb or "",
    }


def measure_features(work_directory, rows):
    from bench.features import time_features

    time_features(50)  # triggers all imports
    return {"seconds": time_features(rows)}


def measure_regression_scale(work_directory, formula, family, rows, groups):
    import pystanbook
    from bench.features import simulate_grouped_data

    fit = partial(pystanbook.stan_glmer, formula, family=family, seed=1)
    fit(simulate_grouped_data(100, 10), iter=20)  # the build
    data, start = simulate_grouped_data(rows, groups), perf_counter()
    result = fit(data)
    return {
        "seconds": perf_counter() - start,
        "ess": float(pystanbook.ess_bulk(result).min()),
        "divergences": int(result.get_num_divergent()),
    }


def measure_threads(work_directory, repeats):
    """Time one chain of a program with reduce_sum, on one thread and on two."""
    model, rng, rows = (
        prepare_route("ours", work_directory, "threaded").model,
        np.random.default_rng(1),
        {},
    )
    for n in (1000, 10_000):
        X = rng.normal(size=(n, 5))
        data = {"N": n, "K": 5, "X": X, "y": rng.poisson(np.exp(X.sum(axis=1) / 4))}
        run = partial(time_call, model.sampling, data, chains=1, iter=600, seed=1)
        run(threads_per_chain=2, iter=2)  # the second build
        rows[n] = measure_interleaved(
            {k: partial(run, threads_per_chain=k) for k in (2, 1)}, repeats
        )
    return rows


def measure_grid(work_directory, repeats):
    from pystanbook import grid_posterior

    mu, sigma = np.linspace(-2, 2, 4000), np.linspace(0.3, 3, 2500)

    def compute_log_likelihood(mu, sigma):
        return -50 * np.log(sigma) - 25 * (1 + mu**2) / sigma**2

    def compute_log_prior(mu, sigma):
        return -(mu**2) / 200 - sigma

    def run_pystanbook():
        terms = {"log_prior": compute_log_prior, "log_likelihood": compute_log_likelihood}
        grid_posterior({"mu": mu, "sigma": sigma}, **terms).sample(10_000, seed=1)

    def run_numpy():
        log_posterior = compute_log_prior(mu[:, None], sigma) + compute_log_likelihood(
            mu[:, None], sigma
        )
        mass = np.exp(log_posterior - log_posterior.max())
        np.random.default_rng(1).choice(mass.size, 10_000, p=(mass / mass.sum()).ravel())

    return measure_interleaved(
        {"ours": lambda: time_call(run_pystanbook), "numpy": lambda: time_call(run_numpy)}, repeats
    )


def measure_plots(work_directory, repeats):
    from bench.plots import time_plots

    return time_plots(repeats)


JOBS = {
    "end_to_end": run_end_to_end,
    "large_build": measure_large_build,
    "interpreted": measure_interpreted,
    "comment_edit": measure_comment_edit,
    "steps": measure_leapfrog_steps,
    "warm": measure_warm_process,
    "wide": measure_wide_output,
    "features": measure_features,
    "scale": measure_regression_scale,
    "threads": measure_threads,
    "grid": measure_grid,
    "plots": measure_plots,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = JOBS[sys.argv[1]](**json.loads(sys.argv[2]))
    print(json.dumps(results | {"peak MB": read_peak_memory_mb()}))
