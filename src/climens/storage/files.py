"""Opening a NetCDF file, and saying what it is when it is not one."""

import os
import shlex
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeAlias

import netCDF4
import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.storage.netcdf3 import classic_layout
from climens.storage.packing import packing_of

Dataset: TypeAlias = Any
"""An open `netCDF4.Dataset` that neither masks nor unpacks."""

LIBRARY_LOCK = threading.RLock()
"""Held around every use of the NetCDF and HDF5 libraries, which are not thread-safe."""

SET_ASIDE = "non_cf_"
"""The prefix of an attribute that broke CF under its own name (see `conformance`)."""

_IMPOSTORS = {
    b"PK\x03\x04": "a ZIP archive. Unzip it, and pass the files inside",
    b"GRIB": "a GRIB file. Convert it with `cdo -f nc4 copy`",
    b"\x1f\x8b": "a gzip archive. Unpack it with gunzip",
    b"BZh": "a bzip2 archive. Unpack it with bunzip2",
    b"<": "an HTML or XML page, probably from a failed download. Download it again",
    b"{": "JSON text, probably from a failed download. Download it again",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
_NETCDF = (b"CDF", b"\x89HDF")


def first_bytes(path: Path) -> bytes:
    """The start of a file, by which its type is told."""
    try:
        if stat.S_ISFIFO(os.stat(path).st_mode):
            raise InputError(
                f"{path}: this is a pipe, which can be read only once. Save it to a file"
            )
        with open(path, "rb") as file:
            return file.read(64)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def file_state(path: Path) -> tuple[int, int]:
    """A file's size and time of change, by which a new version of it is told."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def is_netcdf(path: Path) -> bool:
    """Whether the file starts as NetCDF does, whatever its name."""
    return first_bytes(path).startswith(_NETCDF)


def library_open(path: Path, mode: Literal["r", "a"] = "r") -> Dataset:
    """Hand an existing file to the NetCDF library, under a name that it cannot misread.

    An absolute path is never taken for a URL. Some Linux builds of netCDF-C 4.9.3 also put the
    path into a shell command, unquoted, so one that a shell would act on goes by its descriptor.
    """
    name = str(Path(path).absolute())
    with open(name, "rb") as file:
        needs_alias = sys.platform == "linux" and shlex.quote(name) != name
        return netCDF4.Dataset(
            f"/proc/{os.getpid()}/fd/{file.fileno()}" if needs_alias else name, mode
        )


@contextmanager
def open_file(path: Path) -> Iterator[Dataset]:
    """Open a complete NetCDF file for reading, or refuse it and say what it is."""
    start = first_bytes(path)
    if not start:
        raise InputError(f"{path}: the file is empty; expected NetCDF. Fetch or write it again")
    for signature, kind in _IMPOSTORS.items():
        if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(signature):
            raise InputError(f"{path}: expected NetCDF, but this is {kind}")
    if start.startswith(b"CDF"):
        classic_layout(path)
    with LIBRARY_LOCK:
        try:
            dataset = library_open(path)
        except (OSError, RuntimeError, UnicodeDecodeError) as error:
            cause = "truncated or damaged" if start.startswith(_NETCDF) else "not NetCDF"
            raise InputError(f"{path}: the file is {cause}. Fetch or write it again") from error
        with dataset:
            dataset.set_auto_maskandscale(False)
            dataset.set_auto_chartostring(False)
            try:
                yield dataset
            except (RuntimeError, UnicodeDecodeError) as error:
                if isinstance(error, RuntimeError) and not str(error).startswith("NetCDF"):
                    raise
                raise InputError(
                    f"{path}: the file is damaged ({error}). Fetch it again"
                ) from error


def attributes(holder: Any) -> dict[str, Any]:
    """The attributes of an open dataset or variable, with any that were set aside."""
    attrs = holder.__dict__
    restored = {k.removeprefix(SET_ASIDE): v for k, v in attrs.items() if k.startswith(SET_ASIDE)}
    return restored | {k: v for k, v in attrs.items() if not k.startswith(SET_ASIDE)}


def text_attribute(holder: Any, name: str) -> str:
    """One attribute as stripped text; empty if absent."""
    present = holder.ncattrs()
    name = name if name in present else SET_ASIDE + name
    return str(holder.getncattr(name)).strip() if name in present else ""


def read_numbers(variable: Any) -> NDArray[np.float64]:
    """All of a small open variable, unpacked, with NaN where it is missing.

    `valid_range` is not applied: tools that shift or extend a coordinate leave it behind.
    """
    stored = np.asarray(variable[...])
    if stored.dtype.kind not in "iuf":
        raise InputError(
            f"{variable.group().filepath()}: {variable.name} holds text; expected numbers"
        )
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    return packing_of(attributes(variable), stored.dtype).without_range().unpack(stored)


def is_numeric(variable: Any) -> bool:
    """Whether an open variable holds plain numbers."""
    return isinstance(variable.datatype, np.dtype) and variable.datatype.kind in "iuf"


def is_text(variable: Any) -> bool:
    """Whether an open variable holds strings or characters."""
    return variable.dtype is str or variable.dtype.kind in "SU"


def read_labels(variable: Any) -> tuple[str, ...]:
    """An open one-dimensional variable as text, from strings, characters or numbers."""
    values = np.asarray(variable[...])
    if values.dtype.kind == "S":
        rows = values.reshape(-1, values.shape[-1] if values.ndim else 1)
        return tuple(row.tobytes().decode(errors="replace").strip("\0 ") for row in rows)
    if values.dtype.kind == "f":
        return tuple(f"{value:.12g}" for value in values.ravel())
    return tuple(str(value).strip() for value in values.ravel())
