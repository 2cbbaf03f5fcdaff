"""ADVI and Pathfinder, and the output readers that they share with optimization."""

from dataclasses import replace
from typing import Any

import numpy as np

from pystanbook._util.formatting import format_pareto_k_warning
from pystanbook.draws.containers import Draws, RunOutput
from pystanbook.draws.selection import Selection
from pystanbook.engine.cmdstan import csv_parser
from pystanbook.engine.cmdstan.output_reader import OutputReader, read_software_versions
from pystanbook.engine.cmdstan.run import CmdStanRun, Job, open_run
from pystanbook.errors import SamplingError
from pystanbook.program.stan_program import Program, make_no_parameters_error
from pystanbook.settings import (
    OptimizationSettings,
    ParameterValues,
    PathfinderSettings,
    VariationalSettings,
)


def run_variational(
    program: Program, data: ParameterValues, settings: VariationalSettings
) -> RunOutput:
    draw_count = settings.output_samples
    with open_run(program, data, verbose=settings.verbose) as run:
        options = build_optimizer_options(run, settings) | {
            "grad_samples": settings.grad_samples,
            "elbo_samples": settings.elbo_samples,
            "tol_rel_obj": settings.tol_rel_obj,
            "draws": draw_count,
        }
        reader = create_output_reader(run, settings.selection, draw_count, settings.seed)
        job = run.call_method("variational", options)
        # The first row is the mean of the approximation.
        return read_optimizer_output(run, reader, job, settings.algorithm, draw_count, skip_count=1)


def run_pathfinder(
    program: Program, data: ParameterValues, settings: PathfinderSettings
) -> RunOutput:
    options: dict[str, Any] = {
        "seed": settings.seed,
        "draws": settings.draws,
        "num_paths": settings.num_paths,
        "max_lbfgs_iters": settings.max_lbfgs_iters,
        "history_size": settings.history_size,
    }
    if settings.num_paths > 1:  # each path must supply as many draws as are resampled from all
        options["num_single_draws"] = max(settings.draws, 1000)
    with open_run(program, data, verbose=settings.verbose) as run:
        reader = create_output_reader(run, settings.selection, settings.draws, settings.seed)
        job = run.call_method("pathfinder", options | {"inits": run.prepare_inits(settings)})
        output = read_approximation(run, reader, job, settings.draws)
    variables = output.draws.variables
    sampler = {"log_g__": output.draws.sampler["lp_approx__"]}
    if settings.num_paths == 1:  # Stan neither resamples these draws nor checks their Pareto k
        sampler["log_p__"] = variables["lp__"]
    # Stan sorts the draws, which would make any slice of them a biased sample.
    permutation = np.random.default_rng(settings.seed).permutation(settings.draws)
    shuffled_draws = Draws(
        {name: values[:, permutation] for name, values in variables.items()},
        {name: values[:, permutation] for name, values in sampler.items()},
        chain_ids=(1,),
    )
    pareto_k = job.console.high_pareto_k
    problems = [format_pareto_k_warning(pareto_k)] if pareto_k else []
    return replace(output, draws=shuffled_draws, problems=problems)


def build_optimizer_options(
    run: CmdStanRun, settings: OptimizationSettings | VariationalSettings
) -> dict[str, Any]:
    """Return the CmdStanPy arguments that `optimize` and `variational` share."""
    return {
        "algorithm": settings.algorithm,
        "iter": settings.iter,
        "seed": settings.seed,
        "inits": run.prepare_inits(settings),
        "require_converged": False,
    }


def create_output_reader(
    run: CmdStanRun, selection: Selection, row_count: int, seed: int
) -> OutputReader:
    """Return a reader, after checking that the draws fit in memory and that parameters exist."""
    reader = OutputReader(run, run.program.outputs, selection)
    has_parameters = reader.check_output_size(row_count, seed)
    if not has_parameters:
        raise make_no_parameters_error(run.program)
    return reader


def read_optimizer_output(
    run: CmdStanRun,
    reader: OutputReader,
    job: Job,
    algorithm: str,
    draw_count: int,
    skip_count: int = 0,
) -> RunOutput:
    """Return the output of an optimizer or ADVI, with a problem if it did not converge."""
    convergence_failure = job.console.convergence_failure
    if not job.csv_path or (job.exit_status and not convergence_failure):
        raise run.make_error(job)
    draws, _ = reader.read_draws({1: job.csv_path}, draw_count, skip_count)
    problems = []
    if convergence_failure:
        problems.append(
            f"{algorithm} did not converge. Stan says: {convergence_failure.rstrip('.')}. "
            "Raise iter, try other init values, or rescale the parameters."
        )
    return RunOutput(draws, problems=problems, software=read_software_versions(job.csv_path))


def read_approximation(
    run: CmdStanRun, reader: OutputReader, job: Job, draw_count: int
) -> RunOutput:
    """Return Pathfinder or Laplace draws. Both methods abort if the generated quantities throw."""
    if job.csv_path and csv_parser.count_rows(job.csv_path) == draw_count:
        draws, _ = reader.read_draws({1: job.csv_path}, draw_count)
        return RunOutput(draws, software=read_software_versions(job.csv_path))
    console = job.console
    if console.failed_draw_count and console.has_started and not console.is_init_rejected:
        reason = run.translate_message(console.failed_draw_reason)
        raise SamplingError(f"A draw of the approximation failed: {reason}")
    if "None of the LBFGS iterations" in console.failure_reason:
        raise SamplingError(
            "Pathfinder found no approximation on any path, as happens when its draws fall where "
            "the density is zero. Check the parameters' bounds, or use sampling()."
        )
    raise run.make_error(job)
