"""Read a run's CSV files as draws, under the user's identifiers and in their declared shapes."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import get_base_name
from pystanbook.draws.selection import Selection
from pystanbook.engine import column_layout
from pystanbook.engine.cmdstan import csv_parser
from pystanbook.engine.cmdstan.run import CmdStanRun
from pystanbook.engine.column_layout import ColumnLayout
from pystanbook.program.shape_inference import infer_declared_shapes
from pystanbook.program.stan_program import Declaration, iter_leaf_variables

_CMDSTANPY_VERSION = version("cmdstanpy")
_MAX_ARRAY_SIZE = 2**50  # NumPy cannot represent much larger shapes; Stan rejects them itself


class OutputReader:
    """Reads the variables of `declarations` that `selection` keeps."""

    def __init__(
        self, run: CmdStanRun, declarations: Mapping[str, Declaration], selection: Selection
    ) -> None:
        self._run = run
        self._declarations = declarations
        self._selection = selection

    def check_output_size(self, row_count: int, seed: int) -> bool:
        """Check the memory for `row_count` draws; return whether any parameter is non-empty."""
        layout = self._predict_layout(seed)
        if layout is None:
            return True  # the run itself will fail, and report the reason
        selected_layout = column_layout.select_columns(layout, self._selection)
        column_layout.check_memory(column_layout.count_row_bytes(selected_layout), row_count)
        parameters = self._run.program.blocks["parameters"]
        return any(
            columns.size for name, columns in layout.items() if get_base_name(name) in parameters
        )

    def read_draws(
        self, csv_paths: Mapping[int, Path], draw_count: int, warmup_count: int = 0
    ) -> tuple[Draws, Draws | None]:
        """Return the sampling and warmup draws, given each chain id's path and row counts."""
        layout = self._read_layout(next(iter(csv_paths.values())))
        selected_layout = column_layout.select_columns(layout, self._selection)
        return csv_parser.read_draws(
            csv_paths, selected_layout, self._declarations, draw_count, warmup_count
        )

    def read_variable_layout(self, csv_path: Path) -> ColumnLayout:
        """Return the layout of the selected variables, without Stan's reserved columns."""
        layout = column_layout.select_columns(self._read_layout(csv_path), self._selection)
        return {name: columns for name, columns in layout.items() if not name.endswith("__")}

    def _read_layout(self, csv_path: Path) -> ColumnLayout:
        program = self._run.program
        _, header = csv_parser.read_header(csv_path)
        if program.renamed:
            for index, column in enumerate(header):
                name = get_base_name(column).partition(":")[0]
                header[index] = program.get_original_name(name) + column.removeprefix(name)
        return column_layout.build_column_layout(
            header, self._declarations, lambda: infer_declared_shapes(program, self._run.data)
        )

    def _predict_layout(self, seed: int) -> ColumnLayout | None:
        """Return a layout with the output's sizes, from the declarations or else from one draw."""
        shapes: dict[str, Any] = infer_declared_shapes(self._run.program, self._run.data)
        variables = list(iter_leaf_variables(self._declarations))
        if all(
            None not in shapes[name] and math.prod(shapes[name]) < _MAX_ARRAY_SIZE
            for name, _, _ in variables
        ):
            layout: ColumnLayout = {"lp__": np.zeros((1, 1)), "sampler__": np.zeros((1, 1, 6))}
            for name, base_type, _ in variables:
                placeholder = 0j if base_type == "complex" else 0
                layout[name] = np.broadcast_to(placeholder, (1, 1, *shapes[name]))
            return layout
        options = {
            "chains": 1,
            "seed": seed,
            "iter_sampling": 1,
            "iter_warmup": 0,
            "fixed_param": True,
            "adapt_engaged": False,
        }
        job = self._run.call_method("sample", options, quiet=True)
        # Stan writes the header only after a successful initialization.
        return self._read_layout(job.csv_path) if job.csv_path else None


def read_software_versions(csv_path: Path) -> dict[str, str]:
    config, _ = csv_parser.read_header(csv_path)
    return csv_parser.parse_software_versions(config) | {"cmdstanpy": _CMDSTANPY_VERSION}
