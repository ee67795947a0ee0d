"""A numeric variable of a file, read in boxes as floats with NaN for missing values."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.grid_variables import grid_variables
from climens.cf.quantities import Quantity
from climens.cf.recognition import recognise
from climens.cf.spelling import spelled
from climens.storage.dataset import Array, Box, Dataset, is_numeric, text_attribute
from climens.storage.packing import Packing, packing_of
from climens.storage.sources import Source

_LINKS = ("bounds", "climatology", "coordinates", "grid_mapping", "cell_measures", "formula_terms")
_SEA_ICE = -1000.0  # how HadISST marks it, without saying so
_FEW_VALUES = 4096  # for which numba is not worth loading
_LANES = 1024  # values that the unpacking kernel takes at a time


@dataclass(frozen=True, eq=False)
class Variable:
    """A stored array, with the name and the attributes by which it is understood."""

    path: Source
    name: str
    dims: tuple[str, ...]
    attrs: dict[str, Any]
    storage: Array
    kept: tuple[float, float] | None = None
    token: bytes = field(default_factory=lambda: os.urandom(12))
    """The same in every copy, also on another machine."""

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
        return self.read_with_extremes(box, dtype, scale, offset)[0]

    def read_with_extremes(
        self, box: Box | None, dtype: DTypeLike, scale: float, offset: float
    ) -> tuple[NDArray[Any], float, float]:
        """`read`, with the least and greatest value in the file's units; inf and -inf if none."""
        packing = self.packing
        stored = self.storage.read(box or tuple(slice(0, size) for size in self.shape))
        stored = stored.view(packing.dtype)
        scale, offset = scale * packing.scale, offset + scale * packing.offset
        if stored.size < _FEW_VALUES or not packing.marks.size:
            valid = packing._replace(scale=1.0, offset=0.0).unpack(stored)
            values = (valid * scale + offset).astype(dtype)
            ends = (
                np.fmin.reduce(valid, None, initial=np.inf),
                np.fmax.reduce(valid, None, initial=-np.inf),
            )
        else:
            values = stored if stored.dtype == dtype else np.empty(stored.shape, dtype)
            ends = _unpack(stored, packing._replace(scale=scale, offset=offset), values)
        if ends[0] > ends[1]:
            return values, np.inf, -np.inf
        least, greatest = sorted(float(end) * packing.scale + packing.offset for end in ends)
        return values, least, greatest

    @cached_property
    def quantity(self) -> Quantity:
        """What its name and attributes say that it measures."""
        return recognise(self.name, self.attrs)

    @cached_property
    def packing(self) -> Packing:
        """How stored values are unpacked, and which are missing."""
        packing = packing_of(self.attrs, self.storage.dtype)
        marks = self._flags(packing).tolist()
        is_temperature = self.quantity.key == "tos" or self.units in ("K", "degC")
        if is_temperature and packing.dtype.kind == "f":
            marks.append(_SEA_ICE)
        known = np.unique(np.append(packing.marks, np.array(marks, packing.dtype)))
        # NaN is missing in any case, and need not take one of the kernel's two places.
        packing = packing._replace(marks=known[~np.isnan(known)] if known.size > 1 else known)
        if self.kept is None:
            return packing
        if self.kept[0] > self.kept[1] or not packing.scale:
            return packing._replace(low=np.inf)
        low, high = sorted((end - packing.offset) / packing.scale for end in self.kept)
        return packing._replace(low=max(packing.low, low), high=min(packing.high, high))

    def _flags(self, packing: Packing) -> NDArray[Any]:
        """On a field that is measured, flags mark what is not: land, say, among sea ice."""
        flags = np.ravel(self.attrs.get("flag_values", []))
        if self.quantity.is_category or flags.dtype.kind not in "iuf":
            return np.empty(0)
        with np.errstate(invalid="ignore"):
            flags = flags.astype(packing.dtype)
        # Zero is a value of nearly every quantity, even where a flag gives it a name.
        return flags[flags * packing.scale + packing.offset != 0]

    def within(self, low: float, high: float) -> Variable:
        """The same, with values outside this range, in the file's units, missing too."""
        return replace(self, kept=(low, high))

    @property
    def units(self) -> str:
        """The file's units as UDUNITS spells them; empty if it gives none."""
        return spelled(str(self.attrs.get("units", "")))


def _unpack(stored: NDArray[Any], packing: Packing, values: NDArray[Any]) -> tuple[Any, Any]:
    """Fill `values` in one compiled pass, which also finds the extremes of the stored values."""
    from climens.kernels.codec import unpack

    # The kernel compares with two marks, which is all that nearly every file has.
    if packing.marks.size > 2:
        stored[np.isin(stored, packing.marks[2:])] = packing.marks[0]
    exact = np.result_type(stored.dtype, np.float32)
    extremes = np.repeat(np.array([[np.inf], [-np.inf]], exact), _LANES, axis=1)
    # Limits that this type cannot hold are rounded inwards.
    wanted = np.array([packing.low, packing.high])
    limits = wanted.astype(exact)
    is_outside = np.array([limits[0] < wanted[0], limits[1] > wanted[1]])
    unpack(
        stored.reshape(-1),
        np.resize(packing.marks, 2),
        np.where(is_outside, np.nextafter(limits, extremes[:, 0]), limits),
        packing.scale,
        packing.offset,
        values.reshape(-1),
        extremes,
    )
    return extremes[0].min(), extremes[1].max()


def describe(path: Source, dataset: Dataset, name: str) -> Variable:
    """A numeric variable of a dataset."""
    stored = dataset[name]
    return Variable(path, name, stored.dims, stored.attrs, stored)


def data_variables(dataset: Dataset) -> list[str]:
    """The numeric variables that are not coordinates, bounds or other descriptions of data."""
    linked = set(dataset.sizes) | grid_variables(dataset)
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
