"""Saving and loading a fit as one NetCDF file: ArviZ's groups, and a JSON attribute."""

import io
import json
from typing import BinaryIO

import h5py
import numpy as np

from pystanbook._util.concurrency import call_interruptibly
from pystanbook._util.files import PathLike, as_path, write_atomically
from pystanbook.draws.arviz_groups import DatasetSpecification, locate_variable, to_groups
from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import Labelling
from pystanbook.errors import DataError
from pystanbook.fit import schema
from pystanbook.fit.migration import migrate_description
from pystanbook.fit.record import FitRecord

_HDF5_SIGNATURE = b"\x89HDF"


def save_record(record: FitRecord, path: PathLike) -> None:
    # Encode in memory first, because HDF5 crashes the process when a write fails.
    write_atomically(path, call_interruptibly(lambda: _encode_netcdf(record)))


def _encode_netcdf(record: FitRecord) -> memoryview:
    """Return the bytes of a NetCDF 4 file, which is HDF5 with dimension scales.

    h5py is used directly because h5netcdf takes quadratic time in the number of dimensions.
    """
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", track_order=True) as file:
        file.attrs["pystanbook_format"] = schema.FORMAT_VERSION
        file.attrs["pystanbook_fit"] = json.dumps(schema.serialize_record(record))
        for name, specification in to_groups(record.output, record.data, record.predictive).items():
            _write_group(file.create_group(name, track_order=True), specification)
    return buffer.getbuffer()


def _write_group(group: h5py.Group, specification: DatasetSpecification) -> None:
    group.attrs.update(specification.attributes)
    scales = {}
    for name, values in specification.coordinates.items():
        if values.dtype.kind == "U":
            values = values.astype(h5py.string_dtype())
        scales[name] = group.create_dataset(name, data=values, maxshape=(len(values) or None,))
        scales[name].make_scale(name)
    for name, (dims, values) in specification.variables.items():
        # A checksum makes a corrupted file raise an error instead of returning wrong values.
        options = {"fletcher32": True} if values.ndim and values.size else {}
        if values.dtype == bool:  # NetCDF has no boolean type; this is xarray's encoding
            dataset = group.create_dataset(name, data=values.view("i1"), **options)
            dataset.attrs["dtype"] = "bool"
        else:
            dataset = group.create_dataset(name, data=values, **options)
        for axis, dim in enumerate(dims):
            dataset.dims[axis].attach_scale(scales[dim])


def load_record(file: PathLike) -> FitRecord:
    path = as_path(file)
    try:
        stream = path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    with stream:
        seekable_stream = stream if stream.seekable() else io.BytesIO(stream.read())
        return call_interruptibly(lambda: _decode_netcdf(seekable_stream, str(path)))


def _decode_netcdf(stream: BinaryIO, filename: str) -> FitRecord:
    """Read a record from `stream`. Raise DataError for a foreign, newer or corrupted file."""
    foreign_file_error = DataError(f"{filename} is not a fit saved by pystanbook.")
    if not _HDF5_SIGNATURE.startswith(stream.read(len(_HDF5_SIGNATURE))):
        raise foreign_file_error
    try:
        # Pass the stream, not the path: HDF5 may still have a replaced file open at that path.
        with h5py.File(stream) as file:
            if "pystanbook_format" not in file.attrs:
                raise foreign_file_error
            format_version = np.ravel(file.attrs["pystanbook_format"])[0]
            if format_version > schema.FORMAT_VERSION:
                raise DataError(
                    f"{filename} is in a newer format ({format_version}) than this pystanbook "
                    f"reads ({schema.FORMAT_VERSION}). Upgrade pystanbook."
                )
            description = json.loads(file.attrs["pystanbook_fit"])
            return _read_record(file, migrate_description(description, format_version))
    except DataError:
        raise
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise DataError(f"{filename} is truncated or corrupted: {error}") from None


def _read_record(file: h5py.File, description: schema.JsonObject) -> FitRecord:
    data_arrays = {
        name: _read_array(file["constant_data"], name)
        for name, value in description["data"].items()
        if value is None
    }
    draws = _read_draws(file, description, group_prefix="")
    warmup = None
    if "warmup_sample_stats" in file:
        warmup = _read_draws(file, description, group_prefix="warmup_")
    return schema.deserialize_record(description, draws, warmup, data_arrays)


def _read_draws(file: h5py.File, description: schema.JsonObject, group_prefix: str) -> Draws:
    def read_variable(name: str) -> np.ndarray:
        group_name, key = locate_variable(name, description["moved"])
        return _read_array(file[group_prefix + group_name], key)

    variables = {name: read_variable(name) for name in description["variables"]}
    sampler = {name: read_variable(name) for name in description["sampler"]}
    if "n_divergent__" in sampler:  # format 1 kept this name from old CSV files
        sampler["divergent__"] = sampler.pop("n_divergent__")
    if "divergent__" in sampler:
        sampler["divergent__"] = sampler["divergent__"].astype(np.int64)
    return Draws(
        variables=variables,
        sampler=sampler,
        chain_ids=tuple(description["chains"]),
        labelling=Labelling(coords=description["coords"], dims=description["dims"]),
    )


def _read_array(group: h5py.Group, name: str) -> np.ndarray:
    """Read the variable `name`, which has the suffix ``__`` if a dimension has the same name."""
    key = f"{name}__" if f"{name}__" in group else name
    return np.asarray(group[key][()])
