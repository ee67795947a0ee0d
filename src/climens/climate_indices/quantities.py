"""Recognising the physical quantities that climate indices are made of, and their levels."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from climens.cf.axes import coordinate, is_level_dim
from climens.cf.conversion import conversion
from climens.cf.quantities import QUANTITIES, Quantity
from climens.cf.recognition import recognise
from climens.cf.spelling import spelled
from climens.fields.parts import Part, parts_of
from climens.fields.variable_choice import field_variables
from climens.storage.dataset import (
    Dataset,
    is_text,
    read_labels,
    read_numbers,
    text_attribute,
)
from climens.storage.files import open_file
from climens.storage.sources import Source


class Ingredient(NamedTuple):
    """A quantity at a `level` in hPa. One with a `caveat` only stands in for another."""

    quantity: Quantity
    level: float | None = None
    caveat: str = ""

    @property
    def description(self) -> str:
        """For messages."""
        level = f"{self.level:g} hPa " if self.level else ""
        return level + self.quantity.description


INGREDIENTS = {
    "sst": Ingredient(QUANTITIES["tos"]),
    "skin": Ingredient(
        QUANTITIES["ts"], caveat="stands in for sea surface temperature, land included"
    ),
    "z500": Ingredient(QUANTITIES["zg"], 500),
    "height": Ingredient(QUANTITIES["zg"], caveat="has no level, and is taken to be at 500 hPa"),
    "slp": Ingredient(QUANTITIES["psl"]),
    "olr": Ingredient(QUANTITIES["rlut"]),
    "ttr": Ingredient(replace(QUANTITIES["rlut"], names=QUANTITIES["rlut"].downward_names)),
    "uas": Ingredient(QUANTITIES["uas"]),
    "vas": Ingredient(QUANTITIES["vas"]),
    "u850": Ingredient(QUANTITIES["ua"], 850),
    "u200": Ingredient(QUANTITIES["ua"], 200),
    "u250": Ingredient(QUANTITIES["ua"], 250, "at 250 hPa stands in for 200 hPa"),
}
OWN = "own"
"""The key of a variable that is read for the user's own indices, whatever it measures."""

_SURFACE_WINDS = {"uas": "uwnd|ugrd|u", "vas": "vwnd|vgrd|v"}
_PRESSURE_NAMES = r"p?lev\d*|(pressure_)?level|pressure|isobaricinhpa"
_SAME_LEVEL = 0.5  # hPa


class Levels(NamedTuple):
    """A variable's pressures in hPa; along `dim` with these `labels`, or else just one."""

    pressures: tuple[float, ...]
    dim: str | None = None
    labels: tuple[str, ...] = ()


def read_quantities(
    path: Source,
    needed: Container[str],
    stated: Mapping[str, str],
    select: Mapping[str, object],
    only: str | None = None,
) -> tuple[list[tuple[str, Part]], list[str]]:
    """The parts in a file whose keys in `INGREDIENTS` are `needed`, and all its fields' names.

    `stated` gives the variable for some keys. With `only`, other variables are passed over.
    """
    with open_file(path) as dataset:
        if text_attribute(dataset, "climens_kind") == "indices":
            return [], []
        names = field_variables(dataset)
        found = [
            (key, part)
            for name in names
            if only in (None, name)
            for key, level in _meanings(dataset, name, stated, select)
            if key in needed
            for part in parts_of(path, dataset, name, {**level, **select})
        ]
    return found, names


def _meanings(
    dataset: Dataset, name: str, stated: Mapping[str, str], select: Mapping[str, object]
) -> Iterator[tuple[str, dict[str, str]]]:
    """The quantities that a variable holds, each with the entry of its level."""
    levels = _levels(dataset, name)
    is_selected = levels is not None and levels.dim in select
    for key, ingredient in INGREDIENTS.items():
        if stated.get(key, name) != name:
            continue
        if key not in stated and not _is_named(dataset[name], key):
            continue
        entry = _entry(levels, ingredient.level)
        if key in stated or (key == "z500" and is_selected):
            yield key, entry or {}
        elif entry is not None and not is_selected:
            yield key, entry
    if stated.get(OWN) == name:
        height = INGREDIENTS["z500"].level if _is_named(dataset[name], "z500") else None
        yield OWN, _entry(levels, height) or {}


def _is_named(variable: Any, key: str) -> bool:
    ingredient, name = INGREDIENTS[key], variable.name.lower()
    described = " ".join(text_attribute(variable, a) for a in ("long_name", "level_desc")).lower()
    if key in _SURFACE_WINDS:
        if "speed" in described:  # CESM's U10
            return False
        if re.fullmatch(_SURFACE_WINDS[key], name):
            return bool(re.search(r"\b10 ?m|surface", described))
        return bool(re.fullmatch(ingredient.quantity.names, name))
    if name == "ulwrf" and "surface" in described:
        return False
    if key in ("olr", "ttr"):
        is_downward = recognise(name, variable.attrs).direction == "down"
        if is_downward != (key == "ttr"):
            return False
    suffix = r"(_?\d{3,4})?" if ingredient.level else ""
    return bool(
        re.fullmatch(f"({ingredient.quantity.names}){suffix}", name)
        or re.fullmatch(
            ingredient.quantity.standard_names, text_attribute(variable, "standard_name")
        )
    )


def _entry(levels: Levels | None, wanted: float | None) -> dict[str, str] | None:
    """What to select to get the `wanted` pressure, or no level at all; None if it is not there."""
    if levels is None or wanted is None:
        return {} if levels is None and wanted is None else None
    for index, pressure in enumerate(levels.pressures):
        if abs(pressure - wanted) <= _SAME_LEVEL:
            return {levels.dim: levels.labels[index]} if levels.dim else {}
    return None


def _levels(dataset: Dataset, name: str) -> Levels | None:
    """From a dimension, a scalar coordinate or the name. Other levels than pressure are NaN."""
    variable = dataset[name]
    for dim, size in zip(variable.dims, variable.shape, strict=True):
        if dim != "expver" and is_level_dim(dataset, dim):
            axis = coordinate(dataset, dim)
            if axis is not None and (pressures := _pressures(axis)):
                return Levels(pressures, dim, read_labels(axis))
            if size > 1:
                return Levels((np.nan,), dim)
    if suffix := re.fullmatch(r"[a-z]+_?(\d{3,4})", name.lower()):
        return Levels((float(suffix[1]),))
    # A scalar level is attached by xarray to every variable, also to those at the surface.
    aloft = any(_is_named(variable, key) for key in ("z500", "u850"))
    listed = text_attribute(variable, "coordinates").split()
    for other in dataset.variables.values():
        is_level = other.name in listed or re.fullmatch(_PRESSURE_NAMES, other.name.lower())
        if aloft and is_level and not other.ndim and (pressures := _pressures(other)):
            return Levels(pressures)
    return None


def _pressures(axis: Any) -> tuple[float, ...]:
    """A coordinate in hPa; empty if it is not one of pressure."""
    if is_text(axis):
        return ()
    values, units = read_numbers(axis).ravel(), spelled(text_attribute(axis, "units"))
    if not units and re.fullmatch(_PRESSURE_NAMES, axis.name.lower()) and values.max() >= 100:
        units = "Pa" if values.max() > 1100 else "hPa"
    scale = conversion(units, "hPa") if units else None
    return tuple(values * scale[0]) if scale else ()
