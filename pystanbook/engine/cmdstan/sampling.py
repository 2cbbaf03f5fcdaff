"""Sampling, with one CmdStanPy call per chain so that a failed chain does not lose the others."""

from dataclasses import replace
from typing import Any

from pystanbook.draws.containers import RunOutput
from pystanbook.engine.cmdstan import csv_parser
from pystanbook.engine.cmdstan.output_reader import OutputReader, read_software_versions
from pystanbook.engine.cmdstan.run import CmdStanRun, Job, open_run
from pystanbook.engine.cmdstan.staged_warmup import StagedSampler
from pystanbook.engine.cmdstan.warmup_schedule import MIN_WARMUP
from pystanbook.engine.progress import show_sampling_progress
from pystanbook.errors import SettingsError
from pystanbook.program.stan_program import Program
from pystanbook.settings import ParameterValues, SamplingSettings

# rstan's control key -> CmdStanPy's option
_CONTROL_OPTIONS = {
    "adapt_delta": "adapt_delta",
    "adapt_engaged": "adapt_engaged",
    "adapt_init_buffer": "adapt_init_phase",
    "adapt_term_buffer": "adapt_step_size",
    "adapt_window": "adapt_metric_window",
    "max_treedepth": "max_treedepth",
    "metric": "metric",
    "stepsize": "step_size",
}


def sample(program: Program, data: ParameterValues, settings: SamplingSettings) -> RunOutput:
    common_options = _build_sampler_options(settings)
    rows_per_chain = settings.draws_per_chain + settings.saved_warmup_per_chain
    iterations_per_chain = common_options["iter_warmup"] + common_options["iter_sampling"]
    uses_threads = settings.threads_per_chain > 1
    with open_run(program, data, verbose=settings.verbose, threads=uses_threads) as run:
        options_by_chain = {}
        for index, chain_id in enumerate(settings.chain_ids):
            chain_options = {"chain_ids": [chain_id], "inits": run.prepare_inits(settings, index)}
            options_by_chain[chain_id] = common_options | chain_options
        reader = OutputReader(run, program.outputs, settings.selection)
        row_count = len(settings.chain_ids) * rows_per_chain
        has_parameters = reader.check_output_size(row_count, settings.seed)
        with show_sampling_progress(settings, iterations_per_chain) as progress:
            for options in options_by_chain.values():
                options["refresh"] = progress.refresh_interval
            if has_parameters and _uses_stages(settings):
                jobs = StagedSampler(run, settings, progress.advance).run_chains(options_by_chain)
            else:
                jobs = run.call_method_per_chain(
                    "sample", options_by_chain, settings.cores, progress.advance
                )
        output = _read_output(run, reader, jobs, settings)
    if has_parameters:
        return output
    # NUTS statistics are meaningless in zero dimensions, so return those of Fixed_param.
    sampler = {"accept_stat__": 0 * output.draws.sampler["accept_stat__"]}
    return replace(output, draws=replace(output.draws, sampler=sampler), warmup=None)


def _build_sampler_options(settings: SamplingSettings) -> dict[str, Any]:
    """Return the arguments of `CmdStanModel.sample` that all chains share."""
    for key in settings.control:
        if key not in _CONTROL_OPTIONS:
            raise SettingsError(
                f"control[{key!r}] is rstan's, but CmdStanPy cannot pass it on. Leave it out."
            )
    options: dict[str, Any] = {
        "chains": 1,
        "seed": settings.seed,
        "thin": settings.thin,
        "iter_sampling": settings.iter - settings.warmup,
        "threads_per_chain": settings.threads_per_chain,
    }
    if not settings.is_mcmc:
        return options | {"fixed_param": True, "adapt_engaged": False, "iter_warmup": 0}
    for key, value in settings.control.items():
        if settings.is_adapted or not key.startswith("adapt"):
            options[_CONTROL_OPTIONS[key]] = value
    if settings.control.get("metric") == "auto":
        _check_auto_metric(settings)
        options["metric"] = "diag_e"  # until a stage has given another
    return options | {
        "iter_warmup": settings.warmup,
        "save_warmup": settings.saved_warmup_per_chain > 0,
        "adapt_engaged": settings.is_adapted,
    }


def _uses_stages(settings: SamplingSettings) -> bool:
    is_auto = settings.control.get("metric") == "auto"
    return is_auto and settings.is_mcmc and settings.warmup >= MIN_WARMUP


def _check_auto_metric(settings: SamplingSettings) -> None:
    """Raise SettingsError for a setting that the metric "auto" cannot honor."""
    conflicts = {
        f"control[{key!r}]": "sets the length of its own stages"
        for key in ("adapt_init_buffer", "adapt_window", "adapt_term_buffer")
        if key in settings.control
    }
    if not settings.control.get("adapt_engaged", True):
        conflicts["adapt_engaged=False"] = "is a kind of adaptation"
    if settings.save_warmup:
        conflicts["save_warmup=True"] = "gives each chain a warmup of its own length"
    if conflicts:
        setting, reason = next(iter(conflicts.items()))
        raise SettingsError(
            f"{setting} is not allowed with the metric 'auto', which {reason}. "
            "Leave it out, or use the metric 'diag_e' or 'dense_e'."
        )


def _read_output(
    run: CmdStanRun, reader: OutputReader, jobs: list[Job], settings: SamplingSettings
) -> RunOutput:
    """Return the draws of the chains that finished, with a problem for each that failed."""
    csv_paths, elapsed_seconds, problems = {}, [], []
    for job in jobs:
        seconds = csv_parser.read_elapsed_seconds(job.csv_path) if job.csv_path else []
        if job.csv_path and seconds:
            csv_paths[job.chain_id] = job.csv_path
            warmup_seconds, sampling_seconds = seconds
            elapsed_seconds.append([job.stage_seconds + warmup_seconds, sampling_seconds])
        else:
            reason = run.translate_message(job.describe_failure())
            problems.append(f"Chain {job.chain_id} failed and is left out: {reason}")
    if not csv_paths:
        raise run.make_error(jobs[0])
    problems += run.describe_failed_draws([job for job in jobs if job.chain_id in csv_paths])
    warmup_count = settings.saved_warmup_per_chain
    draws, warmup = reader.read_draws(csv_paths, settings.draws_per_chain, warmup_count)
    return RunOutput(
        draws,
        warmup,
        elapsed_seconds=elapsed_seconds,
        problems=problems,
        software=read_software_versions(next(iter(csv_paths.values()))),
        inverse_metrics=csv_parser.read_inverse_metrics(csv_paths.values(), warmup_count),
        rejections=run.collect_rejections(jobs),
    )
