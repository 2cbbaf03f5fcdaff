"""Thread pools, and the locks that make multithreaded code fork-safe."""

import logging  # noqa: F401  (registers its fork handlers before ours)
import os
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from pystanbook._util.posix import count_usable_cores

_MAX_THREADS = 8  # additional threads would only contend for the GIL

# Held while the process-wide warning filters may be replaced, so that no warning is lost. Also
# held during lazy imports (ours or pandas'), because a child forked mid-import would deadlock.
WARNING_FILTERS_LOCK = threading.RLock()
# Held briefly: while a subprocess starts, because a forked child would keep its start-up pipe
# open, and while tqdm holds its internal lock.
SHARED_STATE_LOCK = threading.RLock()

# Held while sys.stdout is redirected.
STDOUT_LOCK = threading.RLock()

# A fork acquires each lock first. The `before` handlers run in reverse order of registration, so
# these locks precede those of logging and concurrent.futures, which their holders may need.
if hasattr(os, "register_at_fork"):
    for lock in (SHARED_STATE_LOCK, WARNING_FILTERS_LOCK, STDOUT_LOCK):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    stop_event: threading.Event | None = None,
) -> list[Result]:
    """Apply `function` to `items` in a thread pool, and return the results in order.

    An interrupt waits for the running calls, so a slow `function` should poll `stop_event`.
    """
    # ArviZ and pandas temporarily replace the warning filters. If two threads do so concurrently,
    # all warnings can stay suppressed, so catch_warnings restores the filters afterwards.
    with WARNING_FILTERS_LOCK, warnings.catch_warnings():
        pool = ThreadPoolExecutor(min(count_usable_cores(), _MAX_THREADS))
        try:
            return list(pool.map(function, items))
        finally:
            if stop_event:
                stop_event.set()
            pool.shutdown(cancel_futures=True)


def call_interruptibly[Result](function: Callable[[], Result]) -> Result:
    """Call `function` in a thread, because h5py's callbacks suppress KeyboardInterrupt."""
    pool = ThreadPoolExecutor(1)
    try:
        with WARNING_FILTERS_LOCK:
            return pool.submit(function).result()
    finally:
        pool.shutdown(wait=False)
