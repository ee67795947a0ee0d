"""The part of `inspect` that describes fields without time, such as a land mask."""

from typing import NamedTuple

from climens.cf.axes import find_time
from climens.cf.grid_reading import grids_of
from climens.cf.grids import Grid
from climens.cf.units import as_stored
from climens.cf.variables import Variable, data_variables, describe
from climens.fields.plausibility import believable_range
from climens.inspection.contents import Extent, check_all, sample_extremes
from climens.inspection.findings import Finding, Inspection, quantity_summary
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.storage.dataset import Dataset


class StaticField(NamedTuple):
    """A variable, its grid, and the extremes of a few of its values."""

    variable: Variable
    grid: Grid
    sample: tuple[float, float]


def static_fields(dataset: Dataset, var: str | None) -> list[StaticField]:
    """The fields of an open file that have no time, or those of them that `var` names."""
    timeless = [name for name in data_variables(dataset) if find_time(dataset, name)[1] is None]
    wanted = [name for name in timeless if not var or name in names(var)]
    found = []
    for name, grid in grids_of(dataset.source, dataset, wanted).items():
        variable = describe(dataset.source, dataset, name)
        found.append(StaticField(variable, grid, sample_extremes(variable, grid.dims)))
    return found


def report_static(field: StaticField, deep: bool, job: Job, found: Inspection) -> None:
    """Check and describe a field. Its file must be closed, or threads could not read it."""
    variable, extent = field.variable, Extent()
    with found.attempt():
        if deep:
            extent = check_all(variable, as_stored(variable), job)
        else:
            believable_range(variable, as_stored(variable), *field.sample)
    found.findings.append(
        Finding(
            "static",
            variable.path.stem,
            variable.name,
            variable.units or None,
            grid=str(field.grid),
            files=1,
            path=str(variable.path),
            **quantity_summary(variable.quantity) | extent.summary(),
        )
    )
