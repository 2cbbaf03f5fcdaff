"""The conda-forge packages of the managed toolchain, by platform."""

import os
import platform
import sys
from typing import NamedTuple

from pystanbook.errors import ToolchainError

CMDSTAN_VERSION = "2.39.0"
LEGACY_STANC_VERSION = "2.32.2"  # the last release that reads, and can rewrite, legacy syntax
_MIN_GLIBC_VERSION = (2, 28)
USER_CMDSTAN_HINT = "To use an existing CmdStan, set CMDSTAN to its directory."

# The builds that the tests run on (Linux x86-64), without unused dependencies.
_PINNED_BUILDS = """
    binutils=2.46.1=default_h4852527_103 binutils_impl_linux-64=2.46.1=default_hfdba357_103
    ld_impl_linux-64=2.46.1=default_hbd61a6d_103 make=4.4.1=h1114479_4
    clang=23.1.3=default_cfg_h015f9b0_1 clang-23=23.1.3=default_hf5bde5f_1
    clangxx=23.1.3=default_cfg_h77d46ed_1 clang_impl_linux-64=23.1.3=default_hb1cdba3_1
    clangxx_impl_linux-64=23.1.3=default_hd5278a8_1 libclang-cpp23.1=23.1.3=default_h0acdd01_1
    libllvm23=23.1.3=h474f4eb_0 libxml2-16=2.15.4=hf3af7cc_1 icu=78.3=py310h44b86e0_2
    libiconv=1.18=h0cb94f2_3 liblzma=5.8.3=hb03c661_1 libzlib=1.3.2=h25fd6f3_3
    zstd=1.5.7=hb78ec9c_7 libgcc=16.2.0=ha9f2e26_7 libstdcxx=16.2.0=h934c35e_7
    libgcc-devel_linux-64=14.4.0=hd9a9cd0_107 libstdcxx-devel_linux-64=14.4.0=ha5b54cb_107
    tbb=2023.1.0=hfd44327_0 tbb-devel=2023.1.0=hfd44327_0
"""
_PINNED_CMDSTAN_BUILDS = {CMDSTAN_VERSION: "hb03449c_1", LEGACY_STANC_VERSION: "hff4ab46_0"}
# Executables need at least the glibc of their sysroot. Newer ones have faster exp, log and pow.
_PINNED_SYSROOTS = {
    "2.28": "sysroot_linux-64=2.28=h4ee821c_9 kernel-headers_linux-64=4.18.0=he073ed8_9",
    "2.34": "sysroot_linux-64=2.34=h087de78_3 kernel-headers_linux-64=5.14.0=he073ed8_3",
}
# Deleted after installation.
UNUSED_FILE_GLOBS = [
    "*/sysroot/usr/lib64/locale",
    "*/sysroot/usr/lib64/gconv",
    "bin/cmdstan/bin/*-stanc",
    "bin/cmdstan/stan/lib/stan_math/lib/boost_*/libs",
    "bin/cmdstan/stan/lib/stan_math/lib/boost_*/tools",
    "lib/gcc/*/*/libstdc++*.a",
    "share",
]


class PackageSpecs(NamedTuple):
    """The conda match specs of one installation."""

    with_dependencies: list[str]
    without_dependencies: list[str]

    def __repr__(self) -> str:
        # This text is hashed into each tool's cache key: changing it makes every user reinstall.
        return f"Packages(solved={self.with_dependencies!r}, alone={self.without_dependencies!r})"


def get_channel() -> str:
    return os.environ.get("PYSTANBOOK_CONDA_MIRROR") or "conda-forge"


def _has_pinned_builds() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


def _to_match_specs(pins: str) -> list[str]:
    """Convert whitespace-separated ``name=version=build`` pins to exact match specs."""
    return ["{} =={} {}".format(*pin.split("=")) for pin in pins.split()]


def get_cmdstan_package(version: str) -> PackageSpecs:
    """Return CmdStan without its dependencies: g++, and a glibc in which isnan is not inlined."""
    build = _PINNED_CMDSTAN_BUILDS[version] if _has_pinned_builds() else "*"
    return PackageSpecs([], _to_match_specs(f"cmdstan={version}={build}"))


def get_toolchain_packages() -> PackageSpecs:
    """Return CmdStan, clang and make for this platform."""
    cmdstan_specs = get_cmdstan_package(CMDSTAN_VERSION).without_dependencies
    build_tool_specs = ["clangxx=23.1", "make=4.4", "tbb-devel=2023.1"]
    if sys.platform == "darwin":
        return PackageSpecs(build_tool_specs, cmdstan_specs)
    sysroot_version = _choose_sysroot_version()
    if _has_pinned_builds():
        pinned_specs = _to_match_specs(_PINNED_BUILDS + _PINNED_SYSROOTS[sysroot_version])
        return PackageSpecs([], pinned_specs + cmdstan_specs)
    subdir = f"linux-{platform.machine()}"
    library_specs = [
        f"libstdcxx-devel_{subdir}=14",
        f"libgcc-devel_{subdir}=14",
        f"sysroot_{subdir}={sysroot_version}",
    ]
    return PackageSpecs(build_tool_specs + library_specs, cmdstan_specs)


def _choose_sysroot_version() -> str:
    """Return the newest glibc sysroot whose executables run on this system."""
    library, version = platform.libc_ver()
    glibc_version = tuple(map(int, version.split(".")[:2])) if library == "glibc" else ()
    if glibc_version < _MIN_GLIBC_VERSION:
        libc = f"glibc {version}" if glibc_version else "no glibc"
        raise ToolchainError(
            "pystanbook installs CmdStan only on macOS, and on Linux with glibc 2.28 or later; "
            f"this is {platform.system()} with {libc}. {USER_CMDSTAN_HINT} "
            "CmdStanPy's install_cmdstan command can build one."
        )
    return "2.34" if glibc_version >= (2, 34) else "2.28"
