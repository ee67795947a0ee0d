"""The scores file: each metric by prediction and period, its time series and its map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import read_stamps
from climens.cf.grid_reading import read_grid
from climens.cf.grids import Grid
from climens.cf.steps import step_keys
from climens.fields.inputs import Input, resolve_one
from climens.outputs.coordinates import units_attributes, write_grid, write_time
from climens.outputs.output import Output
from climens.runtime.errors import InputError
from climens.runtime.messages import listing
from climens.scores.metrics import METRICS, Floats
from climens.scores.names import TITLES, score_units
from climens.scores.result import TABLES, Scores
from climens.scores.skill import ranks, shortfalls
from climens.storage.chunks import Encoder
from climens.storage.dataset import read_labels, read_numbers, text_attribute
from climens.storage.stored import open_stored


def _attributes(metric: str, units: str, over: str, *coordinates: str) -> dict[str, Any]:
    return {
        "long_name": f"{TITLES[metric]}, {over}",
        "coordinates": " ".join(["prediction_name", *coordinates]).strip(),
        **units_attributes(score_units(metric, units), is_difference=True),
    }


def _table_name(metric: str, key: str) -> str:
    return metric if key == "value" else f"{metric}_{key}"


class MapWriter:
    """Stores the maps in bands of whole rows, as those are finished."""

    def __init__(
        self, out: Output, grid: Grid, names: Sequence[str], areas: Sequence[str], units: str
    ) -> None:
        self._out, self._grid, self._units = out, grid, units
        out.add("prediction_name", ("prediction",), names, long_name="name of the prediction")
        if len(areas) > 1:
            out.add("area_name", ("area",), areas, long_name="name of the area")
        self._place = write_grid(out, grid)
        self._encoders: dict[str, Encoder] = {}
        self._counted = 0

    def write(self, metric: str, cells: slice, values: NDArray[np.floating]) -> None:
        """A metric's `values` (predictions, cells)."""
        attrs = _attributes(metric, self._units, "over all steps", self._place.attrs["coordinates"])
        for row, own in enumerate(values):
            self._store(f"{metric}_map", {"prediction": row}, cells, own, attrs)

    def write_counts(self, cells: slice, counts: NDArray[np.int32]) -> None:
        """How many steps were scored in each cell, unless an earlier pass has told."""
        if cells.stop > self._counted:
            attrs = {"long_name": "number of steps scored", "units": "1"}
            self._store("sample_size_map", {}, cells, counts.astype(np.float32), attrs)
            self._counted = cells.stop

    def _store(
        self,
        name: str,
        at: dict[str, int],
        cells: slice,
        values: NDArray[np.floating],
        attrs: dict[str, Any],
    ) -> None:
        band = values.reshape(*[1] * len(at), -1, *self._grid.shape[1:])
        if name not in self._encoders:  # the first band sets the chunks
            dims = (*at, *self._place.dims)
            self._encoders[name] = self._out.add_field(
                name, dims, band.shape, **self._place.attrs | attrs
            )
        corner = (cells.start // self._grid.row, *[0] * (len(self._grid.shape) - 1))
        self._out.write(self._encoders[name].encode((*at.values(), *corner), band))


def write_scores(out: Output, scores: Scores) -> None:
    """Write all but the maps and their labels, which a `MapWriter` has written."""
    out.set_attributes(
        variable=scores.variable,
        variable_units=scores.units,
        metrics=" ".join(scores.metrics),
        interval=scores.interval,
        ssim_data_range=scores.data_range if np.isfinite(scores.data_range) else None,
        skill_over=scores.rival or None,
    )
    time = write_time(out, scores.timeline)
    out.add("period_name", ("period",), scores.periods, long_name="name of the period")
    out.add("crps_method", ("prediction",), scores.crps_methods, long_name="form of the CRPS")
    out.add(
        "sample_size",
        ("period",),
        scores.sample_sizes.astype(np.float64),
        long_name="number of values scored",
        units="1",
        coordinates="period_name",
    )
    for k, metric in enumerate(scores.metrics):
        for key, table in scores.tables.items():
            name = _table_name(metric, key)
            attrs = _attributes(metric, scores.units, "over the area and period", "period_name")
            attrs["long_name"] = TABLES[key].format(attrs["long_name"])
            if key not in ("value", "floor"):
                attrs |= {"units": "1", "units_metadata": None}
            out.add(name, ("prediction", "period"), table[:, 0, :, k], **attrs)
            if len(scores.areas) > 1:
                attrs["coordinates"] += " area_name"
                out.add(f"{name}_by_area", ("prediction", "area", "period"), table[..., k], **attrs)
        if metric in METRICS:
            attrs = _attributes(metric, scores.units, "over the area")
            out.add(f"{metric}_series", (time, "prediction"), scores.series[..., k].T, **attrs)
    if bins := scores.pit.shape[1]:
        title = "probability integral transform"
        edges = (np.arange(bins)[:, None] + np.array([0, 1])) / bins
        out.add("pit", ("pit",), edges.mean(axis=1), long_name=title, units="1", bounds="pit_bnds")
        out.add("pit_bnds", ("pit", "bnds"), edges, can_miss=False)
        out.add(
            "pit_histogram",
            ("prediction", "pit"),
            scores.pit,
            long_name=f"share of the area and steps by {title}",
            units="1",
            coordinates="prediction_name",
        )


def read_scores(path: Input) -> Scores:
    """All of a scores file but its maps."""
    source = resolve_one(path, None, "scores file")
    with open_stored(source, "scores") as file:
        metrics = tuple(file.attrs["metrics"].split())
        names, interval = read_labels(file["prediction_name"]), float(file.attrs["interval"])
        has_pit = "pit_histogram" in file.variables
        has_areas = f"{metrics[0]}_by_area" in file.variables
        timeline = step_keys([read_stamps(source, file, file["time"])])[0]

        def table(name: str) -> Floats:
            if has_areas:
                return read_numbers(file[f"{name}_by_area"])
            return read_numbers(file[name])[:, None]

        def series(metric: str) -> Floats:
            if metric in METRICS:
                return read_numbers(file[f"{metric}_series"]).T
            return np.full((len(names), len(timeline)), np.nan)

        tables = {
            key: np.stack([table(_table_name(metric, key)) for metric in metrics], axis=-1)
            for key in TABLES
            if key == "value" or _table_name(metrics[0], key) in file.variables
        }
        tables.setdefault("rank", ranks(shortfalls(tables["value"], metrics, interval)))  # format 1
        return Scores(
            variable=text_attribute(file, "variable"),
            units=text_attribute(file, "variable_units"),
            predictions=names,
            crps_methods=read_labels(file["crps_method"]),
            areas=read_labels(file["area_name"]) if has_areas else ("all",),
            periods=read_labels(file["period_name"]),
            metrics=metrics,
            tables=tables,
            rival=text_attribute(file, "skill_over"),
            timeline=timeline,
            series=np.stack([series(metric) for metric in metrics], axis=-1),
            sample_sizes=read_numbers(file["sample_size"]).astype(np.int64),
            interval=interval,
            data_range=float(text_attribute(file, "ssim_data_range") or "nan"),
            pit=read_numbers(file["pit_histogram"]) if has_pit else np.empty((len(names), 0)),
        )


def read_maps(path: Input, metric: str) -> tuple[Grid, NDArray[np.float64]]:
    """The grid of a scores file, and a metric on it: (predictions, cells), NaN where missing."""
    source = resolve_one(path, None, "scores file")
    with open_stored(source, "scores") as file:
        if metric not in (metrics := file.attrs["metrics"].split()):
            raise InputError(f"{source} has no map of {metric!r}; it has {listing(metrics)}")
        grid = read_grid(source, file, "sample_size_map")
        return grid, read_numbers(file[f"{metric}_map"]).reshape(-1, grid.size)
