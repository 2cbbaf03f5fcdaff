"""Install the managed tools, once, into the cache or into a directory shared by several users."""

import os
import shutil
import sysconfig
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pystanbook._util.console import create_progress_bar, log_notice
from pystanbook._util.files import as_path
from pystanbook.errors import ToolchainError
from pystanbook.toolchain import cache, compiler_flags, conda_packages
from pystanbook.toolchain.cache_eviction import COMPLETION_MARKER, SECONDS_PER_DAY
from pystanbook.toolchain.worker import client

EXECUTABLE_SUFFIX = sysconfig.get_config_var("EXE") or ""


def get_shared_directory() -> Path | None:
    """Return the directory that several users share, or None if PYSTANBOOK_TOOLS is not set."""
    path = os.environ.get("PYSTANBOOK_TOOLS")
    return as_path(path).resolve() if path else None


class Tool(NamedTuple):
    """An installable tool."""

    description: str
    key_inputs: object  # everything that determines the installed files
    download_mb: int
    peak_disk_mb: int
    write_files: Callable[[Path, Path], None]  # takes the install prefix and a scratch directory

    @property
    def directory(self) -> Path:
        # Installed files embed their absolute path, so the parent directory is part of the key.
        parent = get_shared_directory() or cache.get_cache_directory("tools").resolve()
        return parent / cache.compute_key(parent, self.key_inputs)

    def is_installed(self) -> bool:
        return os.path.exists(self.directory / COMPLETION_MARKER)

    def ensure_installed(self, lease_directory: Path | None = None) -> Path:
        """Install the tool if needed, lease it to `lease_directory`, and return its directory."""
        directory = self.directory
        if lease_directory:
            cache.acquire_lease(directory, lease_directory)
        if not self.is_installed():
            _install_tool(self, directory)
        if get_shared_directory():
            cache.validate_directory(directory.parent, "PYSTANBOOK_TOOLS")
        else:
            _record_use(directory / COMPLETION_MARKER)
        return directory


def _record_use(marker: Path) -> None:
    """Update the mtime of `marker`, at most once a day, to postpone the tool's eviction."""
    with suppress(FileNotFoundError, PermissionError):
        if time.time() - marker.stat().st_mtime > SECONDS_PER_DAY:
            marker.touch()


def _install_tool(tool: Tool, prefix: Path) -> None:
    if get_shared_directory():
        _prepare_shared_directory(tool, prefix.parent)
    with (
        cache.acquire_lock(prefix.parent / "lock"),
        cache.create_scratch_directory() as scratch_directory,
    ):
        if tool.is_installed():  # by another process, while this one waited for the lock
            return
        cache.remove_directory(prefix)
        # A mirror's URL may contain a password, so messages give the variable's name.
        is_mirror = conda_packages.get_channel() != "conda-forge"
        source = "PYSTANBOOK_CONDA_MIRROR" if is_mirror else "conda-forge"
        requirements = (
            f"{tool.download_mb} MB from {source}, "
            f"{tool.peak_disk_mb:,} MB of disk in {prefix.parent}"
        )
        log_notice(f"Installing {tool.description} (once): {requirements}.")
        try:
            free_mb = shutil.disk_usage(prefix.parent).free // 10**6
            if free_mb < tool.peak_disk_mb:
                raise client.JobError(f"only {free_mb:,} MB of disk are free")
            with cache.translate_disk_errors():
                tool.write_files(prefix, scratch_directory)
                make_world_readable(prefix)
                (prefix / COMPLETION_MARKER).write_text(tool.description)
                (prefix / COMPLETION_MARKER).chmod(0o644)
        except client.JobError as error:
            raise ToolchainError(
                f"Could not install {tool.description}: {str(error)[-600:]}\nIt needs a network "
                f"connection and {requirements}. Set PYSTANBOOK_CACHE to use another directory, "
                f"or PYSTANBOOK_CONDA_MIRROR to use a mirror. {conda_packages.USER_CMDSTAN_HINT}"
            ) from None
        finally:
            if not tool.is_installed():
                cache.remove_directory(prefix)


def _prepare_shared_directory(tool: Tool, directory: Path) -> None:
    with suppress(OSError):  # a failure is reported by the access check below
        directory.mkdir(parents=True)
        directory.chmod(0o755)
    if not os.access(directory, os.W_OK):
        raise ToolchainError(
            f"PYSTANBOOK_TOOLS={directory} does not contain {tool.description}, and is not "
            "writable. Ask its owner to run `pystanbook setup` with this release, or unset the "
            "variable to install a private copy."
        )
    cache.validate_directory(directory, "PYSTANBOOK_TOOLS")


def make_world_readable(directory: Path) -> None:
    """Override the umask. In a private cache, the parent directories still exclude other users."""
    for path in [directory, *directory.rglob("*")]:
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _install_packages(
    packages: conda_packages.PackageSpecs, prefix: Path, scratch_directory: Path
) -> None:
    with create_progress_bar("Downloading", unit="B", unit_scale=True) as bar:

        def update_progress(received_bytes: int, total_bytes: int) -> None:
            bar.total = total_bytes
            bar.update(received_bytes - bar.n)

        client.run_job(
            "install",
            scratch_directory,
            update_progress,
            reuse_worker=False,  # py-rattler leaves threads and global state behind
            prefix=str(prefix),
            channel=conda_packages.get_channel(),
            with_dependencies=packages.with_dependencies,
            without_dependencies=packages.without_dependencies,
        )


def _remove_unused_files(prefix: Path) -> None:
    for pattern in conda_packages.UNUSED_FILE_GLOBS:
        for path in list(prefix.glob(pattern)):
            if path.is_dir():
                cache.remove_directory(path)
            else:
                path.unlink()


def define_toolchain_tool() -> Tool:
    """Return the Tool for CmdStan, clang and make, with the precompiled header."""
    packages = conda_packages.get_toolchain_packages()

    def write_files(prefix: Path, scratch_directory: Path) -> None:
        _install_packages(packages, prefix, scratch_directory)
        _remove_unused_files(prefix)
        log_notice("Precompiling Stan's headers (once): about half a minute.")
        cmdstan, make = prefix / "bin" / "cmdstan", prefix / "bin" / "make"
        client.run_job("precompile", scratch_directory, cmdstan=str(cmdstan), make=str(make))

    key_inputs = (
        packages,
        conda_packages.UNUSED_FILE_GLOBS,
        compiler_flags.COMMON_MAKE_OPTIONS,
        compiler_flags.UNOPTIMIZED_SYMBOL_PATTERNS,
        [compiler_flags.HEADER_SOURCE.read_bytes(), compiler_flags.OUTPUT_SOURCE.read_bytes()],
    )
    description = f"CmdStan {conda_packages.CMDSTAN_VERSION}, clang and make"
    return Tool(
        description, key_inputs, download_mb=210, peak_disk_mb=1700, write_files=write_files
    )


def define_stanc_tool(version: str) -> Tool:
    """Return the Tool for stanc alone: one static executable, taken from CmdStan's package."""
    packages = conda_packages.get_cmdstan_package(version)

    def write_files(prefix: Path, scratch_directory: Path) -> None:
        temporary_prefix = scratch_directory / "prefix"
        _install_packages(packages, temporary_prefix, scratch_directory)
        prefix.mkdir()
        executable = next(temporary_prefix.rglob(f"cmdstan/bin/stanc{EXECUTABLE_SUFFIX}"))
        shutil.move(executable, prefix / executable.name)

    description, download_mb = f"Stan {version}'s compiler", 40
    if version == conda_packages.LEGACY_STANC_VERSION:
        description, download_mb = f"{description}, which reads old syntax", 50
    return Tool(description, packages, download_mb, peak_disk_mb=500, write_files=write_files)
