"""The ranking file: what it holds, writing it, and reading it back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from climens.dbn.posterior import Floats
from climens.fields.inputs import Input, resolve_one
from climens.outputs.destination import Destination
from climens.storage.dataset import Array, read_labels, read_numbers, text_attribute
from climens.storage.stored import open_stored

VARIABLES = {
    "value": "distance from the reference, per edge",
    "rank": "place in the order of distance, from 1",
    "lower": "lower end of the distance's 95% interval",
    "upper": "upper end of the distance's 95% interval",
    "rank_best": "best rank that cannot be told apart from this one",
    "rank_worst": "worst rank that cannot be told apart from this one",
    "runs": "number of runs pooled",
    "spread": "standard deviation of the distance among the runs pooled",
    "floor": "distance that a perfect model would have with a record of this length",
}
FLOOR_ERROR = 0.15
"""The floor is known to within this share, so a model must clear it by as much."""
_WHOLE = ("rank", "rank_best", "rank_worst", "runs")
_AXES = ("dataset", "region", "metric")


class Edge(NamedTuple):
    """An edge that is listed for one distance. `share` is its part of that distance.

    `z` is the difference of the edge's full coefficients over its standard error, and `real` tells
    whether sampling cannot explain it. They are NaN and None for posteriors with no replicates.
    """

    dataset: str
    region: str
    metric: str
    regime: int
    child: str
    parent: str
    lag: int
    share: float
    reference_probability: float
    probability: float
    reference_coefficient: float
    coefficient: float
    opposite_sign: bool
    z: float = np.nan
    real: bool | None = None


@dataclass(frozen=True)
class Ranking:
    """Each of `variables` is (dataset, region, metric); `spread` is NaN for a single run.

    `pairings` gives, for each posterior with regimes, its regime (from 1) that was paired with each
    of the reference's.
    """

    reference: str
    datasets: tuple[str, ...]
    regions: tuple[str, ...]
    metrics: tuple[str, ...]
    variables: dict[str, Floats]
    edges: list[Edge]
    pairings: dict[str, list[int]]

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each distance, by metric, region and rank."""
        records = []
        for m, metric in enumerate(self.metrics):
            for r, region in enumerate(self.regions):
                for d in np.argsort(self.variables["rank"][:, r, m], kind="stable"):
                    record: dict[str, Any] = {
                        "dataset": self.datasets[d],
                        "region": region,
                        "metric": metric,
                    }
                    for name in VARIABLES:
                        record[name] = (int if name in _WHOLE else float)(
                            self.variables[name][d, r, m]
                        )
                    floor = record.pop("floor")
                    record["tied"] = record["rank_best"] != record["rank_worst"]
                    record["floor"], highest = floor, floor * (1 + FLOOR_ERROR)
                    record["above_floor"] = None if np.isnan(floor) else record["lower"] > highest
                    records.append(record)
        return records


def write_ranking(ranking: Ranking, destination: Destination) -> None:
    """Write the file."""
    with destination.create("ranking", "Ranking of networks by distance from a reference") as out:
        out.set_attributes(reference_dataset=ranking.reference)
        for axis in _AXES:
            out.add(f"{axis}_name", (axis,), getattr(ranking, f"{axis}s"), long_name=axis)
        labels = " ".join(f"{axis}_name" for axis in _AXES)
        for name, meaning in VARIABLES.items():
            values = ranking.variables[name].astype(np.int32 if name in _WHOLE else np.float64)
            out.add(name, _AXES, values, long_name=meaning, units="1", coordinates=labels)
        for name, column in zip(Edge._fields, zip(*ranking.edges, strict=True), strict=False):
            kind = float if name == "real" else Edge.__annotations__[name]
            meaning = f"{name.replace('_', ' ')} of a listed edge"
            values = np.array(column, np.int32 if kind is int else kind)
            out.add(
                f"edge_{name}",
                ("edge",),
                values,
                long_name=meaning,
                units=None if kind is str else "1",
            )
        if ranking.pairings:
            out.add("run_name", ("run",), list(ranking.pairings), long_name="posterior compared")
            out.add(
                "paired_regime",
                ("run", "regime"),
                np.array(list(ranking.pairings.values()), np.int32),
                long_name="the posterior's regime that is paired with this one of the reference",
                units="1",
                coordinates="run_name",
            )


def _column(array: Array, kind: Any) -> Sequence[Any]:
    """A field of the listed edges. One that may be None is a flag, stored as 0, 1 or missing."""
    if kind is str:
        return read_labels(array)
    if isinstance(kind, type):
        return [kind(value) for value in read_numbers(array)]
    return [None if np.isnan(value) else bool(value) for value in read_numbers(array)]


def read_ranking(path: Input) -> Ranking:
    """Read a file that `dbn-compare` wrote. Any other file is refused."""
    with open_stored(resolve_one(path, None, "ranking"), "ranking") as dataset:
        columns = [
            _column(dataset[f"edge_{name}"], kind)
            for name, kind in Edge.__annotations__.items()
            if f"edge_{name}" in dataset.variables
        ]
        held = [name for name in VARIABLES if name != "floor" or name in dataset.variables]
        variables = {name: read_numbers(dataset[name]) for name in held}
        variables.setdefault("floor", np.full(variables["value"].shape, np.nan))  # format 1
        pairings = {}
        if "run" in dataset.sizes:
            paired = dataset["paired_regime"][:].tolist()
            pairings = dict(zip(read_labels(dataset["run_name"]), paired, strict=True))
        datasets, regions, metrics = (read_labels(dataset[f"{axis}_name"]) for axis in _AXES)
        return Ranking(
            text_attribute(dataset, "reference_dataset"),
            datasets,
            regions,
            metrics,
            variables,
            [Edge(*row) for row in zip(*columns, strict=True)],
            pairings,
        )
