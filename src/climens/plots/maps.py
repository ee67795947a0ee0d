"""Values by cell: maps where cells have positions, and dots by name where they have none."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from climens.cf.geometry import eastward
from climens.cf.grids import Grid
from climens.plots.bars import BAR_ROOM, colour_bar
from climens.plots.page import Page, panel_width
from climens.plots.rasters import Raster, searched, zoomed
from climens.plots.style import COLOURS, GREY, MISSING, Scale
from climens.runtime.job import spans

_LEFT, _GAP, _TICK_ROOM = 0.45, 0.55, 0.3
_TALLEST = {1: 4.5, 2: 3.8, 3: 3.0}


class Layer(NamedTuple):
    """One map. `values` are flat, with NaN where missing; `label` goes on the colour bar."""

    title: str
    values: NDArray[np.floating]
    scale: Scale
    label: str


def draw_maps(page: Page, grid: Grid, layers: Sequence[Layer]) -> None:
    """Rows of up to three maps."""
    columns = 2 if len(layers) == 4 else min(3, len(layers))
    raster = searched(grid) if not grid.is_separable and grid.has_cells else None
    for span in spans(len(layers), columns):
        if grid.is_separable:
            raster = zoomed(grid, np.any([np.isfinite(one.values) for one in layers[span]], axis=0))
        if grid.lat is None or grid.size == 1:
            _by_name(page, grid, layers[span], columns)
        else:
            _by_position(page, grid, raster, layers[span], columns)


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


def _by_position(
    page: Page, grid: Grid, raster: Raster | None, layers: Sequence[Layer], columns: int
) -> None:
    if raster is None:
        y, lon = grid.centres()
        west = lon[np.isfinite(lon)][eastward(lon[np.isfinite(lon)])[0][0]]
        x = west + (lon - west + 1e-3) % 360 - 1e-3
        pad = 0.05 * max(np.nanmax(x) - west, np.nanmax(y) - np.nanmin(y), 1)
        xlim, ylim = ((np.nanmin(a) - pad, np.nanmax(a) + pad) for a in (x, y))
    else:
        xlim, ylim = ((a[0], a[-1]) for a in (raster.x, raster.y))
    pole = raster.pole if raster else 0
    stretch = 1 if pole else 1 / max(0.3, np.cos(np.radians(sum(ylim) / 2)))
    shape = np.clip(stretch * (ylim[1] - ylim[0]) / (xlim[1] - xlim[0]), 0.15, 3)
    width = panel_width(columns, _LEFT, _GAP)
    height = min(width * shape, _TALLEST[columns])
    titles, below = [layer.title for layer in layers], _TICK_ROOM + BAR_ROOM
    row = page.row(titles, height, columns=columns, left=_LEFT, gap=_GAP, below=below)
    for axes, layer in zip(row, layers, strict=True):
        page.narrow(axes, height / shape)
        if raster is None:
            size = np.clip(6000 / grid.size, 2, 40)
            axes.scatter(x, y, size, layer.values, linewidths=0, **layer.scale.keywords)
        else:
            shown = np.where(raster.cells < 0, np.nan, layer.values[raster.cells])
            axes.pcolorfast(raster.x, raster.y, shown.astype(np.float32), **layer.scale.keywords)
        axes.set(xlim=xlim, ylim=ylim, facecolor=MISSING)
        axes.spines[:].set_visible(True)
        if pole:
            _polar_lines(axes, pole)
        else:
            _degree_ticks(axes, height / shape, height)
        colour_bar(page, axes, _TICK_ROOM, layer.scale, layer.label)


def _degrees(sides: str, angle: float, _: object = None) -> str:
    angle = round((angle + 180) % 360 - 180, 6)
    return f"{abs(angle):g}°{'' if angle % 180 == 0 else sides[int(angle > 0)]}"


def _degree_ticks(axes: Axes, width: float, height: float) -> None:
    for axis, count, sides in ((axes.xaxis, width / 0.5, "WE"), (axes.yaxis, height / 0.25, "SN")):
        is_wide = np.ptp(axis.get_view_interval()) > 90
        steps = [1, 3, 6, 9, 10] if is_wide else [1, 2, 5, 10]
        axis.set_major_locator(MaxNLocator(int(np.clip(count, 2, 7)), steps=steps))
        axis.set_major_formatter(partial(_degrees, sides))


def _polar_lines(axes: Axes, pole: int) -> None:
    axes.set(xticks=[], yticks=[], xlabel=f"0° longitude is {'down' if pole > 0 else 'up'}")
    for distance in range(15, 90, 15):
        axes.add_artist(Circle((0, 0), distance, fill=False, color=GREY, linewidth=0.6))
        if axes.get_ylim()[1] > 1.1 * distance:
            backing = {"color": "white", "alpha": 0.7, "pad": 1, "linewidth": 0}
            label = _degrees("SN", pole * (90 - distance))
            axes.text(0, distance, label, ha="center", va="center", bbox=backing)
