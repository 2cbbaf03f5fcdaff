"""Run the generated quantities block on the draws of an existing fit."""

import numpy as np

from pystanbook.draws.containers import Draws, RunOutput
from pystanbook.draws.selection import Selection
from pystanbook.engine import column_layout
from pystanbook.engine.cmdstan import log_prob
from pystanbook.engine.cmdstan.output_reader import OutputReader, read_software_versions
from pystanbook.engine.cmdstan.run import SIGNIFICANT_DIGITS, CmdStanRun, open_run
from pystanbook.engine.cmdstan.tuples import UnreadableTupleError
from pystanbook.errors import DataError, SamplingError
from pystanbook.program.stan_program import Program
from pystanbook.settings import GeneratedQuantitiesSettings, LogDensitySettings, ParameterValues
from pystanbook.toolchain import cache


def generate_quantities(
    program: Program,
    data: ParameterValues,
    settings: GeneratedQuantitiesSettings,
    fitted_draws: Draws,
) -> RunOutput:
    chain_count, draws_per_chain = fitted_draws.shape
    with open_run(program, data) as run:
        _check_parameter_sizes(run, fitted_draws, settings.seed)
        # One file for all chains, since CmdStan would give separate files the same random numbers.
        options = {"previous_fit": _write_parameters(run, fitted_draws), "seed": settings.seed}
        job = run.call_method("generate_quantities", options)
        if not job.csv_path:
            raise run.make_error(job)
        reader = OutputReader(run, program.blocks["generated quantities"], Selection())
        try:
            draws, _ = reader.read_draws({1: job.csv_path}, chain_count * draws_per_chain)
        except DataError:
            reason = run.translate_message(job.console.failure_reason or job.describe_failure())
            raise SamplingError(f"Generated quantities failed: {reason}") from None
        variables = {
            name: values.reshape(chain_count, draws_per_chain, *values.shape[2:])
            for name, values in draws.variables.items()
        }
        return RunOutput(
            Draws(variables, {}, fitted_draws.chain_ids),
            problems=run.describe_failed_draws([job]),
            software=read_software_versions(job.csv_path),
        )


def _check_parameter_sizes(run: CmdStanRun, fitted_draws: Draws, seed: int) -> None:
    """Have CmdStan read one draw from JSON, since it ignores surplus columns in a CSV file."""
    point = log_prob.get_first_point(run, fitted_draws)
    try:
        job, _ = log_prob.evaluate_log_prob(
            run, point, LogDensitySettings(seed=seed), scale="constrained", quiet=True
        )
    except UnreadableTupleError:  # unreadable from JSON, but readable from the CSV file
        return
    if job.console.has_no_parameters:
        raise run.make_error(job)
    if "stage=parameter initialization" in job.console.failure_reason:
        raise DataError(
            "The fit's parameters differ in size from this program's, with this data: "
            + run.translate_message(job.console.failure_reason)
        )


def _write_parameters(run: CmdStanRun, fitted_draws: Draws) -> str:
    """Write the CSV file of fitted parameters that CmdStan reads, and return its path."""
    columns: dict[str, np.ndarray] = {}
    for name, declaration in run.program.blocks["parameters"].items():
        stan_name = run.program.renamed.get(name, name)
        columns.update(
            column_layout.iter_columns(stan_name, name, declaration, fitted_draws.variables)
        )
    rows = np.column_stack([values.ravel() for values in columns.values()])
    path = run.directory / "fitted_parameters.csv"
    number_format = f"%.{SIGNIFICANT_DIGITS}g"
    with cache.translate_disk_errors():
        np.savetxt(path, rows, number_format, delimiter=",", header=",".join(columns), comments="")
    return str(path)
