"""Writing a data set: small variables whole, large ones in chunks that tasks encode."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from climens.outputs.conformance import conforming
from climens.runtime.workspace import require_space
from climens.storage.chunks import FILL_VALUE, Encoded, Encoder
from climens.storage.netcdf_writer import NetCDFWriter

_BEST_COMPRESSION = 20


class Output:
    """An unfinished file (see `Destination.create`). Use it from one thread.

    Define the large variables before writing to them: going back and forth reopens the file.
    """

    def __init__(self, path: Path, level: int) -> None:
        self.path = path
        self.sizes: dict[str, int] = {}
        self._level = level
        self._unwritten = 0.0
        self._dims: dict[str, tuple[str, ...]] = {}
        self._writer = NetCDFWriter(path, level)

    def set_attributes(self, variable: str | None = None, /, **attrs: Any) -> None:
        """Set attributes of a variable, or global ones. None and empty text are left out."""
        kept = {k: v for k, v in attrs.items() if not (v is None or (isinstance(v, str) and not v))}
        self._writer.set_attributes(variable, kept)

    def dimension(self, name: str, size: int, *, unlimited: bool = False) -> None:
        """Define a dimension, unless it exists."""
        if name not in self.sizes:
            self.sizes[name] = size
            self._writer.dimension(name, size, unlimited)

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
        fill = attrs.pop("_FillValue", None)
        if array.dtype.kind == "f" and can_miss and dims != (name,):
            fill = array.dtype.type(FILL_VALUE)
            array = np.where(np.isnan(array), fill, array)
        for dim, size in zip(dims, array.shape, strict=True):
            self.dimension(dim, size)
        self._writer.put(name, dims, array, fill)
        self._dims[name] = dims
        self.set_attributes(name, **conforming(attrs))

    def replace(self, name: str, values: ArrayLike) -> None:
        """Give new values to a variable that `add` wrote."""
        shape = [self.sizes[dim] for dim in self._dims[name]]
        self._writer.put(name, self._dims[name], np.reshape(values, shape), None)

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
        self._writer.define(dims, encoder)
        self.set_attributes(name, **conforming(attrs))
        return encoder

    def write(self, *blocks: Encoded) -> None:
        """Store what `Encoder.encode` returned."""
        self._unwritten = 0
        for block in blocks:
            self._writer.write(block)

    def close(self) -> None:
        """Flush and close the file."""
        self._writer.close()
