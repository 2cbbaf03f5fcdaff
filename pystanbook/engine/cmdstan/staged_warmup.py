"""Sampling with ``control={"metric": "auto"}``: short runs of Stan, each with a better metric.

A stage is a run that adapts only the step size. Its draws and gradients give the metric of the
next run, which starts at its last draw. The final run makes the kept draws, with one metric and
one step size. Each chain adapts alone, so its draws depend only on the seed and its id.
"""

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pystanbook.draws.labels import gather_tuples
from pystanbook.draws.selection import Selection
from pystanbook.engine.cmdstan import csv_parser
from pystanbook.engine.cmdstan.output_reader import OutputReader
from pystanbook.engine.cmdstan.run import CmdStanRun, Job
from pystanbook.engine.cmdstan.tuples import UnreadableTupleError
from pystanbook.engine.cmdstan.warmup_schedule import StageDraws, WarmupSchedule
from pystanbook.engine.column_layout import ColumnLayout
from pystanbook.errors import SettingsError
from pystanbook.program.data_conversion import convert_init
from pystanbook.settings import MAX_CHAIN_ID, SamplingSettings
from pystanbook.toolchain import cache

_STAGE_SAMPLING_ITERATIONS = 2  # CmdStanPy raises for a run with fewer
_STREAM_STRIDE = 10_000_019  # between the stream ids of a chain's runs


@dataclass
class _Chain:
    chain_id: int
    options: dict[str, Any]  # of CmdStanModel.sample, for a run with Stan's own warmup
    schedule: WarmupSchedule
    point_file: str | None = None  # the last stage's last draw; None for the user's `init`
    stages: list[Job] = field(default_factory=list)
    stage_seconds: float = 0
    last_job: Job | None = None  # the final run, or the stage that failed


class StagedSampler:
    """Runs the stages of all chains in rounds, and then their final runs."""

    def __init__(
        self, run: CmdStanRun, settings: SamplingSettings, on_progress: Callable[[int], object]
    ) -> None:
        self._run = run
        self._settings = settings
        self._on_progress = on_progress
        self._parameter_layout: ColumnLayout | None = None

    def run_chains(self, options_by_chain: Mapping[int, dict[str, Any]]) -> list[Job]:
        """Return each chain's last job, which includes the seconds and rejections of its stages."""
        data_bytes = Path(self._run.data_file).stat().st_size
        chains = [
            _Chain(chain_id, options, WarmupSchedule(self._settings, data_bytes))
            for chain_id, options in options_by_chain.items()
        ]
        while unfinished := [chain for chain in chains if not chain.last_job]:
            self._run_round([c for c in unfinished if c.schedule.plan.is_stage] or unfinished)
        return [chain.last_job for chain in chains if chain.last_job]

    def _run_round(self, chains: list[_Chain]) -> None:
        options_by_chain = {chain.chain_id: self._build_options(chain) for chain in chains}
        jobs = self._run.call_method_per_chain(
            "sample",
            options_by_chain,
            self._settings.cores,
            self._on_progress,
            label_lines=len(self._settings.chain_ids) > 1,
        )
        for chain, job in zip(chains, jobs, strict=True):
            schedule = chain.schedule
            seconds = csv_parser.read_elapsed_seconds(job.csv_path) if job.csv_path else []
            if seconds and schedule.plan.is_stage and job.diagnostic_path:
                chain.stage_seconds += sum(seconds)
                self._finish_stage(chain, job)
            elif chain.point_file and not (seconds or job.console.iteration):
                # Stan cannot start there, as when the draw was rounded onto a bound.
                _restart_chain(chain)
            else:
                self._on_progress(schedule.remaining_warmup - schedule.plan.warmup)
                job.stage_seconds = chain.stage_seconds
                for stage in chain.stages:
                    job.console.add_warmup_rejections(stage.console)
                chain.last_job = job

    def _build_options(self, chain: _Chain) -> dict[str, Any]:
        plan = chain.schedule.plan
        options: dict[str, Any] = chain.options | {
            "iter_warmup": plan.warmup,
            "max_treedepth": plan.max_treedepth,
            "step_size": plan.step_size,
        }
        if chain.point_file:
            options["inits"] = chain.point_file
            # The seed must not change, since transformed data draws from it. Each later run has
            # a stream of its own instead, with an id above any chain's and below 2**31.
            stream_offset = chain.chain_id + _STREAM_STRIDE * chain.schedule.stage_count
            options["chain_ids"] = [MAX_CHAIN_ID + 1 + stream_offset % MAX_CHAIN_ID]
        if plan.inverse_metric is not None:
            path = self._run.directory / f"metric-{chain.chain_id}.json"
            with cache.translate_disk_errors():
                path.write_text(json.dumps({"inv_metric": plan.inverse_metric.tolist()}))
            options["inv_metric"] = str(path)
            options["metric"] = "diag_e" if plan.inverse_metric.ndim == 1 else "dense_e"
        if plan.is_stage:
            options |= {
                "iter_warmup": plan.warmup - _STAGE_SAMPLING_ITERATIONS,
                "iter_sampling": _STAGE_SAMPLING_ITERATIONS,
                "thin": 1,
                "save_warmup": True,
                "save_diagnostics": True,
            }
        if plan.metric_window is not None:  # with a window of 0, Stan keeps the metric
            options |= {
                "adapt_init_phase": 0,
                "adapt_metric_window": plan.metric_window,
                "adapt_step_size": options["iter_warmup"] - plan.metric_window,
            }
        return options

    def _finish_stage(self, chain: _Chain, job: Job) -> None:
        assert job.csv_path and job.diagnostic_path
        chain.stages.append(job)
        chain.schedule.finish_stage(_read_stage_draws(job.diagnostic_path))
        program = self._run.program
        if self._parameter_layout is None:  # read once, since the header can be very wide
            parameters = program.blocks["parameters"]
            reader = OutputReader(self._run, parameters, Selection(list(parameters)))
            self._parameter_layout = reader.read_variable_layout(job.csv_path)
        point = csv_parser.read_last_draw(job.csv_path, self._parameter_layout)
        try:
            init = convert_init(gather_tuples(point), program)
            chain.point_file = self._run.write_json(f"point-{chain.chain_id}", init)
        except SettingsError, UnreadableTupleError:  # the draw cannot be given as `init`
            _restart_chain(chain)
        shutil.rmtree(job.directory)


def _restart_chain(chain: _Chain) -> None:
    """Start again from the user's `init`, with Stan's own adaptation."""
    chain.point_file = None
    chain.schedule.fall_back()


def _read_stage_draws(diagnostic_path: Path) -> StageDraws:
    """Read a file whose columns are the sampler's, then positions, momenta and gradients."""
    rows = csv_parser.read_rows(diagnostic_path)
    _, _, step_sizes, tree_depths, leapfrog_counts, _, _ = rows[:, :7].T
    positions, _, gradients = np.split(rows[:, 7:], 3, axis=1)
    return StageDraws(positions, gradients, step_sizes, tree_depths, leapfrog_counts)
