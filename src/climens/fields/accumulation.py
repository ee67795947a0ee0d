"""Amounts that run on from step to step, as ERA5-Land's and those of forecasts do."""

import numpy as np
from numpy.typing import NDArray

from climens.cf.conversion import conversion_as_water
from climens.cf.timeline import DAY, MONTH
from climens.fields.parts import Part
from climens.runtime.errors import InputError

_STEPS, _CELLS = 100, 2000  # read at a time
_WINDOWS = 8  # that are tried before a file is taken to be too dry to tell
_TELLING = 12  # rises with no fall between them, which real showers do not give


def refuse_running_totals(part: Part, step: int) -> None:
    """Refuse an amount that only grows, or that only falls back once a day, at 00 UTC."""
    variable, steps = part.variable, part.stamps.instants.size
    quantity = variable.quantity
    is_amount = quantity.accumulates and conversion_as_water(
        f"({variable.units}) day-1", quantity.units
    )
    if not is_amount or step >= MONTH or steps < 4 or quantity.is_difference:
        return
    size = part.grid.size
    for window in range(_WINDOWS if steps > _STEPS or size > _CELLS else 1):
        first = window * max(0, steps - _STEPS) // _WINDOWS
        times = slice(first, min(steps, first + _STEPS))
        start = (window + _WINDOWS // 2) % _WINDOWS * max(0, size - _CELLS) // _WINDOWS
        values = np.abs(part.read(times, slice(start, min(size, start + _CELLS))))
        verdict = _growth(values, part.stamps.instants[times], step)
        if verdict == "own":
            return
        if verdict == "daily":
            raise InputError(
                f"{variable} adds up from 00 UTC, as ERA5-Land's does, so a value is not its own "
                "step's. The value at 00 UTC is the total of the day before: keep those with `cdo "
                f"-shifttime,-1day -selhour,0`, and state the units as '{variable.units}/day'"
            )
        if verdict == "running":
            raise InputError(
                f"{variable} adds up from the start of its run, so a value is not its own step's. "
                "Take differences with `cdo deltat`, and state the period in the units"
            )


def _growth(values: NDArray[np.float32], instants: NDArray[np.int64], step: int) -> str:
    """`own`, `daily` or `running` for values (steps, cells); empty if they are too dry to tell."""
    change = np.diff(values, axis=0)
    noise = 1e-3 * np.nanmax(values, initial=0)  # of packing
    falls, rises = (change < -noise).any(axis=1), (change > noise).any(axis=1)
    # The sum starts again after the stamp at midnight, or at it if stamps mark the starts of steps.
    for at_reset in (instants[:-1] % DAY == 0, instants[1:] % DAY == 0):
        is_reset = at_reset & (step < DAY)
        if not falls[~is_reset].any():
            if rises[~is_reset].sum() < min(_TELLING, (~is_reset).sum()):
                return ""
            return (
                "daily" if step < DAY and (falls.any() or len(values) * step <= DAY) else "running"
            )
    return "own"
