"""Indices: the series of each, and the pattern of each mode."""

import numpy as np

from climens.cf.grid_reading import read_grid
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, GREY, change_scale, units_text, with_units
from climens.plots.timelines import curve, label_years
from climens.runtime.job import Job, spans
from climens.storage.dataset import read_numbers, text_attribute
from climens.storage.stored import open_stored
from climens.tables.files import read_series

_ROWS_A_SCALE = 8
_MOST_FILLED_STEPS = 20_000


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """Positive values are orange, and negative ones blue."""
    series, layers = read_series(request.path, job), []
    with open_stored(request.path, "indices") as dataset:
        member = text_attribute(dataset, "member")
        titles, units = (
            [text_attribute(dataset[one.name], key) for one in series]
            for key in ("long_name", "units")
        )
        for name in (one.name for one in series if f"{one.name}_map" in dataset.variables):
            variable, grid = dataset[f"{name}_map"], read_grid(request.path, dataset, f"{name}_map")
            values = read_numbers(variable).ravel()
            label = with_units("anomaly", text_attribute(variable, "units"))
            layers.append(Layer(name, values, change_scale(values), label))
    steps = series[0].timeline
    page.title(f"Indices of {member}", f"{request.path.name}, {steps}")
    columns = 1 if len(series) <= 8 else 2
    for span in spans(len(series), columns):
        has_years = span.stop == len(series) or span.stop % (columns * _ROWS_A_SCALE) == 0
        headings = [f"{s.name}: {t}" for s, t in zip(series[span], titles[span], strict=True)]
        row = page.row(headings, 0.7, columns=columns, below=0.25 if has_years else 0.03)
        for axes, one, unit in zip(row, series[span], units[span], strict=True):
            x, y = curve(one.timeline, one.values)
            for side, colour in ((y > 0, COLOURS[1]), (y < 0, COLOURS[0])):
                part = np.where(side, y, 0 * y)
                is_dense = len(x) > _MOST_FILLED_STEPS
                axes.fill_between(x, part, step="mid", color=colour, lw=0, rasterized=is_dense)
            axes.axhline(0, color=GREY, linewidth=0.5)
            reach = 1.05 * np.nanmax(np.abs(y), initial=0) or 1
            axes.set(ylim=(-reach, reach), ylabel=units_text(unit))
            axes.set_xlim(x[0] - 0.05, x[-1] + 0.05)
            axes.locator_params("y", nbins=4)
            label_years(axes)
            axes.tick_params(labelbottom=has_years)
    if layers:
        page.section("The field's anomaly for one standard deviation of each mode")
        draw_maps(page, grid, layers)
