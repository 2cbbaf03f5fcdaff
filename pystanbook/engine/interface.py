"""The interface of an inference engine, and the table of its implementations.

A `Program` names its engine. Code above this package never branches on that name.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Final, Protocol

import numpy as np

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.validation import validate_choice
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


class Engine(Protocol):
    """Runs Stan's methods: program + data + settings -> output.

    `data` is the result of `convert_data`. An engine raises a PystanbookError for any method,
    program or setting that it does not support.
    """

    decorrelating_metric: str  # the best value of control["metric"] for a correlated posterior

    def start(self) -> None:
        """Install missing dependencies, and begin the slow initialization of the first run."""

    def describe_toolchain(self) -> str:
        """Return a phrase that names the software in use, to follow "Using"."""

    def prepare(self, program: Program, *, share: bool = False) -> None:
        """Do the one-time work for `program`, such as its build, ahead of its first run.

        With `share`, the result also serves the other users of PYSTANBOOK_TOOLS.
        """

    def check_rejections_reported(self) -> None:
        """Raise SettingsError if this engine does not fill in `RunOutput.rejections`."""

    def sample(
        self, program: Program, data: ParameterValues, settings: SamplingSettings
    ) -> RunOutput:
        """Return the chains that finished; without ``stepsize__`` if all parameters are empty."""

    def optimize(
        self, program: Program, data: ParameterValues, settings: OptimizationSettings
    ) -> OptimizationOutput:
        """Return the mode, which has `problems` if the optimizer did not converge.

        Laplace draws have the sampler columns of `run_variational`.
        """

    def run_variational(
        self, program: Program, data: ParameterValues, settings: VariationalSettings
    ) -> RunOutput:
        """Return one chain, whose sampler columns are ``log_p__`` and ``log_g__``."""

    def run_pathfinder(
        self, program: Program, data: ParameterValues, settings: PathfinderSettings
    ) -> RunOutput:
        """Return one chain. If it was resampled, `problems` reports a Pareto k above 0.7."""

    def generate_quantities(
        self,
        program: Program,
        data: ParameterValues,
        settings: GeneratedQuantitiesSettings,
        fitted_draws: Draws,
    ) -> RunOutput:
        """Return the generated quantities for `fitted_draws`, which hold every parameter."""

    def compute_log_density(
        self,
        program: Program,
        data: ParameterValues,
        settings: LogDensitySettings,
        point: ParameterValues,
    ) -> tuple[float, np.ndarray]:
        """Return the value at the constrained `point`, and the unconstrained gradient."""


def _load_cmdstan_engine() -> Engine:
    from pystanbook.engine.cmdstan.adapter import CmdStanEngine

    return CmdStanEngine()


def _load_stanli_engine() -> Engine:
    from pystanbook.engine.stanli import StanliEngine

    return StanliEngine()


_ENGINE_LOADERS: dict[str, Callable[[], Engine]] = {
    "cmdstan": _load_cmdstan_engine,
    "stanli": _load_stanli_engine,
}
ENGINE_NAMES: Final = tuple(_ENGINE_LOADERS)
DEFAULT_ENGINE_NAME: Final = "cmdstan"


def get_engine(name: str) -> Engine:
    """Return the engine called `name`, one of `ENGINE_NAMES`, importing it on first use."""
    with WARNING_FILTERS_LOCK:
        return _ENGINE_LOADERS[name]()


def resolve_engine_name(name: str | None) -> str:
    """Validate and return `name`, or else PYSTANBOOK_ENGINE, or else the default."""
    if name is not None:
        return validate_choice("engine", name, ENGINE_NAMES)
    environment_name = os.environ.get("PYSTANBOOK_ENGINE") or DEFAULT_ENGINE_NAME
    return validate_choice("PYSTANBOOK_ENGINE", environment_name, ENGINE_NAMES)


def identify_engine(software: Mapping[str, str]) -> str:
    """Return the name of the engine that reported the versions `RunOutput.software`.

    Every engine but the default reports a version under its own name.

    >>> identify_engine({"stanli": "0.24.0"}), identify_engine({"stan": "2.39.0"})
    ('stanli', 'cmdstan')
    """
    return next((name for name in ENGINE_NAMES if name in software), DEFAULT_ENGINE_NAME)


def read_csv(paths: list[Path]) -> tuple[str, SamplingSettings | VariationalSettings, RunOutput]:
    """Return the model name, settings and output of Stan CSV files, one per chain."""
    with WARNING_FILTERS_LOCK:  # deferred, since it imports pandas
        from pystanbook.engine.cmdstan import csv_import
    return csv_import.read_csv(paths)
