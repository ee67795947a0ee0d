"""Noticing a `valid_range` that was left behind when the values were changed."""

import math
import re
from dataclasses import replace

import numpy as np

from climens.cf.variables import Variable, describe
from climens.runtime.messages import warning
from climens.storage.dataset import Array, Box, Dataset
from climens.storage.packing import VALID_RANGE, packing_of

_SAMPLE_VALUES = 250_000
_NEARLY_ALL = 0.9
_MOST_FLAGS = 16  # more distinct values than this are measurements, not codes
_FILL_DIGITS = r"-?9{2,}(\.9*)?0*|-?(127|128|25[0-5]|3276[678]|6553[45])|-1000+|-?1e\+\d+"


def with_sound_range(dataset: Dataset, name: str) -> Variable:
    """A variable, without its valid range if that would make nearly all of its values missing.

    Up to three horizontal slices are sampled; only one if the range fits it.
    """
    variable = describe(dataset.source, dataset, name)
    stored = variable.storage
    if variable.attrs.keys().isdisjoint(VALID_RANGE) or not stored.size:
        return variable
    packing = packing_of(variable.attrs, stored.dtype)
    if packing.without_range()[2:] == packing[2:]:
        return variable
    excluded, count = np.empty(0), 0
    for position in (0.5, 0.0, 1.0):
        values = stored.read(_sample_box(stored, position)).view(packing.dtype)
        values = values[~np.isnan(packing.without_range().unpack(values))]
        excluded = np.r_[excluded, values[(values < packing.low) | (values > packing.high)]]
        count += values.size
        if excluded.size < _NEARLY_ALL * count:
            return variable
    codes = np.unique(excluded)
    are_fills = all(re.fullmatch(_FILL_DIGITS, f"{code:.7g}") for code in codes[: _MOST_FLAGS + 1])
    if are_fills or (codes.size <= _MOST_FLAGS and excluded.size < count):
        return variable
    warning(
        f"{dataset.source}: the valid range of {name} would make nearly all of its values missing, "
        "and is ignored. It was probably left behind when they were changed: check them"
    )
    return replace(variable, attrs={k: v for k, v in stored.attrs.items() if k not in VALID_RANGE})


def _sample_box(stored: Array, position: float) -> Box:
    """The middle of the last two dimensions, at `position` (0 to 1) along each of the others."""
    leading = max(0, stored.ndim - 2)
    starts = [round(position * (size - 1)) for size in stored.shape[:leading]]
    most = max(1, _SAMPLE_VALUES // math.prod(stored.unit[:leading]))
    share = min(1.0, math.sqrt(most / math.prod(stored.shape[leading:])))
    widths = [(size, max(1, int(size * share))) for size in stored.shape[leading:]]
    middle = [slice((size - width) // 2, (size + width) // 2) for size, width in widths]
    return (*(slice(start, start + 1) for start in starts), *middle)
