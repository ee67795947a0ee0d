"""Correcting what a file declares to be missing, from a sample of its values.

A `valid_range` may have been left behind when the values were changed, and ocean models may write
0 on land without saying so.
"""

import math
import re
from dataclasses import replace

import numpy as np

from climens.cf.axes import find_time
from climens.cf.history import shows_arithmetic
from climens.cf.variables import Variable, describe
from climens.runtime.messages import warning
from climens.storage.dataset import Array, Box, Dataset
from climens.storage.packing import VALID_RANGE, packing_of

_SAMPLE_VALUES = 250_000
_MOST_SLICES = 24
_GOLDEN = 0.6180339887
_LEAST_LAND, _LEAST_LAND_CELLS = 0.02, 4
_NEARLY_ALL = 0.9
_MOST_FLAGS = 16  # more distinct values than this are measurements, not codes
_FILL_DIGITS = r"-?9{2,}(\.9*)?0*|-?(127|128|25[0-5]|3276[678]|6553[45])|-1000+|-?1e\+\d+"


def with_true_mask(dataset: Dataset, name: str) -> Variable:
    """A variable of an open file, with attributes that make the right values missing."""
    variable = describe(dataset.source, dataset, name)
    variable = _with_sound_range(variable, shows_arithmetic(dataset.attrs))
    is_of_sea = variable.quantity.key in ("tos", "thetao", "so")
    if is_of_sea and find_time(dataset, name)[0] not in variable.dims[-2:]:
        return _without_land(variable)
    return variable


def _with_sound_range(variable: Variable, was_changed: bool) -> Variable:
    """Without a valid range that excludes nearly all values, or cuts off some that `was_changed`.

    Where the range fits the first horizontal slice that is sampled, that is usually the only one.
    """
    stored = variable.storage
    if variable.attrs.keys().isdisjoint(VALID_RANGE) or not stored.size:
        return variable
    packing = packing_of(variable.attrs, stored.dtype)
    if packing.without_range()[2:] == packing[2:]:
        return variable
    excluded, count = np.empty(0), 0
    for position in np.linspace(0, 1, _MOST_SLICES) if was_changed else (0.5, 0.0, 1.0):
        values = stored.read(_sample_box(stored, position)).view(packing.dtype)
        values = values[~np.isnan(packing.without_range().unpack(values))]
        excluded = np.r_[excluded, values[(values < packing.low) | (values > packing.high)]]
        count += values.size
        if excluded.size < _NEARLY_ALL * count and not was_changed:
            return variable
    codes = np.unique(excluded)
    are_fills = all(re.fullmatch(_FILL_DIGITS, f"{code:.7g}") for code in codes[: _MOST_FLAGS + 1])
    if are_fills or (codes.size <= _MOST_FLAGS and excluded.size < count):
        return variable
    share = "nearly all" if excluded.size >= _NEARLY_ALL * count else "some"
    warning(
        f"{variable.path}: the valid range of {variable.name} would make {share} of its values "
        "missing, and is ignored. It was probably left behind when they were changed: check them"
    )
    return replace(variable, attrs={k: v for k, v in stored.attrs.items() if k not in VALID_RANGE})


def _without_land(variable: Variable) -> Variable:
    """With 0 missing, if the sea is exactly that in many cells and nothing else marks the land."""
    stored = variable.storage
    if (
        variable.quantity.is_difference
        or stored.dtype.kind != "f"
        or not stored.size
        or stored.ndim < 2
    ):
        return variable
    zero = stored.dtype.type(273.15 if variable.units == "K" else 0)
    is_land = np.True_
    for position in np.arange(_MOST_SLICES) * _GOLDEN % 1:  # which falls in every season
        box = _sample_box(stored, position)
        values = stored.read(box)
        is_land = is_land & (values == zero)
        if is_land.sum() < max(_LEAST_LAND_CELLS, _LEAST_LAND * values.size) or is_land.all():
            return variable
        if np.isnan(variable.read(box)).any():
            return variable
    warning(
        f"{variable} is {zero:g} throughout in {is_land.mean():.0%} of the cells, which are taken "
        "for land and are missing. Declare that value in the file as missing_value"
    )
    marks = np.append(variable.attrs.get("missing_value", []), zero).astype(stored.dtype)
    return replace(variable, attrs=variable.attrs | {"missing_value": marks})


def _sample_box(stored: Array, position: float) -> Box:
    """The middle of the last two dimensions, at `position` (0 to 1) along each of the others."""
    leading = max(0, stored.ndim - 2)
    starts = [round(position * (size - 1)) for size in stored.shape[:leading]]
    most = max(1, _SAMPLE_VALUES // math.prod(stored.unit[:leading]))
    share = min(1.0, math.sqrt(most / math.prod(stored.shape[leading:])))
    widths = [(size, max(1, int(size * share))) for size in stored.shape[leading:]]
    middle = [slice((size - width) // 2, (size + width) // 2) for size, width in widths]
    return (*(slice(start, start + 1) for start in starts), *middle)
