"""All of a variable's values, sorted into marks of missing data, impossible values and the rest."""

import itertools
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from climens.cf.conversion import conversion_as_water
from climens.cf.quantities import MM_PER_DAY
from climens.cf.timeline import MONTH
from climens.cf.units import WETTEST, Units
from climens.cf.variables import Variable
from climens.runtime.job import spans
from climens.storage.dataset import Box

_NINES = {round(10**whole - 10.0**-places, places) for whole in range(2, 8) for places in range(4)}
_OTHER_CODES = {88.8, 88.88, 777.7, 7777, 888.8, 8888, 32767, 32768, 65535, 9.99e8, 1e10, 1e15}
_OTHER_CODES |= {327.67, 327.68, 655.35, 3276.7, 3276.8, 6553.5}  # the ends of 16 bits, unpacked
_CODES = sorted({sign * code for code in _NINES | _OTHER_CODES for sign in (-1, 1)})
_SMALL_CODES = (-9.999, -9.99, -9.9, -9.0, -1.0)  # the last three tell only if none is negative
_ALL_CODES = sorted((*_CODES, *_SMALL_CODES))
_DAYS = (1, 28, 29, 30, 31, 365.25 / 12)  # by which a tool may have divided a mark in rain
_LEAST_CONVERTED = 999
_FEW = 8  # distinct impossible values, up to which they are marks and not measurements
_MOST_IMPOSSIBLE = 0.05  # of the values; with more, it is the units that are wrong
_ENOUGH = 100_000  # values, to know that the units are wrong
_CENSUS_VALUES = 1_000_000  # read at a time


def missing_code(value: float, units: Units) -> float | None:
    """The usual mark for a missing value that this is, unless the quantity often has that value."""
    quantity = units.quantity
    if _is_converted_mark(value, units):
        return value
    codes = _ALL_CODES if quantity.bounds[0] > -math.inf else _CODES
    code = _code_near(value, codes) or _code_near(value, _SMALL_CODES[:2])
    if code is None or quantity.is_category or (code == -1 and quantity.support == "freezing"):
        return None
    if 0 < code <= units.limits[1]:
        is_ordinary = quantity.support == "fraction" or quantity.key in ("psl", "ps", "zg")
        is_gradual = quantity.family.endswith(("temperature", "wind")) or quantity.key == "sfcWind"
        if is_ordinary or (code < 100 and not is_gradual):
            return None
    return code


def _code_near(value: float, codes: Sequence[float]) -> float | None:
    at = bisect_left(codes, value)
    near = codes[max(0, at - 1) : at + 1]
    return next((code for code in near if math.isclose(value, code, rel_tol=2e-6)), None)


def _is_converted_mark(value: float, units: Units) -> bool:
    """Whether a rate of water was a mark such as 999.9 in mm/day or mm/month, before a conversion.

    A mark in any other quantity is impossible in all units, and is found as that.
    """
    quantity = units.quantity
    found = quantity.accumulates and conversion_as_water(units.original, MM_PER_DAY)
    if not found or not 0 < value <= units.limits[1]:
        return False
    is_monthly = units.limits[1] * found[0] < 1.01 * WETTEST[MONTH]
    amounts = (value * found[0] * days for days in (_DAYS if is_monthly else (1,)))
    return any((_code_near(amount, _CODES) or 0) >= _LEAST_CONVERTED for amount in amounts)


@dataclass
class ValueCount:
    """How many values there are of one sort, their extremes, and a few of them."""

    count: int = 0
    least: float = math.inf
    greatest: float = -math.inf
    distinct: set[float] = field(default_factory=set)

    def add(self, values: NDArray[np.float64]) -> None:
        """Count some more."""
        if values.size:
            self.count += values.size
            self.least = min(self.least, float(values.min()))
            self.greatest = max(self.greatest, float(values.max()))
            if len(self.distinct) <= _FEW:
                self.distinct.update(np.unique(values)[: _FEW + 1].tolist())


@dataclass
class Census:
    """A variable's values in its own units: marks, impossible values, and the ordinary rest."""

    codes: Counter[float] = field(default_factory=Counter)
    below: ValueCount = field(default_factory=ValueCount)
    above: ValueCount = field(default_factory=ValueCount)
    rest: ValueCount = field(default_factory=lambda: ValueCount(distinct=set(range(_FEW + 1))))

    def add(self, values: NDArray[np.float64], units: Units) -> None:
        """Count a block's values."""
        low, high = units.limits
        values = values[~np.isnan(values)]
        self.below.add(self._without_codes(values[values < low], units))
        self.above.add(self._without_codes(values[values > high], units))
        self.rest.add(self._without_codes(values[(values >= low) & (values <= high)], units))

    def _without_codes(self, values: NDArray[np.float64], units: Units) -> NDArray[np.float64]:
        """Marks lie at the ends. One that other values pass is an ordinary value."""
        for end in (np.min, np.max):
            while values.size and (code := missing_code(extreme := float(end(values)), units)):
                self.codes[code] += int((values == extreme).sum())
                values = values[values != extreme]
        return values

    @property
    def impossible(self) -> int:
        """How many values are outside the range, and no usual marks."""
        return self.below.count + self.above.count

    def contradicts(self, units: Units) -> bool:
        """Whether the values are measurements, but not in these units."""
        if not self.rest.count:
            return self.impossible > 0
        if units.quantity.support == "fraction" and self.above.greatest == 100:
            return True
        many = sum(side.count for side in (self.below, self.above) if len(side.distinct) > _FEW)
        return many > _MOST_IMPOSSIBLE * (self.impossible + self.rest.count)


def take_census(variable: Variable, units: Units) -> Census:
    """Read every value, or as many as show that the units are wrong."""
    census = Census()
    for box in chunk_boxes(variable):
        census.add(variable.read(box, np.float64), units)
        if census.impossible > _ENOUGH and census.contradicts(units):
            break
    return census


def ordinary_range(census: Census, units: Units) -> tuple[float, float]:
    """From the least to the greatest value that is to be believed."""
    low, high = census.rest.least, census.rest.greatest
    if not census.rest.count:
        ordinary = [code for code in census.codes if max(0, units.limits[0]) < code < 100]
        return min(ordinary, default=math.inf), max(ordinary, default=-math.inf)
    width = high - low
    # A tail that runs on past the limit is a model's excess, or the ripple of an interpolation.
    below, above = census.below, census.above
    if len(below.distinct) > _FEW and low - below.greatest < width / 20:
        low = max(below.least, low - width)
    if len(above.distinct) > _FEW and above.least - high < width / 20:
        high = min(above.greatest, high + width)
    # Rain and the like have long tails, so a mark must stand further off.
    is_even = bool(units.quantity.key) and units.quantity.support in ("real", "freezing")
    gap = width / 5 if is_even else width
    for code in sorted(census.codes, key=abs):
        nearest = low if code < low else high
        is_negative_amount = code < 0 <= units.quantity.bounds[0]
        needed = -code / 2 if is_negative_amount else max(gap, abs(nearest) / 2)
        if abs(code - nearest) <= needed and units.limits[0] <= code <= units.limits[1]:
            low, high = min(low, code), max(high, code)
    return low, high


def chunk_boxes(variable: Variable) -> Iterator[Box]:
    """Boxes of whole chunks that cover the variable."""
    shape = variable.shape
    extent = list(map(min, variable.storage.unit, shape, strict=True))
    for axis in reversed(range(len(shape))):
        times = max(1, _CENSUS_VALUES // math.prod(extent))
        extent[axis] = min(shape[axis], extent[axis] * times)
    return itertools.product(*map(spans, shape, extent, strict=True))
