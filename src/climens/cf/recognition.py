"""Which row of the table of quantities a variable is, from its name and attributes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from math import inf
from typing import Any, NamedTuple

from climens.cf.conversion import conversion, conversion_as_water, is_known
from climens.cf.quantities import (
    CELSIUS,
    QUANTITIES,
    TEMPERATURE,
    UNKNOWN,
    Component,
    Direction,
    Extreme,
    Quantity,
)
from climens.cf.spelling import is_standard_name, spelled
from climens.cf.vertical import named_level

_DIFFERENCES = (
    r"anomal|\bssta\b|(\b|_)anom\b|difference|standard.(error|deviation)|\bspread\b|_spread\b"
    r"|_change\b|\bchange (in|of)\b|\bchange$|\bminus\b|standardi[sz]ed|_bias\b"
    r"|departure"
)
_TEXT_ATTRIBUTES = ("standard_name", "long_name", "cell_methods", "positive", "units_metadata")
_WITHOUT_EXTREMES = ("tasmax", "tasmin", "tasrange", "tasskew")  # are made of them already
_ANGLES = r"(deg(rees?)?|°)([ _]?(true|t|n|north|(clockwise )?from (true )?north))?|rad(ians?)?"
_COMPONENTS: dict[Component, str] = {
    "x": r"(.*_)?(x|grid_eastward)(_.*)?",
    "y": r"(.*_)?(y|grid_northward)(_.*)?",
    "east": r"(.*_)?eastward(_.*)?",
    "north": r"(.*_)?northward(_.*)?",
}
_COMPONENT_NAMES: dict[Component, str] = {
    "east": r"uo|tauuo?|siu|usi|u100|100u|u\d+m|ewss|uflx",
    "north": r"vo|tauvo?|siv|vsi|v100|100v|v\d+m|nsss|vflx",
}


class _Labels(NamedTuple):
    """What a file says of a variable. All but the units are in lower case."""

    name: str
    units: str
    standard_name: str
    long_name: str
    cell_methods: str
    positive: str
    units_metadata: str
    has_flags: bool


def recognise(name: str, attrs: Mapping[str, Any]) -> Quantity:
    """What a variable measures: its row of the table, adapted to what its attributes add."""
    texts = {key: str(attrs.get(key, "")).strip().lower() for key in _TEXT_ATTRIBUTES}
    units = spelled(str(attrs.get("units", "")))
    is_measured = units not in ("", "1") or "scale_factor" in attrs
    has_flags = bool(attrs.keys() & {"flag_values", "flag_masks"}) and not is_measured
    if name == "E" and "mm" in units:  # GLEAM's counts upward, unlike ECMWF's `e` in metres
        name = "evap"
    return _recognise(_Labels(name=name.lower(), units=units, has_flags=has_flags, **texts))


@cache
def _recognise(labels: _Labels) -> Quantity:
    quantity = _row(labels)
    if labels.has_flags and quantity.key in ("", "fraction"):
        return QUANTITIES["category"]
    component = _component(labels) or quantity.component
    level = named_level(labels.name, labels.long_name)
    quantity = replace(
        quantity, component=component, standard_name=labels.standard_name, level=level
    )
    if index := re.fullmatch(r"t[xn]([xn])(etccdi)?", labels.name):  # as the year's hottest day
        quantity = replace(quantity, extreme="maximum" if index[1] == "x" else "minimum")
    elif not quantity.is_general and quantity.key not in _WITHOUT_EXTREMES:
        quantity = replace(quantity, extreme=_extreme(labels))
    quantity = directed(quantity, _direction(quantity, labels))
    if not _is_difference(labels, quantity):
        return quantity
    low, high = quantity.possible
    return replace(
        quantity,
        possible=(low - high, high - low),
        support="real",
        bounds=(-inf, inf),
        changes_in_proportion=False,
        doubtful_percent=None,
        is_difference=True,
    )


def _row(labels: _Labels) -> Quantity:
    """A name that fixes a sign counts most, then the standard name, the name and the long name."""
    rows = [row for row in QUANTITIES.values() if _can_be_in(row, labels.units)]
    name = re.sub(r"(_?anom(aly)?|_change|(?<=[a-z])_?\d{3,4})$", "", labels.name)
    standard = re.sub(r"_anomaly$| .*", "", labels.standard_name)
    by_standard = [row for row in rows if standard and re.fullmatch(row.standard_names, standard)]
    allowed = by_standard or ([] if is_standard_name(standard) else rows)
    long_name = labels.long_name.replace("_", " ")
    described = [r for r in allowed if r.long_names and re.fullmatch(r.long_names, long_name)]
    named = [row for row in allowed if re.fullmatch(row.names, name)]
    if not named and len(long_name) > 3:  # gridMET gives the short name as the long one
        named = [row for row in allowed if row.family and re.fullmatch(row.names, long_name)]
    named = [row for row in named if row in described] or named
    if "speed" in labels.long_name and name == "u10":  # CESM's
        named = []
    turned = [r for r in rows if re.fullmatch(f"{r.downward_names}|{r.upward_names}", name or "?")]
    # Some files have a standard name that is not CF's.
    last = [row for row in rows if not row.component and re.fullmatch(row.names, name)]
    is_temperature = labels.units and conversion(labels.units, CELSIUS)
    found = [*turned, *named, *described, *by_standard[-1:], *(last if len(name) > 2 else [])]
    row = found[0] if found else TEMPERATURE if is_temperature else UNKNOWN
    extreme = _extreme(labels) if row.key in ("tas", "ta", "air") else ""
    return QUANTITIES[f"tas{extreme[:3]}"] if extreme else row


def _extreme(labels: _Labels) -> Extreme:
    """From `cell_methods`, else from a name such as `sfcWindmax`, else from the long name."""
    found = (
        re.match(r"[^(]*?\btime: (max|min)imum", labels.cell_methods)
        or re.search(r"(?<!\d)(max|min)$", labels.name)
        or re.match(r"(?:daily |monthly )?(max|min)imum\b(?! and)", labels.long_name)
    )
    if found:
        return "maximum" if found[1] == "max" else "minimum"
    is_gust = re.search(r"(\b|_)gust", f"{labels.standard_name} {labels.long_name}")
    return "maximum" if is_gust else ""


def _can_be_in(row: Quantity, units: str) -> bool:
    """False if the units are surely those of something else. A direction needs those of one."""
    if row.is_circular:  # to UDUNITS, an angle is a plain number
        return bool(re.fullmatch(_ANGLES, units, re.IGNORECASE))
    if not row.units or not is_known(units):
        return True
    forms = [units, f"({units}) s-1"] if row.accumulates else [units]
    if row.key == "zg":
        forms.append(f"({units}) m-1 s2")
    return any(conversion_as_water(form, row.units) for form in forms)


def _component(labels: _Labels) -> Component:
    for component, pattern in _COMPONENTS.items():
        if re.fullmatch(pattern, labels.standard_name) and "coordinate" not in labels.standard_name:
            return component
    named = (c for c, names in _COMPONENT_NAMES.items() if re.fullmatch(names, labels.name))
    return "" if "_" in labels.standard_name or "speed" in labels.long_name else next(named, "")


def _direction(row: Quantity, labels: _Labels) -> Direction:
    if re.fullmatch(row.downward_names, labels.name):
        return "down"
    if re.fullmatch(row.upward_names, labels.name):
        return "up"
    if row.key and not row.direction:
        return ""
    if found := re.search(r"(?:^|_)(up|down)ward_", labels.standard_name):
        return "up" if found[1] == "up" else "down"
    if labels.positive in ("up", "down"):
        return "up" if labels.positive == "up" else "down"
    return row.direction


def directed(row: Quantity, direction: Direction) -> Quantity:
    """A flux that counts as positive in this direction."""
    if row.direction in ("", direction):
        return replace(row, direction=direction)
    low, high = row.possible
    return replace(
        row, direction=direction, possible=(-high, -low), support="real", bounds=(-inf, inf)
    )


def _is_difference(labels: _Labels, row: Quantity) -> bool:
    if row.key == "tasrange":
        return bool(re.search("anomal|change", f"{labels.name} {labels.long_name}"))
    if re.search(r"time: (standard_deviation|variance)", labels.cell_methods):
        return True
    if metadata := re.search("difference|on_scale", labels.units_metadata):
        return metadata[0] == "difference"
    return bool(re.search(_DIFFERENCES, f"{labels.name} {labels.standard_name} {labels.long_name}"))


def vector_pairs(variables: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, str]]:
    """The names of the (eastward or x, northward or y) components among names and attributes."""
    components = {name: recognise(name, attrs).component for name, attrs in variables.items()}
    pairs = []
    for first in (name for name, part in components.items() if part in ("east", "x")):
        wanted = "north" if components[first] == "east" else "y"
        others = [name for name, part in components.items() if part == wanted]
        by_name = [name for name in others if _neutral(name) == _neutral(first)]
        standard = _neutral(str(variables[first].get("standard_name", "")))
        by_standard = [
            name
            for name in others
            if _neutral(variables[name].get("standard_name", "?")) == standard
        ]
        if len(found := by_name or by_standard) == 1:
            pairs.append((first, found[0]))
    return pairs


def _neutral(name: str) -> str:
    """A component's name without what tells it from its partner's."""
    return re.sub(r"east|north|^ew|^ns|[uvxy]", "*", name.lower())
