"""HEALPix grids, which a file describes by a level of refinement and an order of the cells."""

import math

import numpy as np

from climens.cf.axes import coordinate
from climens.cf.grids import Auxiliary, Cells, Grid, check_size
from climens.runtime.errors import InputError
from climens.runtime.extras import import_extra
from climens.storage.dataset import Array, Dataset, is_numeric, text_attribute

_DEEPEST_LEVEL = 24
_MOST_STEPS, _STRAIGHT_LEVEL = 8, 7
"""The edges are not great circles. They are followed in steps, down to the size of this level."""


def healpix_grid(
    where: object, nside: float, order: str, cells: Cells | None = None, dim: str = "cell"
) -> Grid:
    """Some `cells`, or all, of the grid with `nside` cells along each base cell's side."""
    level = round(math.log2(nside)) if 1 <= nside <= 2**_DEEPEST_LEVEL else -1
    if level < 0 or 2**level != nside or order not in ("nested", "ring"):
        raise InputError(
            f"{where}: HEALPix with nside {nside:g} in {order or 'no stated'} order cannot be "
            "read; expected a power of two, in nested or ring order"
        )
    count = 12 * 4**level
    check_size((count if cells is None else cells.size,), where)
    cells = np.arange(count) if cells is None else cells
    if cells.min() < 0 or cells.max() >= count:
        raise InputError(f"{where}: {dim} has cell numbers outside 0 to {count - 1}. Correct it")
    scheme = getattr(import_extra("healpix_geo", f"{where}: HEALPix"), order)
    numbers = cells.astype(np.uint64)
    steps = min(_MOST_STEPS, 2 ** max(_STRAIGHT_LEVEL - level, 0))
    lon, lat = scheme.healpix_to_lonlat(numbers, level, "sphere", num_threads=1)
    lon_bounds, lat_bounds = scheme.vertices(numbers, level, "sphere", steps, num_threads=1)
    attrs = {  # as CF 1.13 has them, and as CDO does
        "grid_mapping_name": "healpix",
        "refinement_level": np.int32(level),
        "indexing_scheme": order,
        "healpix_nside": np.int32(2**level),
        "healpix_order": order,
    }
    index = cells.astype(np.int32 if count < 2**31 else np.int64)
    extras = (
        Auxiliary(dim, (dim,), index, {"standard_name": "healpix_index", "units": "1"}),
        Auxiliary("healpix", (), np.array(0, np.int32), attrs),
    )
    areas = np.broadcast_to(4 * np.pi / count, cells.shape)
    return Grid(
        "points", (dim,), cells.shape, lat, lon, lat_bounds, lon_bounds, None, extras, areas=areas
    )


def is_healpix(mapping: Array) -> bool:
    """Whether a grid mapping is that of HEALPix."""
    return text_attribute(mapping, "grid_mapping_name") == "healpix"


def read_healpix(dataset: Dataset, mapping: Array, dim: str) -> Grid:
    """The HEALPix cells along a dimension, which a coordinate numbers unless they are all there."""
    where = f"{dataset.source}: the grid mapping {mapping.name}"
    attrs, size = mapping.attrs, dataset.sizes[dim]
    try:
        level = float(attrs.get("refinement_level", math.log(max(size, 1) / 12, 4)))
        nside = float(attrs.get("healpix_nside", round(2 ** min(level, 99), 6)))
    except TypeError, ValueError:
        raise InputError(f"{where} has a level or an nside that is no number. Correct it") from None
    order = text_attribute(mapping, "indexing_scheme") or text_attribute(mapping, "healpix_order")
    order = {"nest": "nested"}.get(order.lower(), order.lower())
    indices = [
        variable
        for variable in dataset.variables.values()
        if variable.dims == (dim,) and text_attribute(variable, "standard_name") == "healpix_index"
    ]
    is_whole = size == 12 * nside**2
    index = indices[0] if indices else coordinate(dataset, dim)
    cells = index[...].astype(np.intp) if index is not None and is_numeric(index) else None
    if is_whole and cells is not None and not indices and cells.min() == 1:
        cells = None  # a mere count
    if cells is None and not is_whole:
        raise InputError(
            f"{where} has {12 * nside**2:.0f} cells, but {dim} has {size}, and no coordinate says "
            "which. Add their numbers, with the standard name healpix_index"
        )
    return healpix_grid(where, nside, order, cells, dim)
