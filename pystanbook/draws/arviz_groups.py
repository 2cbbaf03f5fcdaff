"""Draws and data in the groups of ArviZ's schema, shared by `fit.idata` and saved files."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pystanbook.draws.containers import Draws, RunOutput
from pystanbook.draws.labels import Labelling

SAMPLER_NAMES = {
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}
_SAMPLE_STATS_NAMES = {"lp__": "lp", **SAMPLER_NAMES}
_LOCATIONS_ATTRIBUTE = "stan_variables"

VariableLocations = Mapping[str, tuple[str, str]]  # a variable's group, and its name there


class DatasetSpecification(NamedTuple):
    """The arguments of an xarray Dataset."""

    variables: dict[str, tuple[list[str], np.ndarray]]
    coordinates: dict[str, np.ndarray]
    attributes: dict[str, str]


def _build_dataset(
    arrays: Mapping[str, np.ndarray], sample_coords: Mapping[str, np.ndarray], labelling: Labelling
) -> DatasetSpecification:
    """Name the dimensions of `arrays`, whose leading axes are those of `sample_coords`.

    ``arviz_base.dict_to_dataset`` would add the import of ArviZ and xarray to `fit.save`.
    """
    coordinates = dict(sample_coords)
    dims_by_name = {}
    for name, values in arrays.items():
        dims = list(sample_coords)
        shape = values.shape[len(sample_coords) :]
        user_dims = labelling.dims.get(name) or [None] * len(shape)
        for axis, (user_dim, size) in enumerate(zip(user_dims, shape, strict=True)):
            dim = user_dim or f"{name}_dim_{axis}"
            while dim in dims:  # xarray forbids duplicates; the suffix is ArviZ's convention
                dim += "_bis"
            dims.append(dim)
            user_coords = labelling.coords.get(user_dim or "")
            coordinates[dim] = np.array(user_coords or np.arange(1, size + 1))
        dims_by_name[name] = dims
    variables = {}
    for name, values in arrays.items():
        # A variable named like a dimension, such as `draw`, gets a suffix that Stan reserves.
        key = f"{name}__" if name in coordinates else name
        variables[key] = (dims_by_name[name], values)
    return DatasetSpecification(variables, coordinates, {})


def locate_variable(name: str, locations: VariableLocations) -> tuple[str, str]:
    """Return the group and key of the variable `name`. `locations` overrides the default."""
    if name.endswith("__"):
        return "sample_stats", _SAMPLE_STATS_NAMES.get(name, name)
    default_group = "log_likelihood" if name == "log_lik" else "posterior"
    group, key = locations.get(name) or (default_group, name)
    return group, key.replace("/", "\N{DIVISION SLASH}")  # "/" separates HDF5 groups


def locate_predictive_variables(predictive: Mapping[str, str], draws: Draws) -> VariableLocations:
    """Key replicates and ``log_lik`` by the name of their data, which is how ArviZ pairs them.

    `predictive` maps the name of each data variable to the name of its replicate.
    """
    locations = {
        replicate: ("posterior_predictive", name) for name, replicate in predictive.items()
    }
    log_lik_shape = np.shape(draws.variables.get("log_lik", ()))
    matching_names = [
        name
        for name, replicate in predictive.items()
        if draws.variables[replicate].shape == log_lik_shape
    ]
    if len(matching_names) == 1:
        return {"log_lik": ("log_likelihood", matching_names[0])} | locations
    return locations


def build_draw_groups(
    draws: Draws, locations: VariableLocations, prefix: str = ""
) -> dict[str, DatasetSpecification]:
    """Distribute `draws` over ArviZ's groups, and prepend `prefix` to each group's name."""
    sample_coords = {"chain": np.array(draws.chain_ids), "draw": np.arange(1, draws.shape[1] + 1)}
    arrays_by_group: dict[str, dict[str, np.ndarray]] = {"posterior": {}}
    for name, values in (draws.variables | draws.sampler).items():
        group, key = locate_variable(name, locations)
        if name == "divergent__":
            values = values.astype(bool)
        arrays_by_group.setdefault(group, {})[key] = values
    groups = {
        prefix + group: _build_dataset(arrays, sample_coords, draws.labelling)
        for group, arrays in arrays_by_group.items()
    }
    all_locations = {name: locate_variable(name, locations) for name in draws.variables}
    groups[f"{prefix}posterior"].attributes[_LOCATIONS_ATTRIBUTE] = json.dumps(all_locations)
    return groups


def to_groups(
    output: RunOutput, data: Mapping[str, Any], predictive: Mapping[str, str]
) -> dict[str, DatasetSpecification]:
    """Return the groups for the draws, warmup draws and `data` of a run."""
    locations = locate_predictive_variables(predictive, output.draws)
    labelling = output.draws.labelling
    groups = build_draw_groups(output.draws, locations)
    if output.warmup:
        groups |= build_draw_groups(output.warmup, locations, "warmup_")
    arrays = {name: value for name, value in data.items() if isinstance(value, np.ndarray)}
    if arrays:
        groups["constant_data"] = _build_dataset(arrays, {}, labelling)
    if predictive:
        observed = {name: data[name] for name in predictive}
        groups["observed_data"] = _build_dataset(observed, {}, labelling)
    return groups


def from_groups(container: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the variables and sampler columns of an ArviZ `container`.

    If `to_groups` built it, the variables get their Stan names back.
    """
    locations = json.loads(container.posterior.attrs.get(_LOCATIONS_ATTRIBUTE, "{}"))
    recorded_keys = {key for group, key in locations.values() if group == "posterior"}
    for key in container.posterior.data_vars:
        if key.removesuffix("__") not in recorded_keys:
            locations[key] = ("posterior", key)
    locations["lp__"] = locate_variable("lp__", {})
    sampler_locations = {name: locate_variable(name, {}) for name in SAMPLER_NAMES}
    return _read_variables(container, locations), _read_variables(container, sampler_locations)


def _read_variables(container: Any, locations: VariableLocations) -> dict[str, Any]:
    """Return the variables at those `locations` that exist in `container`."""
    group_names = {group for group, _ in locations.values()}
    data_vars = {
        group: getattr(getattr(container, group, None), "data_vars", {}) for group in group_names
    }
    variables = {}
    for name, (group, key) in locations.items():
        for candidate in (key, f"{key}__"):
            if candidate in data_vars[group]:
                variables[name] = data_vars[group][candidate]
    return variables


def infer_labelling(arrays: Mapping[str, Any], *, is_zero_based: bool) -> Labelling:
    """Return the coordinates of the DataArrays in `arrays`, except default integer ranges."""
    coords = {}
    dims: dict[str, list[str | None]] = {}
    for name, array in arrays.items():
        element_dims = [dim for dim in getattr(array, "dims", ()) if dim not in ("chain", "draw")]
        for dim in element_dims:
            if dim not in array.indexes:
                continue
            labels = array.indexes[dim].to_flat_index().astype(str)
            starts = (0, 1) if is_zero_based or "_dim_" in str(dim) else (1,)
            is_default_range = any(
                (labels == (np.arange(len(labels)) + start).astype(str)).all() for start in starts
            )
            if labels.is_unique and not is_default_range:
                coords[f"{name} {dim}"] = labels.tolist()
                dims[name] = [f"{name} {element_dim}" for element_dim in element_dims]
    return Labelling(coords, dims)
