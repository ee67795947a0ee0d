"""Opening an input in whichever format it has, and saying what it is when it has none."""

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from climens.runtime.errors import InputError
from climens.storage import grib, netcdf, xarray_objects, zarr_stores
from climens.storage.dataset import Dataset
from climens.storage.ragged import with_plain_stations
from climens.storage.sources import Source, file_of, file_state

READERS = (xarray_objects, netcdf, zarr_stores, grib)
"""Each has `SUFFIXES`, `recognises(source, first_bytes)` and `open_dataset(source)`."""

_IMPOSTORS = {
    b"PK\x03\x04": "a ZIP archive. Unzip it, and pass the files inside",
    b"\x1f\x8b": "a gzip archive. Unpack it with gunzip",
    b"BZh": "a bzip2 archive. Unpack it with bunzip2",
    b"<": "an HTML or XML page, probably from a failed download. Download it again",
    b"{": "JSON text, probably from a failed download. Download it again",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
_MOST_REMEMBERED = 10_000
_remembered: dict[tuple[Path, int, int], _Summary] = {}


class _Summary(NamedTuple):
    attrs: dict[str, Any]
    names: frozenset[str]


def first_bytes(source: Source) -> bytes:
    """The start of a file, by which its type is told. Empty for what is not a file."""
    if (path := file_of(source)) is None:
        return b""
    try:
        if stat.S_ISDIR(mode := os.stat(path).st_mode):
            return b""
        if stat.S_ISFIFO(mode):
            raise InputError(
                f"{path}: this is a pipe, which can be read only once. Save it to a file"
            )
        with open(path, "rb") as file:
            return file.read(64)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def is_dataset(source: Source) -> bool:
    """Whether an input is in a format that can be read, whatever its name."""
    start = first_bytes(source)
    return any(module.recognises(source, start) for module in READERS)


def has_data_suffix(path: Path) -> bool:
    """Whether a file is named as those of a format that can be read are."""
    return any(path.suffix.lower() in module.SUFFIXES for module in READERS)


def is_store(path: Path) -> bool:
    """Whether a directory is one input, as a Zarr store is, and not a collection of them."""
    return any(module.recognises(path, b"") for module in READERS)


@contextmanager
def open_file(source: Source) -> Iterator[Dataset]:
    """Open a complete input for reading, or refuse it and say what it is."""
    with _opened(source) as dataset:
        if (path := file_of(source)) is not None:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[path.absolute(), *file_state(path)] = _summary(dataset)
        yield with_plain_stations(dataset)


def global_attributes(source: Source) -> dict[str, Any]:
    """The attributes of an input. A file that was opened before is not opened again."""
    return dict(_recalled(source).attrs)


def variable_names(source: Source) -> frozenset[str]:
    """The names of an input's variables. A file that was opened before is not opened again."""
    return _recalled(source).names


def _summary(dataset: Dataset) -> _Summary:
    return _Summary(dataset.attrs, frozenset(dataset.variables))


def _recalled(source: Source) -> _Summary:
    path = file_of(source)
    if path and path.exists() and (found := _remembered.get((path.absolute(), *file_state(path)))):
        return found
    with open_file(source) as dataset:
        return _summary(dataset)


def _opened(source: Source) -> AbstractContextManager[Dataset]:
    start = first_bytes(source)
    for module in READERS:
        if module.recognises(source, start):
            return module.open_dataset(source)
    if source.absolute().is_dir():
        raise InputError(
            f"{source}: this directory has no zarr.json or .zgroup, so it is not a whole Zarr "
            "store. Fetch or write it again"
        )
    if not start:
        raise InputError(f"{source}: the file is empty; expected NetCDF. Fetch or write it again")
    for signature, kind in _IMPOSTORS.items():
        if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(signature):
            raise InputError(f"{source}: expected NetCDF, but this is {kind}")
    return netcdf.open_dataset(source, "not NetCDF")  # HDF5 allows a preamble
