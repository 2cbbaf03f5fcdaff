"""The arguments `coords`, `dims` and `posterior_predictive`: validation, and labelling of draws."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pystanbook._util.console import emit_warning
from pystanbook._util.formatting import format_value, to_printable
from pystanbook._util.validation import make_argument_error, validate_choice
from pystanbook.draws.arviz_groups import VariableLocations, locate_predictive_variables
from pystanbook.draws.containers import RunOutput
from pystanbook.draws.labels import Labelling
from pystanbook.errors import SettingsError
from pystanbook.program.shape_inference import Shape, infer_declared_shapes
from pystanbook.program.stan_program import Program, iter_leaf_variables

Coords = Mapping[str, Iterable[Any]] | None
Dims = Mapping[str, str | Iterable[str | None]] | None
ReplicateNames = Mapping[str, str] | None


class OutputMetadata(NamedTuple):
    """The validated values of `coords`, `dims` and `posterior_predictive`."""

    labelling: Labelling
    predictive: dict[str, str]  # observed variable name -> replicate variable name

    @classmethod
    def from_arguments(
        cls,
        program: Program,
        data: Mapping[str, Any],
        coords: Coords,
        dims: Dims,
        predictive: ReplicateNames,
    ) -> Self:
        """Validate the arguments, including the sizes that the declarations determine."""
        inputs, outputs = program.blocks["inputs"], program.outputs
        ranks = {name: rank for name, _, rank in iter_leaf_variables(inputs | outputs)}
        labelling = _validate_labelling(coords, dims, ranks)
        replicates = _validate_predictive(
            predictive,
            input_names=[name for name in inputs if name in ranks],
            output_names=[name for name in outputs if name in ranks],
        )
        annotation = cls(labelling, replicates)
        if labelling.dims or replicates:
            shapes = infer_declared_shapes(program, data) | _get_array_shapes(data)
            for _, message in annotation._find_size_mismatches(shapes):
                raise SettingsError(message)
        return annotation

    def apply_to_output(
        self, output: RunOutput, data: Mapping[str, Any]
    ) -> tuple[RunOutput, dict[str, str]]:
        """Return `output` with labelled draws, and the valid entries of `predictive`.

        An entry that does not match the draws is ignored with a warning, so the run is not lost.
        """
        shapes = {name: values.shape[2:] for name, values in output.draws.variables.items()}
        shapes |= _get_array_shapes(data)
        mismatches = dict(self._find_size_mismatches(shapes))
        for replicate in self.predictive.values():
            if replicate not in shapes:
                mismatches[replicate] = (
                    f"posterior_predictive requires all elements of {replicate}, "
                    "but they were not kept."
                )
        for message in mismatches.values():
            emit_warning(f"{message} This entry is ignored.", UserWarning)
        dims = {name: axes for name, axes in self.labelling.dims.items() if name not in mismatches}
        predictive = {
            observed: replicate
            for observed, replicate in self.predictive.items()
            if replicate not in mismatches
        }
        dims = _merge_observed_dims(dims, locate_predictive_variables(predictive, output.draws))
        labelling = Labelling(self.labelling.coords, dims)
        draws = replace(output.draws, labelling=labelling)
        warmup = replace(output.warmup, labelling=labelling) if output.warmup else None
        return replace(output, draws=draws, warmup=warmup), predictive

    def _find_size_mismatches(self, shapes: Mapping[str, Shape]) -> Iterator[tuple[str, str]]:
        """Yield (variable name, message) for each entry that is inconsistent with `shapes`."""
        dim_sizes = {dim: len(labels) for dim, labels in self.labelling.coords.items()}
        for name, dims in self.labelling.dims.items():
            for dim, size in zip(dims, shapes.get(name, ()), strict=False):
                if dim is None or size is None:
                    continue
                expected_size = dim_sizes.setdefault(dim, size)
                if size != expected_size:
                    message = (
                        f"dims[{name!r}]: {name} has size {size:,} along {dim!r}, "
                        f"but that dimension has size {expected_size:,}."
                    )
                    yield name, message
        for observed, replicate in self.predictive.items():
            observed_shape = shapes[observed]
            replicate_shape = shapes.get(replicate, observed_shape)
            is_size_known = None not in replicate_shape
            if len(observed_shape) != len(replicate_shape) or (
                is_size_known and observed_shape != replicate_shape
            ):
                message = (
                    f"posterior_predictive: {observed} has size {list(observed_shape)}, "
                    f"but {replicate} has size {list(replicate_shape)}."
                )
                yield replicate, message


def _merge_observed_dims(
    dims: dict[str, list[str | None]], locations: VariableLocations
) -> dict[str, list[str | None]]:
    """Give equal dimensions to an observed variable and those that ArviZ stores under its name.

    If they differ, the observed variable's dimensions take precedence.
    """
    observed_names = {name: observed for name, (_, observed) in locations.items()}
    result = {observed: dims[name] for name, observed in observed_names.items() if name in dims}
    result |= dims
    for name, observed in observed_names.items():
        if observed in result:
            result[name] = result[observed]
    return result


def _get_array_shapes(data: Mapping[str, Any]) -> dict[str, Shape]:
    return {name: value.shape for name, value in data.items() if isinstance(value, np.ndarray)}


def _validate_mapping(name: str, value: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise make_argument_error(name, value, "pass a dict.")
    return value or {}


def _validate_labelling(coords: Coords, dims: Dims, ranks: Mapping[str, int]) -> Labelling:
    """Validate `coords` and `dims`. `ranks` has the number of dimensions of each variable."""
    labels_by_dim = {
        _validate_dim_name(dim): _validate_labels(dim, labels)
        for dim, labels in _validate_mapping("coords", coords).items()
    }
    dims_by_variable = {}
    for name, dim_names in _validate_mapping("dims", dims).items():
        validate_choice("dims key", name, ranks)
        dims_by_variable[name] = _validate_variable_dims(name, dim_names, ranks[name])
    if labels_by_dim and not dims_by_variable:
        example = {"theta": list(labels_by_dim)[:1]}
        raise make_argument_error("dims", dims, f"coords requires dims, such as {example}.")
    return Labelling(labels_by_dim, dims_by_variable)


def _validate_predictive(
    predictive: ReplicateNames, input_names: list[str], output_names: list[str]
) -> dict[str, str]:
    replicates = {}
    for observed, replicate in _validate_mapping("posterior_predictive", predictive).items():
        validate_choice("posterior_predictive key", observed, input_names)
        validate_choice(f"posterior_predictive[{observed!r}]", replicate, output_names)
        replicates[observed] = replicate
    if len(set(replicates.values())) < len(replicates):
        raise make_argument_error("posterior_predictive", predictive, "name each replicate once.")
    return replicates


def _validate_dim_name(name: object) -> str:
    """Reject a name that NetCDF cannot store, or that collides with a generated one."""
    is_storable = (
        isinstance(name, str) and name.isprintable() and name.strip(". ") and "/" not in name
    )
    if not is_storable or name in ("chain", "draw") or "_dim_" in str(name):
        raise make_argument_error(
            "dimension name",
            name,
            "pass a string such as 'school', without '/' or '_dim_', other than chain and draw.",
        )
    return str(name)


def _validate_variable_dims(variable_name: str, value: Any, rank: int) -> list[str | None]:
    is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
    dims = list(value) if is_sequence else [value]
    if len(dims) != rank:
        raise make_argument_error(
            f"dims[{variable_name!r}]",
            value,
            f"pass one name or None per dimension; {variable_name} has {rank}.",
        )
    return [None if dim is None else _validate_dim_name(dim) for dim in dims]


def _validate_labels(dim: str, labels: Any) -> list[Any]:
    """Return `labels` as a list. Numbers stay numeric, for ArviZ; other values become strings."""
    argument_name = f"coords[{dim!r}]"
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise make_argument_error(argument_name, labels, "pass a list of labels, in Stan's order.")
    index = pd.Index(list(labels), tupleize_cols=False)
    if index.hasnans:
        position = index.isna().argmax() + 1
        raise make_argument_error(argument_name, labels, f"label {position} is missing.")
    if index.dtype.kind not in "if":
        if index.dtype.kind == "M":  # pandas omits the time of day if all are midnight
            index = index.astype(str)
        index = pd.Index([to_printable(str(label)).replace("\0", "?") for label in index])
    if index.has_duplicates:
        duplicate = index[index.duplicated()].tolist()[0]
        raise SettingsError(
            f"{argument_name} has the duplicate label {format_value(duplicate)}. "
            "Pass each label once, in the order of Stan's indices."
        )
    return index.tolist()
