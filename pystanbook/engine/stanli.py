"""The `Engine` interface, implemented by stanli, an in-process interpreter with Stan's NUTS.

Wherever stanli would silently omit output, this module raises an error.
"""

import contextlib
import io
import re
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pystanbook._util.concurrency import STDOUT_LOCK, WARNING_FILTERS_LOCK
from pystanbook._util.console import log_notice, print_message
from pystanbook._util.formatting import format_list
from pystanbook.draws.containers import Draws, RunOutput
from pystanbook.engine import column_layout
from pystanbook.engine.progress import show_sampling_progress
from pystanbook.errors import (
    DataError,
    ProgramError,
    PystanbookError,
    SamplingError,
    SettingsError,
    ToolchainError,
)
from pystanbook.program import lexer
from pystanbook.program.shape_inference import Shape, infer_declared_shapes
from pystanbook.program.stan_json import iter_json_chunks
from pystanbook.program.stan_program import Program, iter_leaf_variables
from pystanbook.settings import ParameterValues, SamplingSettings
from pystanbook.toolchain.discovery import get_current_stanc

# rstan's control key -> stanli's option
_CONTROL_OPTIONS = {
    "adapt_delta": "delta",
    "adapt_engaged": "adapt_engaged",
    "max_treedepth": "max_depth",
    "metric": "metric",
    "stepsize": "step_size",
}
_SAMPLER_COLUMN_COUNT = 7
_BYTES_PER_VALUE = 16  # a double in stanli's buffer, and another in our copy
_ZERO_NORM_MESSAGE = "unit_vector_constrain: norm is 0"
_DEFAULT_ENGINE_HINT = 'engine="cmdstan", the default, gives more detail.'


class StanliEngine:
    """Interprets a program in this process, with no build. It supports only sampling."""

    decorrelating_metric = "dense_e"

    def start(self) -> None:
        _import_stanli()

    def describe_toolchain(self) -> str:
        return f"stanli, and {get_current_stanc()} to check programs"

    def prepare(self, program: Program, *, share: bool = False) -> None:
        _check_program_supported(program)

    def check_rejections_reported(self) -> NoReturn:
        raise _make_unsupported_error("get_messages(): it gives no reasons for rejections")

    def sample(
        self, program: Program, data: ParameterValues, settings: SamplingSettings
    ) -> RunOutput:
        _check_program_supported(program)
        options = _build_sampler_options(settings)
        shapes = infer_declared_shapes(program, data)
        _check_output_size(program, shapes, settings)
        model = _create_model(program, data, settings)
        if settings.init:
            options["inits"] = [_unconstrain_init(model, program, init) for init in settings.init]
        fit, console_text = _run_sampler(model, program, settings, options)
        if settings.verbose:
            print_message(console_text)
        draws, warmup = _extract_draws(fit, program, shapes, settings)
        seconds = re.findall(r"(\S+) seconds \((?:Warm-up|Sampling)\)", console_text)
        has_adapted_metric = settings.is_adapted and fit.metric != "unit_e"
        return RunOutput(
            draws,
            warmup,
            elapsed_seconds=np.array(seconds, float).reshape(len(settings.chain_ids), 2).tolist(),
            software={"stanli": _import_stanli().__version__},
            inverse_metrics=list(fit.inv_metric) if has_adapted_metric else [],
        )

    def optimize(self, *args: object, **kwargs: object) -> NoReturn:
        raise _make_unsupported_error("optimizing()")

    def run_variational(self, *args: object, **kwargs: object) -> NoReturn:
        raise _make_unsupported_error("vb()")

    def run_pathfinder(self, *args: object, **kwargs: object) -> NoReturn:
        raise _make_unsupported_error("Pathfinder")

    def generate_quantities(self, *args: object, **kwargs: object) -> NoReturn:
        raise _make_unsupported_error("gqs()")

    def compute_log_density(self, *args: object, **kwargs: object) -> NoReturn:
        raise _make_unsupported_error("log_prob()")


def _make_unsupported_error(
    feature: str, error_class: type[PystanbookError] = SettingsError
) -> PystanbookError:
    return error_class(
        f'stanli does not support {feature}. Use the default engine, engine="cmdstan".'
    )


def _import_stanli() -> Any:
    try:
        with WARNING_FILTERS_LOCK:
            import stanli
    except ImportError:
        raise ToolchainError('engine="stanli" needs `pip install "pystanbook[stanli]"`.') from None
    return stanli


def _check_program_supported(program: Program) -> None:
    if program.allow_optimizations:
        raise _make_unsupported_error("allow_optimizations")
    if not program.blocks["parameters"]:
        raise _make_unsupported_error("a program without parameters", ProgramError)
    # The output of print() would bypass sys.stdout, and so be lost in a notebook.
    unsupported_keywords = {"print", "tuple"}.intersection(lexer.split_tokens(program.code))
    if unsupported_keywords:
        raise _make_unsupported_error(f"a program with {min(unsupported_keywords)}()", ProgramError)
    variables = iter_leaf_variables(program.blocks["inputs"] | program.outputs)
    complex_names = [name for name, base_type, _ in variables if base_type == "complex"]
    if complex_names:
        feature = f"complex numbers ({format_list(complex_names)})"
        raise _make_unsupported_error(feature, ProgramError)


def _build_sampler_options(settings: SamplingSettings) -> dict[str, Any]:
    chain_count = len(settings.chain_ids)
    if not settings.is_mcmc:
        raise _make_unsupported_error('algorithm="Fixed_param"')
    if settings.chain_ids != list(range(1, chain_count + 1)):
        raise _make_unsupported_error("chain_id")
    if settings.control.get("metric") == "auto":
        raise _make_unsupported_error("the metric 'auto' (it has 'dense_e')")
    for key in settings.control:
        if key not in _CONTROL_OPTIONS:
            raise _make_unsupported_error(f"control[{key!r}]")
    return {_CONTROL_OPTIONS[key]: value for key, value in settings.control.items()} | {
        "chains": chain_count,
        "seed": settings.seed,
        "warmup": settings.warmup,
        "samples": settings.iter - settings.warmup,
        "thin": settings.thin,
        "save_warmup": settings.saved_warmup_per_chain > 0,
        "adapt_engaged": settings.is_adapted,
        "init_radius": settings.init_r,
        "parallel_chains": min(settings.cores, chain_count),
        "threads_per_chain": settings.threads_per_chain,
    }


def _check_output_size(
    program: Program, shapes: dict[str, Shape], settings: SamplingSettings
) -> None:
    """Check the memory for every variable, since stanli stores those that `pars` drops too."""
    column_count: float = _SAMPLER_COLUMN_COUNT
    for name in program.outputs:
        column_count += np.prod([size or 0 for size in shapes[name]], dtype=float)
    rows_per_chain = settings.draws_per_chain + settings.saved_warmup_per_chain
    column_layout.check_memory(
        _BYTES_PER_VALUE * column_count, len(settings.chain_ids) * rows_per_chain
    )


def _create_model(program: Program, data: ParameterValues, settings: SamplingSettings) -> Any:
    with WARNING_FILTERS_LOCK, warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        try:
            model = _import_stanli().Model(
                stan_code=program.code,
                data=_serialize_values(program, data),
                seed=settings.seed,
                threads_per_chain=settings.threads_per_chain,
            )
        except RuntimeError as error:
            reason = _translate_message(str(error), program)
            if re.search(r"^stanli compile|unsupported|not supported", str(error)):
                raise _make_unsupported_error(f"this program ({reason})", ProgramError) from None
            raise DataError(f"Stan refused the data: {reason}. {_DEFAULT_ENGINE_HINT}") from None
    for warning in caught_warnings:
        if "stanli" in str(warning.message):
            _handle_fallback_warning(str(warning.message), program)
    if not model.n_unconstrained:
        raise _make_unsupported_error("parameters that are all empty", ProgramError)
    return model


def _handle_fallback_warning(message: str, program: Program) -> None:
    """Log stanli's fallback to its slow interpreter, or raise if the fallback failed too."""
    fallback_error = message.partition("also failed")[2]
    if not fallback_error:
        log_notice(
            f"stanli runs a part of {program.name} slowly; the default engine may be quicker."
        )
        return
    # stanli would drop the generated quantities.
    if _ZERO_NORM_MESSAGE in fallback_error:  # it probes them at the origin
        feature = (
            "a unit_vector parameter together with these transformed parameters or "
            "generated quantities"
        )
    else:
        feature = f"this program ({_translate_message(fallback_error, program)})"
    raise _make_unsupported_error(feature, ProgramError)


def _unconstrain_init(model: Any, program: Program, init: ParameterValues) -> np.ndarray:
    missing_names = [name for name in program.blocks["parameters"] if name not in init]
    if missing_names:
        raise _make_unsupported_error(f"init values that leave out {format_list(missing_names)}")
    try:
        return model.unconstrain(_serialize_values(program, init))
    except ValueError as error:
        reason = _translate_message(str(error), program)
        raise SettingsError(f"Stan refused the parameter values given: {reason}.") from None


def _run_sampler(
    model: Any, program: Program, settings: SamplingSettings, options: dict[str, Any]
) -> tuple[Any, str]:
    """Return stanli's fit, and its console output other than the progress lines."""
    with STDOUT_LOCK, show_sampling_progress(settings, settings.iter) as progress:
        console = _ConsoleCapture(progress.advance)
        try:
            with contextlib.redirect_stdout(console):  # type: ignore[type-var]
                fit = model.sample(**options, refresh=progress.refresh_interval)
        except RuntimeError as error:
            if _ZERO_NORM_MESSAGE in str(error) and not settings.init_r:
                raise SettingsError(
                    "init=0 starts a unit_vector at the origin, which has no direction. Leave "
                    "init out, or pass a value of length 1."
                ) from None
            reason = _translate_message(str(error), program)
            raise SamplingError(f"stanli failed: {reason}. {_DEFAULT_ENGINE_HINT}") from None
    return fit, "\n".join(console.lines)


def _extract_draws(
    fit: Any, program: Program, shapes: dict[str, Shape], settings: SamplingSettings
) -> tuple[Draws, Draws | None]:
    """Return copies of the sampling and warmup draws that `settings.selection` keeps."""
    layout = _build_layout(program, fit.names, shapes)
    values = fit.draws()  # (chain, draw, column)
    failed_draw_count = np.isnan(values[:, :, 0]).sum()
    if failed_draw_count:
        raise SamplingError(
            f"Generated quantities failed on {failed_draw_count:,} draws, and stanli then loses "
            'the whole draw. engine="cmdstan", the default, keeps the parameters and gives the '
            "reason."
        )
    sampler = dict(
        zip(_import_stanli().SAMPLER_COLUMNS, np.moveaxis(fit.sampler_stats, 2, 0), strict=True)
    )
    placeholders = dict.fromkeys(sampler, np.zeros((1, 1)))
    layout = column_layout.select_columns(layout | placeholders, settings.selection)

    def copy_rows(rows: slice) -> dict[str, np.ndarray]:
        arrays = {}
        for name, columns in layout.items():
            if name in sampler:
                arrays[name] = sampler[name][:, rows].copy()
            else:
                arrays[name] = values[:, rows].take(columns[0, 0], axis=2)
        return arrays

    warmup_count = settings.saved_warmup_per_chain
    return column_layout.assemble_draws(
        copy_rows(slice(warmup_count, None)),
        copy_rows(slice(warmup_count)),
        program.outputs,
        tuple(settings.chain_ids),
    )


def _build_layout(
    program: Program, column_names: list[str], shapes: dict[str, Shape]
) -> column_layout.ColumnLayout:
    """Return the layout of stanli's columns, checked against the declared `shapes`."""
    header = []
    for column_name in column_names:
        dotted_name = re.sub(r"[\[,]", ".", column_name.rstrip("]"))  # m[1,2] -> m.1.2
        name, dot, index = dotted_name.partition(".")
        header.append(program.get_original_name(name) + dot + index)
    layout = column_layout.build_column_layout(header, program.outputs, lambda: shapes)
    for name in program.outputs:
        is_shape_known = None not in shapes[name]
        if name not in layout or (is_shape_known and layout[name].shape[2:] != shapes[name]):
            feature = f"this program: {name} is missing or of another size"
            raise _make_unsupported_error(feature, ProgramError)
    return layout


def _serialize_values(program: Program, values: ParameterValues) -> str:
    renamed_values = {program.renamed.get(name, name): value for name, value in values.items()}
    return "".join(iter_json_chunks(renamed_values))


def _translate_message(message: str, program: Program) -> str:
    """Return a message of stanli's with the user's identifiers, and without internal prefixes."""
    message = re.sub(
        r"stanli (MIR check|compile|prepare_data): |; processing stage=\w+ initialization",
        "",
        message,
    )
    message = re.sub(r"\w+", lambda word: program.get_original_name(word[0]), message[:400])
    return message.strip(":. \n")


class _ConsoleCapture(io.TextIOBase):
    """Captures what stanli prints in the calling thread, and forwards other threads' output."""

    def __init__(self, on_progress: Callable[[int], object]) -> None:
        self.lines: list[str] = []
        self._on_progress = on_progress
        self._thread_id = threading.get_ident()
        self._original_stdout = sys.stdout
        self._iteration_by_chain: dict[str, int] = {}

    def write(self, text: str) -> int:
        if threading.get_ident() != self._thread_id:
            return self._original_stdout.write(text) if self._original_stdout else len(text)
        if progress := re.match(r"Chain \[(\d+)\] Iteration: +(\d+)", text):
            chain, iteration = progress[1], int(progress[2])
            self._on_progress(iteration - self._iteration_by_chain.get(chain, 0))
            self._iteration_by_chain[chain] = iteration
        elif text.strip():
            self.lines.append(text)
        return len(text)
