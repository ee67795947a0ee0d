"""What a projection is of: the observations' own name and units, and the way back to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from climens.cf.calendars import step_days
from climens.cf.conversion import conversion
from climens.cf.quantities import QUANTITIES, TEMPERATURE, UNKNOWN, Direction, Extreme
from climens.cf.recognition import recognise
from climens.cf.timeline import Timeline
from climens.cf.units import Units
from climens.fields.field import Field
from climens.outputs.conformance import fits
from climens.outputs.coordinates import units_attributes
from climens.training.staged import Values

_RAIN = {"kg m-2 s-1": "precipitation_flux", "m s-1": "lwe_precipitation_rate"}


@dataclass(frozen=True)
class ObservedVariable:
    """Working values are `written * scale + offset`, over the step's days if `per_step`."""

    name: str
    long_name: str
    standard_name: str
    units: str
    working: str
    kind: str
    scale: float
    offset: float
    per_step: bool
    is_difference: bool
    quantity: str = ""
    """The key, in the table of quantities, of what the members hold."""
    extreme: Extreme | None = None
    """Fits before format 3 did not record it."""
    direction: Direction = ""
    is_anomaly: bool = False

    def working_units(self) -> Units:
        """Those to which members are converted."""
        row = QUANTITIES.get(self.quantity, TEMPERATURE if self.kind == "temperature" else UNKNOWN)
        row = replace(
            row, extreme=self.extreme, direction=self.direction, is_difference=self.is_anomaly
        )
        return Units(self.working, self.working, self.kind, quantity=row)  # type: ignore[arg-type]

    @property
    def cell_methods(self) -> str:
        """Of a written variable. It tells of an extreme that the names do not show."""
        named = recognise(self.name, {"units": self.units, "long_name": self.long_name})
        statistic = self.working_units().quantity.statistic
        return f"time: {statistic if statistic and not named.statistic else 'mean'}"

    def attributes(self, *, is_spread: bool = False) -> dict[str, Any]:
        """The units of a written variable."""
        return units_attributes(self.units, is_difference=is_spread or self.is_difference)

    def factors(self, steps: Timeline) -> Values | None:
        """By which working values (steps, cells) are multiplied, less the offset; None for 1."""
        if self.scale == 1 and not self.per_step:
            return None
        days = step_days(steps) if self.per_step else np.ones(len(steps))
        return (days / self.scale).astype(np.float32)[:, None]


def observed_variable(obs: Field, kind: str, members: Sequence[Field] = ()) -> ObservedVariable:
    """From observations that are in the working units of a `kind` of quantity."""
    units, attrs = obs.units, obs.variable.attrs
    quantities = [field.units.quantity for field in (*members, obs)]
    quantity = next((one for one in quantities if one.key in QUANTITIES), units.quantity)
    usual = re.sub(r"\([^()]*\)\?", "", units.quantity.standard_names)  # less its optional parts
    names = [str(attrs.get("standard_name", "")), usual * (not units.quantity.is_difference)]
    standard = next((name for name in names if fits(name, units.written)), "")
    if kind == "precipitation":
        standard = next(
            (name for like, name in _RAIN.items() if conversion(units.written, like)), ""
        )
    scale = units.scale if units.written == units.original else 1.0
    is_difference = kind == "temperature" and units.offset == 0 and units.original == "K"
    return ObservedVariable(
        obs.variable.name,
        str(attrs.get("long_name", obs.variable.name)),
        "" if is_difference else str(standard),
        units.written,
        units.working,
        kind,
        scale,
        units.offset,
        units.per_step and units.written == units.original,
        is_difference,
        quantity.key,
        quantity.extreme,
        quantity.direction,
        quantity.is_difference,
    )
