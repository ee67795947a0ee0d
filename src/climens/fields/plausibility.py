"""The one check of values against what their quantity can be.

Unpacking a block also gives its least and greatest value, and for a sound file that is all there
is to it. If either is suspect, the whole variable is read once, and that census decides for all
its blocks: so the result does not depend on how the work was cut up.
"""

import itertools
import math
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.units import Units
from climens.cf.variables import Variable
from climens.runtime.errors import InputError
from climens.runtime.job import spans
from climens.runtime.messages import listing, warning
from climens.storage.dataset import Box

_NINES = {round(10**whole - 10.0**-places, places) for whole in range(2, 8) for places in range(4)}
_OTHER_CODES = {888.8, 8888, 32767, 32768, 65535, 9.99e8, 1e10, 1e15}
_CODES = sorted({sign * code for code in _NINES | _OTHER_CODES for sign in (-1, 1)})
_SMALL_CODES = (-9.999, -9.99, -9.9, -9.0, -1.0)  # telling only where nothing is negative
_FEW = 8  # distinct impossible values, up to which they are marks and not measurements
_MOST_IMPOSSIBLE = 0.05  # of the values; with more, it is the units that are wrong
_ENOUGH = 100_000  # values, to know that the units are wrong
_CENSUS_VALUES = 1_000_000  # read at a time
_MOST_VERDICTS = 4096


class Verdict(NamedTuple):
    """Values outside `kept`, in the file's units, are missing. `message` is a warning."""

    kept: tuple[float, float] = (-math.inf, math.inf)
    message: str = ""
    has_wrong_units: bool = False


_verdicts: dict[tuple[object, ...], Verdict] = {}
_lock = threading.Lock()


def read_plausible(variable: Variable, units: Units, box: Box, dtype: DTypeLike) -> NDArray[Any]:
    """Working values in `box`, with NaN for those that the quantity cannot have.

    Warns of such values, and refuses units that the values contradict.
    """
    values, least, greatest = variable.read_with_extremes(box, dtype, units.scale, units.offset)
    kept = believable_range(variable, units, least, greatest)
    if least > greatest or (kept[0] <= least and greatest <= kept[1]):
        return values
    return variable.within(*kept).read(box, dtype, units.scale, units.offset)


def believable_range(
    variable: Variable, units: Units, least: float, greatest: float
) -> tuple[float, float]:
    """The values to keep of a block with these extremes, all in the file's units."""
    while _is_suspect(least, greatest, units):
        verdict = _verdict(variable, units)
        if not verdict.has_wrong_units:
            return verdict.kept
        units = _without_limits(units)  # the job does not mind, but there may be marks as well
    return -math.inf, math.inf


def _without_limits(units: Units) -> Units:
    """For values that are not in these units: only marks such as -999 are then suspect."""
    quantity = replace(units.quantity, support="real", bounds=(-math.inf, math.inf))
    return replace(units, limits=(-math.inf, math.inf), doubtful_peak=(0, 0), quantity=quantity)


def _verdict(variable: Variable, units: Units) -> Verdict:
    """What all of a variable's values show. Gives the warning or the refusal that they call for."""
    key = (variable.token, units.limits, units.doubtful_peak, units.quantity, units.if_contradicted)
    with _lock:  # other threads would only repeat the census
        if key not in _verdicts:
            if len(_verdicts) >= _MOST_VERDICTS:
                _verdicts.clear()
            _verdicts[key] = _judge(variable, units)
        verdict = _verdicts[key]
    if verdict.has_wrong_units and units.if_contradicted == "refuse":
        raise InputError(verdict.message)
    if verdict.message:
        warning(verdict.message)
    return verdict


def _is_suspect(least: float, greatest: float, units: Units) -> bool:
    if least > greatest:  # no value at all
        return False
    low, high = units.limits
    if least < low or greatest > high or _is_doubtful(greatest, units):
        return True
    return _code(least, units) is not None or _code(greatest, units) is not None


def _is_doubtful(peak: float, units: Units) -> bool:
    return units.doubtful_peak[0] < peak <= units.doubtful_peak[1]


def _code(value: float, units: Units) -> float | None:
    """The usual mark for a missing value that this is, unless the quantity often has that value."""
    quantity = units.quantity
    codes = (*_CODES, *_SMALL_CODES) if quantity.bounds[0] > -math.inf else _CODES
    code = next((code for code in codes if math.isclose(value, code, rel_tol=2e-6)), None)
    if code is None or quantity.is_category or (code == -1 and quantity.support == "freezing"):
        return None
    if 0 < code <= units.limits[1]:
        is_ordinary = quantity.support == "fraction" or quantity.key in ("psl", "ps", "zg")
        is_gradual = quantity.family.endswith(("temperature", "wind")) or quantity.key == "sfcWind"
        if is_ordinary or (code < 100 and not is_gradual):
            return None
    return code


@dataclass
class _Side:
    """The impossible values below the range, or above it, that are not usual marks."""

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
class _Census:
    """A variable's values in its own units: marks, impossible values, and the ordinary rest."""

    codes: Counter[float] = field(default_factory=Counter)
    below: _Side = field(default_factory=_Side)
    above: _Side = field(default_factory=_Side)
    rest: _Side = field(default_factory=lambda: _Side(distinct=set(range(_FEW + 1))))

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
            while values.size and (code := _code(extreme := float(end(values)), units)):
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


def _judge(variable: Variable, units: Units) -> Verdict:
    census = _Census()
    for box in chunk_boxes(variable):
        census.add(variable.read(box, np.float64), units)
        if census.impossible > _ENOUGH and census.contradicts(units):
            break
    rest = census.rest
    is_doubtful = not census.impossible and _is_doubtful(rest.greatest, units)
    if census.contradicts(units) or is_doubtful:
        return Verdict(message=_contradiction(variable, units, census), has_wrong_units=True)
    low, high = _ordinary_range(census, units)
    marks = {code: n for code, n in census.codes.items() if not low <= code <= high}
    count = sum(marks.values())
    shown = [f"{code:g}" for code in marks]
    for side in (census.below, census.above):
        if side.count and not (low <= side.least and side.greatest <= high):
            few = [f"{value:.6g}" for value in sorted(side.distinct)]
            shown += few if len(few) <= 3 else [f"{side.least:.6g} to {side.greatest:.6g}"]
            count += side.count
    if not count:
        return Verdict()
    total = census.codes.total() + census.impossible + rest.count
    what = units.quantity.description if units.quantity.key else "it"
    message = (
        f"{variable} has {count:,} of {total:,} values that {what} cannot have "
        f"({listing(shown, 4)}{f' {units.original}' if units.original else ''}). They are taken "
        "as missing; declare them in the file as missing_value"
    )
    # The margin keeps the ordinary extremes from being lost to rounding.
    margin = 1e-6 * max(abs(low), abs(high)) if rest.count else 0
    return Verdict((low - margin, high + margin), message)


def _ordinary_range(census: _Census, units: Units) -> tuple[float, float]:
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


def _contradiction(variable: Variable, units: Units, census: _Census) -> str:
    """Why the units cannot be right; empty if that is no concern of the job's."""
    sides = (census.below, census.rest, census.above)
    least, greatest = min(side.least for side in sides), max(side.greatest for side in sides)
    # Tools that subtract one field from another keep its name and its units.
    width = units.limits[1] - units.limits[0]
    may_be_anomaly = bool(census.below.count) and max(-least, greatest) < width
    if units.if_contradicted == "accept" or (units.if_contradicted == "warn" and may_be_anomaly):
        return ""
    remedy = "Correct the units in the file with ncatted"
    if units.if_contradicted == "refuse":
        remedy = f"State the true units with {units.option}, or correct them with ncatted"
        if may_be_anomaly and not units.quantity.is_difference:
            remedy += f". If these are anomalies, pass {units.option} '{units.original} anomaly'"
    what = f"{units.quantity.description}{' anomalies' * units.quantity.is_difference}"
    return (
        f"{variable} is said to be in {units.original!r}, but has values near "
        f"{(least + greatest) / 2:.4g} (from {least:.4g} to {greatest:.4g}), which is not what "
        f"{what} would be. {remedy}"
    )


def chunk_boxes(variable: Variable) -> Iterator[Box]:
    """Boxes of whole chunks that cover the variable."""
    shape = variable.shape
    extent = list(map(min, variable.storage.unit, shape))
    for axis in reversed(range(len(shape))):
        times = max(1, _CENSUS_VALUES // math.prod(extent))
        extent[axis] = min(shape[axis], extent[axis] * times)
    return itertools.product(*map(spans, shape, extent))
