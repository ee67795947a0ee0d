"""Units: temperature is worked on in degC and precipitation in mm day-1, whatever files hold."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Literal

from climens.cf.amounts import WHOLE_STEP, amount_and_period, amount_per_step, refuse_unknown_period
from climens.cf.conversion import conversion, conversion_as_water
from climens.cf.history import shows_arithmetic, time_operators
from climens.cf.quantities import CELSIUS, MM_PER_DAY, UNKNOWN, Quantity
from climens.cf.recognition import directed, recognise
from climens.cf.same_quantity import are_opposed, require_same_quantity
from climens.cf.spelling import spelled
from climens.cf.timeline import DAY, MONTH
from climens.cf.variables import Variable
from climens.runtime.errors import InputError

GRAVITY = 9.80665
_DRIEST = 0.005  # mm day-1: a flux in kg m-2 s-1 that is taken for mm day-1 stays under this
WETTEST = {MONTH: 1000.0, DAY: 4000.0}  # mm day-1: two or three times the record of such a step
_HOTTEST_AIR = 2500.0  # degC, in the thermosphere
_SALINITIES = r"(?i)^(1|psu|pss(-?78)?|ppt|practical salinity units?)$"  # all parts per thousand
# Words after the units in --units, and the attributes that they stand for.
_QUALIFIERS = {
    "anomaly": {"units_metadata": "temperature: difference"},
    "maximum": {"cell_methods": "time: maximum"},
    "minimum": {"cell_methods": "time: minimum"},
}


@dataclass(frozen=True)
class Units:
    """How a file's values become working values: `value * scale + offset`, in `working` units."""

    original: str
    working: str
    kind: Literal["temperature", "precipitation", "other"] = "other"
    scale: float = 1.0
    offset: float = 0.0
    per_step: bool = False
    """Values are totals over their step, and are also divided by its length in days."""
    quantity: Quantity = UNKNOWN
    is_amount: bool = False
    """The file's units, such as ERA5's `m`, leave out the time that makes them a rate."""
    limits: tuple[float, float] = (-inf, inf)
    """The quantity's physical range, in the file's own units."""
    doubtful_peak: tuple[float, float] = (0.0, 0.0)
    """If the file's largest value lies in this range, its true units are larger ones."""
    if_contradicted: Literal["refuse", "warn", "accept"] = "refuse"
    """What to do if the values cannot be in these units."""
    option: str = "--units"

    @property
    def written(self) -> str:
        """The units for an output in the file's own terms."""
        return self.working if self.is_amount else self.original

    def of_spread(self) -> Units:
        """For a standard deviation of these values: it has no offset, sign or range of theirs."""
        unshifted = replace(self, scale=abs(self.scale), offset=0.0)
        return replace(unshifted, limits=(-inf, inf), doubtful_peak=(0.0, 0.0))

    @property
    def bounds(self) -> tuple[float, float]:
        """Where the quantity's distribution ends, in working units; infinite where it does not."""
        low, high = self.quantity.bounds
        if scale := _scale_from_table(self.quantity, self.working):
            return low * scale, high * scale
        return (0.0 if low == 0 else -inf), inf  # in any units, zero keeps its meaning

    @property
    def possible(self) -> tuple[float, float]:
        """The quantity's physical range, in working units."""
        scale, (low, high) = _scale_from_table(self.quantity, self.working), self.quantity.possible
        return (low * scale, high * scale) if scale else (-inf, inf)


def _scale_from_table(quantity: Quantity, working: str) -> float | None:
    if quantity.support == "count":
        return 1.0
    found = _conversion(quantity, quantity.units, working) if working and quantity.units else None
    return found[0] if found else None


def _conversion(quantity: Quantity, source: str, target: str) -> tuple[float, float] | None:
    """Also between the forms of one quantity: mass and depth of water, geopotential and height."""
    if quantity.key == "so":
        source, target = (re.sub(_SALINITIES, quantity.units, one) for one in (source, target))
    if found := conversion_as_water(source, target):
        return found
    if quantity.key == "zg":
        for power in (1, -1):
            if found := conversion(f"({source}) ({GRAVITY} m s-2)^{power}", target):
                return found
    return None


def has_plain_units(variable: Variable) -> bool:
    """Whether a variable's own units are those of a temperature or of a rate of water."""
    units = variable.units
    return bool(units and (conversion(units, CELSIUS) or conversion_as_water(units, MM_PER_DAY)))


def understand(
    variable: Variable,
    step: int,
    stated: str | None,
    option: str,
    file_attrs: Mapping[str, Any] | None = None,
    *,
    needs_units: bool = True,
) -> Units:
    """The units of a variable with steps of `step` (0 if unknown); `stated` overrides the file's.

    Unless the job `needs_units`, nothing is refused: wrong or missing units do it no harm.
    """
    words = (stated or "").split()
    attrs = dict(variable.attrs)
    if extreme := _extreme_in_history(file_attrs or {}, step):
        attrs |= _QUALIFIERS[extreme]
    while words and words[-1].lower() in _QUALIFIERS:
        attrs |= _QUALIFIERS[words.pop().lower()]
    text = spelled(" ".join(words)) if words else variable.units
    quantity = recognise(variable.name, attrs | {"units": text})
    if quantity.key in ("tasmax", "tasmin") and (extreme or "imum" in (stated or "")):
        quantity = replace(quantity, extreme=None)  # it may be the year's, as well as the day's
    units = Units(text, text, quantity=quantity, option=option)
    # What is stated for many files may be wrong for some, so it is checked unless they agree.
    if stated and spelled(stated) == variable.units:
        units = replace(units, if_contradicted="accept")
    elif not needs_units:
        units = replace(units, if_contradicted="warn")
    if text and (found := conversion(text, CELSIUS)):
        is_interval = quantity.is_difference or quantity.key in ("tasrange", "degree_days")
        offset = 0.0 if is_interval else found[1]
        units = replace(units, working=CELSIUS, kind="temperature", scale=found[0], offset=offset)
    elif text and quantity.accumulates:
        units = _as_rate(units, variable, step, file_attrs or {}, is_stated=bool(words))
        if quantity.is_precipitation and needs_units and units.kind == "other":
            refuse_unknown_period(variable, quantity.description, text, MM_PER_DAY, option)
    return _with_limits(units, variable, step)


def _extreme_in_history(file_attrs: Mapping[str, Any], step: int) -> str:
    """`maximum` or `minimum`, if that is what CDO made the steps of and nothing has changed."""
    last = next((one.statistic for one in time_operators(file_attrs, step)), "")
    return f"{last}imum" if last in ("max", "min") and not shows_arithmetic(file_attrs) else ""


def as_stored(variable: Variable) -> Units:
    """For a job that keeps a variable's own units, and only needs to know what is possible."""
    units = understand(variable, 0, None, "--units", needs_units=False)
    return replace(units, working=units.original, scale=1.0, offset=0.0, per_step=False)


def _as_rate(
    units: Units, variable: Variable, step: int, file_attrs: Mapping[str, Any], *, is_stated: bool
) -> Units:
    """Totals become rates, in the table's units. So do rates of precipitation."""
    quantity, text = units.quantity, units.original
    kind: Any = "precipitation" if quantity.is_precipitation else "other"
    rate = replace(units, working=quantity.units, kind=kind)
    total = amount_and_period(variable, text, step, file_attrs, units.option, is_stated=is_stated)
    if total is not None:
        amount, period = total
        per = "day" if period == WHOLE_STEP else period
        if found := conversion_as_water(f"({amount}) {per}-1", quantity.units):
            is_amount = not amount_per_step(text, step)
            return replace(rate, scale=found[0], per_step=period == WHOLE_STEP, is_amount=is_amount)
    if kind == "other" or not (found := conversion_as_water(text, MM_PER_DAY)):
        return units
    claimed = conversion_as_water(variable.units, MM_PER_DAY) if variable.units else None
    if claimed and claimed[0] > 1e4 * found[0]:  # the file says a flux, and was overruled
        rate = replace(rate, doubtful_peak=(0.0, _DRIEST / found[0]))
    return replace(rate, scale=found[0])


def _with_limits(units: Units, variable: Variable, step: int) -> Units:
    """With the physical range in the file's own terms."""
    quantity, (low, high) = units.quantity, units.possible
    is_mean = "point" not in str(variable.attrs.get("cell_methods", ""))
    if units.kind == "precipitation" and is_mean:
        high = next((most for length, most in WETTEST.items() if step >= length), high)
    if units.original == "K" and quantity.key in ("ta", "air", "temperature"):
        high = _HOTTEST_AIR  # high values in kelvin cannot be another scale's
    days = step / DAY if units.per_step else 1.0
    limits = ((low * days - units.offset) / units.scale, (high * days - units.offset) / units.scale)
    units = replace(units, limits=limits)
    if quantity.doubtful_percent and conversion(units.original, "%") == (1.0, 0.0):
        return replace(units, doubtful_peak=quantity.doubtful_percent)
    return units


def in_terms_of(units: Units, reference: Units, where: object, other: object) -> Units:
    """`units`, changed to give the working units and the sign of `reference`.

    Refuses two inputs that are not the same quantity.
    """
    scale, offset = _working_conversion(units, reference, where, other)
    quantity = units.quantity
    require_same_quantity(quantity, reference.quantity, where, other)
    if are_opposed(quantity, reference.quantity):
        scale, quantity = -scale, directed(quantity, reference.quantity.direction)
    elif units.working == reference.working:
        return units
    return replace(
        units,
        working=reference.working,
        kind=reference.kind,
        scale=units.scale * scale,
        offset=units.offset * scale + offset,
        quantity=quantity,
    )


def _working_conversion(
    units: Units, reference: Units, where: object, other: object
) -> tuple[float, float]:
    if units.working == reference.working:
        return 1.0, 0.0
    for bare, named, one, known in (
        (where, other, units, reference),
        (other, where, reference, units),
    ):
        if not one.working:
            raise InputError(
                f"{bare} has no units, while {named} is in {known.original!r}. "
                f"State them with {one.option}"
            )
    quantity = units.quantity if units.quantity.key else reference.quantity
    if found := _conversion(quantity, units.working, reference.working):
        return found
    for named, one, known in ((where, units, reference), (other, reference, units)):
        if one.quantity.accumulates and known.quantity.accumulates:
            refuse_unknown_period(
                named, one.quantity.description, one.working, known.working, one.option
            )
    raise InputError(
        f"{where} is in {units.original!r}, which cannot be converted to the "
        f"{reference.original!r} of {other}. Choose matching variables with --var and "
        f"--obs-var, or state the true units with {units.option}"
    )
