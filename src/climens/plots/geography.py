"""What is drawn over a map: coastlines, borders, outlines of areas, and the graticule."""

from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from climens.cf.grids import Degrees
from climens.plots.style import GREY
from climens.plots.views import MapView
from climens.runtime.errors import ClimensError
from climens.runtime.extras import import_extra
from climens.runtime.messages import notice

_RESOLUTIONS = ((25, "i"), (200, "l"), (np.inf, "c"))
"""The widest map, in degrees, for each of basemap-data's three sets."""
_SMALLEST_ISLAND = 1 / 150  # of the map's width
_INLAND, _LAKE_FACTOR = (2, 3, 4), 10
"""The kinds of line around lakes and their islands, and how much larger those must be."""
_KM_PER_DEGREE = 111.2


class Polyline(NamedTuple):
    """Points on a map's plane; NaN parts one line from the next."""

    x: Degrees
    y: Degrees


def on_map(view: MapView, lat: Degrees, lon: Degrees) -> Polyline:
    """Lines parted by NaN, cut at the map's seam and to what it shows."""
    east = view.east_of_centre(lon)
    # Shapes are closed along the date line and through the poles, where there is no real edge.
    on_date_line, at_pole = np.abs(lon) > 179.999, np.abs(lat) > 89.999
    is_cut = (on_date_line[1:] & on_date_line[:-1]) | at_pole[1:] | at_pole[:-1]
    if view.kind != "laea":
        is_cut |= np.abs(np.diff(east)) > 180
    x, y = (np.insert(a, np.flatnonzero(is_cut) + 1, np.nan) for a in view.to_plane(lat, lon))
    is_kept = np.ones(x.size - 1, bool)
    for values, (low, high) in ((x, view.xlim), (y, view.ylim)):
        is_kept &= np.maximum(values[1:], values[:-1]) >= low
        is_kept &= np.minimum(values[1:], values[:-1]) <= high
    is_end = np.r_[is_kept, False] | np.r_[False, is_kept]
    is_needed = is_end | np.r_[False, is_end[:-1]]
    return Polyline(*(np.where(is_end, values, np.nan)[is_needed] for values in (x, y)))


def outlines(view: MapView, shapes: Any) -> Polyline:
    """The edges of shapely polygons, which are straight in degrees."""
    import shapely

    rings = shapely.segmentize(shapely.get_rings(shapely.get_parts(shapes)), 1)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    lon, lat = np.insert(points, np.flatnonzero(np.diff(ring)) + 1, np.nan, axis=0).T
    return on_map(view, lat, lon)


def coastline_folder() -> Path | None:
    """Where basemap-data is installed. If it is not, a notice says how to get it."""
    try:
        package = import_extra("mpl_toolkits.basemap_data", "drawing coastlines and borders")
    except ClimensError as error:
        notice(str(error))
        return None
    return Path(next(iter(package.__path__)))


def coasts_and_borders(folder: Path, view: MapView) -> tuple[Polyline, Polyline]:
    """In as much detail as the map can show. Lakes have coasts too."""
    width = max(np.ptp(view.xlim), np.ptp(view.ylim))
    resolution = next(letter for widest, letter in _RESOLUTIONS if width <= widest)
    least_area = (_SMALLEST_ISLAND * width * _KM_PER_DEGREE) ** 2
    lon, lat = _read_lines(folder, "gshhs", resolution, least_area)
    lat = np.where((lon == 0) & (lat < -71), np.nan, lat)  # where Antarctica's halves meet
    return on_map(view, lat, lon), on_map(view, *_read_lines(folder, "countries", resolution)[::-1])


@cache
def _line_table(path: Path) -> Degrees:
    """For each line: its kind, the km² inside it (-1 for a border), its points and its offset."""
    return np.loadtxt(path, usecols=(0, 1, 2, 5))


def _read_lines(folder: Path, name: str, resolution: str, least_area: float = -1) -> Degrees:
    """Longitudes and latitudes (2, points), with NaN after each line."""
    table = _line_table(folder / f"{name}meta_{resolution}.dat")
    points = np.fromfile(folder / f"{name}_{resolution}.dat", "<f4").reshape(-1, 2)
    gap, pieces = np.full((1, 2), np.nan), []
    is_drawn = table[:, 1] >= least_area * np.where(np.isin(table[:, 0], _INLAND), _LAKE_FACTOR, 1)
    for count, offset in table[is_drawn, 2:].astype(int).tolist():
        pieces += [points[offset // 8 : offset // 8 + count], gap]
    return np.concatenate(pieces).T


def _degrees(sides: str, angle: float, _: object = None) -> str:
    angle = round((angle + 180) % 360 - 180, 6)
    return f"{abs(angle):g}°{'' if angle % 180 == 0 else sides[int(angle > 0)]}"


def _locator(span: float, count: float) -> MaxNLocator:
    count = int(np.clip(count, 2, 12))
    steps = [1.2, 1.8] if span / count > 90 else [1, 1.5, 3, 6, 9, 10]
    return MaxNLocator(count, steps=steps if span / count > 10 else [1, 2, 5, 10])


def _round_angles(angles: Degrees, count: float) -> Degrees:
    low, high = np.nanmin(angles), np.nanmax(angles)
    return np.asarray(_locator(high - low, count).tick_values(low, high))


def draw_graticule(axes: Axes, view: MapView, width: float, height: float) -> None:
    """Ticks in degrees on a map of so many inches, and the lines themselves where they curve."""
    if view.kind == "degrees":
        for axis, count, sides in (
            (axes.xaxis, width / 0.7, "WE"),
            (axes.yaxis, height / 0.4, "SN"),
        ):
            axis.set_major_locator(_locator(np.ptp(axis.get_view_interval()), count))
            axis.set_major_formatter(partial(_degrees, sides))
        return
    x, y = np.linspace(*view.xlim, 200), np.linspace(*view.ylim, 200)
    lat, lon = view.to_globe(*np.meshgrid(x[::5], y[::5]))
    parallels = _round_angles(lat, height / 0.35)
    meridians = np.unique(_round_angles(view.lon + view.east_of_centre(lon), 12) % 360)
    parallels, along = parallels[np.abs(parallels) < 90], np.r_[np.linspace(-1, 1, 361), np.nan]
    lat = np.r_[np.repeat(parallels, along.size), np.tile(89.9 * along, meridians.size)]
    lon = np.r_[
        np.tile(view.lon + 179.99 * along, parallels.size), np.repeat(meridians, along.size)
    ]
    # Short of 180, which `on_map` takes for the closing edge of a shape.
    line = on_map(view, lat, np.clip((lon + 180) % 360 - 180, -179.99, 179.99))
    axes.plot(*line, color=GREY, linewidth=0.3, alpha=0.7, scalex=False, scaley=False)
    if view.kind == "eqearth" and view.xlim[1] > view.edge()[0].max():
        right, up = view.edge()
        around = np.r_[right, -right[::-1], right[0]], np.r_[up, up[::-1], up[0]]
        axes.plot(*around, color="black", linewidth=0.6, scalex=False, scaley=False)
        axes.fill(*around, color=axes.get_facecolor(), zorder=-1)
        axes.set_axis_off()
        return
    bottom, left = view.to_globe(x, np.full(200, y[0]))[1], view.to_globe(np.full(200, x[0]), y)[0]
    axes.set_xticks(*_crossings(x, bottom, meridians, "WE", 0.5 / width))
    axes.set_yticks(*_crossings(y, left, parallels, "SN", 0.2 / height))


def _crossings(
    edge: Degrees, angles: Degrees, wanted: Degrees, sides: str, least_gap: float
) -> tuple[list[float], list[str]]:
    """Where the `angles` along an edge pass the wanted ones, at least a share of the edge apart."""
    past = (angles[:, None] - wanted + 180) % 360 - 180
    is_crossed = (past[1:] * past[:-1] <= 0) & (np.abs(np.diff(past, axis=0)) > 0)
    places: list[float] = []
    labels = []
    for k, line in zip(*np.nonzero(is_crossed & (np.abs(past[1:]) < 90)), strict=True):
        at = edge[k] + (edge[1] - edge[0]) * past[k, line] / (past[k, line] - past[k + 1, line])
        if not places or at - places[-1] > least_gap * np.ptp(edge):
            places.append(at)
            labels.append(_degrees(sides, wanted[line]))
    return places, labels
