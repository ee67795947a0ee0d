"""The scores file: each metric by prediction and period, its time series and its map."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import read_stamps
from climens.cf.grid_reading import read_grid
from climens.cf.grids import Grid
from climens.cf.steps import step_keys
from climens.fields.inputs import PathLike
from climens.outputs.coordinates import units_attributes, write_grid, write_time
from climens.outputs.output import Output
from climens.runtime.errors import InputError
from climens.runtime.messages import listing
from climens.scores.metrics import METRICS, finished, metric_units
from climens.scores.result import Scores
from climens.scores.scorer import Scorer
from climens.storage.dataset import read_labels, read_numbers, text_attribute
from climens.storage.stored import open_stored


def _attributes(metric: str, units: str, over: str, *coordinates: str) -> dict[str, Any]:
    return {
        "long_name": f"{METRICS[metric].title}, {over}",
        "coordinates": " ".join(["prediction_name", *coordinates]).strip(),
        **units_attributes(metric_units(metric, units), is_difference=True),
    }


class MapWriter:
    """Defines the maps, and stores them in bands of `band` cells as those are finished."""

    def __init__(
        self, out: Output, grid: Grid, scorer: Scorer, names: Sequence[str], units: str, band: int
    ) -> None:
        self._out, self._grid, self._terms = out, grid, scorer.terms
        out.add("prediction_name", ("prediction",), names, long_name="name of the prediction")
        place = write_grid(out, grid)
        chunk = (band // grid.row, *grid.shape[1:])
        self._maps = {
            metric: out.add_field(
                f"{metric}_map",
                ("prediction", *place.dims),
                (1, *chunk),
                **place.attrs
                | _attributes(metric, units, "over all steps", place.attrs["coordinates"]),
            )
            for metric in scorer.metrics
        }
        attrs = {"long_name": "number of steps scored", "units": "1", **place.attrs}
        self._counts = out.add_field("sample_size_map", place.dims, chunk, **attrs)

    def write(self, cells: slice, maps: NDArray[np.float32], counts: NDArray[np.int32]) -> None:
        """`maps` (predictions, terms, cells) are sums over `counts` (cells) steps."""
        shape = (-1, *self._grid.shape[1:])
        origin = (cells.start // self._grid.row, *[0] * (len(shape) - 1))
        self._out.write(self._counts.encode(origin, counts.reshape(shape).astype(np.float32)))
        for metric, encoder in self._maps.items():
            for row, totals in enumerate(maps):
                values = finished(metric, self._terms, totals, counts).reshape(1, *shape)
                self._out.write(encoder.encode((row, *origin), values))


def write_scores(out: Output, scores: Scores) -> None:
    """Write all but the maps, which a `MapWriter` has written."""
    out.set_attributes(
        variable=scores.variable,
        variable_units=scores.units,
        metrics=" ".join(scores.metrics),
        interval=scores.interval,
        ssim_data_range=scores.data_range if np.isfinite(scores.data_range) else None,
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
        attrs = _attributes(metric, scores.units, "over the area and period", "period_name")
        out.add(metric, ("prediction", "period"), scores.values[..., k], **attrs)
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


def read_scores(path: PathLike) -> Scores:
    """All of a scores file but its maps."""
    with open_stored(Path(path), "scores") as file:
        metrics = tuple(file.attrs["metrics"].split())
        names = read_labels(file["prediction_name"])
        has_pit = "pit_histogram" in file.variables
        return Scores(
            variable=text_attribute(file, "variable"),
            units=text_attribute(file, "variable_units"),
            predictions=names,
            crps_methods=read_labels(file["crps_method"]),
            periods=read_labels(file["period_name"]),
            metrics=metrics,
            values=np.stack([read_numbers(file[m]) for m in metrics], axis=-1),
            timeline=step_keys([read_stamps(Path(path), file, file["time"])])[0],
            series=np.stack([read_numbers(file[f"{m}_series"]).T for m in metrics], axis=-1),
            sample_sizes=read_numbers(file["sample_size"]).astype(np.int64),
            interval=float(file.attrs["interval"]),
            data_range=float(text_attribute(file, "ssim_data_range") or "nan"),
            pit=read_numbers(file["pit_histogram"]) if has_pit else np.empty((len(names), 0)),
        )


def read_maps(path: PathLike, metric: str) -> tuple[Grid, NDArray[np.float64]]:
    """The grid of a scores file, and a metric on it: (predictions, cells), NaN where missing."""
    with open_stored(Path(path), "scores") as file:
        if metric not in (metrics := file.attrs["metrics"].split()):
            raise InputError(f"{path} has no map of {metric!r}; it has {listing(metrics)}")
        grid = read_grid(Path(path), file, "sample_size_map")
        return grid, read_numbers(file[f"{metric}_map"]).reshape(-1, grid.size)
