"""Units: temperature is worked on in degC and precipitation in mm day-1, whatever files hold."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from climens.cf.conversion import conversion, conversion_as_water
from climens.cf.quantities import CELSIUS, MM_PER_DAY, UNKNOWN, Quantity
from climens.cf.recognition import recognise
from climens.cf.spelling import spelled
from climens.cf.timeline import DAY, MONTH
from climens.cf.variables import Variable
from climens.runtime.errors import InputError

_WETTEST = 5000.0  # mm day-1: no field of rain averages this
_DRIEST = 0.005  # mm day-1: a flux in kg m-2 s-1 that is taken for mm day-1 stays under this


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
    is_stated: bool = False
    """The units are vouched for, so `check` passes whatever the values are."""
    option: str = "--units"
    may_be_flux: bool = False
    """The file claims a flux per second, and was overruled."""
    quantity: Quantity = UNKNOWN

    @property
    def bounds(self) -> tuple[float, float]:
        """Where the quantity's distribution ends, in working units; infinite where it does not."""
        return self._as_working(self.quantity.bounds)

    @property
    def possible(self) -> tuple[float, float]:
        """The quantity's physical range, in working units."""
        return self._as_working(self.quantity.possible)

    def _as_working(self, ends: tuple[float, float]) -> tuple[float, float]:
        found = conversion_as_water(self.quantity.units, self.working) if self.working else None
        # In units that say nothing, only zero keeps its meaning.
        low = ends[0] * found[0] if found else 0.0 if ends[0] == 0 else -np.inf
        return low, ends[1] * found[0] if found else np.inf

    @property
    def written(self) -> str:
        """The units for an output in the file's own terms. ERA5's `m` has no such form."""
        is_amount = self.kind == "precipitation" and _water(self.original, "")
        return self.working if is_amount else self.original

    def check(self, values: NDArray[np.floating], where: object) -> None:
        """Refuse working values that these units cannot be right for."""
        if self.is_stated or self.kind == "other":
            return
        sample = values.reshape(-1)[:: max(1, values.size // 509) | 1]
        sample = sample[~np.isnan(sample)]
        level = float(sample.mean()) if sample.size else 0.0
        is_likely = -150 < level < 150 if self.kind == "temperature" else level < _WETTEST
        if not is_likely or (self.may_be_flux and 0 < sample.max(initial=0) < _DRIEST):
            raise InputError(
                f"{where} is said to be in {self.original!r}, but has values near "
                f"{(level - self.offset) / self.scale:.4g}, which would be {level:.4g} "
                f"{self.working}. State the true units with {self.option}, or correct them in "
                "the file with ncatted"
            )


def _water(source: str, per: str) -> float | None:
    """The scale to mm of water `per` some time."""
    found = conversion_as_water(source, f"mm {per}")
    return found[0] if found else None


def _is_daily_amount(variable: Variable, text: str, step: int) -> bool:
    """Whether an amount of water is known to be what fell in a day."""
    methods = str(variable.attrs.get("cell_methods", ""))
    if re.search(r"sum within days .*mean over days", methods):
        return True
    if re.search(r"time: sum(?! within)", methods):
        return step == DAY
    return (variable.name, text, step) == ("tp", "m", MONTH)  # ERA5's means of daily totals


def has_plain_units(variable: Variable) -> bool:
    """Whether a variable's own units are those of a temperature or of a rate of water."""
    return bool(variable.units) and bool(
        conversion(variable.units, CELSIUS) or _water(variable.units, "day-1")
    )


def understand(variable: Variable, step: int, stated: str | None, option: str) -> Units:
    """The units of a variable with time steps of `step`; `stated` overrides the file's."""
    text = spelled(stated) if stated else variable.units
    # What is stated for many files may be wrong for some, so it is checked unless they agree.
    is_stated = bool(stated) and text == variable.units
    quantity = recognise(variable.name, {**variable.attrs, "units": text})
    units = partial(Units, text, is_stated=is_stated, option=option, quantity=quantity)
    if text and (found := conversion(text, CELSIUS)):
        if quantity.is_difference or quantity.key == "tasrange":
            return units(CELSIUS, "temperature", found[0], is_stated=False)
        return units(CELSIUS, "temperature", *found)
    if not text or not quantity.is_precipitation:
        return units(text)
    total = re.fullmatch(
        r"(.+?)\s*(?:(?:/|per )\s*(mon|month|year|yr)| (mon|month|year|yr)\^?-1)", text
    )
    if total and step == MONTH * (1 if "mon" in (total[2] or total[3]) else 12):
        if scale := _water(total[1], ""):
            return units(MM_PER_DAY, "precipitation", scale, per_step=True)
    elif scale := _water(text, "day-1"):
        claimed = variable.units and _water(variable.units, "day-1")
        return units(MM_PER_DAY, "precipitation", scale, may_be_flux=(claimed or 0) > 1e4 * scale)
    if scale := _water(text, ""):
        if _is_daily_amount(variable, text, step):
            return units(MM_PER_DAY, "precipitation", scale)
        raise InputError(
            f"{variable} is precipitation in {text!r}, which does not say over what time it fell. "
            f"State that with {option}, for example '{text}/day', '{text}/hour' or '{text}/month'"
        )
    return units(text)


def in_terms_of(units: Units, reference: Units, where: object, other: object) -> Units:
    """`units`, changed to give the working units of `reference`; refuses if they cannot."""
    if units.working == reference.working:
        return units
    if not units.working or not reference.working:
        bare, named, known = (
            (where, other, reference) if reference.working else (other, where, units)
        )
        option = units.option if reference.working else reference.option
        raise InputError(
            f"{bare} has no units, while {named} is in {known.original!r}. State them with {option}"
        )
    found = conversion_as_water(units.working, reference.working)
    if not found:
        raise InputError(
            f"{where} is in {units.original!r}, which cannot be converted to the "
            f"{reference.original!r} of {other}. Choose matching variables with --var and "
            f"--obs-var, or state the true units with {units.option}"
        )
    scale, offset = units.scale * found[0], units.offset * found[0] + found[1]
    return replace(
        units,
        working=reference.working,
        kind=reference.kind,
        scale=scale,
        offset=offset,
        is_stated=True,
    )
