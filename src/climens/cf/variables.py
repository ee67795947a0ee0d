"""A numeric variable of a file, read in boxes as floats with NaN for missing values."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.chunks import Box, Storage
from climens.cf.files import Dataset, attributes, is_text, text_attribute

_LINKS = ("bounds", "climatology", "coordinates", "grid_mapping", "cell_measures", "formula_terms")
_COMPRESSORS = ("zlib", "shuffle", "szip", "zstd", "bzip2", "blosc", "fletcher32")
# No field reaches this, and fill values of 1e20 and 9.97e36 often go undeclared.
_LARGEST_VALUE = 9e19


@dataclass(frozen=True, eq=False)
class Variable:
    """What is known of a variable once its file is closed."""

    path: Path
    name: str
    dims: tuple[str, ...]
    attrs: dict[str, Any]
    storage: Storage

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return self.storage.shape

    def __str__(self) -> str:
        return f"{self.path}: {self.name}"

    def read(
        self,
        box: Box | None = None,
        dtype: DTypeLike = np.float32,
        scale: float = 1.0,
        offset: float = 0.0,
    ) -> NDArray[Any]:
        """Unpacked values in `box` (default: all), times `scale` plus `offset`. Thread-safe."""
        from climens.kernels.codec import unpack

        stored = self.storage.read(box or tuple(slice(0, size) for size in self.shape))
        missing = self._missing()
        low, high = self._valid_range()
        if str(self.attrs.get("_Unsigned")).lower() == "true" and stored.dtype.kind == "i":
            stored, missing = (part.view(f"u{stored.itemsize}") for part in (stored, missing))
            low, high = -math.inf, math.inf
        further = np.isin(stored, missing[2:]) if missing.size > 2 else None
        values = stored if stored.dtype == dtype else np.empty(stored.shape, dtype)
        offset += scale * self._number("add_offset", 0.0)
        scale *= self._number("scale_factor", 1.0)
        unpack(stored.reshape(-1), missing, low, high, scale, offset, values.reshape(-1))
        if further is not None:
            values[further] = np.nan
        return values

    def _number(self, name: str, default: float) -> float:
        return float(np.ravel(self.attrs.get(name, default))[0])

    def _missing(self) -> NDArray[Any]:
        """Two or more stored values that mean missing."""
        dtype = self.storage.dtype
        marks = [self.attrs.get("_FillValue", netCDF4.default_fillvals[dtype.str[1:]])]
        for mark in np.ravel(self.attrs.get("missing_value", [])):
            if isinstance(mark, str):
                mark = np.float64(mark) if mark.strip("-+.eE0123456789") == "" else np.nan
            if dtype.kind == "f" or np.iinfo(dtype).min <= mark <= np.iinfo(dtype).max:
                marks.append(mark)
        with np.errstate(over="ignore"):
            return np.array(marks if marks[1:] else marks * 2, dtype)

    def _valid_range(self) -> tuple[float, float]:
        """In stored values. A range of another type describes unpacked values, and is ignored."""
        limits: Any = self.attrs.get("valid_range")
        ends: Any = [self.attrs.get("valid_min"), self.attrs.get("valid_max")]
        low, high = (
            float(end) if np.asarray(end).dtype == self.storage.dtype else sign * _LARGEST_VALUE
            for sign, end in zip((-1, 1), limits if np.size(limits) == 2 else ends, strict=True)
        )
        return low, high


def describe(path: Path, dataset: Dataset, name: str) -> Variable:
    """Note all that is needed to read a numeric variable of an open file later."""
    source = dataset[name]
    filters = source.filters() or {}
    compressed = any(filters.get(key) for key in _COMPRESSORS)
    storage = Storage(
        path.absolute(),
        name,
        source.shape,
        source.dtype.newbyteorder("="),
        tuple(source.chunking()) if compressed else (1,) * source.ndim,
        dataset.data_model.startswith("NETCDF3"),
    )
    return Variable(path, name, source.dimensions, attributes(source), storage)


def data_variables(dataset: Dataset) -> list[str]:
    """The numeric variables that are not coordinates, bounds or other descriptions of data."""
    linked = set(dataset.dimensions)
    for variable in dataset.variables.values():
        for link in _LINKS:
            linked.update(text_attribute(variable, link).split())
    return [
        name
        for name, variable in dataset.variables.items()
        if name not in linked
        and variable.ndim
        and not is_text(variable)
        and not name.endswith(("_bnds", "_bounds", "_vertices"))
    ]
