"""Between weights and the map files that hold them."""

from dataclasses import replace

import numpy as np

from climens.cf.grids import Cells, Grid, match
from climens.outputs.destination import Destination
from climens.regridding.map_files import TITLE, MapFile, map_bytes, write_map
from climens.regridding.sparse import Sparse, from_entries
from climens.regridding.weights import Weights, weighting
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import warning


def _matched(grid: Grid, stored: Grid) -> Cells | None:
    """`match`, but CDO makes up positions for the cells whose own are undefined."""
    if not grid.is_separable and not stored.is_separable and grid.shape == stored.shape:
        pairs = zip(grid.positions(), stored.positions(), strict=True)
        lat, lon = (np.where(np.isnan(own), np.nan, other) for own, other in pairs)
        stored = replace(stored, lat=lat, lon=lon)
    return match(grid, stored)


def stored_method(stored: MapFile, method: str | None) -> str:
    """The method that was asked for, which the map must serve, or else the map's own."""
    if method and weighting(method) != stored.method:
        raise InputError(
            f"the map {stored.path} holds {stored.method} weights, but --method is {method}. "
            "Leave out --method, or name a map that does not exist yet"
        )
    if stored.masked:
        warning(
            f"the map {stored.path} leaves out {stored.masked:,} source cells, which count as "
            "missing in every slice. If the data have values there, let climens make the map"
        )
    return method or stored.method


def stored_weights(stored: MapFile, source: Grid, target: Grid) -> Sparse:
    """A map's weights, renumbered for grids that hold the same cells in any order."""
    source_cells, target_cells = _matched(source, stored.source), _matched(target, stored.target)
    if source_cells is None:
        raise InputError(
            f"the map {stored.path} is from {stored.source}, but the data are on {source}. "
            "Name a map that does not exist yet, and it is made"
        )
    if target_cells is None:
        raise InputError(
            f"the map {stored.path} leads to {stored.target}, but --grid is {target}. "
            "Leave out --grid, or name a map that does not exist yet"
        )
    rows, columns = target_cells[stored.target_cells], source_cells[stored.source_cells]
    weights = from_entries(rows, columns, stored.weights, target.size)
    # Maps differ in what their rows sum to. Ours sum to the covered fraction.
    coverage = np.ones(target.size)
    if stored.coverage is not None:
        coverage[target_cells] = stored.coverage
    sums = weights.sums()
    return weights.scaled(coverage / np.where(sums == 0, 1, sums))


def save_map(
    file: Destination, source: Grid, target: Grid, method: str, weights: Weights, job: Job
) -> None:
    """Write weights as a map file."""
    job.require(map_bytes(weights.links, source.size + target.size), f"writing the map {file.path}")
    matrix = weights if isinstance(weights, Sparse) else weights.take(np.arange(target.size))
    rows, coverage = matrix.entry_rows(), matrix.sums()
    normalised = matrix.weights / coverage[rows]
    cells = matrix.indices.astype(np.intp)
    with file.create("weights", TITLE) as output:
        write_map(
            output, MapFile(file.path, source, target, method, cells, rows, normalised, coverage)
        )
