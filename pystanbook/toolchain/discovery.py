"""Find the CmdStan and the stanc to use: the user's installation, or else the managed one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pystanbook._util.files import as_path
from pystanbook.errors import ToolchainError
from pystanbook.toolchain import cache, compiler_flags, conda_packages, install

_MIN_CMDSTAN_VERSION = (2, 37)  # the oldest that CmdStanPy supports
_STANC_NAME = f"stanc{install.EXECUTABLE_SUFFIX}"
_BUILD_VARIABLES = ("CXX", "CXXFLAGS", "STAN_THREADS", "STANCFLAGS")


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan installation and how to build with it."""

    cmdstan: Path
    cache_key: str  # changes with anything that could change an executable
    make: str | None = None  # the path of the managed make; None for the user's CmdStan

    def __str__(self) -> str:
        version = ".".join(map(str, _read_cmdstan_version(self.cmdstan)))
        compiler = "clang and a precompiled header" if self.make else "its own compiler settings"
        return f"CmdStan {version} in {self.cmdstan}, building with {compiler}"

    def get_make_options(self, *, is_large: bool, threads: bool) -> dict[str, str]:
        options = {}
        if self.make:
            options = compiler_flags.get_make_options(is_large=is_large, threads=threads)
        if threads:
            options["STAN_THREADS"] = "true"
        return options


def ensure_toolchain(lease_directory: Path | None = None) -> Toolchain:
    """Return the active toolchain, installing it if needed and leasing it to `lease_directory`."""
    if user_cmdstan := _find_user_cmdstan():
        return Toolchain(user_cmdstan, _compute_user_cmdstan_key(user_cmdstan))
    prefix = install.define_toolchain_tool().ensure_installed(lease_directory)
    return Toolchain(prefix / "bin" / "cmdstan", prefix.name, str(prefix / "bin" / "make"))


def get_current_stanc(lease_directory: Path | None = None) -> Path:
    """Return the toolchain's stanc or, if no toolchain is installed, a standalone copy of it."""
    try:
        has_toolchain = install.define_toolchain_tool().is_installed()
    except ToolchainError:  # the toolchain does not support this C library, but stanc is static
        has_toolchain = False
    if has_toolchain or _find_user_cmdstan():
        return _get_stanc_path(ensure_toolchain(lease_directory).cmdstan)
    tool = install.define_stanc_tool(conda_packages.CMDSTAN_VERSION)
    return tool.ensure_installed(lease_directory) / _STANC_NAME


def ensure_legacy_stanc(lease_directory: Path | None = None) -> Path:
    """Return the stanc that reads legacy syntax, installing it if needed."""
    tool = install.define_stanc_tool(conda_packages.LEGACY_STANC_VERSION)
    return tool.ensure_installed(lease_directory) / _STANC_NAME


def _get_stanc_path(cmdstan: Path) -> Path:
    return cmdstan / "bin" / _STANC_NAME


def _compute_user_cmdstan_key(cmdstan: Path) -> str:
    stanc_stat = _get_stanc_path(cmdstan).stat()
    make_local = cmdstan / "make" / "local"
    make_settings = make_local.read_bytes() if make_local.exists() else None
    environment = [os.environ.get(name) for name in _BUILD_VARIABLES]
    return cache.compute_key(
        cmdstan, stanc_stat.st_size, stanc_stat.st_mtime, make_settings, environment
    )


def _read_cmdstan_version(cmdstan: Path) -> tuple[int, ...]:
    """Return (major, minor, patch), or () if `cmdstan` is not a built CmdStan."""
    makefile = cmdstan / "makefile"
    if not (os.path.isfile(makefile) and os.path.isfile(_get_stanc_path(cmdstan))):
        return ()
    match = re.search(rb"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", makefile.read_bytes())
    return tuple(map(int, match.groups())) if match else ()


def _find_user_cmdstan() -> Path | None:
    """Return the CmdStan that $CMDSTAN names, or else the newest supported one in ~/.cmdstan."""
    if configured_path := os.environ.get("CMDSTAN"):
        path = as_path(configured_path).resolve()
        if _read_cmdstan_version(path) < _MIN_CMDSTAN_VERSION:
            major, minor = _MIN_CMDSTAN_VERSION
            raise ToolchainError(
                f"CMDSTAN={configured_path} is not a built CmdStan {major}.{minor} or later. "
                "Set it to the directory of one, or unset it to have pystanbook install CmdStan."
            )
        return path
    installations = Path.home().glob(".cmdstan/cmdstan-*")
    newest = max(installations, key=_read_cmdstan_version, default=None)
    if newest and _read_cmdstan_version(newest) >= _MIN_CMDSTAN_VERSION:
        return newest
    return None
