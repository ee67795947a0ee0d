"""Values by cell: maps where cells have positions, and dots by name where they have none."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from climens.cf.geometry import lon_edges
from climens.cf.grids import Grid
from climens.plots.bars import BAR_ROOM, colour_bar
from climens.plots.geography import Polyline, coasts_and_borders, draw_graticule, outlines
from climens.plots.page import Page, panel_width
from climens.plots.rasters import Raster, raster_of
from climens.plots.style import COLOURS, GREY, HATCHING, MISSING, Scale
from climens.plots.views import MapView, view_of
from climens.runtime.job import spans

_LEFT, _GAP, _TICK_ROOM = 0.45, 0.55, 0.3
_TALLEST = {1: 4.5, 2: 3.6, 3: 3.0, 4: 2.4}
_COAST = {"color": "#222222", "linewidth": 0.55}
_BORDER = {"color": "#333333", "linewidth": 0.4}
_AREA = {"color": "black", "linewidth": 0.7}


class Layer(NamedTuple):
    """One map. `values` are flat, with NaN where missing; `label` goes on the colour bar."""

    title: str
    values: NDArray[np.floating]
    scale: Scale
    label: str
    hatched: NDArray[np.bool_] | None = None


def draw_maps(page: Page, grid: Grid, layers: Sequence[Layer], columns: int = 0) -> None:
    """Rows of maps. Those that all have one scale and one label share a colour bar."""
    columns = columns or (2 if len(layers) == 4 else min(3, len(layers)))
    if grid.lat is None or (grid.size == 1 and grid.polygons is None):
        for span in spans(len(layers), columns):
            _by_name(page, grid, layers[span], columns)
        return
    if grid.is_separable and grid.row == 1 and np.ptp(lon_edges(grid)) > 180:
        for span in spans(len(layers), columns):
            _by_latitude(page, grid, layers[span], columns)
        return
    valid = np.any([np.isfinite(one.values) for one in layers], axis=0)
    raster = raster_of(grid, valid) if grid.has_cells and grid.polygons is None else None
    view = raster.view if raster else _view_of_places(grid)
    lines = _lines(page, grid, view, raster)
    height = min(panel_width(columns, _LEFT, _GAP) * view.aspect, _TALLEST[columns])
    width = height / view.aspect
    shares_bar = len({(id(layer.scale), layer.label) for layer in layers}) == 1
    for span in spans(len(layers), columns):
        titles = [layer.title for layer in layers[span]]
        below = _TICK_ROOM + BAR_ROOM * (not shares_bar or span.stop == len(layers))
        row = page.row(titles, height, columns=columns, left=_LEFT, gap=_GAP, below=below)
        for axes, layer in zip(row, layers[span], strict=True):
            page.narrow(axes, width)
            _fill(axes, grid, view, raster, layer)
            axes.set(xlim=view.xlim, ylim=view.ylim, facecolor=MISSING if raster else "white")
            axes.spines[:].set_visible(True)
            for line, style in lines:
                axes.plot(*line, scalex=False, scaley=False, **style)
            draw_graticule(axes, view, width, height)
            if not shares_bar:
                colour_bar(page, [axes], _TICK_ROOM, layer.scale, layer.label)
    if shares_bar:
        colour_bar(page, row, _TICK_ROOM, layers[0].scale, layers[0].label)


def _by_name(page: Page, grid: Grid, layers: Sequence[Layer], columns: int) -> None:
    names = grid.labels or [f"place {k + 1}" for k in range(grid.size)]
    row = page.named_row([layer.title for layer in layers], names, columns=columns)
    for axes, layer in zip(row, layers, strict=True):
        axes.plot(layer.values, np.arange(grid.size), "o", color=COLOURS[0])
        axes.set_xlabel(layer.label)
        for other in layers:
            if other.scale is layer.scale:
                axes.update_datalim(np.column_stack([other.values, np.zeros(grid.size)]))
        if layer.scale.low == -layer.scale.high:
            axes.axvline(0, color=GREY, linewidth=0.8)


def _by_latitude(page: Page, grid: Grid, layers: Sequence[Layer], columns: int) -> None:
    """Of zonal means. A hatched value is an open dot."""
    row = page.row([layer.title for layer in layers], 2.6, columns=columns)
    for axes, layer in zip(row, layers, strict=True):
        lat = grid.positions()[0]
        axes.plot(lat, layer.values, "o-", color=COLOURS[0])
        if layer.hatched is not None:
            at = layer.hatched
            axes.plot(lat[at], layer.values[at], "o", color=COLOURS[0], mfc="white")
        axes.set(xlabel="latitude (°N)", ylabel=layer.label)


def _view_of_places(grid: Grid) -> MapView:
    """Of stations or polygons."""
    lat, lon = grid.centres()
    if grid.polygons is not None:
        import shapely

        lon, lat = shapely.get_coordinates(shapely.segmentize(grid.polygons, 2)).T
    lat, lon = (values[np.isfinite(lat + lon)] for values in (lat, lon))
    tight = view_of(lat, lon, 0.0)
    share = 0.15 if grid.polygons is None else 0.03
    extent = max(np.ptp(tight.xlim), np.ptp(tight.ylim), 2)
    return view_of(lat, lon, min(5.0, share * extent))


def _lines(
    page: Page, grid: Grid, view: MapView, raster: Raster | None
) -> list[tuple[Polyline, dict[str, Any]]]:
    """Coastlines, borders and the user's areas, each with its style."""
    lines: list[tuple[Polyline, dict[str, Any]]] = []
    if page.coastlines:
        coasts, borders = coasts_and_borders(page.coastlines, view)
        lines += [(coasts, _COAST), (borders, _BORDER)] if page.borders else [(coasts, _COAST)]
    if page.areas is not None and page.areas.shapes is not None:
        lines.append((outlines(view, page.areas.shapes), _AREA))
    elif page.areas is not None and raster:
        lines.append((Polyline(*raster.boundaries(page.areas.labels_on(grid))), _AREA))
    return lines


def _fill(axes: Axes, grid: Grid, view: MapView, raster: Raster | None, layer: Layer) -> None:
    """The values, as cells, polygons or dots."""
    colours = layer.scale.keywords
    hatched = np.zeros(grid.size, bool) if layer.hatched is None else layer.hatched
    if raster:
        shown = np.ma.masked_invalid(raster.picture(layer.values))
        axes.pcolorfast(raster.x, raster.y, shown, **colours)
        if hatched.any():
            axes.add_artist(PathPatch(raster.covering(hatched), **HATCHING))
    elif grid.polygons is not None:
        paths = [_path(view, shape) for shape in grid.polygons]
        shapes = PathCollection(paths, array=layer.values, cmap=colours["cmap"], ec=GREY, lw=0.3)
        shapes.set_clim(layer.scale.low, layer.scale.high)
        axes.add_collection(shapes, autolim=False)
        for k in np.flatnonzero(hatched).tolist():
            axes.add_artist(PathPatch(paths[k], **HATCHING))
    else:
        x, y = view.to_plane(*grid.centres())
        size = np.clip(8000 / grid.size, 2, 90)
        axes.scatter(
            x, y, size, layer.values, ec="black", lw=0.4 * (size > 10), zorder=3, **colours
        )
        if hatched.any():
            axes.scatter(
                x[hatched], y[hatched], size, "none", hatch="//////", ec="black", lw=0, zorder=3
            )


def _path(view: MapView, shape: Any) -> Path:
    """A polygon with its holes, cut where it crosses the map's seam."""
    import shapely

    seam = (view.lon % 360) - 180
    halves = shapely.box([-180, seam + 1e-6], -90, [seam - 1e-6, 180], 90)
    parts = shapely.get_parts(shapely.intersection(shape, halves))
    rings = shapely.get_rings(shapely.orient_polygons(shapely.segmentize(parts, 1)))
    points = (shapely.get_coordinates(ring).T for ring in rings)
    planar = (
        np.column_stack(view.to_plane(lat, lon.clip(-179.9999, 179.9999))) for lon, lat in points
    )
    return Path.make_compound_path(*(Path(ring, closed=True) for ring in planar))
