"""The table of changes by area, and its place in the change file."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import parse_period
from climens.outputs.conformance import fits
from climens.outputs.coordinates import units_attributes
from climens.outputs.output import Output
from climens.storage.dataset import read_labels, read_numbers, text_attribute
from climens.storage.sources import Source
from climens.storage.stored import open_stored

DIMS = ("scenario", "period", "season", "area")
FIGURES = {
    "change": "change",
    "low": "change_low",
    "high": "change_high",
    "agreement": "agreement",
    "baseline": "baseline",
}
"""The key of each figure in a record, and the end of its variable's name."""


@dataclass(frozen=True, eq=False)
class ChangeTable:
    """The change of each area's mean. The first season and the first area are `all`."""

    variable: str
    units: str
    """Of the change."""
    baseline_units: str
    baseline: str
    interval: float
    scenarios: tuple[str, ...]
    periods: tuple[str, ...]
    seasons: tuple[str, ...]
    areas: tuple[str, ...]
    figures: NDArray[np.float64]
    """(`FIGURES`, scenarios, periods, seasons, areas)"""
    members: NDArray[np.int32]
    """(scenarios, periods): how many runs each change rests on."""
    findings: tuple[str, ...]
    """What was found of the models, as lines of plain words."""
    standard_name: str = ""
    """CF's, of the variable itself."""

    @property
    def labels(self) -> tuple[tuple[str, ...], ...]:
        """Along each of `DIMS`."""
        return self.scenarios, self.periods, self.seasons, self.areas

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each scenario, period, season and area."""
        rows = np.moveaxis(self.figures, 0, -1).reshape(-1, len(FIGURES)).tolist()
        places = np.ndindex(self.figures.shape[1:])
        return [
            {dim: labels[k] for dim, labels, k in zip(DIMS, self.labels, at, strict=True)}
            | {"change": change, "low": low, "high": high, "agreement": agreement}
            | {"units": self.units, "baseline": baseline, "members": int(self.members[at[:2]])}
            for at, (change, low, high, agreement, baseline) in zip(places, rows, strict=True)
        ]


def figure_attributes(table: ChangeTable, title: str) -> dict[str, Any]:
    """The attributes of each of `FIGURES`, for a variable with this `title`."""
    difference = units_attributes(table.units, is_difference=True)
    level = units_attributes(table.baseline_units) | {"standard_name": table.standard_name}
    # CF names few changes. For other temperatures, `units_metadata` tells that it is a difference.
    if fits(anomaly := f"{table.standard_name}_anomaly", table.units):
        difference["standard_name"] = anomaly
    elif difference["units_metadata"]:
        difference["standard_name"] = table.standard_name
    ends = f"end of the {100 * table.interval:g}% range of the change"
    return {
        "change": {"long_name": f"{title}: change from the baseline", **difference},
        "low": {"long_name": f"{title}: lower {ends}", **difference},
        "high": {"long_name": f"{title}: upper {ends}", **difference},
        "agreement": {"long_name": f"{title}: probability of the change's sign", "units": "1"},
        "baseline": {"long_name": f"{title}: mean of the baseline", **level},
    }


def write_labels(out: Output, table: ChangeTable) -> None:
    """Define each of `DIMS` by its labels."""
    for dim, names in zip(DIMS, table.labels, strict=True):
        out.add(f"{dim}_name", (dim,), names, long_name=dim)


def write_table(out: Output, table: ChangeTable, title: str) -> None:
    """Write all but the maps and the labels."""
    out.set_attributes(
        variable=table.variable,
        baseline=table.baseline,
        interval=table.interval,
        findings="\n".join(table.findings),
    )
    if dated := [str(parse_period(one, "--period")) for one in table.periods if ":" in one]:
        starts, ends = zip(*(one.split(":") for one in dated), strict=True)
        out.set_attributes(time_coverage_start=min(starts), time_coverage_end=max(ends))
    attributes = figure_attributes(table, f"{title}, area mean")
    names = " ".join(f"{dim}_name" for dim in DIMS)
    for (key, suffix), values in zip(FIGURES.items(), table.figures, strict=True):
        name = f"{table.variable}_area_{suffix}"
        out.add(name, DIMS, values.astype(np.float32), coordinates=names, **attributes[key])
    out.add(
        "member_count",
        DIMS[:2],
        table.members,
        long_name="number of runs on which the change rests",
        units="1",
        coordinates="scenario_name period_name",
    )


def read_change(source: Source) -> ChangeTable:
    """Read the table of a file that `change` wrote."""
    with open_stored(source, "change") as dataset:
        variable = dataset.attrs["variable"]
        arrays = [dataset[f"{variable}_area_{suffix}"] for suffix in FIGURES.values()]
        scenarios, periods, seasons, areas = (read_labels(dataset[f"{dim}_name"]) for dim in DIMS)
        return ChangeTable(
            variable,
            text_attribute(arrays[0], "units"),
            text_attribute(arrays[-1], "units"),
            dataset.attrs["baseline"],
            float(dataset.attrs["interval"]),
            scenarios,
            periods,
            seasons,
            areas,
            np.array([read_numbers(array) for array in arrays]),
            read_numbers(dataset["member_count"]).astype(np.int32),
            tuple(text_attribute(dataset, "findings").splitlines()),
        )
