"""The index file: writing it, and reading its patterns and its summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from climens.cf.timeline import MONTH, Timeline
from climens.climate_indices.domains import STANDARD_GRID
from climens.climate_indices.index import Floats, Index, Mode
from climens.climate_indices.member import Described
from climens.fields.means import mean_of
from climens.outputs.coordinates import units_attributes, write_grid, write_time
from climens.outputs.destination import Destination
from climens.outputs.output import Output
from climens.runtime.errors import InputError
from climens.storage.dataset import read_numbers, text_attribute
from climens.storage.sources import Source
from climens.storage.stored import open_stored

_LEAST_DAYS = 24  # for a month to have a mean


def write_indices(
    destination: Destination, found: Sequence[Described], attrs: Mapping[str, str]
) -> None:
    """Write indices on one time axis. Daily ones become monthly means if any other is monthly."""
    if any(one.series.timeline.step >= MONTH for one in found):
        series = [_monthly(one.series) for one in found]
    else:
        series = [(one.series.timeline, one.series.values) for one in found]
    first = series[0][0]
    for one, (line, _) in zip(found, series, strict=True):
        if (line.step, line.span) != (first.step, first.span):
            raise InputError(
                f"{one.series.name} has {line.frequency} steps, and {found[0].series.name} has "
                f"{first.frequency} steps; expected one kind. Compute them apart, with --index"
            )
    timeline = first.at(np.unique(np.concatenate([line.keys for line, _ in series])))
    with destination.create("indices", f"Climate indices of {attrs['member']}", attrs) as out:
        time = write_time(out, timeline)
        if any(one.series.regression is not None for one in found):
            write_grid(out, STANDARD_GRID)
        for (index, title, source), (line, values) in zip(found, series, strict=True):
            spread = np.full(len(timeline), np.nan, np.float32)
            spread[np.searchsorted(timeline.keys, line.keys)] = values
            out.add(
                index.name,
                (time,),
                spread,
                long_name=title,
                source=source,
                base_period=_span(index.base),
                **units_attributes(index.units, is_difference=True),
            )
            if index.mode is not None:
                _write_mode(out, index, index.mode)


def _span(line: Timeline) -> str:
    return f"{line.label(0)[:7]}:{line.label(-1)[:7]}"


def _monthly(index: Index) -> tuple[Timeline, Floats]:
    if index.timeline.step >= MONTH:
        return index.timeline, index.values
    months, starts = np.unique(index.timeline.months, return_index=True)
    means = [
        mean_of(days, 0) if np.isfinite(days).sum() >= _LEAST_DAYS else np.nan
        for days in np.split(index.values, starts[1:])
    ]
    return Timeline(months * MONTH), np.array(means)


def _write_mode(out: Output, index: Index, mode: Mode) -> None:
    name = index.name
    numbers = {"explained_variance": mode.explained, "pattern_correlation": mode.correlation}
    out.set_attributes(name, **{k: v for k, v in numbers.items() if np.isfinite(v)})
    for role, values, meaning in (
        ("pattern", mode.pattern, f"loading pattern of {name}"),
        ("filter", mode.filter, f"weights that give {name} from weighted anomalies"),
    ):
        if values is not None:
            variable = f"{name}_{role}"
            out.add(
                variable,
                (f"{variable}_point",),
                values.astype(np.float32),
                long_name=meaning,
                units="1",
            )
            out.set_attributes(name, **{role: variable})
    if index.regression is not None:
        out.add(
            f"{name}_map",
            STANDARD_GRID.dims,
            index.regression.reshape(STANDARD_GRID.shape),
            long_name=f"anomaly for one standard deviation of {name}",
            **units_attributes(index.field_units, is_difference=True),
        )


def read_modes(path: Source) -> tuple[dict[str, Mode], dict[str, str]]:
    """The modes in an index file, and the long name of each."""
    with open_stored(path, "indices") as dataset:
        modes, titles = {}, {}
        for name, variable in dataset.variables.items():
            links = [text_attribute(variable, role) for role in ("pattern", "filter")]
            if links[0]:
                weights = read_numbers(dataset[links[1]]) if links[1] else None
                modes[name] = Mode(read_numbers(dataset[links[0]]), weights)
                titles[name] = text_attribute(variable, "long_name")
    return modes, titles


def read_summary(path: Source) -> list[dict[str, Any]]:
    """A flat record for each index in a file."""
    with open_stored(path, "indices") as dataset:
        return [
            {
                "member": text_attribute(dataset, "member"),
                "index": name,
                "source": attrs["source"],
                "base_period": attrs["base_period"],
                "steps": int(np.isfinite(read_numbers(variable)).sum()),
                "explained_variance": float(attrs.get("explained_variance", np.nan)),
                "pattern_correlation": float(attrs.get("pattern_correlation", np.nan)),
                "file": str(path),
            }
            for name, variable in dataset.variables.items()
            if "base_period" in (attrs := variable.attrs)
        ]
