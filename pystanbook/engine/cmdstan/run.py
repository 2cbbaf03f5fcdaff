"""One run of a built program: its scratch directory, its worker jobs, and their errors."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pystanbook._util.console import print_message
from pystanbook._util.formatting import format_list
from pystanbook.draws import arviz_adapter
from pystanbook.draws.containers import Rejection
from pystanbook.engine.cmdstan.console_parser import ConsoleParser
from pystanbook.engine.cmdstan.tuples import flatten_tuple
from pystanbook.errors import DataError, PystanbookError, SamplingError, SettingsError
from pystanbook.program.stan_json import iter_json_chunks
from pystanbook.program.stan_program import Program, make_no_parameters_error
from pystanbook.program.static_analysis import analyze_program
from pystanbook.settings import (
    OptimizationSettings,
    PathfinderSettings,
    SamplingSettings,
    VariationalSettings,
)
from pystanbook.toolchain import cache
from pystanbook.toolchain.build import build_executable
from pystanbook.toolchain.stanc import SOURCE_SPAN_PATTERN
from pystanbook.toolchain.worker import client

SIGNIFICANT_DIGITS = 17  # round-trips every double; CmdStan's default of 8 changes results
MAX_PRINTED_LINES = 200
TRUNCATED_OUTPUT_MESSAGE = "its output is cut short; free some disk space, or move PYSTANBOOK_CACHE"
_CMDSTAN_INIT_RADIUS = 2

_SettingsWithInit = (
    SamplingSettings | OptimizationSettings | VariationalSettings | PathfinderSettings
)


@dataclass
class Job:
    """One CmdStan process. `csv_path` is set once it has exited with usable output."""

    chain_id: int
    directory: Path
    console: ConsoleParser
    csv_path: Path | None = None
    diagnostic_path: Path | None = None
    exit_status: int = 0
    error_message: str = ""  # from CmdStanPy's exception
    stage_seconds: float = 0  # of the chain's earlier processes, under the metric "auto"

    def describe_failure(self) -> str:
        console = self.console
        # CmdStan exits with status 0 after it finds the posterior improper.
        if self.exit_status or (console.failure_reason and not console.iteration):
            return console.describe_failure(self.exit_status)
        if self.error_message and not (self.csv_path or console.has_started):
            return self.error_message
        return TRUNCATED_OUTPUT_MESSAGE


class CmdStanRun:
    """A built program and its data file, in a scratch directory."""

    def __init__(
        self,
        program: Program,
        data: Mapping[str, Any],
        directory: Path,
        verbose: bool,
        threads: bool,
    ) -> None:
        self.program = program
        self.data = data
        self.directory = directory
        self.executable, self._span_map = build_executable(
            program.code,
            program.name,
            directory,
            optimize=program.allow_optimizations,
            threads=threads,
            on_build_start=arviz_adapter.preload_arviz,
        )
        self.data_file = self.write_json("data", data)
        self._verbose = verbose
        self._print_count = 0  # lines from the program's print(), whether shown or not

    def write_json(self, name: str, values: Mapping[str, Any]) -> str:
        """Write `values` to <name>.json under the rewritten identifiers, and return the path."""
        declarations = self.program.blocks["inputs"] | self.program.blocks["parameters"]
        stan_values = {}
        for variable, value in values.items():
            if variable in declarations:
                value = flatten_tuple(variable, value, declarations[variable])
            stan_values[self.program.renamed.get(variable, variable)] = value
        path = self.directory / f"{name}.json"
        with cache.translate_disk_errors(), path.open("w") as file:
            file.writelines(iter_json_chunks(stan_values))
        return str(path)

    def prepare_inits(self, settings: _SettingsWithInit, chain_index: int = 0) -> str | float:
        """Return CmdStanPy's `inits`: the radius, or a file of `settings.init[chain_index]`."""
        if not settings.init:
            return settings.init_r
        if settings.init_r != _CMDSTAN_INIT_RADIUS:
            raise SettingsError(
                f"init_r={settings.init_r:g} is not allowed: CmdStan takes it or init values, "
                "not both."
            )
        return self.write_json(f"init-{chain_index}", settings.init[chain_index])

    def call_method(self, method: str, options: dict[str, Any], *, quiet: bool = False) -> Job:
        """Call a method of CmdStanModel once, and return the finished job."""
        return self.call_method_per_chain(method, {1: options}, quiet=quiet)[0]

    def call_method_per_chain(
        self,
        method: str,
        options_by_chain: Mapping[int, dict[str, Any]],
        max_parallel: int = 1,
        on_progress: Callable[[int], object] = lambda iterations: None,
        *,
        label_lines: bool = False,
        quiet: bool = False,
    ) -> list[Job]:
        """Call a method of CmdStanModel once per chain id, and return the finished jobs.

        The option ``chain_ids`` selects the random stream, and may differ from the chain id.
        Printed lines name their chain if there are several chains, or if `label_lines`.
        """
        label_lines = label_lines or len(options_by_chain) > 1
        common_options = {"data": self.data_file, "sig_figs": SIGNIFICANT_DIGITS}
        jobs, calls = {}, []
        for chain_id, options in options_by_chain.items():
            (stream_id,) = options.get("chain_ids", [chain_id])
            job = self.create_job(method, chain_id, label_lines=label_lines, quiet=quiet)
            jobs[stream_id] = job
            calls.append((stream_id, str(job.directory), common_options | options))

        def handle_line(stream_id: int, line: str) -> None:
            chain_id, console = jobs[stream_id].chain_id, jobs[stream_id].console
            previous_iteration = console.iteration
            console.parse_line(line)
            if self._verbose and not quiet:
                print_message(f"Chain {chain_id}: {line}" if label_lines else line)
            if console.iteration > previous_iteration:
                on_progress(console.iteration - previous_iteration)

        results = self.run_worker_job(
            "run_method", handle_line, method=method, calls=calls, max_parallel=max_parallel
        )
        for job, result in zip(jobs.values(), results, strict=True):
            job.console.flush_pending_lines()
            csv_file, diagnostic_file = result["files"]
            job.csv_path = Path(csv_file) if csv_file else None
            job.diagnostic_path = Path(diagnostic_file) if diagnostic_file else None
            job.exit_status = result["status"]
            job.error_message = result["error_message"]
        return list(jobs.values())

    def report_hidden_prints(self) -> None:
        hidden_count = self._print_count - MAX_PRINTED_LINES
        if hidden_count > 0:
            print_message(f"({hidden_count:,} more lines from print() are not shown)")

    def create_job(
        self, method: str, chain_id: int = 1, *, label_lines: bool = False, quiet: bool = False
    ) -> Job:
        """Return a job with a new directory. Unless `quiet`, it shows the output of print()."""

        def show_print_output(line: str) -> None:
            if quiet or self._verbose:  # verbose mode already shows every console line
                return
            self._print_count += 1
            if self._print_count <= MAX_PRINTED_LINES:
                print_message(f"Chain {chain_id}: {line}" if label_lines else line)

        with cache.translate_disk_errors():
            directory = Path(tempfile.mkdtemp(prefix=f"{method}-{chain_id}-", dir=self.directory))
        return Job(chain_id, directory, ConsoleParser(show_print_output))

    def run_worker_job(
        self, job_name: str, on_line: Callable[[int, str], None], **arguments: Any
    ) -> Any:
        """Run a worker job on the executable. `on_line` takes a chain id and a console line."""
        try:
            return client.run_job(
                job_name, self.directory, on_line, executable=str(self.executable), **arguments
            )
        except client.JobError as error:
            raise SamplingError(f"Stan could not be run: {error}") from None

    def translate_message(self, message: str) -> str:
        """Return a message of Stan's with the user's lines and identifiers, and no C++ names."""

        def quote_span(span: re.Match[str]) -> str:
            return f"\n  in {self.program.quote_line(self._get_line_number(span))}"

        message = re.sub(
            r"stan_program_namespace::\w+: |; processing stage=\w+ initialization", "", message
        )
        message = re.sub(r"\w+", lambda word: self.program.get_original_name(word[0]), message)
        return SOURCE_SPAN_PATTERN.sub(quote_span, message.replace(" (in '", "(in '"))

    def _get_line_number(self, span: re.Match[str]) -> int:
        """Return the line of `program.code` for a source span that the executable reported."""
        mapped_span = SOURCE_SPAN_PATTERN.match(self._span_map.get(span[0], ""))
        return int((mapped_span or span)[1])

    def collect_rejections(self, jobs: list[Job]) -> list[Rejection]:
        """Return Stan's reasons for rejecting points, counted over all `jobs`."""
        counts: Counter[tuple[str, str]] = Counter()
        latest_messages: dict[str, str] = {}
        for job in jobs:
            counts.update(job.console.rejection_counts)
            latest_messages.update(job.console.latest_rejections)
        rejections = []
        for key, message in latest_messages.items():
            span = SOURCE_SPAN_PATTERN.search(message)
            rejections.append(
                Rejection(
                    self._get_line_number(span) if span else 0,
                    self.translate_message(SOURCE_SPAN_PATTERN.sub("", message)).strip(),
                    counts[key, "Initialization"],
                    counts[key, "Warmup"],
                    counts[key, "Sampling"],
                )
            )
        return sorted(rejections)

    def describe_failed_draws(self, jobs: list[Job]) -> list[str]:
        """Return one problem if the generated quantities threw on any draw, or else none."""
        consoles = [job.console for job in jobs if job.console.failed_draw_count]
        if not consoles:
            return []
        draw_count = sum(console.failed_draw_count for console in consoles)
        reason = self.translate_message(consoles[0].failed_draw_reason)
        return [f"Generated quantities failed on {draw_count:,} draws, which hold NaN: {reason}"]

    def make_error(self, job: Job) -> PystanbookError:
        """Return the exception for a failed job, classified by CmdStan's console output."""
        console = job.console
        if console.has_no_parameters:  # all parameters are empty, with this data
            return make_no_parameters_error(self.program)
        reason = self.translate_message(job.describe_failure())
        if job.exit_status < 0 or not (job.exit_status or console.failure_reason):
            return SamplingError(f"Stan failed: {reason}")
        if re.search(r"stage=parameter initialization|^\w+_free: ", console.failure_reason):
            return SettingsError(f"Stan refused the parameter values given: {reason}")
        if console.is_init_rejected:
            return SamplingError(
                f"Stan found no point to start from: {reason}\n"
                "Check the parameters' bounds against their distributions, or pass init=."
            )
        if console.failure_reason and not console.has_started:
            return DataError(f"Stan refused the data: {reason}")
        if "Posterior is improper" in reason:
            outline = analyze_program(self.program.code, self.program.renamed)
            without_prior = [name for name in outline.parameters if not outline.has_prior(name)]
            if without_prior:
                reason += f"\nNo statement gives {format_list(without_prior)} a prior. Add one."
        return SamplingError(f"Stan failed: {reason}")


@contextmanager
def open_run(
    program: Program, data: Mapping[str, Any], *, verbose: bool = False, threads: bool = False
) -> Iterator[CmdStanRun]:
    """Build `program` on a cache miss, and yield a run whose directory is removed on exit."""
    client.start_idle_worker()
    with cache.create_scratch_directory() as directory:
        run = CmdStanRun(program, data, directory, verbose, threads)
        try:
            yield run
        finally:
            run.report_hidden_prints()
