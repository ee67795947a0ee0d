"""Scales and offsets between units, by UDUNITS."""

from functools import cache

import numpy as np
from cf_units import Unit, suppress_errors

from climens.cf.quantities import MM_PER_DAY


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


def conversion_as_water(source: str, target: str) -> tuple[float, float] | None:
    """`conversion`, also between a flux of mass and the rate at which it adds depth."""
    for mass, depth in (("kg m-2 day-1", MM_PER_DAY), (MM_PER_DAY, "kg m-2 day-1")):
        first, second = conversion(source, mass), conversion(depth, target)
        if first and second:
            return first[0] * second[0], 0.0
    return conversion(source, target)


def is_temperature(units: str) -> bool:
    """Whether units are those of a temperature, or of its square."""
    return bool(units) and any(conversion(units, other) for other in ("K", "K2"))


def water_scale(source: str, per: str) -> float | None:
    """The scale to mm of water `per` some time. A kilogram on a square metre is a millimetre."""
    found = conversion(source, f"mm {per}") or conversion(source, f"kg m-2 {per}")
    return found[0] if found else None


@cache
def is_known(units: str) -> bool:
    """Whether UDUNITS can read these units."""
    try:
        with suppress_errors():
            return not Unit(units).is_unknown()
    except ValueError:
        return False


def scale_between(source: str, target: str) -> tuple[float, float] | None:
    """`conversion`, where a kilogram of water on a square metre is also a millimetre."""
    if found := conversion(source, target):
        return found
    for density in ("kg-1 m3", "kg m-3"):
        if found := conversion(f"({source}) ({density})", target):
            return found[0] * (1e-3 if density == "kg-1 m3" else 1e3), 0.0
    return None
