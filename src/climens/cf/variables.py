"""A numeric variable of a file, read in boxes as floats with NaN for missing values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.quantities import Quantity
from climens.cf.recognition import recognise
from climens.cf.spelling import spelled
from climens.storage.dataset import Array, Box, Dataset, is_numeric, text_attribute
from climens.storage.packing import Packing, packing_of
from climens.storage.sources import Source

_LINKS = ("bounds", "climatology", "coordinates", "grid_mapping", "cell_measures", "formula_terms")
# Colder than any temperature. HadISST marks sea ice with -1000, and does not say so.
_COLDEST = -900.0


@dataclass(frozen=True, eq=False)
class Variable:
    """A stored array, with the name and the attributes by which it is understood."""

    path: Source
    name: str
    dims: tuple[str, ...]
    attrs: dict[str, Any]
    storage: Array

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
        packing = self.packing
        stored = stored.view(packing.dtype)
        values = stored if stored.dtype == dtype else np.empty(stored.shape, dtype)
        if not packing.marks.size:
            values[...] = packing.unpack(stored) * scale + offset
            return values
        # The kernel compares with two marks, which is all that nearly every file has.
        further = np.isin(stored, packing.marks[2:]) if packing.marks.size > 2 else None
        unpack(
            stored.reshape(-1),
            np.resize(packing.marks, 2),
            packing.low,
            packing.high,
            scale * packing.scale,
            offset + scale * packing.offset,
            values.reshape(-1),
        )
        if further is not None:
            values[further] = np.nan
        return values

    @cached_property
    def quantity(self) -> Quantity:
        """What its name and attributes say that it measures."""
        return recognise(self.name, self.attrs)

    @cached_property
    def packing(self) -> Packing:
        """How stored values are unpacked, and which are missing."""
        packing = packing_of(self.attrs, self.storage.dtype)
        if self.units in ("K", "degC", "degF") and packing.scale > 0:
            return packing._replace(
                low=max(packing.low, (_COLDEST - packing.offset) / packing.scale)
            )
        return packing

    @property
    def units(self) -> str:
        """The file's units as UDUNITS spells them; empty if it gives none."""
        return spelled(str(self.attrs.get("units", "")))


def describe(path: Source, dataset: Dataset, name: str) -> Variable:
    """A numeric variable of a dataset."""
    stored = dataset[name]
    return Variable(path, name, stored.dims, stored.attrs, stored)


def data_variables(dataset: Dataset) -> list[str]:
    """The numeric variables that are not coordinates, bounds or other descriptions of data."""
    linked = set(dataset.sizes)
    for variable in dataset.variables.values():
        for link in _LINKS:
            linked.update(text_attribute(variable, link).split())
    return [
        name
        for name, variable in dataset.variables.items()
        if name not in linked
        and variable.ndim
        and is_numeric(variable)
        and not name.endswith(("_bnds", "_bounds", "_vertices", "_bound"))
    ]
