"""Platform-specific operations for Linux and macOS, with fallbacks for other systems."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def kill_process_group(pid: int) -> None:
    """Kill the process `pid`, which must lead its own session, and its descendants."""
    with suppress(ProcessLookupError, PermissionError, psutil.Error):
        if sys.platform == "win32":
            parent = psutil.Process(pid)
            for process in [*parent.children(recursive=True), parent]:
                process.kill()
        else:
            os.killpg(pid, signal.SIGKILL)


def is_owned_by_current_user(path: Path) -> bool:
    return sys.platform == "win32" or path.lstat().st_uid == os.geteuid()


def is_writable_by_others(path: Path) -> bool:
    return sys.platform != "win32" and bool(path.stat().st_mode & 0o022)


def is_mounted_noexec(path: Path) -> bool:
    return sys.platform == "linux" and bool(os.statvfs(path).f_flag & os.ST_NOEXEC)


def count_usable_cores() -> int:
    """Return the number of CPUs in this process's affinity mask. A cgroup CPU quota is ignored."""
    return os.process_cpu_count() or 1


def get_memory_limits() -> Iterator[tuple[int, str]]:
    """Yield (bytes still available to this process, description) for each memory limit."""
    process = psutil.Process()
    usage = process.memory_info()
    yield psutil.virtual_memory().total - usage.rss, "this machine's memory"
    if sys.platform != "linux":
        return
    for resource, used_bytes, description in [
        (psutil.RLIMIT_AS, usage.vms, "ulimit -v"),
        (psutil.RLIMIT_DATA, usage.data, "ulimit -d"),
    ]:
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            yield soft_limit - used_bytes, description
    for limit in read_cgroup_memory_limits():
        yield limit - usage.rss, "this container's memory limit"


def read_cgroup_memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits, in bytes, of this process's cgroup (v1 or v2) and its ancestors."""
    with suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            filename = "memory.limit_in_bytes" if controllers else "memory.max"
            for ancestor in [Path(group), *Path(group).parents]:
                limit_path = root / f"sys/fs/cgroup/{controllers}{ancestor}/{filename}"
                with suppress(OSError, ValueError):  # the file is absent, or contains "max"
                    yield int(limit_path.read_text())
