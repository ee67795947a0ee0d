"""Scales and offsets between units, by UDUNITS."""

import re
from functools import cache

import numpy as np
from cf_units import Unit, suppress_errors


@cache
def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The scale and offset from one unit to another, or None if they measure different things."""
    if source == target:
        return 1.0, 0.0
    try:
        with suppress_errors():
            zero, one = Unit(source).convert(np.array([0.0, 1.0]), Unit(target))
            scale = Unit(source).convert(1e9, Unit(target)) / 1e9 - zero / 1e9
    except ValueError:
        return None
    # UDUNITS also converts between reciprocals, which is not a change of scale.
    return (float(f"{scale:.15g}"), float(zero)) if np.isclose(one - zero, scale) else None


def is_temperature(units: str) -> bool:
    """Whether units are those of a temperature, or of its square."""
    return bool(units) and any(conversion(units, other) for other in ("K", "K2"))


@cache
def is_known(units: str) -> bool:
    """Whether UDUNITS can read these units."""
    try:
        with suppress_errors():
            return not Unit(units).is_unknown()
    except ValueError:
        return False


@cache
def conversion_as_water(source: str, target: str) -> tuple[float, float] | None:
    """`conversion`, where a kilogram of water on a square metre is also a millimetre."""
    if found := conversion(source, target):
        return found
    # Without a mass on one side, any two units that differ by a density would pass.
    for power in (1, -1) if re.search(r"g\b", source + " " + target) else ():
        if found := conversion(f"({source}) (1000 kg m-3)^{power}", target):
            return found
    return None
