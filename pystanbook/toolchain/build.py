"""Build Stan programs, and cache the executables by content."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pystanbook._util.console import show_status
from pystanbook.errors import ToolchainError
from pystanbook.toolchain import (
    cache,
    cache_eviction,
    compiler_flags,
    conda_packages,
    install,
    stanc,
)
from pystanbook.toolchain.discovery import Toolchain, ensure_toolchain
from pystanbook.toolchain.worker import client

_EXECUTABLE_NAME = f"model{install.EXECUTABLE_SUFFIX}"
_OUTPUT_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
# STAN_THREADS slows autodiff down, so it is set only for programs that call one of these.
_THREADED_FUNCTIONS = {"reduce_sum", "reduce_sum_static", "map_rect"}


class Manifest(NamedTuple):
    """The metadata of a cache entry."""

    program_name: str
    source_spans: list[str]  # as the executable's error messages quote them


class _BuildRequest(NamedTuple):
    code: str
    manifest: Manifest
    active_toolchain: Toolchain
    make_options: dict[str, str]
    optimize: bool


def read_manifest(entry: Path) -> Manifest | None:
    """Return the manifest of a cache entry, or None if the entry is missing or damaged."""
    try:
        fields = json.loads((entry / "manifest.json").read_text(encoding="utf-8"))
        if fields["size"] != (entry / _EXECUTABLE_NAME).stat().st_size:
            return None
        return Manifest(fields["name"], fields["spans"])
    except FileNotFoundError, KeyError, ValueError:
        return None


def _write_manifest(entry: Path, manifest: Manifest) -> None:
    size = (entry / _EXECUTABLE_NAME).stat().st_size
    fields = {"name": manifest.program_name, "spans": manifest.source_spans, "size": size}
    (entry / "manifest.json").write_text(json.dumps(fields))


def build_executable(
    code: str,
    name: str,
    lease_directory: Path,
    *,
    optimize: bool,
    threads: bool = False,
    on_build_start: Callable[[], object] = lambda: None,
) -> tuple[Path, dict[str, str]]:
    """Return the executable of `code`, building it on a cache miss, and a source span map.

    The map takes each source span in the executable's error messages to the span in `code`. They
    differ if the executable was built from the same program with other comments or whitespace.
    The executable and its toolchain are not evicted while `lease_directory` exists.
    `on_build_start` is called when a build starts.
    """
    active_toolchain = ensure_toolchain(lease_directory)
    translation = stanc.translate_to_cpp(code, optimize=optimize)
    declarations = stanc.get_declarations(code)
    variable_count = sum(len(declarations[block]) for block in _OUTPUT_BLOCKS)
    make_options = active_toolchain.get_make_options(
        is_large=variable_count > compiler_flags.LARGE_PROGRAM_THRESHOLD,
        threads=threads and not _THREADED_FUNCTIONS.isdisjoint(declarations["functions"]),
    )
    key = cache.compute_key(translation.fingerprint, active_toolchain.cache_key, make_options)
    new_manifest = Manifest(name, translation.source_spans)
    request = _BuildRequest(code, new_manifest, active_toolchain, make_options, optimize)
    entry, manifest = _find_shared_entry(key) or _ensure_private_entry(
        key, request, lease_directory, on_build_start
    )
    span_map = dict(zip(manifest.source_spans, translation.source_spans, strict=True))
    return entry / _EXECUTABLE_NAME, span_map


def _ensure_private_entry(
    key: str, request: _BuildRequest, lease_directory: Path, on_build_start: Callable[[], object]
) -> tuple[Path, Manifest]:
    """Lease the entry `key` of the user's cache, building it if it is missing or damaged."""
    entry = cache.get_cache_directory("programs") / key
    with cache.acquire_lock(cache.get_entry_lock_path(entry)), cache.translate_disk_errors():
        cache.acquire_lease(entry, lease_directory)
        manifest = read_manifest(entry)
        if manifest is None:
            manifest = request.manifest
            _build_entry(request, entry, on_build_start)
            cache_eviction.evict_programs()
            legacy_stanc = install.define_stanc_tool(conda_packages.LEGACY_STANC_VERSION)
            cache_eviction.evict_tools(exempt_keys=[legacy_stanc.directory.name])
        os.utime(entry)  # the time of last use, for eviction
    return entry, manifest


def _find_shared_entry(key: str) -> tuple[Path, Manifest] | None:
    """Return the entry `key` of the shared directory, if `share_executable` has put it there."""
    shared_directory = install.get_shared_directory()
    if shared_directory is None:
        return None
    entry = shared_directory / "programs" / key
    with cache.translate_disk_errors():
        manifest = read_manifest(entry)
    if manifest is None:
        return None
    for directory in (shared_directory, entry.parent, entry):
        cache.validate_directory(directory, "PYSTANBOOK_TOOLS")
    return entry, manifest


def share_executable(executable: Path) -> None:
    """Copy a leased executable's entry to the shared directory, if the user can write there."""
    shared_directory, private_entry = install.get_shared_directory(), executable.parent
    if shared_directory is None or not os.access(shared_directory, os.W_OK):
        return
    entry = shared_directory / "programs" / private_entry.name
    with cache.acquire_lock(shared_directory / "lock"), cache.translate_disk_errors():
        if read_manifest(entry):
            return
        entry.parent.mkdir(exist_ok=True)
        entry.parent.chmod(0o755)
        with cache.create_scratch_directory(entry.parent) as staging_directory:
            staged_entry = shutil.copytree(private_entry, staging_directory / "entry")
            install.make_world_readable(staged_entry)
            cache.remove_directory(entry)
            staged_entry.rename(entry)


def _choose_build_parent() -> Path:
    """Return a directory whose path has no spaces, quotes or other characters that break make."""
    candidates = [
        cache.get_cache_directory("scratch"),
        Path(tempfile.gettempdir()).resolve(),
        Path("/tmp"),
    ]
    for candidate in candidates:
        if re.fullmatch(r"(?a)(\w:)?[\w./-]+", candidate.as_posix()) and candidate.is_dir():
            return candidate
    return candidates[0]


def _build_entry(request: _BuildRequest, entry: Path, on_build_start: Callable[[], object]) -> None:
    """Compile the program, and publish it as the cache entry `entry` with one rename."""
    show_status(f"Compiling {request.manifest.program_name} (once).")
    stanc_options = dict(stanc.OPTIONS)
    if request.optimize:
        stanc_options["O1"] = ""
    with (
        cache.create_scratch_directory(_choose_build_parent()) as build_directory,
        cache.create_scratch_directory() as staging_directory,
    ):
        (build_directory / stanc.SOURCE_FILENAME).write_text(request.code, encoding="utf-8")
        try:
            executable = client.run_job(
                "build",
                build_directory,
                on_build_start,
                cmdstan=str(request.active_toolchain.cmdstan),
                make=request.active_toolchain.make,
                make_options=request.make_options,
                stanc_options=stanc_options,
            )
        except client.JobError as error:
            raise _make_build_error(request.active_toolchain, str(error)) from None
        staged_entry = staging_directory / "entry"
        staged_entry.mkdir()
        shutil.move(executable, staged_entry / _EXECUTABLE_NAME)
        _write_manifest(staged_entry, request.manifest)
        cache.remove_directory(entry)
        staged_entry.rename(entry)


def _make_build_error(active_toolchain: Toolchain, make_output: str) -> ToolchainError:
    lines = make_output.splitlines()
    error_lines = [line for line in lines if re.search(r"(?i)error|not found|no such", line)]
    excerpt = "\n".join(line[:300] for line in error_lines[:3] or lines[-3:])
    remedy = "run `pystanbook cache --clear`" if active_toolchain.make else "repair that CmdStan"
    return ToolchainError(
        f"The program is valid Stan, but {active_toolchain} failed:\n{excerpt}\n"
        f"Check that there is free disk space and memory, or {remedy}."
    )
