"""Find the posterior mode, and draw from the Laplace approximation around it."""

import json
from dataclasses import replace

import numpy as np

from pystanbook.draws.containers import Draws, OptimizationOutput, RunOutput
from pystanbook.draws.selection import Selection
from pystanbook.engine.cmdstan import log_prob
from pystanbook.engine.cmdstan.approximation import (
    build_optimizer_options,
    create_output_reader,
    read_approximation,
    read_optimizer_output,
)
from pystanbook.engine.cmdstan.output_reader import OutputReader
from pystanbook.engine.cmdstan.run import CmdStanRun, Job, open_run
from pystanbook.errors import SamplingError
from pystanbook.program.stan_program import Program
from pystanbook.settings import LogDensitySettings, OptimizationSettings, ParameterValues

_MIN_EIGENVALUE = 1e-10  # above the finite-difference error of a Hessian with unit diagonal


def optimize(
    program: Program, data: ParameterValues, settings: OptimizationSettings
) -> OptimizationOutput:
    with open_run(program, data, verbose=settings.verbose) as run:
        reader = create_output_reader(run, Selection(), max(settings.draws, 1), settings.seed)
        options = build_optimizer_options(run, settings) | {"jacobian": settings.jacobian}
        job = run.call_method("optimize", options)
        mode = read_optimizer_output(run, reader, job, settings.algorithm, draw_count=1)
        density_settings = LogDensitySettings(seed=settings.seed, jacobian=settings.jacobian)
        if not mode.problems and log_prob.has_ascent_direction(run, mode.draws, density_settings):
            mode.problems.append(
                f"{settings.algorithm} did not converge: where it stopped, the log density still "
                "rises. It may have no maximum, as when a scale can shrink to zero. Try "
                "jacobian=True, a non-centered form or sampling(), or rescale the parameters."
            )
        if not (settings.hessian or settings.draws):
            return OptimizationOutput(mode)
        hessian, laplace_output = _run_laplace(run, reader, job, settings)
        return OptimizationOutput(mode, hessian, laplace_output)


def _run_laplace(
    run: CmdStanRun, reader: OutputReader, optimizer_job: Job, settings: OptimizationSettings
) -> tuple[np.ndarray, RunOutput | None]:
    """Return the Hessian at the mode, and the Laplace draws unless `settings.draws` is 0."""
    options = {
        "mode": str(optimizer_job.csv_path),
        "jacobian": settings.jacobian,
        "seed": settings.seed,
        "draws": max(settings.draws, 1),
        "save_diagnostics": True,
    }
    job = run.call_method("laplace_sample", options, quiet=not settings.draws)
    diagnostics_json = job.diagnostic_path.read_text().strip() if job.diagnostic_path else ""
    if not diagnostics_json:
        raise SamplingError(
            f"Stan found no Hessian at the mode: {run.translate_message(job.describe_failure())}\n"
            "If the mode lies on a bound, pass jacobian=True."
        )
    hessian = np.array(json.loads(diagnostics_json.replace("Inf", "Infinity"))["Hessian"], float)
    if not settings.draws:
        return hessian, None
    if not _is_negative_definite(hessian):  # Stan would silently use a failed Cholesky factor
        raise SamplingError(
            "The log density does not curve down in every direction at the mode, so there is no "
            "normal approximation to draw from. Try jacobian=True, priors on all the parameters, "
            "or sampling(). hessian=True without draws shows the curvature."
        )
    output = read_approximation(run, reader, job, settings.draws)
    log_density = output.draws.sampler["log_p__"]
    sampler = {"log_p__": log_density, "log_g__": output.draws.sampler["log_q__"]}
    draws = Draws(output.draws.variables | {"lp__": log_density}, sampler, chain_ids=(1,))
    return hessian, replace(output, draws=draws)


def _is_negative_definite(hessian: np.ndarray) -> bool:
    """Test `hessian` scaled to a unit diagonal, so that the parameters' scales do not matter."""
    if not (np.isfinite(hessian).all() and (hessian.diagonal() < 0).all()):
        return False
    scales = np.sqrt(-hessian.diagonal())
    return bool(np.linalg.eigvalsh(-hessian / np.outer(scales, scales)).min() > _MIN_EIGENVALUE)
