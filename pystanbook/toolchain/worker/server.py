"""The worker's main loop: read JSON requests from stdin, and write JSON messages to stdout."""

import gc
import json
import os
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress

import psutil

from pystanbook._util.posix import kill_process_group
from pystanbook.toolchain import cache
from pystanbook.toolchain.worker.client import MESSAGE_PREFIX

# Reports are buffered for up to one interval, so that the parent does not wake for every line.
_FLUSH_INTERVAL_SECONDS = 0.1
_OUTPUT = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115


def _send_message(kind: str, payload: object) -> None:
    _OUTPUT.write(MESSAGE_PREFIX + json.dumps([kind, payload]).encode() + b"\n")


def _send_report(*values: object) -> None:
    _send_message("report", values)


def _monitor_parent(parent_pid: int) -> None:
    """Flush the output periodically until the parent exits, then kill this process group."""
    with suppress(psutil.Error, OSError):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            _OUTPUT.flush()
            time.sleep(_FLUSH_INTERVAL_SECONDS)
    kill_process_group(os.getpid())


def main() -> None:
    threading.Thread(target=_monitor_parent, args=[int(sys.argv[1])], daemon=True).start()
    # Block CmdStanPy's optional imports, which are slow.
    for module_name in ("xarray", "polars"):
        sys.modules[module_name] = None  # type: ignore[assignment]
    # Importing CmdStanPy creates a temporary directory, which a killed worker would leak.
    with cache.create_scratch_directory() as temporary_directory:
        tempfile.tempdir = str(temporary_directory)
        from pystanbook.toolchain.worker.jobs import JOBS

    gc.freeze()  # or each CSV scan by CmdStanPy makes the collector traverse pandas' objects
    for request in sys.stdin:
        job_name, working_directory, environment, arguments = json.loads(request)
        os.environ.clear()
        os.environ.update(environment, TMPDIR=working_directory)
        tempfile.tempdir = working_directory
        try:
            os.chdir(working_directory)
            kind, payload = "result", JOBS[job_name](_send_report, **arguments)
        except Exception as error:
            kind, payload = "error", str(error) or repr(error)
        os.chdir(os.sep)
        _send_message(kind, payload)
        _OUTPUT.flush()


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
    finally:  # the parent has exited or closed stdin
        kill_process_group(os.getpid())
