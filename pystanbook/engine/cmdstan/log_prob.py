"""Evaluate the log density at given points, and use it to check an optimizer's result."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import gather_tuples
from pystanbook.engine.cmdstan import csv_parser
from pystanbook.engine.cmdstan.run import SIGNIFICANT_DIGITS, CmdStanRun, Job, open_run
from pystanbook.errors import DataError
from pystanbook.program.data_conversion import convert_data
from pystanbook.program.stan_program import Program
from pystanbook.settings import LogDensitySettings, ParameterValues

_TARGET_INCREASE = 0.1  # of the log density, to first order, in each trial step
_MAX_TRIAL_STEPS = 100


def compute_log_density(
    program: Program, data: ParameterValues, settings: LogDensitySettings, point: ParameterValues
) -> tuple[float, np.ndarray]:
    with open_run(program, data) as run:
        job, rows = evaluate_log_prob(run, point, settings, scale="constrained", quiet=False)
        if job.exit_status > 0 and not job.console.has_no_parameters:
            reason = run.translate_message(job.describe_failure())
            raise DataError(f"Stan refused the values or the data: {reason}")
        if len(rows) == 0:
            raise run.make_error(job)
        return float(rows[0, 0]), rows[0, 1:]


def evaluate_log_prob(
    run: CmdStanRun,
    values: Mapping[str, Any],
    settings: LogDensitySettings,
    *,
    scale: Literal["constrained", "unconstrained"],
    quiet: bool,
) -> tuple[Job, np.ndarray]:
    """Return the job, and a row [value, *gradient] per point up to the first rejected one."""
    job = run.create_job("log_prob", quiet=quiet)
    csv_path = job.directory / "density.csv"
    arguments = [
        *(f"{scale}_params={run.write_json('points', values)}", f"jacobian={settings.jacobian:d}"),
        *("data", f"file={run.data_file}"),
        *("random", f"seed={settings.seed}"),
        *("output", f"file={csv_path}", f"sig_figs={SIGNIFICANT_DIGITS}"),
    ]
    job.exit_status = run.run_worker_job(
        "log_prob", lambda _, line: job.console.parse_line(line), arguments=arguments
    )
    job.console.flush_pending_lines()
    rows = csv_parser.read_rows(csv_path) if csv_path.exists() else np.empty((0, 1))
    return job, rows


def get_first_point(run: CmdStanRun, draws: Draws) -> dict[str, Any]:
    """Return the parameter values of the first draw, converted for Stan."""
    point = gather_tuples({name: values[0, 0, ...] for name, values in draws.variables.items()})
    return convert_data(point, run.program.blocks["parameters"], "the fit")


def has_ascent_direction(run: CmdStanRun, mode: Draws, settings: LogDensitySettings) -> bool:
    """Return whether a step in one parameter clearly raises the log density above the `mode`'s.

    Stan's optimizers also report convergence where their steps merely become tiny, as in the neck
    of a funnel. Each trial step is inversely proportional to its gradient, so it suits any scale.
    """

    def evaluate_points(points: np.ndarray) -> np.ndarray:
        values = {"params_r": points}
        _, rows = evaluate_log_prob(run, values, settings, scale="unconstrained", quiet=True)
        return rows

    origin = _unconstrain_mode(run, mode, settings.seed)
    if origin is None:
        return False
    origin_rows = evaluate_points(origin)
    if len(origin_rows) == 0:
        return False
    mode_density, gradient = origin_rows[0, 0], origin_rows[0, 1:]
    steep_axes = np.flatnonzero(abs(gradient) * np.maximum(abs(origin), 1) > _TARGET_INCREASE)
    if steep_axes.size == 0:
        return False
    trial_axes = steep_axes[np.argsort(-abs(gradient[steep_axes]))][:_MAX_TRIAL_STEPS]
    points = np.tile(origin, (1 + len(trial_axes), 1))
    points[range(1, len(points)), trial_axes] += _TARGET_INCREASE / gradient[trial_axes]
    # CmdStan stores a 2-D params_r in column-major order, and before 2.39 reads it back as if it
    # were row-major. The first point is the mode, whose known density shows which order is right.
    for reordered_points in (points, points.reshape(points.shape[::-1]).T):
        densities = evaluate_points(reordered_points)[:, 0]
        if len(densities) and np.isclose(densities[0], mode_density, rtol=1e-10, atol=1e-10):
            return bool((densities > mode_density + _TARGET_INCREASE / 2).any())
    return False


def _unconstrain_mode(run: CmdStanRun, mode: Draws, seed: int) -> np.ndarray | None:
    """Return `mode` on the unconstrained scale, or None if it is on a bound or unreadable.

    CmdStan writes that scale only to the sampler's diagnostic file, so this runs one iteration
    with a negligible step size.
    """
    try:
        inits = run.write_json("mode", get_first_point(run, mode))
    except DataError:
        return None
    options = {
        "chains": 1,
        "seed": seed,
        "inits": inits,
        "iter_warmup": 0,
        "iter_sampling": 1,
        "adapt_engaged": False,
        "step_size": 1e-300,
        "max_treedepth": 1,
        "save_diagnostics": True,
    }
    job = run.call_method("sample", options, quiet=True)
    if not job.diagnostic_path:
        return None
    _, header = csv_parser.read_header(job.diagnostic_path)
    state_columns = [index for index, name in enumerate(header) if not name.endswith("__")]
    position_columns = state_columns[: len(state_columns) // 3]  # momenta and gradients follow
    return csv_parser.read_rows(job.diagnostic_path)[0, position_columns]
