"""The seed and the initial values of a run."""

from dataclasses import replace
from typing import Any

import numpy as np

from pystanbook._util.validation import validate_boolean
from pystanbook.draws.labels import gather_tuples
from pystanbook.draws.selection import Selection
from pystanbook.engine import get_engine
from pystanbook.program.data_conversion import convert_init
from pystanbook.program.stan_program import Program, make_no_parameters_error
from pystanbook.settings import (
    Defaults,
    Init,
    PathfinderSettings,
    SamplingSettings,
    check_init,
    check_seed,
)

_PATHS_FOR_INIT = 16  # one that finds the main mode is enough, and each is cheap


def build_initialization_settings(
    program: Program, seed: int | None, init: Init, init_r: float, chains: list[int], verbose: bool
) -> dict[str, Any]:
    """Return the validated fields that the settings of every iterative method have."""
    values, radius = check_init(init, init_r, chains)
    if values is not None:
        values = [convert_init(chain_values, program) for chain_values in values]
    return {
        "seed": check_seed(seed),
        "init": values,
        "init_r": radius,
        "verbose": validate_boolean("verbose", verbose),
    }


def initialize_with_pathfinder(
    program: Program, data: dict[str, Any], settings: SamplingSettings
) -> SamplingSettings:
    """Set ``init`` to one distinct Pathfinder draw per chain; draws repeat if there are too few."""
    if not program.blocks["parameters"]:
        raise make_no_parameters_error(program)
    chain_count = len(settings.chain_ids)
    pathfinder_settings = PathfinderSettings(
        seed=settings.seed,
        init_r=settings.init_r,
        verbose=settings.verbose,
        draws=25 * chain_count,
        num_paths=_PATHS_FOR_INIT,
        selection=Selection(list(program.blocks["parameters"])),
    )
    variables = (
        get_engine(program.engine)
        .run_pathfinder(program, data, pathfinder_settings)
        .draws.variables
    )
    distinct = np.sort(np.unique(variables["lp__"], return_index=True)[1])
    points = [
        {k: v[0, i, ...] for k, v in variables.items()} for i in np.resize(distinct, chain_count)
    ]
    initial_values = [convert_init(gather_tuples(point), program) for point in points]
    return replace(settings, init=initial_values, init_r=Defaults.init_r)
