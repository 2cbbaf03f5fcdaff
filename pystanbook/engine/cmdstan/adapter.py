"""The `Engine` interface, implemented by CmdStan.

The modules that run Stan's methods import pandas. Their imports are deferred, so that `start`
can launch the worker first and the two processes import their libraries concurrently.
"""

import numpy as np

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook.draws.containers import Draws, OptimizationOutput, RunOutput
from pystanbook.program.stan_program import Program
from pystanbook.settings import (
    GeneratedQuantitiesSettings,
    LogDensitySettings,
    OptimizationSettings,
    ParameterValues,
    PathfinderSettings,
    SamplingSettings,
    VariationalSettings,
)
from pystanbook.toolchain.build import share_executable
from pystanbook.toolchain.discovery import ensure_toolchain
from pystanbook.toolchain.worker import client


class CmdStanEngine:
    """Builds a program with CmdStan, and runs it through CmdStanPy in the worker."""

    decorrelating_metric = "auto"

    def start(self) -> None:
        client.start_idle_worker()
        ensure_toolchain()

    def describe_toolchain(self) -> str:
        return str(ensure_toolchain())

    def prepare(self, program: Program, *, share: bool = False) -> None:
        with WARNING_FILTERS_LOCK:
            from pystanbook.engine.cmdstan.run import open_run
        with open_run(program, {}) as run:  # builds the executable on a cache miss
            if share:
                share_executable(run.executable)

    def check_rejections_reported(self) -> None:
        """CmdStan reports every rejection, so this never raises."""

    def sample(
        self, program: Program, data: ParameterValues, settings: SamplingSettings
    ) -> RunOutput:
        with WARNING_FILTERS_LOCK:
            from pystanbook.engine.cmdstan import sampling
        return sampling.sample(program, data, settings)

    def optimize(
        self, program: Program, data: ParameterValues, settings: OptimizationSettings
    ) -> OptimizationOutput:
        with WARNING_FILTERS_LOCK:
            from pystanbook.engine.cmdstan import optimization
        return optimization.optimize(program, data, settings)

    def run_variational(
        self, program: Program, data: ParameterValues, settings: VariationalSettings
    ) -> RunOutput:
        with WARNING_FILTERS_LOCK:
            from pystanbook.engine.cmdstan import approximation
        return approximation.run_variational(program, data, settings)

    def run_pathfinder(
        self, program: Program, data: ParameterValues, settings: PathfinderSettings
    ) -> RunOutput:
        with WARNING_FILTERS_LOCK:
            from pystanbook.engine.cmdstan import approximation
        return approximation.run_pathfinder(program, data, settings)

    def generate_quantities(
        self,
        program: Program,
        data: ParameterValues,
        settings: GeneratedQuantitiesSettings,
        fitted_draws: Draws,
    ) -> RunOutput:
        with WARNING_FILTERS_LOCK:
            from pystanbook.engine.cmdstan import generated_quantities
        return generated_quantities.generate_quantities(program, data, settings, fitted_draws)

    def compute_log_density(
        self,
        program: Program,
        data: ParameterValues,
        settings: LogDensitySettings,
        point: ParameterValues,
    ) -> tuple[float, np.ndarray]:
        with WARNING_FILTERS_LOCK:
            from pystanbook.engine.cmdstan import log_prob
        return log_prob.compute_log_density(program, data, settings, point)
