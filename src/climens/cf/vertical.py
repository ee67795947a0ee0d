"""The level at which a variable lies, from its coordinates or else from its name."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from climens.cf.axes import is_level_name
from climens.cf.spelling import spelled
from climens.storage.dataset import Array, Dataset, is_text, read_numbers, text_attribute

_HECTOPASCALS = {"Pa": 0.01, "hPa": 1.0, "mbar": 1.0}
_METRES = {"m": 1.0, "meter": 1.0, "meters": 1.0, "cm": 0.01, "centimeters": 0.01, "km": 1000.0}
_AT_SURFACE = r"tas(max|min)?|t2m|2t|d2m|tdps|[uv]as|[uv]10m?|10[uv]|hurs(max|min)?|huss|q2m"
_AT_SURFACE += r"|sfcwind(max)?|si10|10si|trefht|ts|skt|tos|sst|sos|sss"
_NAMED_PRESSURE = r"(?:[tuv]a?|zg?|hu[sr]|q|wap|hgt)_?(1000|9[27]5|[2-9][05]0)"
_NAMED_HEIGHT = r"(?:[tuv]a?|hus|sfcwind|ws)_?(\d{2,3})m"

_SAME_PRESSURE = 0.03  # of the pressure: 925 hPa may stand in for 900, but not for 850
_SAME_HEIGHT, _LEAST_HEIGHT = 0.15, 25.0  # of the height or depth, and in metres
_SURFACE_PRESSURE = 1000.0  # hPa


class Level(NamedTuple):
    """A pressure in hPa, or a height above the surface in m, which is negative for a depth."""

    value: float
    units: Literal["hPa", "m"]

    def __str__(self) -> str:
        if self.units == "m" and self.value <= 0:
            return f"a depth of {-self.value:g} m" if self.value else "the surface"
        return f"{self.value:g} {self.units}"


SURFACE = Level(0.0, "m")


def are_same_level(one: Level, other: Level) -> bool:
    """False only if they are known to differ. 1000 hPa may stand in for the surface."""
    if one.units != other.units:
        pressure, height = sorted((one, other), key=lambda level: level.units)
        is_low = are_same_level(pressure, Level(_SURFACE_PRESSURE, "hPa"))
        return is_low or not are_same_level(height, SURFACE)
    apart, larger = abs(one.value - other.value), max(abs(one.value), abs(other.value))
    if one.units == "hPa":
        return apart <= _SAME_PRESSURE * larger
    return apart <= max(_LEAST_HEIGHT, _SAME_HEIGHT * larger)


def named_level(name: str, long_name: str) -> Level | None:
    """What a name such as `tas`, `ua850` or `ua100m` says, or a long name. Both in lower case."""
    if re.fullmatch(_AT_SURFACE, name):
        return SURFACE
    in_words = re.findall(r"(?<![\d-])(\d{2,4}) ?(?:hpa|mb|mbar)\b", long_name)
    is_layer = len(re.findall(r"\d+", long_name)) > 1  # as in a thickness or a shear
    if in_words and not is_layer:
        return Level(float(in_words[0]), "hPa")
    if found := re.match(r"(\d{2,3}) met(?:re|er) .*wind", long_name):
        return Level(float(found[1]), "m")
    if found := re.fullmatch(_NAMED_HEIGHT, name):
        return Level(float(found[1]), "m")
    found = re.fullmatch(_NAMED_PRESSURE, name)
    return Level(float(found[1]), "hPa") if found else None


def stated_level(dataset: Dataset, name: str, entries: Mapping[str, int]) -> Level | None:
    """The level at these `entries` of a variable's dimensions; None if no coordinate gives it."""
    for key in (*entries, *text_attribute(dataset[name], "coordinates").split()):
        axis = dataset.variables.get(key)
        if axis is None or not set(axis.dims) <= entries.keys() or is_text(axis):
            continue
        units = spelled(text_attribute(axis, "units"))
        is_pressure = units in _HECTOPASCALS and (key in entries or is_level_name(key))
        if is_pressure or (units in _METRES and _upward(axis)):
            value = float(read_numbers(axis)[tuple(entries[dim] for dim in axis.dims)])
            if is_pressure:  # tools give a field without a level the pressure 0
                return Level(value * _HECTOPASCALS[units], "hPa") if value > 0 else None
            return Level(_upward(axis) * abs(value) * _METRES[units], "m")
    return None


def _upward(axis: Array) -> int:
    """1 for a height above the surface, -1 for a depth, and 0 for anything else.

    A scalar `height` may well be a station's altitude, so only a standard name tells a height.
    """
    standard_name = text_attribute(axis, "standard_name")
    if standard_name == "depth" or axis.name.lower().startswith("depth"):
        return -1
    return -1 if text_attribute(axis, "positive") == "down" else int(standard_name == "height")
