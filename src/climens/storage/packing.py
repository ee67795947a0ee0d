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

    def unpack(self, stored: NDArray[Any], copy: bool = True) -> NDArray[np.float64]:
        """Values with NaN for missing ones, without loading numba.

        Without `copy`, values that are stored in double precision are unpacked where they lie.
        """
        stored = stored.view(self.dtype)
        is_missing = (stored < self.low) | (stored > self.high)
        for mark in self.marks[(self.marks >= self.low) & (self.marks <= self.high)]:
            is_missing |= stored == mark
        values = np.asarray(stored).astype(np.float64, copy=copy)
        if (self.scale, self.offset) != (1, 0):
            values *= self.scale
            values += self.offset
        np.copyto(values, np.nan, where=is_missing)
        return values

    def without_range(self) -> Packing:
        """The same, whatever `valid_range` says."""
        return self._replace(low=-_LARGEST_VALUE, high=_LARGEST_VALUE)


def packing_of(attrs: Mapping[str, Any], dtype: np.dtype[Any]) -> Packing:
    """The packing of a variable that is stored as `dtype`, in native byte order."""
    meant = np.dtype(f"u{dtype.itemsize}") if _is_unsigned(attrs, dtype) else dtype
    scale = next(iter(_numbers(attrs.get("scale_factor"))), 1.0)
    offset = next(iter(_numbers(attrs.get("add_offset"))), 0.0)
    low, high = _valid_range(attrs, dtype, meant, is_scaled=(scale, offset) != (1, 0))
    return Packing(meant, _marks(attrs, dtype, meant), low, high, float(scale), float(offset))


def is_packed(attrs: Mapping[str, Any]) -> bool:
    """Whether stored values are scaled."""
    return "scale_factor" in attrs or "add_offset" in attrs


def exact_type(attrs: Mapping[str, Any], dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The float type that loses nothing of values that are stored as `dtype`."""
    if not is_packed(attrs) or dtype.kind == "f":
        return np.result_type(dtype, np.float32)
    factors = (np.asarray(attrs.get(name, "")).dtype for name in ("scale_factor", "add_offset"))
    is_double = dtype.itemsize > 2 and any(kind == np.float64 for kind in factors)
    return np.dtype(np.float64 if is_double else np.float32)


def _is_unsigned(attrs: Mapping[str, Any], dtype: np.dtype[Any]) -> bool:
    """By `_Unsigned`, or, as the NetCDF guide allows for bytes, by a range that only that fits."""
    if dtype != np.int8 or "_Unsigned" in attrs:
        return dtype.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
    low, high = (np.ravel(0 if end is None else end)[0] for end in _ends(attrs))
    if not (isinstance(low, np.integer) and isinstance(high, np.integer)):
        return False
    return bool(low >= 0 and (127 < high <= 255 or (high < 0 and high.dtype == dtype)))


def _ends(attrs: Mapping[str, Any]) -> list[Any]:
    """The two ends of the valid range as the file states them; None where it does not."""
    if np.size(attrs.get("valid_range", ())) == 2:
        return list(attrs["valid_range"])
    ends = attrs.get("valid_min"), attrs.get("valid_max")
    return [end if len(_numbers(end)) == 1 else None for end in ends]


def _numbers(attribute: Any) -> list[Any]:
    """The numbers in an attribute, which some archives write as text."""
    if isinstance(attribute, str):
        with suppress(ValueError):
            return [float(attribute.strip().removesuffix("f"))]
    return [] if attribute is None or isinstance(attribute, str) else np.ravel(attribute).tolist()


def default_fill(dtype: np.dtype[Any]) -> Any:
    """What the NetCDF library stores where nothing was written."""
    return netCDF4.default_fillvals.get(dtype.str[1:])


def _marks(attrs: Mapping[str, Any], dtype: np.dtype[Any], meant: np.dtype[Any]) -> NDArray[Any]:
    # As in the NetCDF library, every value of a byte is valid unless the file says otherwise.
    # The default of a signed type would lie in the middle of the unsigned values.
    default = default_fill(dtype) if dtype.itemsize > 1 and meant == dtype else None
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
    attrs: Mapping[str, Any], dtype: np.dtype[Any], meant: np.dtype[Any], is_scaled: bool
) -> tuple[float, float]:
    """In stored values."""
    low, high = -_LARGEST_VALUE, _LARGEST_VALUE
    # xarray, known by its fill value, copies a range to anomalies and to values in other units.
    if attrs.keys().isdisjoint(VALID_RANGE) or np.isnan(_numbers(attrs.get("_FillValue"))).any():
        return low, high

    def stored(end: Any, otherwise: float) -> float:
        if end is None:
            return otherwise
        own, (number,) = np.asarray(end), _numbers(end)
        if own.dtype == dtype:
            return float(own.view(meant).item())
        # On scaled values, an end of another kind than theirs describes unpacked values.
        if is_scaled and not (own.dtype.kind in "iu" and dtype.kind in "iu"):
            return otherwise
        with np.errstate(over="ignore"):  # a double 0.1 is to admit a single 0.1
            return float(dtype.type(number) if dtype.kind == "f" else number)

    first, last = _ends(attrs)
    return max(low, stored(first, low)), min(high, stored(last, high))
