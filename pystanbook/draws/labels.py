"""Element labels: numeric, as in ``theta[1]``, or with coordinates, as in ``theta[Choate]``."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

Order = Literal["C", "F"]

# Statistics work on this many values at a time, which bounds their memory and suits CPU caches.
BLOCK_VALUES = 200_000
_LABEL_PATTERN = re.compile(r"(.+?)(?:\[(\d+(?:,\d+)*)\])?(?:\.(real|imag))?", re.DOTALL | re.ASCII)


def make_element_index(index: Iterable[int]) -> Any:
    """Return the NumPy index that selects the element at `index` from every chain and draw."""
    return (slice(None), slice(None), *index)


def parse_label(label: str) -> tuple[str, tuple[int, ...], str]:
    """Split a numeric `label` into its variable name, zero-based index and complex part.

    >>> parse_label("z[2,1].imag"), parse_label("theta[Choate]")
    (('z', (1, 0), 'imag'), ('theta[Choate]', (), ''))
    """
    match = _LABEL_PATTERN.fullmatch(label)
    name, index, part = match.groups("") if match else (label, "", "")
    return name, tuple(int(i) - 1 for i in index.split(",") if i), part


def get_base_name(label: str) -> str:
    """Return the declared variable of `label`: ``t`` for ``t.2[1]``."""
    return re.split(r"[.\[]", label, maxsplit=1)[0]


def gather_tuples(
    arrays: Mapping[str, Any], root_name: str = "", declared: Collection[str] = ()
) -> dict[str, Any]:
    """Nest the fields of each tuple in `arrays`, or only those under `root_name` if given.

    A tuple that lacks one of its `declared` fields is not nested.

    >>> gather_tuples({"a": 1, "t.1": 2, "t.2.1": 3, "t.2.2": 4})
    {'a': 1, 't': (2, (3, 4))}
    """
    groups: dict[str, dict[str, Any]] = {}
    missing_fields = [name for name in declared if "." in name and name not in arrays]
    root_pattern = re.escape(root_name) or "[^.]+"
    for name, values in arrays.items():
        match = re.fullmatch(rf"({root_pattern})(\.\d+)+", name)
        group_name = name
        if match and not any(missing.startswith(f"{match[1]}.") for missing in missing_fields):
            group_name = match[1]
        groups.setdefault(group_name, {})[name] = values
    return {name: _build_tuple(name, fields) for name, fields in groups.items()}


def _build_tuple(name: str, fields: Mapping[str, Any]) -> Any:
    """Return the value of `name`, nesting the `fields` ``name.1``, ``name.2`` and so on."""
    if name in fields:
        return fields[name]
    prefix = f"{name}."
    positions = {
        int(key.removeprefix(prefix).split(".")[0]) for key in fields if key.startswith(prefix)
    }
    return tuple(_build_tuple(f"{prefix}{position}", fields) for position in sorted(positions))


def make_element_labels(name: str, shape: tuple[int, ...]) -> list[str]:
    """Return the row-major labels of a variable's elements.

    >>> make_element_labels("m", (1, 2))
    ['m[1,1]', 'm[1,2]']
    """
    indices = itertools.product(*([str(i + 1) for i in range(size)] for size in shape))
    return [f"{name}[{','.join(index)}]" for index in indices] if shape else [name]


@dataclass(frozen=True)
class Labelling:
    """ArviZ's `coords` and `dims`: the names that replace indices in tables and plots."""

    coords: dict[str, list[Any]] = field(default_factory=dict)
    dims: dict[str, list[str | None]] = field(default_factory=dict)

    @cached_property
    def _coordinate_names(self) -> dict[str | None, list[str]]:
        names_by_dim: dict[str | None, list[str]] = {}
        for dim, values in self.coords.items():
            names = list(map(str, values))
            # theta[1] is always the first element, so a name such as "1" elsewhere needs quotes.
            positions = {str(i): i for i in range(1, len(names) + 1)}
            is_ambiguous = any(positions.get(name, i) != i for i, name in enumerate(names, 1))
            names_by_dim[dim] = list(map(repr, names)) if is_ambiguous else names
        return names_by_dim

    def format_label(self, label: str) -> str:
        """Return the numeric `label` with each index replaced by its coordinate, if it has one.

        >>> Labelling({"k": ["a", "b"]}, {"m": [None, "k"]}).format_label("m[1,2]")
        'm[1,b]'
        """
        name, index, part = parse_label(label)
        dims = self.dims.get(name, ())
        if not index or len(dims) != len(index):
            return label
        subscripts = []
        for dim, position in zip(dims, index, strict=True):
            names = self._coordinate_names.get(dim, [])
            subscript = names[position] if 0 <= position < len(names) else str(position + 1)
            subscripts.append(repr(subscript) if "," in subscript and len(dims) > 1 else subscript)
        suffix = f".{part}" if part else ""
        return f"{name}[{','.join(subscripts)}]{suffix}"


NUMERIC_LABELLING = Labelling()


class Quantities:
    """The labelled real scalars of `variables`, in row- or column-major order."""

    def __init__(
        self,
        variables: Mapping[str, np.ndarray],
        order: Order = "C",
        labelling: Labelling = NUMERIC_LABELLING,
    ) -> None:
        self.labels: list[str] = []
        # For each variable: its (chain, draw, element) values, and the element indices in `order`.
        self._sources: list[tuple[np.ndarray, np.ndarray]] = []
        for name, values in variables.items():
            labels = make_element_labels(name, values.shape[2:])
            columns = np.arange(len(labels)).reshape(values.shape[2:]).ravel(order)
            if np.iscomplexobj(values):
                values = np.stack([values.real, values.imag], axis=-1)
                labels = [f"{label}.{part}" for label in labels for part in ("real", "imag")]
                columns = (2 * columns[:, None] + [0, 1]).ravel()
            self.labels += [labels[i] for i in columns]
            self._sources.append((values.reshape(*values.shape[:2], len(labels)), columns))
        self.numeric_labels = self.labels
        if labelling.dims:
            self.labels = list(map(labelling.format_label, self.numeric_labels))

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each label with its (chain, draw) values, in their original dtype."""
        series = (flattened[:, :, i] for flattened, columns in self._sources for i in columns)
        return zip(self.labels, series, strict=True)

    def list_block_loaders(self) -> Iterator[Callable[[], np.ndarray]]:
        """Yield functions that each load about `BLOCK_VALUES` floats; (quantity, chain, draw)."""
        sources, quantity_count = [], 0
        for flattened, columns in self._sources:
            block_size = max(1, BLOCK_VALUES // (flattened.shape[0] * flattened.shape[1]))
            for start in range(0, len(columns), block_size):
                block_columns = columns[start : start + block_size]
                sources.append((flattened, block_columns))
                quantity_count += len(block_columns)
                if quantity_count >= block_size:
                    yield partial(_load_block, sources)
                    sources, quantity_count = [], 0
        if sources:
            yield partial(_load_block, sources)

    def to_array(self) -> np.ndarray:
        """Return all values as floats; (chain, draw, quantity)."""
        parts: list[Any] = [flattened[:, :, columns] for flattened, columns in self._sources]
        return np.concatenate(parts, axis=2, dtype=float)


def _load_block(sources: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    arrays = [np.moveaxis(flattened[:, :, columns], 2, 0) for flattened, columns in sources]
    block = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    return np.ascontiguousarray(block, dtype=float)
