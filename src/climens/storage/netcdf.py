"""NetCDF files. The library reads headers and small variables, and `chunks` reads the rest."""

import math
import mmap
import os
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Literal

import netCDF4
import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.runtime.messages import listing
from climens.storage.dataset import Array, Box, Dataset
from climens.storage.layout import ChunkMap, hdf5_map, plain_map, read_box
from climens.storage.netcdf3 import classic_layout
from climens.storage.sources import Source, file_state, guarded

SUFFIXES = (".nc", ".nc4")
LIBRARY_LOCK = threading.RLock()
"""Held around every use of the NetCDF and HDF5 libraries, which are not thread-safe."""

_COMPRESSORS = ("zlib", "shuffle", "szip", "zstd", "bzip2", "blosc", "fletcher32")
_MOST_CHUNKS = 2000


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
        if mode == "r" and "xarray" in sys.modules and _is_open_twice(file):
            # HDF5 shares one file between handles, and crashes on its strings once one of them is
            # closed (HDFGroup/hdf5#5359). It does not share a mapping, which is read on demand.
            image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return netCDF4.Dataset("mapped.nc", memory=image)
        needs_alias = sys.platform == "linux" and shlex.quote(name) != name
        return netCDF4.Dataset(
            f"/proc/{os.getpid()}/fd/{file.fileno()}" if needs_alias else name, mode
        )


def _is_open_twice(file: BinaryIO) -> bool:
    """Whether this is an HDF5 file that the caller also holds open, as xarray does."""
    if file.read(4) != b"\x89HDF":
        return False
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # closed since
            if number != file.fileno() and os.path.sameopenfile(number, file.fileno()):
                return True
    return False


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
        attrs: dict[str, Any] = {}
        variables: dict[str, Array] = {}
        dims: dict[str, Any] = {}
        groups = _down_to_the_data(source, file)
        for group in groups:
            attrs |= group.__dict__
            dims |= group.dimensions
            variables |= {
                name: _described(source, variable, stored, f"{group.path}/{name}".lstrip("/"))
                for name, variable in group.variables.items()
                if variable.dtype is str or isinstance(variable.datatype, np.dtype)
            }
        sizes = {dim: len(size) for dim, size in dims.items()}
        unlimited = frozenset(dim for dim, size in dims.items() if size.isunlimited())
        stored.handle = file
        try:
            yield Dataset(source, attrs, sizes, variables, unlimited, tuple(groups[-1].groups))
        finally:
            stored.handle = None


def _down_to_the_data(source: Source, root: Any) -> list[Any]:
    """The root group, and each lone group under it for as long as only coordinates were found."""
    groups = [root]
    while (below := groups[-1].groups) and not _holds_data(groups[-1]):
        holding = {name: group for name, group in below.items() if _holds_data(group, True)}
        if len(holding) > 1:
            first = next(iter(holding))
            raise InputError(
                f"{source}: its variables lie in the groups {listing(holding)}; expected one. "
                f"Extract one, as with `ncks -g {first} -G : in.nc out.nc`"
            )
        if not holding:
            break
        groups += holding.values()
    return groups


def _holds_data(group: Any, at_any_depth: bool = False) -> bool:
    return any(
        variable.ndim and name not in variable.dimensions and not name.endswith(("bnds", "bounds"))
        for name, variable in group.variables.items()
    ) or (at_any_depth and any(_holds_data(below, True) for below in group.groups.values()))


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


def _described(source: Source, variable: Any, file: _File, key: str) -> Array:
    dtype = np.dtype(object) if variable.dtype is str else variable.dtype.newbyteorder("=")
    chunk = variable.chunking()
    chunk = tuple(chunk) if isinstance(chunk, list) else None
    is_compressed = bool(chunk) and any(map(variable.filters().get, _COMPRESSORS))
    header = variable.name, variable.dimensions, variable.shape, dtype, variable.__dict__
    return NetCDFArray(source, *header, chunk, is_compressed, file=file, key=key)


@dataclass(eq=False, kw_only=True)
class NetCDFArray(Array):
    """A variable of a NetCDF file."""

    file: _File
    key: str
    """Its name, after those of any groups that it lies in."""

    def read(self, box: Box) -> NDArray[Any]:
        """Through the library while the file is open; afterwards without a lock, if possible."""
        if self.file.handle is not None:
            with LIBRARY_LOCK:
                if self.file.handle is not None:
                    return self._from_library(self.file.handle, box)
        with guarded(self.source, self.name, self.file.path, self.file.state):
            if self._map is not None:
                return read_box(self.file.path, self._map, box).astype(self.dtype, copy=False)
            with _opened(self.source, self.file.path) as file:
                return self._from_library(file, box)

    def _from_library(self, file: Any, box: Box) -> NDArray[Any]:
        """In pieces, since HDF5 takes kilobytes of memory for each chunk that one call touches."""
        variable = file[self.key]
        shape = [piece.stop - piece.start for piece in box]
        if not self.chunk or math.prod(shape) <= _MOST_CHUNKS:
            return np.require(np.asarray(variable[box or ...]), self.dtype, "W")
        counts = [-(-size // step) for size, step in zip(shape, self.chunk, strict=True)]
        axis = counts.index(max(counts))
        length = self.chunk[axis] * max(1, _MOST_CHUNKS * counts[axis] // math.prod(counts))
        values = np.empty(shape, self.dtype)
        for start in range(0, shape[axis], length):
            stop, first = min(start + length, shape[axis]), box[axis].start
            piece = (*box[:axis], slice(first + start, first + stop), *box[axis + 1 :])
            values[(slice(None),) * axis + (slice(start, stop),)] = variable[piece]
        return values

    @cached_property
    def _map(self) -> ChunkMap | None:
        """None for storage that is left to the library, such as szip or checksummed chunks."""
        if not self.shape or self.dtype.kind not in "iuf":
            return None
        if self.file.classic:
            begin, stride = self.file.classic[self.name]
            return plain_map(self.dtype.newbyteorder(">"), self.shape, begin, stride)
        with LIBRARY_LOCK:
            return hdf5_map(self.file.path, self.key, self.shape)
