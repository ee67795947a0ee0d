"""The one check of values against what their quantity can be.

Unpacking a block also gives its least and greatest value, and for a sound file that is all there
is to it. If either is suspect, the whole variable is read once, and that census decides for all
its blocks: so the result does not depend on how the work was cut up.
"""

import math
import threading
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

from climens.cf.units import Units
from climens.cf.variables import Variable
from climens.fields.census import Census, missing_code, ordinary_range, take_census
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, warning
from climens.storage.dataset import Box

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
    return missing_code(least, units) is not None or missing_code(greatest, units) is not None


def _is_doubtful(peak: float, units: Units) -> bool:
    return units.doubtful_peak[0] < peak <= units.doubtful_peak[1]


def _judge(variable: Variable, units: Units) -> Verdict:
    census = take_census(variable, units)
    rest = census.rest
    is_doubtful = not census.impossible and _is_doubtful(rest.greatest, units)
    if census.contradicts(units) or is_doubtful:
        return Verdict(message=_contradiction(variable, units, census), has_wrong_units=True)
    low, high = ordinary_range(census, units)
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


def _contradiction(variable: Variable, units: Units, census: Census) -> str:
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
