"""Time pystanbook beside its peers, and print Markdown tables. Needs Linux.

The peers are CmdStanPy with ArviZ on conda-forge's CmdStan as shipped ("shipped"), the same
with a precompiled header ("pch"), stanli, rstanarm and Bambi. See docs/performance.md.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from bench import regressions
from bench.cases import HELD_OUT, PROGRAM_DIRECTORY, TUNED
from bench.tables import format_cell, print_comparison, print_table
from bench.timing import measure_interleaved, time_call

from pystanbook.toolchain.conda_packages import CMDSTAN_VERSION
from pystanbook.toolchain.worker import client as worker

ROUTES = ["ours", "shipped", "pch", "ours+stanli", "stanli"]


class Benchmark:
    def __init__(self, work_directory, programs, repeats):
        self.work_directory, self.programs, self.repeats = work_directory, programs, repeats
        os.environ.pop("CMDSTAN", None)
        os.environ.update(
            PYSTANBOOK_CACHE=str(work_directory / "ours"),
            MPLBACKEND="agg",
            PYTHONPATH=str(Path(__file__).parent),
        )

    def get_environment(self, route):
        if route not in ("shipped", "pch", "lean"):
            return os.environ
        tools = self.work_directory / route.replace("lean", "shipped") / "bin"
        compiler = next(tools.glob("*-conda-linux-gnu-c++")).name  # as conda's activation sets it
        return os.environ | {
            "CMDSTAN": str(tools / "cmdstan"),
            "CXX": compiler,
            "PATH": f"{tools}:{os.environ['PATH']}",
        }

    def run_python(self, *arguments, route="ours"):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, env=self.get_environment(route), text=True)

    def run_job(self, job, **arguments):
        """Return the job's results, with the seconds of its entire process under "process"."""
        text, results = json.dumps(arguments | {"work_directory": str(self.work_directory)}), {}

        def run_process():
            stdout = self.run_python("-m", "bench.jobs", job, text, route=arguments.get("name"))
            results.update(json.loads(stdout.splitlines()[-1]))

        return {"process": time_call(run_process)} | results

    def install_conda_packages(self, prefix_name, *packages):
        with tempfile.TemporaryDirectory(dir=self.work_directory) as scratch:
            specs = {
                "with_dependencies": packages,
                "without_dependencies": [],
                "channel": "conda-forge",
            }
            worker.run_job(
                "install",
                Path(scratch),
                reuse_worker=False,
                prefix=str(self.work_directory / prefix_name),
                **specs,
            )

    def install_toolchains(self):
        if not (self.work_directory / "ours").exists():
            print_table(
                ["One-time setup", "Seconds"],
                [["ours", time_call(self.run_python, "-m", "pystanbook", "setup")]],
            )
        for route in ("shipped", "pch"):
            if not (self.work_directory / f"{route}-programs").exists():
                if not (self.work_directory / route).exists():
                    self.install_conda_packages(route, f"cmdstan={CMDSTAN_VERSION}")
                (self.work_directory / f"{route}-programs").mkdir()
                self.run_job("end_to_end", name=route, program="scalar")  # makes the header, if any

    def report_new_programs(self):
        shutil.rmtree(self.work_directory / "ours" / "programs", ignore_errors=True)
        for file in self.work_directory.glob("*-programs/*"):
            file.unlink()
        results = {
            program: {
                route: self.run_job("end_to_end", name=route, program=program) for route in ROUTES
            }
            for program in self.programs
        }
        for title, key, routes in [
            ("Build, s", "build", ROUTES[:3]),
            ("New program to summary, s", "process", ROUTES[:3]),
            ("New program to summary, s", "process", ["ours+stanli", "shipped", "stanli"]),
        ]:
            print_comparison(
                title,
                {
                    program: {route: by_route[route][key] for route in routes}
                    for program, by_route in results.items()
                },
                with_mean=True,
            )
        print_table(
            ["Comment edit", "Seconds"], [["ours", self.run_job("comment_edit")["seconds"]]]
        )

    def report_large_builds(self):
        rows = {
            f"{count} {kind}": {
                name: self.run_job("large_build", name=name, kind=kind, count=count)["build"]
                for name in ("ours", "shipped")
            }
            for kind in ("generated vectors", "parameters")
            for count in (100, 500)
        }
        print_comparison("Build, s", rows)

    def report_interpreted(self):
        results = {
            program: self.run_job(
                "interpreted", program=program, repeats=1 if program == "wide" else 3
            )
            for program in self.programs
        }
        rows = {
            program: {route: by_route[route] for route in ROUTES[3:]}
            for program, by_route in results.items()
        }
        print_comparison("In a running process, s", rows, with_mean=True)

    def report_leapfrog_steps(self):
        results = {
            program: self.run_job("steps", program=program, repeats=self.repeats)
            for program in self.programs
        }
        routes = ("ours", "shipped", "stanli")
        print_comparison(
            "Leapfrog step, µs",
            {
                program: {route: 1e6 * by_route[route] for route in routes}
                for program, by_route in results.items()
            },
            with_mean=True,
        )
        max_difference = max(by_route["max_difference"] for by_route in results.values())
        print(f"Largest difference in log density or gradient: {max_difference:.0e}\n")

    def report_small_model(self):
        routes, data = (
            ("ours", "shipped", "ours+stanli", "stanli"),
            self.work_directory / "data.json",
        )
        data.write_text('{"Y": 9}')
        warm_seconds = self.run_job("warm", repeats=self.repeats)
        job = {"program": "scalar", "iter": 10_000}
        timers = {
            route: lambda route=route: self.run_job("end_to_end", name=route, **job)["process"]
            for route in routes
        }
        run_arguments = [
            "-m",
            "pystanbook",
            "run",
            PROGRAM_DIRECTORY / "scalar.stan",
            "--data",
            data,
            "--iter",
            10_000,
        ]
        timers["command"] = lambda: time_call(self.run_python, *run_arguments)
        timers["on stanli"] = lambda: time_call(
            self.run_python, *run_arguments, "--engine", "stanli"
        )
        process_seconds = measure_interleaved(timers, self.repeats)
        command = {
            "ours": process_seconds.pop("command"),
            "ours+stanli": process_seconds.pop("on stanli"),
        }
        rows = {
            "in a running process": {route: warm_seconds[route] for route in routes},
            "as a new process": process_seconds,
            "in a new notebook kernel": measure_interleaved(
                {route: lambda route=route: self.time_notebook(route, job) for route in routes},
                self.repeats,
            ),
            "`pystanbook run`, with `diagnose()`": process_seconds | command,
        }
        print_comparison("Beta-binomial, built, s", rows)

    def time_notebook(self, route, job):
        import nbclient
        import nbformat.v4 as nb

        call = f"run_end_to_end({str(self.work_directory)!r}, {route!r}, **{job})"
        cell = f"from bench.jobs import run_end_to_end; {call}"
        client = nbclient.NotebookClient(
            nb.new_notebook(cells=[nb.new_code_cell(cell)]), log_level="ERROR"
        )
        return time_call(client.execute, stderr=subprocess.DEVNULL)

    def report_wide_output(self):
        rows = []
        variants = [
            ("ours", {}),
            ("ours", {"diagnose": True}),
            ("ours", {"pars": ["a", "b", "sigma"]}),
            ("ours+stanli", {}),
            ("shipped", {}),
            ("lean", {}),
        ]
        for size in (3000, 30_000):
            for route, options in variants:
                results = self.run_job("wide", name=route, size=size, **options)
                name = " with ".join([route, *(f"`{option}`" for option in options)])
                rows.append(
                    [
                        f"{size:,} ({size * 4000 * 8 / 1e6:.0f} MB)",
                        name,
                        results["seconds"],
                        results["peak MB"],
                        results["above imports"],
                        results["worker"],
                    ]
                )
        print_table(
            [
                "Quantities (size of draws)",
                "Route",
                "Seconds",
                "Peak MB",
                "Above imports",
                "Worker",
            ],
            rows,
        )

    def report_features(self):
        small, large = (self.run_job("features", rows=rows)["seconds"] for rows in (500, 5000))
        rows = [
            [name, *(cell for size in (small, large) for cell in [*size[name], ""][:2])]
            for name in small
        ]
        print_table(["Seconds", "500 rows", "ArviZ", "5,000 rows", "ArviZ"], rows)

    def report_regression_scale(self):
        rows = []
        for formula, family, sizes in [
            ("y ~ x + (1 | g)", "gaussian", (10**4, 10**5, 10**6)),
            ("won ~ x + (1 | g)", "binomial", (10**3, 10**4, 10**5)),
            ("events ~ x + (1 | g)", "poisson", (10**4,)),
            ("count ~ x + (1 | g)", "neg_binomial_2", (10**4,)),
        ]:
            for size in sizes:
                arguments = {
                    "formula": formula,
                    "family": family,
                    "rows": size,
                    "groups": size // 100,
                }
                results = self.run_job("scale", **arguments)
                keys = ("seconds", "ess", "divergences", "peak MB")
                rows.append([family, size, size // 100, *(results[key] for key in keys)])
        header = ["Seconds", "Smallest bulk ESS", "Divergences", "Peak MB"]
        print_table(["Family", "Rows", "Groups", *header], rows)

    def report_first_regressions(self):
        """Time a new process's one fit, with empty caches of compiled code and again with full."""
        rows, routes = {}, ["ours", "rstanarm", "Bambi"]
        for name in ("linear", "logistic_intercepts"):
            commands = {route: self.prepare_regression_command(name, route) for route in routes}
            with tempfile.TemporaryDirectory(dir=self.work_directory) as scratch:
                Path(scratch, "tools").symlink_to(self.work_directory / "ours" / "tools")
                environment = os.environ | {
                    "PYSTANBOOK_CACHE": scratch,
                    "PYTENSOR_FLAGS": f"base_compiledir={scratch}/pytensor",
                    "NUMBA_CACHE_DIR": f"{scratch}/numba",
                }
                options = {"env": environment, "capture_output": True, "check": True}
                for state in ("first use", "built"):
                    rows[f"{name}, {state}"] = {
                        route: time_call(subprocess.run, [*command, "0"], **options)
                        for route, command in commands.items()
                    }
        print_comparison("From a new process to a fit and its ESS, s", rows)

    def report_regressions(self):
        self.compare_regressions(
            regressions.TUNED | regressions.HELD_OUT, ["ours", "rstanarm", "Bambi"]
        )

    def report_families(self):
        self.compare_regressions(regressions.OTHER_FAMILIES, ["ours", "rstanarm"])

    def compare_regressions(self, names, routes):
        rates, rows = {}, []
        for name in names:
            rates[name], row = {}, [name]
            for route in routes:
                command = [*self.prepare_regression_command(name, route), "1"]
                stdout = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
                seconds, ess, divergences = np.array(json.loads(stdout.splitlines()[-1])[1:]).T
                rates[name][route] = np.median(ess / seconds)
                row.append(f"{format_cell(np.median(seconds))} s, {divergences.sum():.0f}")
            rows.append(row)
        print_comparison("Smallest bulk ESS per second", rates, with_mean=True, is_rate=True)
        print_table(["Seconds, and divergences", *routes], rows)

    def prepare_regression_command(self, name, route):
        """Return the command that times one model. A peer is installed at its first use."""
        if route == "ours":
            return [sys.executable, "-m", "bench.regressions", "ours", name]
        if route == "Bambi":
            python = self.work_directory / "bambi/bin/python"
            if not python.exists():
                self.run_python("-m", "venv", self.work_directory / "bambi")
                subprocess.check_call([python, "-m", "pip", "install", "-q", "bambi", "nutpie"])
            return [python, "-m", "bench.regressions", "bambi", name]
        rscript = self.work_directory / "r/bin/Rscript"
        if not rscript.exists():
            self.install_conda_packages("r", "r-rstanarm", "r-posterior")
        file = self.work_directory / "regression.csv"
        regressions.simulate_data(name).to_csv(file, index=False)
        formula, family, *_ = regressions.MODELS[name]
        is_horseshoe = regressions.has_horseshoe_prior(name)
        prior = "hs()" if is_horseshoe else "normal(0, 2.5, autoscale = TRUE)"
        return [rscript, PROGRAM_DIRECTORY.parent / "rstanarm.R", file, formula, family, prior]

    def report_threads(self):
        results = self.run_job("threads", repeats=self.repeats)
        rows = {
            f"{int(n):,} rows": {"ours": row["2"], "one thread": row["1"]}
            for n, row in results.items()
            if isinstance(row, dict)
        }
        print_comparison("One chain on two threads, s", rows)

    def report_grid(self):
        results = self.run_job("grid", repeats=self.repeats)
        print_comparison(
            "Grid, s",
            {
                "10 million cells, 10,000 draws": {
                    route: results[route] for route in ("ours", "numpy")
                }
            },
        )

    def report_plots(self):
        results = self.run_job("plots", repeats=self.repeats)
        print_comparison(
            "Plot, s", {f"`{name}`": row for name, row in results.items() if isinstance(row, dict)}
        )


PARTS = {
    "new": Benchmark.report_new_programs,
    "long": Benchmark.report_large_builds,
    "interpreted": Benchmark.report_interpreted,
    "steps": Benchmark.report_leapfrog_steps,
    "small": Benchmark.report_small_model,
    "wide": Benchmark.report_wide_output,
    "first": Benchmark.report_first_regressions,
    "regression": Benchmark.report_regressions,
    "families": Benchmark.report_families,
    "scale": Benchmark.report_regression_scale,
    "features": Benchmark.report_features,
    "threads": Benchmark.report_threads,
    "grid": Benchmark.report_grid,
    "plots": Benchmark.report_plots,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work_directory",
        metavar="DIR",
        type=Path,
        help="a directory for 5 GB of toolchains; no spaces in its path",
    )
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=list(PARTS), help="the first run needs new"
    )
    parser.add_argument("--programs", nargs="+", choices=TUNED + HELD_OUT, default=TUNED + HELD_OUT)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    args.work_directory.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(args.work_directory.resolve(), args.programs, args.repeats)
    benchmark.install_toolchains()
    for part in args.only:
        PARTS[part](benchmark)
