"""The command line. Each command imports its own dependencies, to keep start-up fast."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import pystanbook
from pystanbook._util.console import print_message
from pystanbook._util.files import as_path
from pystanbook.errors import PystanbookError, SamplingWarning, SettingsError
from pystanbook.reproduction.sampler_presets import BOOK_SEED
from pystanbook.settings import Defaults, EngineName

_SAMPLING_OPTION_HELP = {
    "chains": f"number of chains ({Defaults.chains})",
    "iter": f"iterations per chain, including warmup ({Defaults.iter})",
    "warmup": "warmup iterations (half of --iter)",
    "thin": f"keep every n-th draw ({Defaults.thin})",
    "seed": "0 to 2**32 - 1 (random)",
    "cores": "chains to run in parallel (all usable cores)",
}
_CONTROL_OPTION_HELP = {
    "adapt_delta": f"target acceptance rate; higher takes smaller steps ({Defaults.adapt_delta})",
    "max_treedepth": f"maximum tree depth ({Defaults.max_treedepth})",
}


def _parse_number(text: str) -> float:
    """Parse a number, so that 4e3 is an integer."""
    value = float(text)
    return int(value) if value.is_integer() else value


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pystanbook", description="rstan's stan() for Python.")
    parser.add_argument("--version", action="version", version=pystanbook.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str, handler: Callable[[argparse.Namespace], int]
    ) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        command.set_defaults(handler=handler)
        return command

    _add_reproduce_arguments(add_command("reproduce", _handle_reproduce))
    _add_run_arguments(add_command("run", _handle_run))
    _add_program_arguments(add_command("upgrade", _handle_upgrade))
    _add_engine_argument(add_command("setup", _handle_setup))
    cache_command = add_command("cache", _handle_cache)
    cache_command.add_argument("--clear", action="store_true", help="remove programs and tools")
    return parser


def _add_engine_argument(command: argparse.ArgumentParser) -> None:
    help_text = "stanli needs no build (PYSTANBOOK_ENGINE, or else cmdstan)"
    command.add_argument("--engine", choices=get_args(EngineName), help=help_text)


def _add_program_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL.stan")
    command.add_argument("--include-paths", nargs="+", metavar="DIR", help="for #include")


def _add_reproduce_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--out",
        type=Path,
        default="reproduction",
        metavar="DIR",
        help="output directory (%(default)s)",
    )
    command.add_argument(
        "--only", nargs="+", default=[], metavar="ID", help="such as 6.8, note.1 or exercise.6.5"
    )
    command.add_argument(
        "--seed",
        type=_parse_number,
        default=BOOK_SEED,
        metavar="N",
        help="the book's is %(default)s",
    )
    _add_engine_argument(command)


def _add_run_arguments(command: argparse.ArgumentParser) -> None:
    _add_program_arguments(command)
    _add_engine_argument(command)
    command.add_argument("--data", metavar="FILE", help="JSON or R dump")
    for name, help_text in (_SAMPLING_OPTION_HELP | _CONTROL_OPTION_HELP).items():
        option = f"--{name.replace('_', '-')}"
        command.add_argument(option, type=_parse_number, metavar="N", help=help_text)
    command.add_argument(
        "--metric", help="auto is much faster on correlated posteriors (diag_e, as in rstan)"
    )
    command.add_argument("--pars", nargs="+", metavar="NAME", help="variables to keep (all)")
    command.add_argument(
        "--save", type=Path, metavar="FIT.nc", help="write the fit, for load_fit()"
    )
    command.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a page with tables and plots"
    )


def _handle_reproduce(args: argparse.Namespace) -> int:
    """Reproduce both readings: figures, checked numbers and a report."""
    from pystanbook.reproduction.reproduce import (
        build_check_table,
        format_summary,
        write_reproduction,
    )

    checks = write_reproduction(as_path(args.out), args.only, args.seed, args.engine)
    failed_checks = [(figure_id, check) for figure_id, check in checks if not check.ok]
    if failed_checks:
        print(build_check_table(failed_checks).iloc[:, :-1].to_string())  # without the reasons
    print_message(f"{format_summary(checks)} The report is {args.out / 'report.html'}.")
    return 1 if failed_checks else 0


def _validate_output_paths(args: argparse.Namespace) -> None:
    """Raise SettingsError, before sampling, if an output is unwritable or collides with a file."""
    used_paths = [as_path(path).resolve() for path in (args.model, args.data) if path]
    for option, value in [("--save", args.save), ("--report", args.report)]:
        if not value or as_path(value).is_fifo() or as_path(value).is_char_device():
            continue
        path = as_path(value).resolve()
        if path in used_paths:
            raise SettingsError(
                f"{option} {path} would overwrite another file of this run. Choose another path."
            )
        if not _can_write_file(path):
            raise SettingsError(f"{option} {path} is not a writable file. Choose another path.")
        used_paths.append(path)


def _can_write_file(path: Path) -> bool:
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        return False
    existing_ancestor = next(parent for parent in path.parents if parent.exists())
    return existing_ancestor.is_dir() and os.access(existing_ancestor, os.W_OK)


def _get_passed_options(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    values = vars(args)
    return {name: values[name] for name in names if values[name] is not None}


def _handle_run(args: argparse.Namespace) -> int:
    """Sample from any Stan program, and print its summary and diagnosis."""
    from pystanbook.api import prepare_program

    _validate_output_paths(args)
    options = _get_passed_options(args, [*_SAMPLING_OPTION_HELP, "pars"])
    control = _get_passed_options(args, [*_CONTROL_OPTION_HELP, "metric"])
    program = prepare_program(args.model, None, None, args.include_paths, args.engine)
    model = pystanbook.StanModel(program)
    # The diagnosis, printed below, repeats every SamplingWarning.
    with warnings.catch_warnings(action="ignore", category=SamplingWarning):
        fit = model.sampling(args.data, control=control, **options)
    print_message(f"{fit}\n")  # before saving, which can fail
    if args.save:
        fit.save(args.save)
    diagnosis = fit.diagnose()
    print_message(str(diagnosis))
    if args.report:
        from pystanbook.report.fit_page import write_fit_page

        write_fit_page(fit, diagnosis, args.report)
        print_message(f"\nThe report is {args.report}.")
    return 0


def _handle_upgrade(args: argparse.Namespace) -> int:
    """Print a program in current syntax, with its includes expanded."""
    print(pystanbook.stanc(args.model, include_paths=args.include_paths).code.rstrip())
    return 0


def _handle_setup(args: argparse.Namespace) -> int:
    """Install CmdStan and the compilers, and build the regression programs, ahead of time."""
    from pystanbook import engine
    from pystanbook.regression.api import prebuild_programs
    from pystanbook.toolchain.discovery import ensure_legacy_stanc

    engine_name = engine.resolve_engine_name(args.engine)
    selected_engine = engine.get_engine(engine_name)
    selected_engine.start()
    print(f"Using {selected_engine.describe_toolchain()}.", flush=True)
    print(f"Old syntax is rewritten by {ensure_legacy_stanc()}.", flush=True)
    prebuild_programs(engine_name)
    print("The programs of stan_glm() and stan_glmer() are ready.")
    return 0


def _handle_cache(args: argparse.Namespace) -> int:
    """Show the size and contents of the cache."""
    from pystanbook.toolchain import cache, cache_eviction
    from pystanbook.toolchain.build import read_manifest

    if args.clear:
        cache_eviction.clear_cache()
    descriptions = {}
    for entry in cache.list_entries(cache.get_cache_root() / "tools"):
        marker = entry / cache_eviction.COMPLETION_MARKER
        descriptions[entry] = marker.read_text() if marker.exists() else "(incomplete)"
    for entry in cache.list_entries(cache.get_cache_root() / "programs"):
        manifest = read_manifest(entry)
        descriptions[entry] = manifest.program_name if manifest else "(incomplete)"
    sizes_mb = {entry: cache_eviction.compute_directory_size(entry) / 1e6 for entry in descriptions}
    total_mb, limit_mb = sum(sizes_mb.values()), cache_eviction.MAX_PROGRAM_BYTES / 1e6
    print_message(
        f"{cache.get_cache_root()}: {total_mb:,.0f} MB. "
        f"Built programs are kept within {limit_mb:,.0f} MB."
    )
    for entry, description in descriptions.items():
        suffix = " (in use)" if cache.is_leased(entry) else ""
        print_message(f"{sizes_mb[entry]:8,.1f} MB  {description}{suffix}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status: 0, 1 if a reproduction check fails, 2 on error, 130 on interrupt."""
    args = _build_parser().parse_args(argv)
    os.environ["MPLBACKEND"] = "agg"  # figures are only written to files
    try:
        return args.handler(args)
    except (PystanbookError, OSError) as error:
        print(f"pystanbook: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("pystanbook: out of memory.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
