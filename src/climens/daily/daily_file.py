"""The file of one member's daily series."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from climens.daily.grouped import GroupedSeries
from climens.daily.periods import Run
from climens.daily.reading import day_spans
from climens.fields.field import Field
from climens.fields.identity import identify
from climens.kernels.quantile_mapping import place_columns
from climens.outputs.coordinates import write_grid, write_time
from climens.outputs.output import Output
from climens.runtime.job import Job
from climens.storage.chunks import Encoded, Encoder
from climens.training.opening import kind_of
from climens.training.variable import ObservedVariable, observed_variable

REFERENCES = "https://doi.org/10.1175/JCLI-D-14-00754.1"
_CHUNK_VALUES = 32_768
_EXTREMES = {"tasmax": "maximum", "tasmin": "minimum"}
_RUN_ATTRIBUTES = (
    "source_id",
    "model_id",
    "variant_label",
    "driving_source_id",
    "driving_model_id",
)


def member_attributes(run: Run) -> dict[str, Any]:
    """The global attributes that say whose run it is."""
    parts = run.fields[0].parts
    kept = {name: str(parts[-1].attrs[name]) for name in _RUN_ATTRIBUTES if name in parts[-1].attrs}
    scenario = identify(parts[-1]).scenario
    return kept | {
        "member": run.name,
        "scenario": scenario,
        "experiment_id": "historical" if scenario == "" else scenario,
        "frequency": "day",
        "references": REFERENCES,
    }


def _encode(
    store: GroupedSeries, variable: ObservedVariable, encoder: Encoder, span: slice
) -> Encoded:
    shape = (span.stop - span.start, *encoder.shape[1:])
    maps = np.full((shape[0], int(np.prod(shape[1:]))), np.nan, np.float32)
    for cells, values in store.read_days(span):
        place_columns(values, cells, maps)
    if variable.offset:
        maps -= np.float32(variable.offset)
    if variable.scale != 1:
        maps /= np.float32(variable.scale)
    return encoder.encode((span.start, *[0] * len(shape[1:])), maps.reshape(shape))


def write_daily(
    out: Output, observed: Sequence[Field], run: Run, adjusted: Sequence[GroupedSeries], job: Job
) -> None:
    """Write the series under the observations' names and units, in the member's calendar."""
    grid, timeline = observed[0].grid, run.days.timeline[run.wanted]
    place, time = write_grid(out, grid), write_time(out, timeline)
    chunk = (max(1, min(366, _CHUNK_VALUES // grid.size)), *grid.shape)
    tasks = []
    for field, model, store in zip(observed, run.fields, adjusted, strict=True):
        variable = observed_variable(field, kind_of([field, model]), [model])
        method = _EXTREMES.get(variable.quantity, "sum" if variable.per_step else "mean")
        encoder = out.add_field(
            variable.name,
            (time, *place.dims),
            chunk,
            long_name=variable.long_name,
            standard_name=variable.standard_name,
            cell_methods=f"{time}: {method}",
            **variable.attributes(),
            **place.attrs,
        )
        tasks.append((variable.name, partial(_encode, store, variable, encoder)))
    pieces, size = day_spans(len(timeline), grid.size, job, chunk[0])
    for name, task in tasks:
        for encoded in job.map(task, pieces, label=f"writing {name}", task_bytes=size):
            out.write(encoded)
