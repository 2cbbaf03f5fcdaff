"""Map the columns of Stan's output to named, shaped variables, and back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from pystanbook._util.posix import get_memory_limits
from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import make_element_index
from pystanbook.draws.selection import Selection, select_variables
from pystanbook.errors import SettingsError
from pystanbook.program.stan_program import Declaration, iter_leaf_variables

# For each variable, the column index of every element, shaped like a single draw: (1, 1, ...).
# A complex element holds its two column indices as its real and imaginary parts.
ColumnLayout = dict[str, np.ndarray]
_MIN_CHECKED_BYTES = 10_000_000
_MAX_OVERHEAD_BYTES = 300_000_000  # for reading and diagnosing the draws: threads, and ArviZ
_INTEGER_SAMPLER_COLUMNS = {"treedepth__", "n_leapfrog__", "divergent__"}


def _parse_column_name(column: str) -> tuple[str, tuple[int, ...], str]:
    """Return the variable name, the zero-based element index, and "real", "imag" or "".

    >>> _parse_column_name("t.3:2.1.imag")
    ('t.2', (2, 0), 'imag')
    """
    stem, _, complex_part = column.rpartition(".")
    if not stem or complex_part not in ("real", "imag"):  # a variable may itself be called imag
        stem, complex_part = column, ""
    tuple_levels = [level.split(".") for level in stem.split(":")]
    index = tuple(int(number) - 1 for level in tuple_levels for number in level[1:])
    return ".".join(level[0] for level in tuple_levels), index, complex_part


def build_column_layout(
    header: list[str],
    declarations: Mapping[str, Declaration] | None = None,
    get_shapes: Callable[[], Mapping[str, tuple[int | None, ...]]] = dict,
) -> ColumnLayout:
    """Return the layout of the columns in `header`, and of the empty variables in `declarations`.

    `get_shapes` is called only if an empty variable has several dimensions.
    """
    elements = defaultdict(list)
    for column_index, column in enumerate(header):
        name, element_index, complex_part = _parse_column_name(column)
        entry = column_index * 1j if complex_part == "imag" else column_index
        elements[name].append((element_index, entry))
    # A variable of size 0 has no column, so only its declaration shows that it exists.
    declared = [
        (name, base_type, rank)
        for name, base_type, rank in iter_leaf_variables(declarations or {})
        if rank or name in elements
    ]
    needs_shapes = any(rank > 1 and name not in elements for name, _, rank in declared)
    shapes = get_shapes() if needs_shapes else {}
    layout = {}
    for name, base_type, rank in declared:
        shape = [size or 0 for size in shapes.get(name, [0] * rank)]
        if 0 not in shape:
            shape = [0] * rank
        layout[name] = np.empty((1, 1, *shape), complex if base_type == "complex" else int)
    for name, entries in elements.items():
        last_index, last_entry = entries[-1]
        layout[name] = np.zeros((1, 1, *(i + 1 for i in last_index)), type(last_entry))
        for element_index, entry in entries:
            layout[name][0, 0, *element_index] += entry
    return layout


def select_columns(layout: ColumnLayout, selection: Selection) -> ColumnLayout:
    """Return the model variables that `selection` keeps, then all of Stan's reserved columns."""
    reserved = {name: columns for name, columns in layout.items() if name.endswith("__")}
    if selection.include and selection.pars == [] and not selection.regex_pars:
        return reserved
    selectable = {
        name: columns for name, columns in layout.items() if name not in reserved or name == "lp__"
    }
    selected = {}
    for name, columns in select_variables(selectable, selection).items():
        if name not in reserved:
            # The real or imaginary part of a complex variable has float column indices.
            selected[name] = columns.astype(int) if columns.dtype == float else columns
    return selected | reserved


def count_row_bytes(layout: ColumnLayout) -> int:
    return sum(columns.size * columns.itemsize for columns in layout.values())


def check_memory(bytes_per_row: float, row_count: int) -> None:
    """Raise SettingsError if `row_count` draws would exceed the available memory."""
    required_bytes = row_count * bytes_per_row
    if required_bytes < _MIN_CHECKED_BYTES:
        return
    available_bytes, limit_name = min(get_memory_limits())
    if required_bytes + min(required_bytes, _MAX_OVERHEAD_BYTES) > available_bytes:
        raise SettingsError(
            f"{row_count:,} draws would take {required_bytes / 1e9:,.2f} GB of memory, and "
            f"{limit_name} leaves {max(available_bytes, 0) / 1e9:,.2f} GB to store and process "
            "them. Lower iter, raise thin, or keep fewer variables with pars=."
        )


def assemble_draws(
    sampling_arrays: dict[str, np.ndarray],
    warmup_arrays: dict[str, np.ndarray],
    declarations: Mapping[str, Declaration],
    chain_ids: tuple[int, ...],
) -> tuple[Draws, Draws | None]:
    """Return the sampling draws and the warmup draws (None if empty), in their declared types.

    The float arrays of integer variables are replaced in place, to limit peak memory.
    """
    integer_names = _INTEGER_SAMPLER_COLUMNS | {
        name for name, base_type, _ in iter_leaf_variables(declarations) if base_type == "int"
    }
    phases = (warmup_arrays, sampling_arrays)
    for name in sampling_arrays:
        is_integer = name.partition("[")[0] in integer_names
        # A draw whose generated quantities failed holds NaN, which has no integer representation.
        if is_integer and all(np.isfinite(arrays[name]).all() for arrays in phases):
            for arrays in phases:
                arrays[name] = arrays[name].astype(np.int64)
    has_warmup = any(values.shape[1] for values in warmup_arrays.values())
    warmup = _split_sampler_columns(warmup_arrays, chain_ids) if has_warmup else None
    return _split_sampler_columns(sampling_arrays, chain_ids), warmup


def _split_sampler_columns(arrays: Mapping[str, np.ndarray], chain_ids: tuple[int, ...]) -> Draws:
    variables, sampler = {}, {}
    for name, values in arrays.items():
        if name.endswith("__") and name != "lp__":
            sampler[name] = values
        else:
            variables[name] = values
    return Draws(variables, sampler, chain_ids)


def iter_columns(
    column_prefix: str,
    name: str,
    declaration: Declaration,
    variables: Mapping[str, np.ndarray],
    outer_index: tuple[int, ...] = (),
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and (chain, draw) values of each CSV column of a variable, in Stan's order.

    `outer_index` is the element index in the enclosing arrays of tuples.
    """
    first_leaf_name = next(iter_leaf_variables({name: declaration}))[0]
    values = variables[first_leaf_name]
    shape = values.shape[2 + len(outer_index) :][: declaration["dimensions"]]
    for reversed_index in np.ndindex(shape[::-1]):  # column-major order
        index = reversed_index[::-1]
        column = column_prefix + "".join(f".{i + 1}" for i in index)
        full_index = outer_index + index
        if isinstance(declaration["type"], list):
            for slot, member in enumerate(declaration["type"], 1):
                yield from iter_columns(
                    f"{column}:{slot}", f"{name}.{slot}", member, variables, full_index
                )
        elif declaration["type"] == "complex":
            yield f"{column}.real", values[make_element_index(full_index)].real
            yield f"{column}.imag", values[make_element_index(full_index)].imag
        else:
            yield column, values[make_element_index(full_index)]
