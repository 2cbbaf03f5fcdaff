"""The jobs that the worker runs. Each starts in a scratch directory, with a `report` callback."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cmdstanpy

from pystanbook.toolchain.worker.cmdstanpy_runner import ReportCallback, run_log_prob, run_method


def install_packages(
    report: ReportCallback,
    prefix: str,
    channel: str,
    with_dependencies: list[str],
    without_dependencies: list[str],
) -> None:
    """Install conda packages into `prefix`, reporting (received bytes, total bytes)."""
    import asyncio

    import rattler
    from rattler.install import InstallerReporter

    class DownloadReporter(InstallerReporter):
        def __init__(self, total_bytes: int) -> None:
            self.total_bytes = total_bytes
            self.received_bytes: list[int] = []  # by download

        def on_download_start(self, cache_entry: int) -> int:
            self.received_bytes.append(0)
            return len(self.received_bytes) - 1

        def on_download_progress(self, download_idx: int, progress: int, total: Any) -> None:
            self.received_bytes[download_idx] = progress
            report(sum(self.received_bytes), self.total_bytes)

    async def solve_and_install() -> None:
        gateway = rattler.Gateway(cache_dir=Path("index").resolve())
        records = []
        if with_dependencies:
            virtual_packages = rattler.VirtualPackage.detect()
            records = await rattler.solve(
                [channel], with_dependencies, gateway, virtual_packages=virtual_packages
            )
        subdirs = [rattler.Subdir.current(), rattler.Subdir("noarch")]
        by_subdir = await gateway.query([channel], subdirs, without_dependencies, recursive=False)
        candidates = [record for subdir_records in by_subdir for record in subdir_records]
        for spec in map(rattler.MatchSpec, without_dependencies):
            builds = [record for record in candidates if spec.matches(record)]
            if not builds:
                raise LookupError(f"no package matches {spec} for {subdirs[0]}")
            records.append(max(builds, key=lambda build: build.build_number))
        total_bytes = sum(record.size or 0 for record in records)
        await rattler.install(
            records,
            prefix,
            cache_dir=Path("packages").resolve(),
            show_progress=False,
            reporter=DownloadReporter(total_bytes),  # type: ignore[abstract]
        )

    asyncio.run(solve_and_install())


def _set_build_environment(cmdstan: str, make: str | None) -> None:
    if make:
        # Compiler variables set by conda or a shell profile must not reach the managed toolchain.
        environment = {"TMPDIR": os.environ["TMPDIR"], "PATH": os.defpath, "MAKE": make}
        os.environ.clear()
        os.environ.update(environment)
    os.environ["CMDSTAN"] = cmdstan


def precompile_toolchain(report: ReportCallback, cmdstan: str, make: str) -> None:
    from pystanbook.toolchain.precompile_headers import build_shared_artifacts

    _set_build_environment(cmdstan, make)
    build_shared_artifacts(Path(cmdstan), make)


def compile_program(
    report: ReportCallback,
    cmdstan: str,
    make: str | None,
    make_options: dict[str, str],
    stanc_options: dict[str, Any],
) -> str:
    """Compile model.stan, and return the executable's path. Calls `report` once, at the start."""
    report()
    _set_build_environment(cmdstan, make)
    return cmdstanpy.compile_stan_file(
        "model.stan", stanc_options=stanc_options, cpp_options=make_options
    )


JOBS: dict[str, Callable[..., Any]] = {
    "install": install_packages,
    "precompile": precompile_toolchain,
    "build": compile_program,
    "run_method": run_method,
    "log_prob": run_log_prob,
}
