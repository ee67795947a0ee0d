"""Vectors whose components lie along a grid's axes, read as eastward and northward ones."""

import re
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.conversion import conversion
from climens.cf.grids import Grid
from climens.cf.recognition import vector_pairs
from climens.cf.variables import Variable
from climens.cf.vectors import (
    between_faces,
    component_of,
    frame_of,
    geographic_names,
    grid_direction,
)
from climens.fields.declared_missing import with_true_mask
from climens.fields.parts import Part
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice, warning
from climens.storage.dataset import Box, Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class TurnedPart(Part):
    """The eastward or northward component, made from the two that are stored."""

    stored: tuple[tuple[Variable, Grid], ...]
    """The x and y components, each on the cells' centres or on their faces."""
    factors: NDArray[np.float64]
    """(2, cells): what each of those is multiplied by."""

    def read_slices(
        self, box: Box, rows: slice, columns: slice | None = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """As `Part.read_slices`; missing where either stored component is."""
        x, y = (self._at_centres(*one, box, rows, dtype or self.dtype) for one in self.stored)
        of_x, of_y = self.factors.reshape(2, *self.grid.shape)[:, rows]
        values = (x * of_x + y * of_y)[..., columns or slice(None)]
        return values.astype(x.dtype).reshape(len(values), -1)

    def _at_centres(
        self, variable: Variable, grid: Grid, box: Box, rows: slice, dtype: DTypeLike
    ) -> NDArray[Any]:
        """A stored component, (slices, rows, columns)."""
        has_more_rows, has_more_columns = np.greater(grid.shape, self.grid.shape).tolist()
        rows = slice(rows.start, rows.stop + has_more_rows)
        values = Part.read_slices(
            replace(self, variable=variable, grid=grid), box, rows, None, dtype
        )
        values = values.reshape(len(values), -1, grid.row)
        if has_more_rows:
            return (values[:, 1:] + values[:, :-1]) / 2
        return (values[..., 1:] + values[..., :-1]) / 2 if has_more_columns else values


class _CannotTurnError(Exception):
    """Says why, and what to do."""


def turned(dataset: Dataset, parts: dict[str, Part], grids: dict[str, Grid]) -> dict[str, Part]:
    """The `parts`, with those along their grid's axes turned to east and north, and renamed.

    `grids` has every variable of the file. A component that cannot be turned is left out with a
    warning if there are other fields, and is refused if there are none.
    """
    pairs = vector_pairs({name: dataset[name].attrs for name in grids})
    pair_of = {name: pair for pair in pairs for name in pair}
    found: dict[str, Part] = {}
    refused: dict[str, list[str]] = {}
    for name, part in parts.items():
        try:
            new = _eastward_or_northward(dataset, part, pair_of.get(name), grids)
            found[new.variable.name] = new
        except _CannotTurnError as cause:
            refused.setdefault(str(cause), []).append(name)
    for why, names in refused.items():
        if not found:
            raise InputError(f"{dataset.source}: {listing(names)} cannot be regridded: {why}")
        warning(f"{dataset.source}: left out {listing(names)}: {why}")
    if done := [name for name, part in found.items() if isinstance(part, TurnedPart)]:
        notice(f"{dataset.source}: turned from the grid's axes to east and north: {listing(done)}")
    return found


def _eastward_or_northward(
    dataset: Dataset, part: Part, pair: tuple[str, str] | None, grids: dict[str, Grid]
) -> Part:
    name, attrs, grid = part.variable.name, part.variable.attrs, part.grid
    component = component_of(name, attrs)
    frame = "earth" if component is None else frame_of(name, attrs, grid)
    has_own_axes = grid.is_curvilinear or len(grid.shape) > 2
    if component is None or frame == "earth" or (frame == "unstated" and not has_own_axes):
        return part
    new_name, new_attrs = geographic_names(name, attrs, component)
    if grid.is_separable:  # x is east already, but it need not be on the new grid
        if re.search("wind|velocity|stress", str(attrs.get("standard_name"))):
            attrs = attrs | {"standard_name": new_attrs["standard_name"]}
        return replace(part, variable=replace(part.variable, attrs=attrs))
    if frame == "unstated":
        raise _CannotTurnError(
            "the file does not say whether the components are along the grid's axes. Give them "
            "standard names: x_wind and y_wind if they are, eastward_wind and northward_wind if not"
        )
    if grid.is_curvilinear and pair is None:
        raise _CannotTurnError(
            "a component along the grid's axes is turned to east and north with its partner, "
            "which is not in the file. Put both in one file with `cdo merge`"
        )
    stored = tuple((with_true_mask(dataset, one), grids[one]) for one in pair or ())
    grid = _common_grid(*stored[0], *stored[1]) if stored else grid
    if (direction := grid_direction(grid)) is None:
        raise _CannotTurnError(
            "the components are along the grid's axes, and the file does not show which way those "
            "point. Turn them to east and north with the model's own tools"
        )
    cosine, sine = direction
    factors = np.stack([sine, cosine] if component else [cosine, -sine])
    new_name = name if new_name in dataset.variables else new_name
    same = {field.name: getattr(part, field.name) for field in fields(part)}
    same.update(variable=replace(part.variable, name=new_name, attrs=new_attrs), grid=grid)
    return TurnedPart(**same, stored=stored, factors=factors)


def _common_grid(x: Variable, x_grid: Grid, y: Variable, y_grid: Grid) -> Grid:
    """The cells on which two components make one vector."""
    grid = x_grid if x_grid is y_grid else between_faces(x_grid, y_grid)
    if grid is None or set(x.dims) - set(x_grid.dims) != set(y.dims) - set(y_grid.dims):
        raise _CannotTurnError(
            "the components are along the grid's axes, but are staggered. Bring both to the cells' "
            "centres first, as `cdo uvDestag` does"
        )
    if "transport" in str(x.attrs.get("standard_name")) and "m-1" not in x.units:
        raise _CannotTurnError("a transport through the old cells' faces is false for any others")
    if conversion(x.units, y.units) != (1, 0):
        raise _CannotTurnError(f"they are in {x.units} and in {y.units}. Give both the same units")
    return grid
