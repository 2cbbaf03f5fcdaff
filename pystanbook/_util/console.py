"""Console output: notices, warnings, prints and progress bars."""

import inspect
import logging
import sys
import warnings
from typing import Any

from tqdm.std import TqdmDefaultWriteLock, tqdm

from pystanbook._util.concurrency import SHARED_STATE_LOCK, WARNING_FILTERS_LOCK
from pystanbook.errors import SamplingWarning

# Notices use the WARNING level, so they appear with no logging configuration and can be filtered.
log_notice = logging.getLogger("pystanbook").warning


class _ProgressBar(tqdm):
    """A tqdm with a thread lock. The default lock starts a process and sets the start method."""


_ProgressBar.set_lock(TqdmDefaultWriteLock.th_lock)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def show_status(message: str) -> None:
    """Log a progress `message`, only in a terminal or a notebook."""
    if _is_interactive():
        log_notice(message)


def create_progress_bar(description: str, *, enabled: bool = True, **options: Any) -> tqdm:
    """Return a progress bar that appears after one second, only in a terminal or a notebook."""
    is_hidden = not (enabled and _is_interactive())
    with SHARED_STATE_LOCK:
        return _ProgressBar(
            desc=description, disable=is_hidden, delay=1, leave=False, miniters=0, **options
        )


def emit_warning(message: str, category: type[Warning] = SamplingWarning) -> None:
    """Issue a warning that is attributed to the first stack frame outside the package."""
    frame, stack_level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("pystanbook."):
        frame, stack_level = frame.f_back, stack_level + 1
    with WARNING_FILTERS_LOCK:
        warnings.warn(message, category, stacklevel=stack_level)


def print_message(text: str) -> None:
    """Print `text` above any progress bar. Ignore a closed or broken stdout, to keep the fit."""
    try:
        if sys.stdout is not None and not getattr(sys.stdout, "closed", False):
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            with SHARED_STATE_LOCK:
                _ProgressBar.write(text.encode(encoding, "replace").decode(encoding))
            sys.stdout.flush()
    except OSError as error:
        if not error.errno:  # raised by the user's signal handler, not by a system call
            raise
