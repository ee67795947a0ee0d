"""Areas from a NetCDF mask: a map of codes, or a map of fractions for each area."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import labels_along
from climens.cf.geometry import area_weights
from climens.cf.grid_reading import grids_of
from climens.cf.grids import Grid, match
from climens.cf.variables import data_variables
from climens.regridding.area_overlaps import shape_overlaps
from climens.regridding.sparse import Sparse, from_entries, picking, product, stacked, transposed
from climens.regridding.weights import make_weights
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice
from climens.storage.dataset import Array, Dataset, is_text, read_labels, text_attribute
from climens.storage.files import open_file
from climens.storage.packing import packing_of
from climens.storage.sources import Source

_MOST_CODES = 100_000
_ROUNDING = 1e-4


def mask_overlaps(
    grid: Grid, source: Source, area_name: str | None, threads: int = 1
) -> tuple[list[str], Sparse]:
    """The names of a mask's areas, and the steradians that each shares with each cell of `grid`.

    `area_name` is the mask's variable, or the variable that labels its areas. A file with CF
    geometries gives its polygons instead.
    """
    with open_file(source) as dataset:
        grids = grids_of(source, dataset, data_variables(dataset))
        if places := next((one for one in grids.values() if one.polygons is not None), None):
            numbers = [str(k + 1) for k in range(places.size)]
            overlaps = shape_overlaps(grid, np.asarray(places.polygons), threads)
            return list(places.labels or numbers), overlaps
        labels = dataset.variables.get(area_name or "") if area_name not in grids else None
        chosen = _chosen(dataset, grids, area_name, labels)
        own = grids[chosen[0]]
        found = [
            areas
            for name in chosen
            for areas in _areas_of(dataset, dataset[name], own, labels, is_alone=len(chosen) == 1)
        ]
    if not found:
        raise InputError(f"{source}: {chosen[0]} is empty; expected a mask")
    names = [name for some, _ in found for name in some]
    fractions = stacked([rows for _, rows in found])
    return names, product(fractions, _shared(own, grid, threads), grid.size)


def _chosen(
    dataset: Dataset, grids: dict[str, Grid], area_name: str | None, labels: Array | None
) -> list[str]:
    if area_name in grids:
        return [str(area_name)]
    along = labels.dims[:1] if labels else ()
    names = [
        name
        for name in grids
        if text_attribute(dataset[name], "standard_name") != "cell_area"
        and set(along) <= set(dataset[name].dims) - set(grids[name].dims)
    ]
    if not names or (area_name and not along) or len({grids[name] for name in names}) > 1:
        raise InputError(
            f"{dataset.source} has no one mask{f' that {area_name} names' if area_name else ''}. "
            f"Its variables on latitudes and longitudes are: {listing(grids) or 'none'}. Choose "
            "one with --area-name"
        )
    return names


def _areas_of(
    dataset: Dataset, variable: Array, grid: Grid, labels: Array | None, is_alone: bool
) -> Iterator[tuple[list[str], Sparse]]:
    """Names, and for each a row of the fractions of the mask's cells that are in that area."""
    where = f"{dataset.source}: {variable.name}"
    stack = [dim for dim in variable.dims if dim not in grid.dims and dataset.sizes[dim] != 1]
    if len(stack) > 1:
        raise InputError(f"{where} has maps along {listing(stack)}; expected one for each area")
    if stack:
        for entry, name in enumerate(_layer_names(dataset, stack[0], labels)):
            yield [name], _fractions(where, _read_map(variable, grid, {stack[0]: entry}))
        return
    values = _read_map(variable, grid, {})
    is_percent = text_attribute(variable, "units") in ("%", "percent")
    codes = np.unique(values[~np.isnan(values)])
    has_flags = "flag_values" in variable.attrs
    is_share = is_percent or codes.max(initial=0) <= 1 + _ROUNDING
    is_two_regions = codes.tolist() == [0, 1] and np.isnan(values).any() and _is_numbered(variable)
    if is_share and not has_flags and not is_two_regions:
        yield [variable.name], _fractions(where, values / (100 if is_percent else 1))
    elif is_alone:
        yield _by_code(where, variable, values, codes)
    else:
        raise InputError(
            f"{where} holds codes, and the file has other maps too. Choose one with --area-name"
        )


def _is_numbered(variable: Array) -> bool:
    """Whether this is regionmask's map of region numbers, which start at 0."""
    return text_attribute(variable, "standard_name") == "region"


def _layer_names(dataset: Dataset, dim: str, labels: Array | None) -> tuple[str, ...]:
    texts = (v for v in dataset.variables.values() if v.dims[:1] == (dim,) and is_text(v))
    labels = labels or next((text for text in texts if "name" in text.name.lower()), None)
    names = read_labels(labels) if labels else labels_along(dataset, dim)
    return names or tuple(str(k + 1) for k in range(dataset.sizes[dim]))


def _read_map(variable: Array, grid: Grid, at: dict[str, int]) -> NDArray[np.float64]:
    """One map, flat, with NaN where missing."""
    stored = variable[tuple(slice(None) if d in grid.dims else at.get(d, 0) for d in variable.dims)]
    dims = [dim for dim in variable.dims if dim in grid.dims]
    stored = stored.transpose([dims.index(dim) for dim in grid.dims if dim in dims])
    return packing_of(variable.attrs, variable.dtype).unpack(stored).ravel()


def _fractions(where: str, values: NDArray[np.float64]) -> Sparse:
    if ((values < 0) | (values > 1 + _ROUNDING)).any():
        raise InputError(
            f"{where} runs from {np.nanmin(values):g} to {np.nanmax(values):g}; expected a mask of "
            "fractions from 0 to 1, or one map of whole numbers. Choose it with --area-name"
        )
    cells = np.flatnonzero(values > 0)
    return from_entries(np.zeros_like(cells), cells, values[cells], 1)


def _by_code(
    where: str, variable: Array, values: NDArray[np.float64], codes: NDArray[np.float64]
) -> tuple[list[str], Sparse]:
    """An area for each code. `flag_meanings` names them, and then other codes are no area."""
    if (codes % 1).any() or codes.size > _MOST_CODES:
        raise InputError(
            f"{where} holds {codes.size:,} different values from {codes[0]:g} to {codes[-1]:g}; "
            "expected a mask of whole numbers, or of fractions. Choose it with --area-name"
        )
    flags = np.atleast_1d(variable.attrs.get("flag_values", []))
    meanings = text_attribute(variable, "flag_meanings").split()
    if flags.dtype.kind in "iuf" and flags.size and flags.size == len(meanings):
        named = dict(zip(flags.tolist(), meanings, strict=True))
    else:
        # Where every cell has a code, one of them stands for the outside.
        first = 0 if np.isnan(values).any() or codes[0] < 0 else 1
        named = {code: f"{code:.0f}" for code in codes if code >= first}
        if len(named) < codes.size:
            notice(f"{where}: the cells with a code below {first} are in no area")
    codes = np.array(sorted(named.keys() & set(codes.tolist())))
    cells = np.flatnonzero(np.isin(values, codes))
    rows = np.searchsorted(codes, values[cells])
    return [named[code] for code in codes], from_entries(
        rows, cells, np.ones(cells.size), codes.size
    )


def _shared(mask: Grid, grid: Grid, threads: int) -> Sparse:
    """A row for each cell of the mask: the steradians that it shares with each cell of `grid`."""
    weights = area_weights(grid)
    if (same := match(mask, grid)) is not None:
        fractions = picking(same)
    else:
        method = "conservative" if grid.has_cells and mask.has_cells else "nearest"
        fractions = make_weights(mask, grid, method, threads).take(np.arange(grid.size))
    return transposed([fractions.scaled(weights)], mask.size)
