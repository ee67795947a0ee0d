"""What is to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from climens.cf.grids import Cells, Grid
from climens.fields.parts import Reading
from climens.storage.sources import Source


@dataclass(frozen=True)
class FigureRequest:
    """A climens file, and the user's options. `reading` is for `models`, or for the file itself."""

    path: Source
    obs: Sequence[Source] = ()
    models: Sequence[Source] = ()
    compare: Sequence[str] = ()
    reading: Reading = field(default_factory=Reading)
    obs_reading: Reading = field(default_factory=Reading)
    areas: Source | None = None
    area_name: str | None = None
    title: str | None = None
    colour_range: tuple[float, float] | None = None
    baseline: str | None = None
    interval: float | None = None
    day: str | None = None
    borders: bool = True


class AreaOutlines:
    """The user's `--areas`: the `shapes` of a file of polygons, or None for a NetCDF mask."""

    def __init__(self, file: Source, area_name: str | None) -> None:
        from climens.regridding.area_files import read_polygons
        from climens.storage.files import is_dataset

        self._file, self._area_name = file, area_name
        self.shapes: Any = None
        if isinstance(file, Path) and not is_dataset(file):
            self.shapes = read_polygons(file, area_name).shapes

    def labels_on(self, grid: Grid) -> Cells:
        """The number of the area that has most of each cell; 0 for a cell mostly in none."""
        from climens.cf.geometry import area_weights
        from climens.regridding.areas import open_areas

        areas = open_areas(grid, self._file, self._area_name)
        labels, largest = np.zeros(grid.size, np.intp), area_weights(grid) / 2
        for k in range(1, len(areas.names)):
            cells, shared = areas.cells_of(k)
            labels[cells[shared > largest[cells]]] = k
        return labels
