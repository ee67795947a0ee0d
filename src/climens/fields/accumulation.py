"""Amounts that run on from step to step, as ERA5-Land's and those of forecasts do."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from climens.cf.amounts import is_ecmwf_amount
from climens.cf.conversion import conversion_as_water
from climens.cf.timeline import DAY, MONTH, Timeline
from climens.cf.units import Units
from climens.fields.field import Field
from climens.runtime.errors import InputError
from climens.runtime.messages import warning

_STEPS, _CELLS = 50, 2000  # read at a time
_WINDOWS = 8  # that are tried before a field is taken to be too dry to tell
_TELLING = 12  # steps with a rise and none with a fall, which real showers do not give


def refuse_running_totals(field: Field) -> None:
    """Refuse an amount that only grows, or that falls back only once a day, at 00 UTC.

    `field` holds the values as they are stored.
    """
    variable, line = field.variable, field.timeline
    quantity, units = variable.quantity, variable.units
    is_amount = quantity.accumulates and conversion_as_water(f"({units}) day-1", quantity.units)
    if not is_amount or line.step >= MONTH or quantity.is_difference:
        return
    stored = Units(units, units, quantity=quantity)  # so that marks such as -9.9 are missing
    field = replace(field, parts=tuple(replace(part, units=stored) for part in field.parts))
    steps, cells = field.shape
    for window in range(_WINDOWS if steps > _STEPS or cells > _CELLS else 1):
        first = window * max(0, steps - _STEPS) // _WINDOWS
        start = (window + _WINDOWS // 2) % _WINDOWS * max(0, cells - _CELLS) // _WINDOWS
        times = slice(first, first + _STEPS)
        growth = _growth(np.abs(field.read(times, slice(start, start + _CELLS))), line[times])
        if growth == "own":
            return
        if growth == "daily":
            raise InputError(
                f"{variable} adds up from 00 UTC, as ERA5-Land's does, so a value is not its own "
                "step's. The value at 00 UTC is the total of the day before: keep those with `cdo "
                f"-shifttime,-1day -selhour,0`, and state the units as '{units}/day'"
            )
        if growth == "running":
            raise InputError(
                f"{variable} adds up from the start of its run, so a value is not its own step's. "
                "Take differences with `cdo deltat`, and state their period in the units"
            )
    if line.step < DAY and is_ecmwf_amount(variable, units):
        warning(
            f"{variable} is too short or too dry to show whether it adds up from 00 UTC. It is "
            "read as each step's own amount, which is right for ERA5 and wrong for ERA5-Land"
        )


def _growth(
    values: NDArray[np.float32], line: Timeline
) -> Literal["own", "daily", "running"] | None:
    """How amounts (steps, cells) were gathered; None if they do not show it."""
    change = np.diff(values, axis=0)
    noise = 1e-3 * np.nanmax(values, initial=0)  # of packing
    falls, rises = (np.asarray(moves.any(axis=1)) for moves in (change < -noise, change > noise))
    is_short = line.step < DAY
    if noise and not (falls | rises).any():
        return "own" if len(line) * line.step > DAY else None
    # The sum starts again after the stamp at midnight, or at it if stamps mark the starts of steps.
    for stamps in (line.keys[:-1], line.keys[1:]):
        goes_on = (stamps % DAY != 0) | (not is_short)
        if not falls[goes_on].any():
            if rises[goes_on].sum() < _TELLING:
                return None
            return "daily" if is_short and (falls.any() or goes_on.all()) else "running"
    return "own"
