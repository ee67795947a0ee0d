"""NetCDF files. The library reads headers and small variables, and `chunks` reads the rest."""

import os
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import deflate
import h5py
import netCDF4
import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Box, Dataset
from climens.storage.layout import ChunkMap, hdf5_map, plain_map, read_box
from climens.storage.netcdf3 import classic_layout
from climens.storage.sources import Source, file_state

SUFFIXES = (".nc", ".nc4")
LIBRARY_LOCK = threading.RLock()
"""Held around every use of the NetCDF and HDF5 libraries, which are not thread-safe."""

_COMPRESSORS = ("zlib", "shuffle", "szip", "zstd", "bzip2", "blosc", "fletcher32")


def recognises(_: Source, start: bytes) -> bool:
    """Whether a file starts as NetCDF does."""
    return start.startswith((b"CDF", b"\x89HDF"))


def library_open(path: Path, mode: Literal["r", "a"] = "r") -> Any:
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
def _opened(source: Source, path: Path, cause: str = "truncated or damaged") -> Iterator[Any]:
    """The library's own object, which neither masks nor unpacks."""
    with LIBRARY_LOCK:
        try:
            file = library_open(path)
        except (OSError, RuntimeError, UnicodeDecodeError) as error:
            raise InputError(f"{source}: the file is {cause}. Fetch or write it again") from error
        with file:
            file.set_auto_maskandscale(False)
            file.set_auto_chartostring(False)
            try:
                yield file
            except (RuntimeError, UnicodeDecodeError) as error:
                if isinstance(error, RuntimeError) and not str(error).startswith("NetCDF"):
                    raise
                raise InputError(
                    f"{source}: the file is damaged ({error}). Fetch it again"
                ) from error


@contextmanager
def open_dataset(source: Source, cause: str = "truncated or damaged") -> Iterator[Dataset]:
    """The header of a file. Variables of compound, ragged or enumerated types are left out."""
    path = source.absolute()
    stored = _File(path, file_state(path), classic_layout(path))
    with _opened(source, path, cause) as file:
        variables: dict[str, Array] = {
            name: _described(source, variable, stored)
            for name, variable in file.variables.items()
            if variable.dtype is str or isinstance(variable.datatype, np.dtype)
        }
        sizes = {dim: len(size) for dim, size in file.dimensions.items()}
        unlimited = frozenset(dim for dim, size in file.dimensions.items() if size.isunlimited())
        stored.handle = file
        try:
            yield Dataset(source, file.__dict__, sizes, variables, unlimited, tuple(file.groups))
        finally:
            stored.handle = None


@dataclass
class _File:
    """What the variables of a file share."""

    path: Path
    state: tuple[int, int]
    """The `file_state` of the version that the header describes."""
    classic: dict[str, tuple[int, int]]
    """The `classic_layout` of a NetCDF-3 file."""
    handle: Any = None
    """The library's object, while the file is open."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _File, (self.path, self.state, self.classic)


def _described(source: Source, variable: Any, file: _File) -> Array:
    dtype = np.dtype(object) if variable.dtype is str else variable.dtype.newbyteorder("=")
    chunk = variable.chunking()
    chunk = tuple(chunk) if isinstance(chunk, list) else None
    is_compressed = bool(chunk) and any(map(variable.filters().get, _COMPRESSORS))
    header = variable.name, variable.dimensions, variable.shape, dtype, variable.__dict__
    return NetCDFArray(source, *header, chunk, is_compressed, file=file)


@dataclass(eq=False, kw_only=True)
class NetCDFArray(Array):
    """A variable of a NetCDF file."""

    file: _File

    def read(self, box: Box) -> NDArray[Any]:
        """Through the library while the file is open; afterwards without a lock, if possible."""
        if self.file.handle is not None:
            with LIBRARY_LOCK:
                if self.file.handle is not None:
                    return np.array(self.file.handle[self.name][box or ...], self.dtype)
        try:
            return self._read_closed(box)
        except (OSError, EOFError, ValueError, KeyError, RuntimeError, deflate.DeflateError) as e:
            raise InputError(
                f"{self.source}: {self.name} is damaged ({e}). Fetch the file again"
            ) from e
        finally:
            # Chunks lie elsewhere in a new version, so what was read would be noise.
            if not self.file.path.exists() or file_state(self.file.path) != self.file.state:
                raise InputError(f"{self.source} changed while it was being read. Run this again")

    def _read_closed(self, box: Box) -> NDArray[Any]:
        if self._map is not None:
            return read_box(self.file.path, self._map, box).astype(self.dtype, copy=False)
        with _opened(self.source, self.file.path) as file:
            return np.array(file[self.name][box or ...], self.dtype)

    @cached_property
    def _map(self) -> ChunkMap | None:
        """None for storage that is left to the library, such as szip or checksummed chunks."""
        if not self.shape or self.dtype.kind not in "iuf":
            return None
        if self.file.classic:
            begin, stride = self.file.classic[self.name]
            return plain_map(self.dtype.newbyteorder(">"), self.shape, begin, stride)
        with LIBRARY_LOCK, h5py.File(self.file.path) as file:
            # NetCDF renames a variable that shares its name with another's dimension.
            renamed = f"_nc4_non_coord_{self.name}"
            return hdf5_map(file[renamed if renamed in file else self.name], self.shape)
