"""Evict programs and tools from the cache. An entry with a lease is never evicted."""

import math
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from pystanbook.toolchain import cache

MAX_PROGRAM_BYTES = 500_000_000
MAX_IDLE_DAYS = 30
SECONDS_PER_DAY = 86_400
# The file that marks an installation as complete. Its mtime is the time of the tool's last use.
COMPLETION_MARKER = "complete"


def compute_directory_size(path: Path) -> int:
    """Return the total size in bytes of the files under `path`."""
    return sum(file.lstat().st_size for file in path.rglob("*") if not file.is_dir())


def evict_programs(max_bytes: int | None = None) -> None:
    """Evict the least recently used programs until the others total at most `max_bytes`."""
    remaining_bytes = MAX_PROGRAM_BYTES if max_bytes is None else max_bytes
    programs = []
    for entry in cache.list_entries(cache.get_cache_root() / "programs"):
        with suppress(FileNotFoundError):  # another process may be evicting too
            programs.append((entry.stat().st_mtime_ns, compute_directory_size(entry), entry))
    for _, size, entry in sorted(programs, reverse=True):
        remaining_bytes -= size
        if remaining_bytes < 0:
            lock_path = cache.get_entry_lock_path(entry)
            with suppress(Timeout), cache.acquire_lock(lock_path, blocking=False):
                if not cache.is_leased(entry):
                    cache.remove_directory(entry)


def evict_tools(exempt_keys: Collection[str] = (), max_idle_days: float = MAX_IDLE_DAYS) -> None:
    """Evict incomplete tools, and those unused for `max_idle_days`, from the private cache."""
    tools_directory = cache.get_cache_directory("tools")
    with suppress(Timeout), cache.acquire_lock(tools_directory / "lock", blocking=False):
        for entry in cache.list_entries(tools_directory):
            marker = entry / COMPLETION_MARKER
            if not marker.exists():
                cache.remove_directory(entry)
                continue
            idle_days = (time.time() - marker.stat().st_mtime) / SECONDS_PER_DAY
            if entry.name in exempt_keys or idle_days < max_idle_days:
                continue
            # A concurrent run acquires its lease and then checks the marker. With the marker
            # renamed first, either its lease is visible here or it waits for the tools lock.
            renamed_marker = marker.rename(entry / "evicting")
            if cache.is_leased(entry):
                renamed_marker.rename(marker)
            else:
                cache.remove_directory(entry)


def clear_cache() -> None:
    """Evict every program and private tool that has no lease."""
    evict_programs(max_bytes=-1)
    evict_tools(max_idle_days=-math.inf)
    cache.remove_stale_directories(cache.get_cache_root() / "scratch")
