"""xarray objects, which are read where they are: in memory, in their file, or through Dask."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Box, Dataset
from climens.storage.netcdf import LIBRARY_LOCK
from climens.storage.sources import Given, Source, file_of

SUFFIXES = ()
_LARGEST_CHUNK = 128 << 20  # bytes; Dask's own default
_LINKS = ("bounds", "climatology", "grid_mapping", "cell_measures", "formula_terms")


def recognises(source: Source, _: bytes) -> bool:
    """Whether an input is an xarray object."""
    return file_of(source) is None


@contextmanager
def open_dataset(source: Given) -> Iterator[Dataset]:
    """The object as a file would hold it."""
    yield described(source, source.data)


def described(source: Source, data: Any) -> Dataset:
    """The header of an `xarray.Dataset`. Dates become numbers; no field is copied or loaded."""
    from xarray.conventions import cf_encoder

    variables = {str(name): _linked(data, name) for name in data.variables}
    dated = {name: one for name, one in variables.items() if one.dtype.kind in "MmO"}
    try:
        with LIBRARY_LOCK:
            variables |= cf_encoder(dated, {})[0]
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{source}: its dates cannot be read ({error})") from error
    arrays = {name: _array(source, name, variable) for name, variable in variables.items()}
    unlimited = frozenset(data.encoding.get("unlimited_dims", ()))
    return Dataset(source, dict(data.attrs), dict(data.sizes), arrays, unlimited)


def _linked(data: Any, name: Any) -> Any:
    """A variable, with the attributes that xarray took away when it attached coordinates."""
    variable = data.variables[name].copy(deep=False)
    for link in _LINKS:
        if variable.encoding.get(link):
            variable.attrs[link] = variable.encoding.pop(link)
    if name in data.data_vars:
        stated = variable.attrs.get("coordinates") or variable.encoding.get("coordinates") or ""
        attached = [str(other) for other in data[name].coords if other not in data.dims]
        # xarray attaches a scalar to every variable, so the file's own list comes first.
        if listed := dict.fromkeys([*stated.split(), *attached]):
            variable.attrs["coordinates"] = " ".join(listed)
    return variable


def _array(source: Source, name: str, variable: Any) -> Array:
    attrs, kind = dict(variable.attrs), getattr(variable.dtype, "kind", "O")
    if kind in "iuf":
        dtype = variable.dtype.newbyteorder("=")
    else:
        dtype = np.dtype(np.int8 if kind == "b" else "S1" if variable.dtype == "S1" else object)
    if kind == "f":
        attrs.setdefault("_FillValue", dtype.type(np.nan))
    chunk = _chunk(variable, dtype.itemsize)
    header = name, tuple(map(str, variable.dims)), variable.shape, dtype, attrs
    return XarrayArray(source, *header, chunk, bool(chunk), variable=variable)


def _chunk(variable: Any, itemsize: int) -> tuple[int, ...] | None:
    """The box of values that are computed or inflated together; None for values in memory."""
    chunk = [max(sizes) for sizes in variable.chunks or ()]
    stored = variable.encoding.get("preferred_chunks")
    # `open_mfdataset` makes each file one chunk, of which Dask reads only the part that is wanted.
    is_huge = math.prod(chunk) * itemsize > _LARGEST_CHUNK
    if stored and not variable._in_memory and (is_huge or not chunk):
        chunk = [stored.get(dim, 1) for dim in variable.dims]
    elif is_huge:
        chunk[0] = _LARGEST_CHUNK // (math.prod(chunk[1:]) * itemsize)
    return tuple(max(1, min(pair)) for pair in zip(chunk, variable.shape, strict=False)) or None


@dataclass(eq=False, kw_only=True)
class XarrayArray(Array):
    """An `xarray.Variable`."""

    variable: Any

    def read(self, box: Box) -> NDArray[Any]:
        """Under the lock, since xarray may be reading a file with the same libraries."""
        with LIBRARY_LOCK:
            values = np.asarray(self.variable[box].values)
        if values.dtype.kind == "S" and self.dtype.kind == "O":
            values = np.char.decode(values, errors="replace")
        return np.array(values, self.dtype, order="C")
