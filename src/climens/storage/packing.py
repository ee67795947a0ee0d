"""What a variable's attributes say about its stored values: scale, offset and what is missing."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import netCDF4
import numpy as np
from numpy.typing import NDArray

# No field reaches this, and fill values of 1e20 and 9.97e36 often go undeclared.
_LARGEST_VALUE = 9e19
VALID_RANGE = ("valid_range", "valid_min", "valid_max")


class Packing(NamedTuple):
    """A stored value, viewed as `dtype`, stands for `value * scale + offset`.

    It is missing if it is one of `marks`, or lies outside `low` to `high`.
    """

    dtype: np.dtype[Any]
    marks: NDArray[Any]
    low: float
    high: float
    scale: float
    offset: float

    def unpack(self, stored: NDArray[Any]) -> NDArray[np.float64]:
        """Values with NaN for missing ones. For small arrays: it does not load numba."""
        stored = stored.view(self.dtype)
        valid = ~np.isin(stored, self.marks) & (stored >= self.low) & (stored <= self.high)
        return np.where(valid, stored.astype(np.float64) * self.scale + self.offset, np.nan)

    def without_range(self) -> "Packing":
        """The same, whatever `valid_range` says."""
        return self._replace(low=-_LARGEST_VALUE, high=_LARGEST_VALUE)


def packing_of(attrs: Mapping[str, Any], dtype: np.dtype[Any]) -> Packing:
    """The packing of a variable that is stored as `dtype`, in native byte order."""
    is_unsigned = str(attrs.get("_Unsigned")).lower() == "true" and dtype.kind == "i"
    meant = np.dtype(f"u{dtype.itemsize}") if is_unsigned else dtype
    scale = next(iter(_numbers(attrs.get("scale_factor"))), 1.0)
    offset = next(iter(_numbers(attrs.get("add_offset"))), 0.0)
    low, high = _valid_range(attrs, dtype, meant)
    return Packing(meant, _marks(attrs, dtype, meant), low, high, float(scale), float(offset))


def is_packed(attrs: Mapping[str, Any]) -> bool:
    """Whether stored values are scaled."""
    return "scale_factor" in attrs or "add_offset" in attrs


def exact_type(attrs: Mapping[str, Any], dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The float type that loses nothing of values that are stored as `dtype`."""
    is_packed_integer = is_packed(attrs) and dtype.kind != "f"
    return np.dtype(np.float32) if is_packed_integer else np.result_type(dtype, np.float32)


def _numbers(attribute: Any) -> list[Any]:
    """The numbers in an attribute, which some archives write as text."""
    if isinstance(attribute, str):
        with suppress(ValueError):
            return [float(attribute.strip().removesuffix("f"))]
    return [] if attribute is None or isinstance(attribute, str) else np.ravel(attribute).tolist()


def _marks(attrs: Mapping[str, Any], dtype: np.dtype[Any], meant: np.dtype[Any]) -> NDArray[Any]:
    # As in the NetCDF library, every value of a byte is valid unless the file says otherwise.
    default = netCDF4.default_fillvals[dtype.str[1:]] if dtype.itemsize > 1 else None
    marks = _numbers(attrs.get("_FillValue", default)) + _numbers(attrs.get("missing_value"))
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(marks, dtype)
    # Packing tools leave the marks of the unpacked type behind. No stored value can equal them.
    whole = [
        int(m) for m in marks if np.iinfo(dtype).min <= m <= np.iinfo(meant).max and m % 1 == 0
    ]
    return np.array(
        [m % 2 ** (8 * dtype.itemsize) if meant.kind == "u" else m for m in whole], meant
    )


def _valid_range(
    attrs: Mapping[str, Any], dtype: np.dtype[Any], meant: np.dtype[Any]
) -> tuple[float, float]:
    """In stored values. A range of another type describes unpacked values, and is ignored."""
    ends = [attrs.get("valid_min"), attrs.get("valid_max")]
    if np.size(attrs.get("valid_range", ())) == 2:
        ends = list(attrs["valid_range"])
    # xarray, known by its fill value, copies a range to anomalies and to values in other units.
    if np.isnan(_numbers(attrs.get("_FillValue"))).any():
        ends = [None, None]
    low, high = (
        float(np.asarray(end).view(meant)) if np.asarray(end).dtype == dtype else sign * np.inf
        for sign, end in zip((-1, 1), ends, strict=True)
    )
    return max(-_LARGEST_VALUE, low), min(_LARGEST_VALUE, high)
