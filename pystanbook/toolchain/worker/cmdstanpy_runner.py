"""Run an executable through CmdStanPy, in the worker, and report its console output by line."""

import functools
import io
import logging
import re
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, TypedDict

import cmdstanpy
import psutil

ReportCallback = Callable[..., None]
_MAX_LINE_LENGTH = 10_000
_MAX_LOG_LENGTH = 5_000_000


class MethodResult(TypedDict):
    """The outcome of one chain, as it is sent to the client."""

    files: list[str | None]  # the CSV file and the diagnostic file
    status: int  # the executable's exit status
    error_message: str  # the text of CmdStanPy's exception, if it raised one


class _ConsoleForwarder(io.TextIOBase):
    """Reports what ``show_console=True`` prints: one line per write, prefixed with its chain."""

    def __init__(self, report: ReportCallback, output_directories: dict[int, str]) -> None:
        self._report, self._output_directories = report, output_directories
        self._log_lengths: Counter[int] = Counter()
        self._chains_at_blank_line: set[int] = set()

    def write(self, text: str) -> int:
        prefix = re.match(r"Chain \[(\d+)\] ", text)
        if not prefix:
            return len(text)
        chain_id = int(prefix[1])
        line = text[prefix.end() :][:_MAX_LINE_LENGTH].strip()
        if line:
            self._report(chain_id, line)
            self._chains_at_blank_line.discard(chain_id)
        elif chain_id in self._chains_at_blank_line:
            time.sleep(0.0001)  # CmdStanPy busy-waits for the exit status, printing blank lines
        else:
            self._report(chain_id, line)
            self._chains_at_blank_line.add(chain_id)
        self._log_lengths[chain_id] += len(text)
        if self._log_lengths[chain_id] > _MAX_LOG_LENGTH and chain_id in self._output_directories:
            _discard_log(Path(self._output_directories.pop(chain_id)))
        return len(text)


def _discard_log(output_directory: Path) -> None:
    """Replace CmdStanPy's console log with an empty file, or it would load all of it at exit."""
    for log in output_directory.glob("*.txt"):
        with suppress(PermissionError):  # Windows cannot unlink an open file
            log.unlink()
            log.touch()


class _ExitStatusHandler(logging.Handler):
    """Records each failed chain's exit status, which CmdStanPy logs but does not return."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.by_chain: dict[int, int] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if match := re.match(r"Chain \[(\d+)\] error: code '(-?\d+)'", record.getMessage()):
            self.by_chain[int(match[1])] = int(match[2])


class _InfoCachingModel(cmdstanpy.CmdStanModel):
    def exe_info(self) -> dict[str, str]:
        """Cache the result, since CmdStanPy runs the executable for it before every chain."""
        if not hasattr(self, "cached_exe_info"):
            self.cached_exe_info = super().exe_info()
        return self.cached_exe_info


@functools.lru_cache(maxsize=16)
def _load_model(executable: str) -> _InfoCachingModel:
    return _InfoCachingModel(exe_file=executable)


_EXIT_STATUSES = _ExitStatusHandler()
logging.getLogger("cmdstanpy").addHandler(_EXIT_STATUSES)


def run_method(
    report: ReportCallback, executable: str, method: str, calls: list[list[Any]], max_parallel: int
) -> list[MethodResult]:
    """Call a CmdStanModel method for each [chain id, output directory, options] in `calls`."""
    model = _load_model(executable)
    _EXIT_STATUSES.by_chain.clear()
    console = _ConsoleForwarder(report, {chain_id: directory for chain_id, directory, _ in calls})
    with redirect_stdout(console), ThreadPoolExecutor(max_parallel) as pool:
        results = list(pool.map(lambda call: _run_chain(model, method, *call), calls))
    if not all(result["files"][0] for result in results):
        # CmdStanPy leaves the executable running if it cannot write that chain's log.
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                child.kill()
    return results


def _run_chain(
    model: _InfoCachingModel,
    method: str,
    chain_id: int,
    output_directory: str,
    options: dict[str, Any],
) -> MethodResult:
    if method == "generate_quantities":
        options["previous_fit"] = _wrap_draws_file(options["previous_fit"])
        options["gq_output_dir"] = output_directory
    else:
        options["output_dir"] = output_directory
    try:
        fit = getattr(model, method)(show_console=True, **options)
    except Exception as error:
        return _build_result_after_error(method, chain_id, Path(output_directory), error)
    # Access only attributes that the fit's class has: any other name makes it read all draws.
    status = 0
    if method == "laplace_sample":  # the only method that returns after a failure
        files = [fit.csv_file, fit.diagnostic_file]
        status = _EXIT_STATUSES.by_chain.get(chain_id, 0)
    elif method == "sample":
        files = [fit.csv_files[0], fit.diagnostic_files[0] if fit.diagnostic_files else None]
    elif method == "generate_quantities":
        files = [fit.csv_files[0], None]
    else:
        files = [fit.csv_file, None]
    return {"files": files, "status": status, "error_message": ""}


def _build_result_after_error(
    method: str, chain_id: int, output_directory: Path, error: Exception
) -> MethodResult:
    """Return the usable output of a run for which CmdStanPy raised `error`.

    CmdStanPy also raises for some successful runs: a chain that saves a single draw, and
    generate_quantities if the program prints a line that starts with "Er" or "Ex".
    """
    status = _EXIT_STATUSES.by_chain.get(chain_id, 0)
    csv_files = list(output_directory.glob("*.csv"))
    is_csv_usable = len(csv_files) == 1 and (status == 0 or method == "optimize")
    csv_file = str(csv_files[0]) if is_csv_usable else None
    hessian_file = next(map(str, output_directory.glob("*diagnostic*.json")), None)
    return {"files": [csv_file, hessian_file], "status": status, "error_message": str(error)[:300]}


def _wrap_draws_file(csv_file: str) -> Any:
    """Wrap a CSV path in a fit, since generate_quantities requires one and reads only the path."""
    unused: Any = None
    return cmdstanpy.CmdStanVB(
        csv_file=csv_file, model_name="draws", metadata=unused, config=unused
    )


def run_log_prob(report: ReportCallback, executable: str, arguments: list[str]) -> int:
    """Run log_prob without CmdStanPy, whose method takes no seed, and return the exit status."""
    with subprocess.Popen(
        [executable, "log_prob", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            report(1, line[:_MAX_LINE_LENGTH].strip())
    return process.returncode
