"""The routes from a Stan program to a summarized posterior, with a common interface.

Imports are deferred, because their time is part of the measurement.
"""

import re
import shutil
from pathlib import Path
from time import perf_counter

STEP_TIMING_OPTIONS = {"chains": 1, "seed": 1, "save_warmup": True}


class PystanbookRoute:
    def __init__(self, engine):
        self.engine = engine

    def import_modules(self):
        import pystanbook.api  # noqa: F401

    def build_program(self, path):
        import pystanbook

        self.model = pystanbook.stan_model(path, engine=self.engine)

    def fit_and_summarize(self, data, iter=2000, diagnose=False, **options):
        fit = self.model.sampling(data, iter=iter, seed=1, **options)
        return fit.summary(), fit.diagnose() if diagnose else None

    def time_leapfrog_step(self, data, iter):
        fit = self.model.sampling(data, iter=iter, pars="lp__", **STEP_TIMING_OPTIONS)
        return (
            fit.get_elapsed_time().to_numpy().sum()
            / fit.get_sampler_params()[0]["n_leapfrog__"].sum()
        )

    def compute_log_prob(self, values, data):
        value, gradient = self.model.log_prob(values, data)
        return [value, *gradient]


class CmdStanPyRoute:
    """CmdStanPy with ArviZ, on the CmdStan that the environment names."""

    def __init__(self, build_directory, **cpp_options):
        self.build_directory, self.cpp_options = Path(build_directory), cpp_options

    def import_modules(self):
        import cmdstanpy  # noqa: F401

    def build_program(self, path):
        import cmdstanpy

        cmdstanpy.disable_logging()
        copy = self.build_directory / Path(path).name  # it builds beside the source
        if not copy.with_suffix("").exists():
            cmdstanpy.compile_stan_file(shutil.copy(path, copy), cpp_options=self.cpp_options)
        self.model = cmdstanpy.CmdStanModel(exe_file=copy.with_suffix(""))

    def _run_sampler(self, data, iter, **options):
        counts = {"iter_warmup": iter // 2, "iter_sampling": iter // 2}
        return self.model.sample(data, show_progress=False, **counts, **options)

    def fit_and_summarize(self, data, iter=2000):
        import arviz as az

        idata = az.from_cmdstanpy(self._run_sampler(data, iter, seed=1))
        return az.summary(idata), idata.sample_stats["diverging"].sum()

    def time_leapfrog_step(self, data, iter):
        fit = self._run_sampler(
            data, iter, sig_figs=17, **STEP_TIMING_OPTIONS
        )  # so that only the builds differ
        steps = fit.draws(inc_warmup=True)[..., fit.column_names.index("n_leapfrog__")].sum()
        seconds = re.search(r" (\S+) seconds \(Total\)", Path(fit.csv_files[0]).read_text())
        return float(seconds[1]) / steps

    def compute_log_prob(self, values, data):
        return self.model.log_prob(values, data, sig_figs=17).iloc[0].tolist()


class LeanRoute(CmdStanPyRoute):
    """CmdStanPy, computing only the statistics of pystanbook's summary, directly from arrays."""

    def fit_and_summarize(self, data, iter=2000):
        import numpy as np
        from arviz_stats.base import array_stats as stats

        fit = self._run_sampler(data, iter, seed=1)
        x = np.ascontiguousarray(fit.draws().T[7:])  # (quantity, chain, draw)
        flat = x.reshape(len(x), -1)
        quantiles = np.quantile(flat, [0.025, 0.25, 0.5, 0.75, 0.975], axis=1)
        mixing = stats.ess(x, method="mean"), stats.rhat(x, method="split")
        return flat.mean(axis=1), flat.std(axis=1), quantiles, mixing, fit.divergences


class StanliRoute:
    """stanli, which interprets the program and needs no build."""

    def import_modules(self):
        pass  # there is no build time to separate from import time

    def build_program(self, path):
        self.path = str(path)

    def _load_model(self, data):
        import stanli

        return stanli.Model(stan_file=self.path, data=data)

    def fit_and_summarize(self, data, iter=2000):
        fit = self._load_model(data).sample(warmup=iter // 2, samples=iter // 2, seed=1, refresh=0)
        return fit.summary(), fit.diagnose()

    def time_leapfrog_step(self, data, iter):
        model, start = self._load_model(data), perf_counter()
        fit = model.sample(warmup=iter // 2, samples=iter // 2, refresh=0, **STEP_TIMING_OPTIONS)
        return (perf_counter() - start) / fit["n_leapfrog__"].sum()


def create_route(name, work_directory):
    match name:
        case "ours":
            return PystanbookRoute("cmdstan")
        case "ours+stanli":
            return PystanbookRoute("stanli")
        case "stanli":
            return StanliRoute()
        case "lean":
            return LeanRoute(Path(work_directory, "shipped-programs"))
        case "shipped":
            return CmdStanPyRoute(Path(work_directory, "shipped-programs"))
        case "pch":
            return CmdStanPyRoute(Path(work_directory, "pch-programs"), PRECOMPILED_HEADERS="true")
    raise ValueError(f"Unknown route name {name!r}.")
