"""Opening an input in whichever format it has, and saying what it is when it has none."""

import os
import stat
from contextlib import AbstractContextManager
from pathlib import Path

from climens.runtime.errors import InputError
from climens.storage import netcdf, xarray_objects
from climens.storage.dataset import Dataset
from climens.storage.sources import Source, file_of

READERS = (xarray_objects, netcdf)
"""Each has `SUFFIXES`, `recognises(source, first_bytes)` and `open_dataset(source)`."""

_IMPOSTORS = {
    b"PK\x03\x04": "a ZIP archive. Unzip it, and pass the files inside",
    b"GRIB": "a GRIB file. Convert it with `cdo -f nc4 copy`",
    b"\x1f\x8b": "a gzip archive. Unpack it with gunzip",
    b"BZh": "a bzip2 archive. Unpack it with bunzip2",
    b"<": "an HTML or XML page, probably from a failed download. Download it again",
    b"{": "JSON text, probably from a failed download. Download it again",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}


def first_bytes(source: Source) -> bytes:
    """The start of a file, by which its type is told. Empty for an xarray object."""
    if (path := file_of(source)) is None:
        return b""
    try:
        if stat.S_ISFIFO(os.stat(path).st_mode):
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


def open_file(source: Source) -> AbstractContextManager[Dataset]:
    """Open a complete input for reading, or refuse it and say what it is."""
    start = first_bytes(source)
    for module in READERS:
        if module.recognises(source, start):
            return module.open_dataset(source)
    if not start:
        raise InputError(f"{source}: the file is empty; expected NetCDF. Fetch or write it again")
    for signature, kind in _IMPOSTORS.items():
        if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(signature):
            raise InputError(f"{source}: expected NetCDF, but this is {kind}")
    return netcdf.open_dataset(source, "not NetCDF")  # HDF5 allows a preamble
