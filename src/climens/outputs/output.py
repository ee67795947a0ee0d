"""Writing a NetCDF-4 file: small variables whole, large ones in chunks that tasks encode."""

import math
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from climens.outputs.conformance import conforming
from climens.runtime.workspace import require_space
from climens.storage.chunks import FILL_VALUE, ChunkWriter, Encoded, Encoder
from climens.storage.netcdf import LIBRARY_LOCK, library_open

_BEST_COMPRESSION = 20


class Output:
    """An unfinished file (see `Destination.create`). Use it from one thread.

    Define the large variables before writing to them: going back and forth reopens the file.
    """

    def __init__(self, path: Path, level: int) -> None:
        self.path = path
        self.sizes: dict[str, int] = {}
        self._level = level
        self._encoders: list[Encoder] = []
        self._writer: ChunkWriter | None = None
        self._unwritten = 0.0
        with LIBRARY_LOCK:
            self._dataset: netCDF4.Dataset | None = netCDF4.Dataset(path, "w")

    def _open(self) -> netCDF4.Dataset:
        if self._dataset is None:
            self.close()
            self._dataset = library_open(self.path, "a")
        return self._dataset

    def set_attributes(self, variable: str | None = None, /, **attrs: Any) -> None:
        """Set attributes of a variable, or global ones. None and empty text are left out."""
        kept = {k: v for k, v in attrs.items() if not (v is None or (isinstance(v, str) and not v))}
        with LIBRARY_LOCK:
            (self._open()[variable] if variable else self._open()).setncatts(kept)

    def dimension(self, name: str, size: int, *, unlimited: bool = False) -> None:
        """Define a dimension, unless it exists."""
        if name not in self.sizes:
            self.sizes[name] = size
            with LIBRARY_LOCK:
                self._open().createDimension(name, None if unlimited else size)

    def add(
        self,
        name: str,
        dims: tuple[str, ...],
        values: ArrayLike,
        /,
        *,
        can_miss: bool = True,
        **attrs: Any,
    ) -> None:
        """Write numbers or strings, defining their dimensions as needed.

        Floats get a fill value, to which NaN is written. Coordinates and bounds may not have one:
        pass `can_miss=False`, which is implied for a variable named after its dimension.
        """
        array = np.asarray(values)
        array = array.astype(np.int8) if array.dtype == bool else array
        is_text = array.dtype.kind in "UO"
        fill = attrs.pop("_FillValue", None)
        if array.dtype.kind == "f" and can_miss and dims != (name,):
            fill = array.dtype.type(FILL_VALUE)
            array = np.where(np.isnan(array), fill, array)
        for dim, size in zip(dims, array.shape, strict=True):
            self.dimension(dim, size)
        with LIBRARY_LOCK:
            dataset = self._open()
            grows = any(dataset.dimensions[dim].isunlimited() for dim in dims)
            variable = dataset.createVariable(
                name,
                str if is_text else array.dtype,
                dims,
                fill_value=fill,
                chunksizes=[max(1, size) for size in array.shape] if grows else None,
                **(self._compression() if array.size > 1000 and not is_text else {}),
            )
            variable.set_auto_maskandscale(False)
            if array.size:
                variable[tuple(map(slice, array.shape)) or ...] = (
                    array.astype(object) if is_text else array
                )
        self.set_attributes(name, **conforming(attrs))

    def replace(self, name: str, values: ArrayLike) -> None:
        """Give new values to a variable that `add` wrote."""
        with LIBRARY_LOCK:
            variable = self._open()[name]
            variable[...] = np.reshape(values, variable.shape)

    def add_field(
        self,
        name: str,
        dims: tuple[str, ...],
        chunk: tuple[int, ...],
        dtype: DTypeLike = np.float32,
        /,
        **attrs: Any,
    ) -> Encoder:
        """Define a large float variable on existing dimensions, to be filled through `write`."""
        shape = tuple(self.sizes[dim] for dim in dims)
        kind: np.dtype[Any] = np.dtype(dtype)
        encoder = Encoder(name, shape, tuple(map(min, chunk, shape)), kind, self._level)
        self._unwritten += (
            math.prod(shape) * kind.itemsize / (_BEST_COMPRESSION if self._level else 1)
        )
        require_space(self.path.parent, self._unwritten, "Free some, or compress with -z zip_1")
        with LIBRARY_LOCK:
            self._open().createVariable(
                name,
                kind,
                dims,
                fill_value=kind.type(FILL_VALUE),
                chunksizes=encoder.chunk,
                **self._compression(),
            )
        self.set_attributes(name, **conforming(attrs))
        self._encoders.append(encoder)
        return encoder

    def _compression(self) -> dict[str, Any]:
        return {"compression": "zlib", "complevel": self._level} if self._level else {}

    def write(self, *blocks: Encoded) -> None:
        """Store what `Encoder.encode` returned."""
        if self._writer is None:
            self.close()
            self._writer, self._unwritten = ChunkWriter(self.path, self._encoders), 0
        for block in blocks:
            self._writer.write(block)

    def close(self) -> None:
        """Flush and close the file."""
        handles = [handle for handle in (self._dataset, self._writer) if handle is not None]
        self._dataset = self._writer = None
        with LIBRARY_LOCK:
            for handle in handles:
                handle.close()
