"""Parse Stan's CSV files, streaming them into arrays a few megabytes at a time."""

import codecs
import io
import itertools
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from pystanbook._util.concurrency import map_in_threads
from pystanbook.draws.containers import Draws
from pystanbook.engine import column_layout
from pystanbook.engine.column_layout import ColumnLayout
from pystanbook.errors import DataError
from pystanbook.program.stan_program import Declaration

_ENCODING = codecs.lookup("utf-8-sig").name  # the lookup imports a module, so do it at import time
_BLOCK_BYTES = 2 * 2**20
_FOOTER_BYTES = 500


def read_header(path: Path) -> tuple[dict[str, str], list[str]]:
    """Return the settings in the leading comments, and the column names (empty if unwritten)."""
    config: dict[str, str] = {}
    with path.open(encoding=_ENCODING, errors="replace") as file:
        for line in file:
            if not line.startswith("#"):
                column_names = line.strip().split(",") if line.endswith("\n") else []
                return config, column_names
            if setting := re.match(r"# *(\w+) ?= ?(\S+)", line):
                config.setdefault(setting[1], setting[2])
    return config, []


def parse_software_versions(config: Mapping[str, str]) -> dict[str, str]:
    parts = (config.get(f"stan_version_{part}", "?") for part in ("major", "minor", "patch"))
    return {"stan": ".".join(parts)}


def read_elapsed_seconds(path: Path) -> list[float]:
    """Return [warmup, sampling] seconds from the footer, or [] if the file is truncated."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _FOOTER_BYTES))
        matches = re.findall(rb"\s(\S+) seconds \((?:Warm-up|Sampling)\)", file.read())
    return [float(seconds) for seconds in matches] if len(matches) == 2 else []


def read_inverse_metrics(paths: Iterable[Path], warmup_count: int) -> list[np.ndarray]:
    """Return the inverse metric of each file, or [] unless every file has one.

    It is in the comments that follow the `warmup_count` saved warmup rows.
    """
    metrics = []
    for path in paths:
        with path.open("rb") as file:
            from_header = itertools.dropwhile(_is_leading_comment, file)
            after_warmup = itertools.islice(from_header, 1 + warmup_count, None)
            comments = itertools.takewhile(lambda line: line.startswith(b"#"), after_warmup)
            heading, _, numbers = b"".join(comments).partition(b"inverse mass matrix:")
        rows = [row.split(b",") for row in re.findall(rb"# *(-?\d[-+\d.e, ]*)\r?\n", numbers)]
        if not rows:
            return []
        is_diagonal = heading.endswith(b"Diagonal elements of ")
        metric = rows[0] if is_diagonal else rows
        if any(len(row) != len(metric) for row in rows):
            return []
        metrics.append(np.array(metric, float))
    return metrics


def _is_leading_comment(line: bytes) -> bool:
    return b"#" in line[:4]  # the first line may start with a byte order mark


def _iter_row_blocks(path: Path) -> Iterator[list[bytes]]:
    """Yield the complete data rows, in blocks of about `_BLOCK_BYTES`."""
    with path.open("rb") as file:
        for line in file:
            if not _is_leading_comment(line):
                break  # the header
        while lines := file.readlines(_BLOCK_BYTES):
            rows = [line for line in lines if line[0] not in b"#\r\n" and line.endswith(b"\n")]
            if rows:
                yield rows


def count_rows(path: Path) -> int:
    return sum(len(rows) for rows in _iter_row_blocks(path))


def _parse_rows(rows: list[bytes]) -> np.ndarray:
    # Parse them as one long column, since pandas' cost per column makes wide files quadratic.
    # Its default float parser is exact from pandas 3.1 on.
    text = io.BytesIO(b"".join(rows).replace(b",", b"\n"))
    return pd.read_csv(text, header=None, dtype=float).to_numpy().reshape(len(rows), -1)


def read_rows(path: Path) -> np.ndarray:
    """Return all the numbers of a small file; (row, column)."""
    blocks = [_parse_rows(rows) for rows in _iter_row_blocks(path)]
    return np.concatenate(blocks) if blocks else np.empty((0, 1))


def read_last_draw(path: Path, layout: ColumnLayout) -> dict[str, np.ndarray]:
    """Return the columns in `layout` of the last row, without the chain and draw axes."""
    (last_block,) = deque(_iter_row_blocks(path), maxlen=1)
    row = np.array(last_block[-1].split(b","), float)
    arrays = _allocate_arrays(layout, 1, 1)
    _copy_block(row[None], layout, arrays, 0, 0)
    return {name: values[0, 0, ...] for name, values in arrays.items()}


def read_draws(
    csv_paths: Mapping[int, Path],
    layout: ColumnLayout,
    declarations: Mapping[str, Declaration],
    draw_count: int,
    warmup_count: int = 0,
    *,
    allow_extra_rows: bool = False,
) -> tuple[Draws, Draws | None]:
    """Return the sampling and warmup draws of the columns in `layout`.

    `csv_paths` is keyed by chain id. Each file must have `warmup_count` rows, then `draw_count`
    rows, and no more unless `allow_extra_rows`.
    """
    paths = list(csv_paths.values())
    expected_row_count = warmup_count + draw_count
    row_bytes = column_layout.count_row_bytes(layout)
    column_layout.check_memory(row_bytes, len(paths) * expected_row_count)
    warmup_arrays = _allocate_arrays(layout, len(paths), warmup_count)
    sampling_arrays = _allocate_arrays(layout, len(paths), draw_count)
    stop_event = threading.Event()

    def read_chain(chain_index: int) -> None:
        path = paths[chain_index]
        column_count = len(read_header(path)[1])
        damage_error = DataError(
            f"{path} is cut short or damaged: "
            f"it should have {expected_row_count:,} rows of {column_count:,} numbers."
        )
        row_index = 0
        for rows in _iter_row_blocks(path):
            remaining_count = expected_row_count - row_index
            if allow_extra_rows:
                rows = rows[:remaining_count]
            if stop_event.is_set() or not rows:
                break
            if len(rows) > remaining_count:
                raise damage_error
            try:
                block = _parse_rows(rows).reshape(len(rows), column_count)
            except ValueError:
                raise damage_error from None
            warmup_block, sampling_block = np.split(block, [max(warmup_count - row_index, 0)])
            _copy_block(warmup_block, layout, warmup_arrays, chain_index, row_index)
            draw_index = max(row_index - warmup_count, 0)
            _copy_block(sampling_block, layout, sampling_arrays, chain_index, draw_index)
            row_index += len(block)
        if row_index != expected_row_count:
            raise damage_error

    map_in_threads(read_chain, range(len(paths)), stop_event)
    return column_layout.assemble_draws(
        sampling_arrays, warmup_arrays, declarations, tuple(csv_paths)
    )


def _allocate_arrays(
    layout: ColumnLayout, chain_count: int, draw_count: int
) -> dict[str, np.ndarray]:
    arrays = {}
    for name, columns in layout.items():
        shape = (chain_count, draw_count, *columns.shape[2:])
        arrays[name] = np.empty(shape, np.result_type(columns, float))
    return arrays


def _copy_block(
    block: np.ndarray,
    layout: ColumnLayout,
    arrays: Mapping[str, np.ndarray],
    chain_index: int,
    first_draw_index: int,
) -> None:
    """Copy each variable's columns from `block`, which is (row, column), into `arrays`."""
    if len(block) == 0:
        return
    for name, columns in layout.items():
        target = arrays[name][chain_index, first_draw_index : first_draw_index + len(block)]
        target.real = block[:, columns.real.astype(int, copy=False)[0, 0]]
        if np.iscomplexobj(columns):
            target.imag = block[:, columns.imag.astype(int)[0, 0]]
