"""Attributes that would break CF, which inputs often have and outputs may not.

They are written under the prefix `files.SET_ASIDE`, from which climens reads them back.
"""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from cf_units import Unit, suppress_errors

from climens.cf.spelling import spelled
from climens.storage.dataset import SET_ASIDE

_MODIFIERS = ("", "detection_minimum", "standard_error", "number_of_observations", "status_flag")
_FORMS = {
    "axis": r"[XYZT]",
    "positive": r"(?i)up|down",
    "long_name": r"(?s).*",
    "cell_methods": r"(?s)(\w+: )+\w+.*",
    "units_metadata": r"(temperature|leap_seconds): (on_scale|difference|none|utc|unknown)",
}


@cache
def _table() -> str:
    return (files("climens.cf") / "standard_names.tsv").read_text()


@cache
def _canonical_units(name: str) -> str | None:
    """None if CF has no such standard name."""
    _, found, rest = _table().partition(f"\n{name}\t")
    return rest.partition("\n")[0] if found else None


@cache
def _parsed(units: str) -> Unit | None:
    try:
        with suppress_errors():
            unit = Unit(units)
    except ValueError:
        return None
    return None if unit.is_unknown() or unit.is_no_unit() else unit


def fits(standard_name: str, units: str) -> bool:
    """Whether CF has a standard name, and lets it go with these units (empty for none)."""
    name, _, modifier = standard_name.partition(" ")
    canonical = _canonical_units(name)
    if canonical is None or modifier not in _MODIFIERS:
        return False
    if modifier in _MODIFIERS[3:]:
        return units == ("" if modifier == "status_flag" else "1")
    if name == "time" and " since " not in units:
        return False
    if not units or not canonical:
        return not units and canonical in ("", "1")
    have, want = _parsed(units.partition(" since ")[0]), _parsed(canonical)
    return have is not None and want is not None and bool(have.is_convertible(want))


def conforming(attrs: dict[str, Any]) -> dict[str, Any]:
    """A variable's attributes, with units respelled if need be and what CF forbids set aside."""
    attrs = {name: value for name, value in attrs.items() if value is not None and str(value)}
    wrong = [
        name
        for name, form in _FORMS.items()
        if name in attrs and not (isinstance(attrs[name], str) and re.fullmatch(form, attrs[name]))
    ]
    units = str(attrs.get("units", ""))
    if " since " not in units and _parsed(units) is None:
        units = spelled(units) if _parsed(spelled(units)) is not None else ""
        wrong += [] if units else ["units"]
    if units:
        attrs["units"] = units
    if "standard_name" in attrs and not fits(str(attrs["standard_name"]), units):
        wrong.append("standard_name")
    if not _are_flags_sound(attrs):
        wrong += attrs.keys() & {"flag_values", "flag_masks", "flag_meanings"}
    kept = {SET_ASIDE * (name in wrong) + name: value for name, value in attrs.items()}
    if not kept.keys() & {"long_name", "standard_name"}:
        kept["long_name"] = str(attrs.get("long_name") or attrs.get("standard_name", ""))
    return kept


def _are_flags_sound(attrs: dict[str, Any]) -> bool:
    """Whether each code has a meaning. Masks need integers."""
    count = len(str(attrs.get("flag_meanings", "")).split())
    codes = [attrs[name] for name in ("flag_values", "flag_masks") if name in attrs]
    is_float = getattr(attrs.get("flag_masks"), "dtype", "i") in ("f4", "f8")
    sizes = {0 if isinstance(code, str) else np.size(code) for code in codes} or {0}
    return sizes == {count} and not is_float
