"""Vectors whose components lie along a grid's axes, read as eastward and northward ones."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.conversion import conversion
from climens.cf.grids import Grid
from climens.cf.recognition import vector_pairs
from climens.cf.variables import Variable, describe
from climens.cf.vectors import component_of, frame_of, geographic_names, grid_direction
from climens.fields.parts import Part
from climens.fields.valid_range import with_sound_range
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice, warning
from climens.storage.dataset import Box, Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class TurnedPart(Part):
    """The eastward or northward component, made from the two that are stored."""

    stored: tuple[Variable, Variable]
    """The x and y components."""
    factors: NDArray[np.float64]
    """(2, cells): what each of those is multiplied by."""

    def read_slices(
        self, box: Box, rows: slice, columns: slice | None = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """As `Part.read_slices`; missing where either stored component is."""
        factors = self.factors.reshape(2, *self.grid.shape)[:, rows, columns or slice(None)]
        x, y = (
            Part.read_slices(replace(self, variable=one), box, rows, columns, dtype or self.dtype)
            for one in self.stored
        )
        return (x * factors[0].ravel() + y * factors[1].ravel()).astype(x.dtype)


def turned(dataset: Dataset, parts: dict[str, Part], grids: dict[str, Grid]) -> dict[str, Part]:
    """The `parts`, with those along their grid's axes turned to east and north, and renamed.

    `grids` has every variable of the file. A component that cannot be turned is left out with a
    warning if there are other fields, and is refused if there are none.
    """
    pairs = vector_pairs({name: dataset[name].attrs for name in grids})
    pair_of = {name: pair for pair in pairs for name in pair}
    directions: dict[Grid, NDArray[np.float64] | None] = {}
    found, done, refused = {}, [], {}
    for name, part in parts.items():
        attrs, grid, pair = part.variable.attrs, part.grid, pair_of.get(name)
        component = component_of(name, attrs)
        frame = "earth" if component is None else frame_of(name, attrs, grid)
        has_own_axes = grid.is_curvilinear or len(grid.shape) > 2
        if component is None or frame == "earth" or (frame == "unstated" and not has_own_axes):
            found[name] = part
            continue
        new_name, new_attrs = geographic_names(name, attrs, component)
        if grid.is_separable:  # x is east already, but it need not be on the new grid
            found[name] = replace(
                part, variable=replace(part.variable, attrs=attrs | _named(new_attrs))
            )
            continue
        if grid not in directions:
            directions[grid] = grid_direction(grid)
        if obstacle := _obstacle(dataset, frame, pair, grids, directions[grid] is not None):
            refused[name] = obstacle
            continue
        assert pair is not None
        new_name = name if new_name in dataset.variables else new_name
        variable = replace(part.variable, name=new_name, attrs=new_attrs)
        found[new_name] = _turned_part(dataset, part, variable, pair, component, directions[grid])
        done.append(name if new_name == name else f"{name} (as {new_name})")
    for obstacle in dict.fromkeys(refused.values()):
        names = listing(name for name in refused if refused[name] == obstacle)
        if not found:
            raise InputError(f"{dataset.source}: {names} cannot be regridded: {obstacle}")
        warning(f"{dataset.source}: left out {names}: {obstacle}")
    if done:
        notice(f"{dataset.source}: turned from the grid's axes to east and north: {listing(done)}")
    return found


def _named(attrs: dict[str, Any]) -> dict[str, Any]:
    return {key: attrs[key] for key in ("standard_name",) if key in attrs}


def _obstacle(
    dataset: Dataset,
    frame: str,
    pair: tuple[str, str] | None,
    grids: dict[str, Grid],
    has_direction: bool,
) -> str | None:
    """Why a component cannot be turned, and what to do."""
    if frame == "unstated":
        return (
            "the file does not say whether the components are along the grid's axes. Give them "
            "standard names: x_wind and y_wind if they are, eastward_wind and northward_wind if not"
        )
    if not has_direction:
        return (
            "the components are along the grid's axes, and the file does not show which way those "
            "point. Turn them to east and north with the model's own tools"
        )
    if pair is None:
        return (
            "a component along the grid's axes is turned to east and north with its partner, "
            "which is not in the file. Put both in one file with `cdo merge`"
        )
    x, y = (describe(dataset.source, dataset, name) for name in pair)
    if grids[x.name] is not grids[y.name] or x.dims != y.dims:
        return (
            "the components are along the grid's axes, but are staggered. Bring both to the cells' "
            "centres first, as `cdo uvDestag` does"
        )
    if "transport" in str(x.attrs.get("standard_name")) and "m-1" not in x.units:
        return "a transport through the faces of the old cells is false for any others"
    if x.units != y.units and conversion(x.units, y.units) != (1, 0):
        return f"the components are in {x.units} and in {y.units}. Give both the same units"
    return None


def _turned_part(
    dataset: Dataset,
    part: Part,
    variable: Variable,
    pair: tuple[str, str],
    component: int,
    direction: Any,
) -> TurnedPart:
    cosine, sine = direction
    factors = np.stack([sine, cosine] if component else [cosine, -sine])
    x, y = (with_sound_range(dataset, name) for name in pair)
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    values["variable"] = variable
    return TurnedPart(**values, stored=(x, y), factors=factors)
