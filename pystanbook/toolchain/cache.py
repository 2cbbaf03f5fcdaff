"""The cache directory: its keys, locks, leases and scratch directories.

A scratch directory exists while its process holds the lock file beside it. A lease is a file in a
scratch directory that protects one cache entry from eviction, so it expires with that process.
"""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from pystanbook._util import posix
from pystanbook._util.files import as_path
from pystanbook.errors import ToolchainError

# Only names that match are ever deleted, since the cache directory may contain unrelated files.
_KEY_GLOB = "[0-9a-f]" * 32


def get_cache_root() -> Path:
    """Return the path of the cache directory, without creating it."""
    path = os.environ.get("PYSTANBOOK_CACHE") or platformdirs.user_cache_dir("pystanbook")
    return as_path(path).resolve()


def compute_key(*parts: object) -> str:
    """Hash the repr of `parts`, which must not depend on any of this package's identifiers."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@contextmanager
def translate_disk_errors() -> Iterator[None]:
    """Convert OSError to ToolchainError. Wrap only operations on files in the cache."""
    try:
        yield
    except OSError as error:
        if not error.errno:  # raised by the user's signal handler, not by a system call
            raise
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space there, or set" if is_disk_full else "Set"
        raise ToolchainError(
            f"Cannot use {error.filename or get_cache_root()}: {error.strerror}. "
            f"{remedy} PYSTANBOOK_CACHE to another writable directory."
        ) from None


def validate_directory(path: Path, environment_variable: str) -> None:
    """Raise ToolchainError if executables under `path` could not run or could not be trusted."""
    relative_path = str(path.relative_to(path.anchor))
    must_be_owner = environment_variable == "PYSTANBOOK_CACHE"
    if "," in relative_path or ":" in relative_path:
        reason = "has a comma or a colon in its path, which CmdStan does not support"
    elif posix.is_mounted_noexec(path):
        reason = "is on a file system mounted noexec, so executables in it cannot run"
    elif posix.is_writable_by_others(path) or (
        must_be_owner and not posix.is_owned_by_current_user(path.resolve())
    ):
        reason = "is writable by other users, so executables in it cannot be trusted"
    else:
        return
    raise ToolchainError(f"{path} {reason}. Set {environment_variable} to another directory.")


def get_cache_directory(name: str) -> Path:
    """Return a subdirectory of the cache, creating it with access for its owner only."""
    path = get_cache_root() / name
    with translate_disk_errors():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.mkdir(0o700, exist_ok=True)
        validate_directory(path, "PYSTANBOOK_CACHE")
    return path


@contextmanager
def acquire_lock(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """Hold the file lock at `path`. Raise filelock.Timeout if it is busy and not `blocking`."""
    with ExitStack() as stack:
        with translate_disk_errors():
            stack.enter_context(FileLock(path, blocking=blocking))
        yield


def get_entry_lock_path(entry: Path) -> Path:
    # Entries share 256 locks, which bounds the number of lock files.
    return get_cache_directory("locks") / entry.name[:2]


def remove_directory(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)


def list_entries(parent: Path) -> list[Path]:
    """Return the cache entries in `parent`, sorted by key."""
    return sorted(parent.glob(_KEY_GLOB))


def remove_stale_directories(parent: Path) -> None:
    """Remove the scratch directories of killed processes, whose locks are no longer held."""
    for lock_path in parent.glob(f"pystanbook-{_KEY_GLOB}.lock"):
        with suppress(Timeout, FileNotFoundError, PermissionError):
            if posix.is_owned_by_current_user(lock_path):
                with FileLock(lock_path, blocking=False):
                    remove_directory(lock_path.with_suffix(""))
                lock_path.unlink()


@contextmanager
def create_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Create a private directory, removed on exit or, if the process is killed, by a later call."""
    parent = parent or get_cache_directory("scratch")
    remove_stale_directories(parent)
    path = parent / f"pystanbook-{secrets.token_hex(16)}"
    lock_path = path.with_suffix(".lock")
    try:
        with acquire_lock(lock_path):
            try:
                with translate_disk_errors():
                    path.mkdir(0o700)
                yield path
            finally:
                remove_directory(path)
    finally:
        with suppress(FileNotFoundError, PermissionError):
            lock_path.unlink()


def acquire_lease(entry: Path, lease_directory: Path) -> None:
    """Protect `entry` from eviction while the scratch directory `lease_directory` exists."""
    with translate_disk_errors():
        (lease_directory / f"{entry.name}.held").touch()


def is_leased(entry: Path) -> bool:
    scratch_parent = get_cache_root() / "scratch"
    remove_stale_directories(scratch_parent)
    return any(scratch_parent.glob(f"*/{entry.name}.held"))
