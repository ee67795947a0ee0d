"""Opening a NetCDF file, and saying what it is when it is not one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import netCDF4
import numpy as np
from numpy.typing import NDArray

from climens.cf.netcdf3 import classic_layout
from climens.runtime.errors import InputError

Dataset: TypeAlias = Any
"""An open `netCDF4.Dataset` that neither masks nor unpacks."""

LIBRARY_LOCK = threading.RLock()
"""Held around every use of the NetCDF and HDF5 libraries, which are not thread-safe."""

_IMPOSTORS = {
    b"PK\x03\x04": "a ZIP archive. Unzip it, and pass the files inside",
    b"GRIB": "a GRIB file. Convert it with `cdo -f nc4 copy`",
    b"\x1f\x8b": "a gzip archive. Unpack it with gunzip",
    b"<": "an HTML or XML page, probably from a failed download. Download it again",
    b"{": "JSON text, probably from a failed download. Download it again",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
_NETCDF = (b"CDF", b"\x89HDF")


def first_bytes(path: Path) -> bytes:
    """The start of a file, by which its type is told."""
    try:
        with open(path, "rb") as file:
            return file.read(64)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def is_netcdf(path: Path) -> bool:
    """Whether the file starts as NetCDF does, whatever its name."""
    return first_bytes(path).startswith(_NETCDF)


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
            # An absolute path is never taken for a URL.
            dataset = netCDF4.Dataset(Path(path).absolute())
        except (OSError, RuntimeError) as error:
            cause = "truncated or damaged" if start.startswith(_NETCDF) else "not NetCDF"
            raise InputError(f"{path}: the file is {cause}. Fetch or write it again") from error
        with dataset:
            dataset.set_auto_maskandscale(False)
            dataset.set_auto_chartostring(False)
            try:
                yield dataset
            except RuntimeError as error:
                if not str(error).startswith("NetCDF"):
                    raise
                raise InputError(
                    f"{path}: the file is damaged ({error}). Fetch it again"
                ) from error


def attributes(holder: Any) -> dict[str, Any]:
    """The attributes of an open dataset or variable."""
    return dict(holder.__dict__)


def text_attribute(holder: Any, name: str) -> str:
    """One attribute as stripped text; empty if absent."""
    return str(holder.getncattr(name)).strip() if name in holder.ncattrs() else ""


def read_numbers(variable: Any) -> NDArray[np.float64]:
    """All of a small open variable, unpacked, with NaN where it is missing."""
    variable.set_auto_maskandscale(True)
    try:
        return np.ma.filled(np.ma.asarray(variable[...], dtype=np.float64), np.nan)
    finally:
        variable.set_auto_maskandscale(False)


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
