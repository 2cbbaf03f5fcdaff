"""The client of the worker, a reusable subprocess that installs, builds and runs programs.

CmdStanPy changes the working directory and the environment, prints, and never terminates its child
processes; py-rattler can crash the interpreter at exit. A separate process isolates the user from
all of that, and its process group can be killed as a unit.

A request is one JSON line: [job name, working directory, environment, arguments]. The worker
replies with any number of ["report", values] messages, then ["result", value] or ["error", text].
"""

import atexit
import json
import os
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pystanbook._util.concurrency import SHARED_STATE_LOCK
from pystanbook._util.posix import kill_process_group
from pystanbook.toolchain import cache

WorkerProcess = subprocess.Popen[bytes]
MESSAGE_PREFIX = b"\x1e"  # distinguishes protocol messages from other output, such as a traceback
_SERVER_MODULE = "pystanbook.toolchain.worker.server"
_MAX_IDLE_WORKERS = 4
# Keyed by process id, so that a forked child does not use its parent's workers.
_idle_workers_by_pid: dict[int, list[WorkerProcess]] = defaultdict(list)


class JobError(Exception):
    """A job raised an exception, or its worker exited. The text gives the reason."""


def start_idle_worker() -> None:
    """Start a worker if none is idle, so that it imports CmdStanPy in the background."""
    idle_workers = _get_idle_workers()
    if not idle_workers:
        idle_workers.append(_start_worker())


def run_job(
    job_name: str,
    working_directory: Path,
    on_report: Callable[..., object] = lambda *values: None,
    *,
    reuse_worker: bool = True,
    **arguments: Any,
) -> Any:
    """Run a job of `jobs.JOBS`, and return its result.

    If the job fails or this call is interrupted, the worker and its child processes are killed.
    """
    request = json.dumps([job_name, str(working_directory), dict(os.environ), arguments]).encode()
    process = _acquire_worker()
    try:
        _send_request(process, request)
        result = _receive_result(process, on_report)
    except BaseException:
        _kill_worker(process)
        raise
    idle_workers = _get_idle_workers()
    if reuse_worker and len(idle_workers) < _MAX_IDLE_WORKERS:
        idle_workers.append(process)
    else:
        _kill_worker(process)
    return result


def _send_request(process: WorkerProcess, request: bytes) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):  # the worker has exited, and its output gives the reason
        process.stdin.write(request + b"\n")
        process.stdin.flush()


def _receive_result(process: WorkerProcess, on_report: Callable[..., object]) -> Any:
    assert process.stdout
    output_tail: deque[str] = deque(maxlen=3)
    for line in process.stdout:
        other_output, _, message = line.partition(MESSAGE_PREFIX)
        if not message.endswith(b"\n"):
            output_tail.append(other_output.decode(errors="replace"))
            continue
        kind, payload = json.loads(message)
        if kind == "result":
            return payload
        if kind == "error":
            raise JobError(payload)
        on_report(*payload)
    raise JobError(
        "".join(output_tail).strip() or "the worker process was killed, perhaps for lack of memory"
    )


def _get_idle_workers() -> list[WorkerProcess]:
    return _idle_workers_by_pid[os.getpid()]


def _acquire_worker() -> WorkerProcess:
    """Return an idle worker that is still running, or else a new one."""
    while True:
        try:
            process = _get_idle_workers().pop()  # atomic, since threads share the list
        except IndexError:
            break
        if process.poll() is None:
            return process
        _close_worker(process)
    return _start_worker()


def _start_worker() -> WorkerProcess:
    cache.get_cache_directory("scratch")  # so that an unusable cache raises in this process
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    with SHARED_STATE_LOCK:
        return subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", _SERVER_MODULE, str(os.getpid())],
            env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def _close_worker(process: WorkerProcess) -> None:
    with suppress(BrokenPipeError), process:  # Popen.__exit__ closes the pipes and waits
        pass


def _kill_worker(process: WorkerProcess) -> None:
    kill_process_group(process.pid)
    _close_worker(process)
    cache.remove_stale_directories(cache.get_cache_root() / "scratch")


@atexit.register
def _kill_idle_workers() -> None:
    idle_workers = _get_idle_workers()
    while idle_workers:
        _kill_worker(idle_workers.pop())
