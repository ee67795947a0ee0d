"""Writing a file's contents again on another grid: what is kept, and what becomes false."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from climens.cf.calendars import TIME_UNITS, calendar_name, day_numbers, decode
from climens.cf.grids import Grid
from climens.cf.valid_time import is_lead
from climens.fields.contents import Contents, Copy
from climens.fields.parts import Part
from climens.outputs.conformance import fits
from climens.outputs.coordinates import Placement, write_grid
from climens.outputs.output import Output
from climens.storage.packing import VALID_RANGE, is_packed, packing_of

_OF_OLD_STORAGE = re.compile(
    r"_.*|missing_value|scale_factor|add_offset|actual_range|least_significant_digit|"
    r"quantization.*"
)
_OF_OLD_GRID = re.compile(
    r"cell_measures|coordinates|grid_mapping|CDI_grid_.*|number_of_grid_in_reference|regrid_method|"
    r"associated_files|mesh|location|geometry|GRIB_(N[xy]?|numberOfPoints|grid.*|[ij][A-Z].*|.*GridPoint.*)"
)
_OF_OLD_FILE = re.compile(
    r"_.*|geospatial_(lat|lon|bounds).*|(nominal|grid|horizontal|spatial)_resolution|grid(_type)?|"
    r"CDI_grid_.*|external_variables|featureType|tracking_id|uuidOfHGrid|grid_file_uri|"
    r"additional_vars|grid_mapping_name|gridspec_file|on_a_sphere|number_of_grid_used"
)
_IN_MONTHS = re.compile(r"(month|year)s? +since |\w+ as %Y", re.IGNORECASE)
_AXIS_NAMES = {  # the standard name that a coordinate's own name implies, and its direction
    "height": ("height", "up"),
    "altitude": ("altitude", "up"),
    "depth": ("depth", "down"),
    "pressure": ("air_pressure", "down"),
}
_VALID_TIMES = {"valid_time", "time"}
_IN_STORED_TYPE = (*VALID_RANGE, "flag_values", "flag_masks")


def global_attributes(contents: Contents) -> dict[str, Any]:
    """The global attributes that still hold. CMIP's `grid_label` becomes `gr`, for regridded."""
    kept = {k: v for k, v in contents.attrs.items() if not _OF_OLD_FILE.fullmatch(k)}
    return kept | ({"grid_label": "gr"} if "grid_label" in kept else {})


def write_frame(output: Output, contents: Contents, grid: Grid) -> Placement:
    """Write the dimensions, the variables that are copied, and the new grid."""
    contents = _with_time_in_days(contents)
    for pieces in contents.fields.values():
        for axis, dim in enumerate(pieces[0].dims):
            size = sum(p.shape[axis] for p in (pieces if dim == contents.time_dim else pieces[:1]))
            output.dimension(dim, size, unlimited=dim in contents.unlimited)
    for name, copy in contents.copies.items():
        output.add(name, copy.dims, copy.values, can_miss=False, **_copy_attributes(contents, name))
    taken = {*contents.fields, *contents.copies, *output.sizes}
    needed = {*grid.names, *(() if grid.is_separable else grid.dims)}
    needed |= {f"{name}_bnds" for name in grid.names} | {extra.name for extra in grid.auxiliaries}
    clash = not taken.isdisjoint(needed) or "vertices" in output.sizes
    return write_grid(output, grid, "target_" if clash else "")


def _with_time_in_days(contents: Contents) -> Contents:
    """The same dates, where they are in units that CDO writes and xarray cannot read."""
    copies = {name: contents.copies[name] for name in contents.time_variables}
    attrs = next((copy.attrs for copy in copies.values()), {})
    units, calendar = str(attrs.get("units")), calendar_name(str(attrs.get("calendar", "")))
    if not _IN_MONTHS.match(units):
        return contents
    for name, (dims, stored, attrs) in copies.items():
        values = packing_of(attrs, stored.dtype).without_range().unpack(stored)
        try:
            days = day_numbers(decode(np.atleast_1d(values), units, calendar), calendar)
        except ValueError:  # regridding does not need the dates
            return contents
        kept = {k: v for k, v in attrs.items() if not _OF_OLD_STORAGE.fullmatch(k)}
        kept |= {"units": TIME_UNITS, **dict.fromkeys(VALID_RANGE)}
        copies[name] = Copy(dims, days.reshape(stored.shape), kept)
    return replace(contents, copies=contents.copies | copies)


def _linked(attrs: dict[str, Any], link: str, present: set[str]) -> str:
    return " ".join(name for name in str(attrs.get(link, "")).split() if name in present)


def _copy_attributes(contents: Contents, name: str) -> dict[str, Any]:
    """The attributes of a copy, less those that CF forbids and that say nothing."""
    copy: Copy = contents.copies[name]
    present = {*contents.copies, *contents.fields}
    attrs = {k: v for k, v in copy.attrs.items() if k == "_FillValue" or not k.startswith("_")}
    attrs.pop("actual_range", None)  # selecting and joining change it
    attrs |= {link: _linked(attrs, link, present) for link in ("bounds", "coordinates")}
    is_bounds = any(other.attrs.get("bounds") == name for other in contents.copies.values())
    if is_bounds or copy.dims == (name,) or copy.values.dtype.kind in "OU":
        attrs = {k: v for k, v in attrs.items() if k not in ("_FillValue", "missing_value")}
    if is_bounds:
        return {"formula_terms": attrs.get("formula_terms")}
    if name == contents.time_name and " since " in str(attrs.get("units")):
        stated = str(attrs.get("calendar", ""))
        # Some spellings, such as "360", stop other programs. The standard ones stay as they are.
        calendar = stated if stated in ("gregorian", "365_day") else calendar_name(stated)
        attrs["calendar"] = calendar
        if name == "valid_time" or not _is_forecast(contents):  # else it may be the start
            attrs["standard_name"] = "time"
    attrs["axis"] = str(attrs.get("axis", "")).upper()
    if name in _AXIS_NAMES:
        standard_name, positive = _AXIS_NAMES[name]
        if fits(standard_name, str(attrs.get("units", ""))):
            attrs = {"standard_name": standard_name, "positive": positive} | attrs
    return _described(name, attrs)


def _is_forecast(contents: Contents) -> bool:
    """Whether the file has a lead, or valid times beside its time coordinate."""
    return any(
        is_lead(name, copy.attrs) or {name, str(copy.attrs.get("standard_name"))} & _VALID_TIMES
        for name, copy in contents.copies.items()
        if name not in contents.time_variables
    )


def _described(name: str, attrs: dict[str, Any]) -> dict[str, Any]:
    """With the long name that CF asks for where there is no standard name."""
    if attrs.get("standard_name") == "unknown":
        attrs = attrs | {"standard_name": None}
    is_named = any(attrs.get(key) for key in ("long_name", "standard_name"))
    return attrs if is_named else attrs | {"long_name": name}


def field_attributes(
    contents: Contents, field: Part, place: Placement, keeps_range: bool
) -> dict[str, Any]:
    """The attributes of a field on the new grid. `keeps_range`: no value passes the old ones."""
    old, present = field.variable.attrs, {*contents.copies, *contents.fields}
    attrs = {
        name: value
        for name, value in old.items()
        if not _OF_OLD_STORAGE.fullmatch(name) and not _OF_OLD_GRID.fullmatch(name)
    }
    is_category = field.variable.quantity.is_category
    if not is_category:  # the flags of a measured quantity have become missing values
        attrs.pop("flag_meanings", None)
    for name in attrs.keys() & _IN_STORED_TYPE:
        value = np.asarray(attrs.pop(name))
        holds = is_category if name.startswith("flag") else keeps_range and not is_packed(old)
        if holds and value.dtype.kind in "fiu" and "_Unsigned" not in old:
            attrs[name] = value.astype(field.dtype)
    coordinates = (
        f"{_linked(old, 'coordinates', set(contents.copies))} {place.attrs['coordinates']}"
    )
    return _described(field.variable.name, attrs) | {
        "ancillary_variables": _linked(old, "ancillary_variables", present),
        "coordinates": coordinates.strip(),
        "grid_mapping": place.attrs["grid_mapping"] or _linked(old, "grid_mapping", present),
        "cell_measures": place.attrs.get("cell_measures"),
        "geometry": place.attrs.get("geometry"),
    }
