"""Import the CSV files that CmdStan or rstan wrote outside this package."""

from pathlib import Path
from typing import NamedTuple

from pystanbook.draws.containers import RunOutput
from pystanbook.draws.selection import Selection
from pystanbook.engine import column_layout
from pystanbook.engine.cmdstan import csv_parser
from pystanbook.errors import DataError
from pystanbook.settings import Defaults, SamplingSettings, VariationalSettings

_RSTAN_TO_CMDSTAN_KEYS = {
    "adapt_delta": "delta",
    "adapt_engaged": "engaged",
    "chain_id": "id",
    "max_treedepth": "max_depth",
    "sampler_t": "algorithm",
    "warmup": "num_warmup",
}
# The settings that must be equal in all files of one run.
_SHARED_KEYS = (
    "model",
    "num_samples",
    "num_warmup",
    "save_warmup",
    "thin",
    "algorithm",
    "output_samples",
)
_TRUE_VALUES = ("1", "true")


class _CsvMetadata(NamedTuple):
    path: Path
    config: dict[str, str]
    header: list[str]
    elapsed_seconds: list[float]  # empty if the run did not finish


def read_csv(paths: list[Path]) -> tuple[str, SamplingSettings | VariationalSettings, RunOutput]:
    """Return the model name, settings and output of Stan CSV files, one per chain."""
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise DataError("Pass one CSV file for each chain, each once.")
    files = [_read_metadata(path) for path in paths]
    _check_same_run(files)
    first_file = files[0]
    settings: SamplingSettings | VariationalSettings
    try:
        if "output_samples" in first_file.config:
            settings = _parse_variational_settings(first_file.config)
        else:
            settings = _parse_sampling_settings(files)
        full_layout = column_layout.build_column_layout(first_file.header)
        layout = column_layout.select_columns(full_layout, Selection())
    except KeyError, ValueError, IndexError:
        raise DataError(f"{first_file.path} has damaged settings or column names.") from None
    if isinstance(settings, SamplingSettings):
        output = _read_chains(files, settings, layout)
    elif len(files) > 1:
        raise DataError("Each of ADVI's files is an approximation of its own. Pass just one.")
    else:  # the first row is the mean of the approximation
        draws, _ = csv_parser.read_draws(
            {1: first_file.path}, layout, {}, settings.output_samples, warmup_count=1
        )
        output = RunOutput(draws)
    output.software.update(csv_parser.parse_software_versions(first_file.config))
    model_name = first_file.config.get("model", first_file.path.stem).removesuffix("_model")
    return model_name, settings, output


def _read_metadata(path: Path) -> _CsvMetadata:
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is not a regular file. Save the output, and pass its path.")
    try:
        raw_config, header = csv_parser.read_header(path)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    config = {_RSTAN_TO_CMDSTAN_KEYS.get(key, key): value for key, value in raw_config.items()}
    method = config.get("method", "sample")
    if method not in ("sample", "variational"):
        raise DataError(
            f"{path} is the output of Stan's {method} method, not of a sampler or ADVI."
        )
    if "num_warmup" not in config and "output_samples" not in config:
        raise DataError(f"{path} is not a CSV file of Stan's draws, with its # comments intact.")
    if not header:
        raise DataError(f"{path} is cut short: it ends before the first draw.")
    header = ["divergent__" if name == "n_divergent__" else name for name in header]
    return _CsvMetadata(path, config, header, csv_parser.read_elapsed_seconds(path))


def _check_same_run(files: list[_CsvMetadata]) -> None:
    first_file = files[0]
    for file in files[1:]:
        differences = [
            key for key in _SHARED_KEYS if file.config.get(key) != first_file.config.get(key)
        ]
        if file.header != first_file.header:
            differences.append("columns")
        if differences:
            raise DataError(
                f"{file.path} and {first_file.path} are from different runs: "
                f"their {differences[0]} differ."
            )


def _parse_seed(config: dict[str, str]) -> int:
    return int(config.get("seed", 0)) % 2**32


def _parse_variational_settings(config: dict[str, str]) -> VariationalSettings:
    return VariationalSettings(
        algorithm=config["algorithm"],
        seed=_parse_seed(config),
        iter=int(config["iter"]),
        output_samples=int(config["output_samples"]),
        grad_samples=int(config["grad_samples"]),
        elbo_samples=int(config["elbo_samples"]),
        tol_rel_obj=float(config["tol_rel_obj"]),
    )


def _parse_sampling_settings(files: list[_CsvMetadata]) -> SamplingSettings:
    config = files[0].config
    chain_ids = [int(file.config.get("id", 0)) for file in files]
    if len(set(chain_ids)) < len(chain_ids) or min(chain_ids) < 1:
        chain_ids = list(range(1, len(files) + 1))
    warmup = int(config["num_warmup"])
    if "num_samples" in config:
        iteration_count = warmup + int(config["num_samples"])
    else:  # rstan's iter includes warmup
        iteration_count = int(config["iter"])
    return SamplingSettings(
        algorithm=_infer_algorithm(files[0]),
        chain_ids=chain_ids,
        iter=iteration_count,
        warmup=warmup,
        thin=max(1, int(config.get("thin", 1))),
        seed=_parse_seed(config),
        control={
            "adapt_engaged": config.get("engaged") in _TRUE_VALUES,
            "adapt_delta": float(config.get("delta", Defaults.adapt_delta)),
            "max_treedepth": int(config.get("max_depth", Defaults.max_treedepth)),
        },
        save_warmup=config.get("save_warmup", "1") in _TRUE_VALUES,
    )


def _infer_algorithm(file: _CsvMetadata) -> str:
    if file.config.get("algorithm", "").lower() == "fixed_param":
        return "Fixed_param"
    if file.header[:2] == ["lp__", "accept_stat__"] and "stepsize__" not in file.header:
        return "Fixed_param"
    return "NUTS" if "treedepth__" in file.header else "HMC"


def _count_draws(file: _CsvMetadata, settings: SamplingSettings) -> int:
    """Return the number of post-warmup rows, which is negative if the file ends during warmup."""
    if file.elapsed_seconds:
        return settings.draws_per_chain
    draw_count = csv_parser.count_rows(file.path) - settings.saved_warmup_per_chain
    return min(draw_count, settings.draws_per_chain)


def _choose_common_length(lengths: list[int]) -> int:
    """Return the chain length that keeps the most draws; on a tie, the most chains.

    Shorter chains are dropped, and longer ones are truncated.

    >>> _choose_common_length([100, 100, 90]), _choose_common_length([100, 100, 5])
    (90, 100)
    """

    def count_kept_draws(common_length: int) -> int:
        return sum(common_length for length in lengths if length >= common_length)

    return max(sorted(lengths), key=count_kept_draws)


def _read_chains(
    files: list[_CsvMetadata], settings: SamplingSettings, layout: column_layout.ColumnLayout
) -> RunOutput:
    """Return chains of equal length, with a problem for each chain that did not finish."""
    lengths = [_count_draws(file, settings) for file in files]
    common_length = _choose_common_length(lengths)
    if common_length < 1:
        raise DataError(f"{files[0].path} is cut short: no chain got past its warmup.")
    csv_paths, elapsed_seconds, problems = {}, [], []
    for chain_id, file, length in zip(settings.chain_ids, files, lengths, strict=True):
        is_kept = length >= common_length
        if is_kept:
            csv_paths[chain_id] = file.path
            elapsed_seconds.append(file.elapsed_seconds or [float("nan")] * 2)
        if length < settings.draws_per_chain:
            outcome = f"All chains are cut to {common_length:,}." if is_kept else "It is left out."
            problems.append(
                f"Chain {chain_id} did not finish: {file.path.name} has {max(length, 0):,} of "
                f"{settings.draws_per_chain:,} draws. {outcome}"
            )
    warmup_count = settings.saved_warmup_per_chain
    is_truncated = common_length < settings.draws_per_chain
    draws, warmup = csv_parser.read_draws(
        csv_paths, layout, {}, common_length, warmup_count, allow_extra_rows=is_truncated
    )
    inverse_metrics = csv_parser.read_inverse_metrics(csv_paths.values(), warmup_count)
    return RunOutput(draws, warmup, elapsed_seconds, problems, inverse_metrics=inverse_metrics)
