"""Writing a sample file, packed so that it is small."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import TIME_UNITS, step_bounds
from climens.cf.grids import Grid
from climens.cf.timeline import Timeline
from climens.outputs.coordinates import units_attributes, write_grid
from climens.outputs.layout import Layout
from climens.outputs.output import Output
from climens.runtime.job import Job
from climens.runtime.workspace import private_directory
from climens.storage.netcdf_writer import NetCDFWriter

_MISSING = np.int16(-32768)


class Packed(NamedTuple):
    """A variable that equals `values` (steps, cells) plus `offset`, kept to `precision`."""

    values: NDArray[np.float64]
    precision: float
    offset: float
    units: str
    attrs: Mapping[str, Any]


def write_file(
    path: Path, grid: Grid, steps: Timeline, variables: Mapping[str, Packed], **attrs: str
) -> None:
    """Write beside `path`, and rename. `attrs` are the global attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    bounds = step_bounds(steps)
    time: dict[str, Any] = {"units": TIME_UNITS, "calendar": steps.calendar, "bounds": "time_bnds"}
    with private_directory(path.parent) as drafts:
        draft = drafts / "draft"
        out = Output(draft, NetCDFWriter(draft, 6), Layout(level=6), Job({}))
        out.set_attributes(Conventions="CF-1.11", history="Written by climens.sample", **attrs)
        out.add("time", ("time",), bounds.mean(axis=1), standard_name="time", **time)
        out.add("time_bnds", ("time", "bnds"), bounds, can_miss=False)
        dims = ("time", *write_grid(out, grid).dims)
        for name, one in variables.items():
            counts = np.nan_to_num(np.rint(one.values / one.precision), nan=int(_MISSING))
            out.add(
                name,
                dims,
                counts.astype(np.int16).reshape(-1, *grid.shape),
                _FillValue=_MISSING,
                scale_factor=np.float32(one.precision),
                add_offset=np.float32(one.offset),
                **one.attrs,
                **units_attributes(one.units),
            )
        out.close()
        draft.replace(path)
