"""The fit file: the training data, and what a method learned from them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.chunks import Encoded, Encoder
from climens.cf.coordinates import units_attributes, write_grid, write_time
from climens.cf.fields import Field
from climens.cf.files import Dataset, read_labels, read_numbers, text_attribute
from climens.cf.grids import Region, parse_region
from climens.cf.joining import join
from climens.cf.output import Output
from climens.cf.parts import Reading, parts_of
from climens.cf.stored import open_stored
from climens.ensemble.cycle import cycle_of
from climens.ensemble.method import Parameters, Setup
from climens.ensemble.quantity import Quantity
from climens.ensemble.series import Series
from climens.runtime.run import Run, spans

_OBSERVED = "observed"
_COPY_VALUES = 2_000_000
_LEAST_STEP, _CHUNK_VALUES = 4096, 65536
_DESCRIPTIONS = {
    "negative_log_likelihood": "negative log likelihood per cell",
    "beta": "coefficient of the member's spatial mean",
    "training_trend": "fitted spatial mean at each training step",
    "training_products": "mean product of the inputs at two training steps",
    "nngp_skill": "share of held-out weather variance that the NNGP explains",
    "nngp_used": "1 if the projection includes the NNGP",
    "masked_cells": "observed cells that were masked for having too few values",
    "filled_values": "gaps in the observations that were filled with the climatology",
    "holdout_scores": "held-out MSE, CRPS and coverage of each of holdout_methods",
}


@dataclass(frozen=True, eq=False)
class Header:
    """What a fit was made from, and how."""

    method: str
    setup: Setup
    quantity: Quantity
    reading: Reading
    """How the members' files were read."""
    region: Region | None
    interpolation: Sequence[str | None]


@dataclass(frozen=True, eq=False)
class Fit:
    """A fit file. Its fields are in working units, and are read on demand."""

    header: Header
    obs: Field
    observed: NDArray[np.bool_]
    members: list[Field]
    parameters: Parameters
    history: str


def write_fit(
    out: Output,
    header: Header,
    obs: Series,
    observed: NDArray[np.bool_],
    members: Sequence[Series],
    parameters: Parameters,
    run: Run,
) -> None:
    """Write all of a fit."""
    out.set_attributes(
        method=header.method,
        depth=header.setup.depth,
        seed=str(header.setup.seed),
        quantity=header.quantity.to_json(),
        member_variable=header.reading.var,
        member_select=json.dumps({dim: str(value) for dim, value in header.reading.select.items()}),
        region=json.dumps(header.region),
    )
    for name, labels in (
        ("name", [member.name for member in members]),
        ("model", [member.model for member in members]),
        ("interpolation", [method or "none" for method in header.interpolation]),
    ):
        out.add(f"member_{name}", ("member",), labels, long_name=f"{name} of the member")
    for name, value in parameters.items():
        _write_parameter(out, name, value)
    encoders = []
    for name, series in [
        (_OBSERVED, obs),
        *((f"member_{k}", one) for k, one in enumerate(members)),
    ]:
        prefix = "" if series is obs else f"{name}_"
        time, place = (
            write_time(out, series.timeline, f"{prefix}time"),
            write_grid(out, series.grid, prefix),
        )
        cells = series.grid.size
        chunk = (1 if cells >= _LEAST_STEP else _CHUNK_VALUES // cells, *series.grid.shape)
        attrs = {
            "long_name": series.name,
            **units_attributes(header.quantity.working),
            **place.attrs,
        }
        encoders.append(out.add_field(name, (time, *place.dims), chunk, **attrs))
        if series is obs:
            mask = observed.reshape(obs.grid.shape)
            out.add(
                "is_observed",
                place.dims,
                mask,
                long_name="1 where a cell is projected",
                **place.attrs,
            )
    pairs = list(zip([obs, *members], encoders, strict=True))
    tasks = [
        (k, steps)
        for k, (series, encoder) in enumerate(pairs)
        for chunks in [max(1, _COPY_VALUES // (encoder.chunk[0] * series.grid.size))]
        for steps in spans(series.shape[0], chunks * encoder.chunk[0])
    ]
    needed = 12 * max(_COPY_VALUES, *(series.grid.size for series, _ in pairs))
    for encoded in run.map(partial(_copy, pairs), tasks, label="writing", task_bytes=needed):
        out.write(encoded)


def _copy(pairs: Sequence[tuple[Series, Encoder]], task: tuple[int, slice]) -> Encoded:
    (series, encoder), steps = pairs[task[0]], task[1]
    origin = (steps.start, *(0 for _ in series.grid.shape))
    return encoder.encode(origin, series.read(steps).reshape(-1, *series.grid.shape))


def _write_parameter(out: Output, name: str, value: Any) -> None:
    dims = (
        ("member",) if name == "beta" else tuple(f"{name}_{axis}" for axis in range(np.ndim(value)))
    )
    long_name = _DESCRIPTIONS.get(name, name.replace("_", " "))
    out.add(name, dims, value, can_miss=False, long_name=long_name, climens_role="parameter")


def read_parameters(dataset: Dataset) -> Parameters:
    """The parameters of an open fit file. Scalars are Python values."""
    values = {
        name: np.asarray(variable[...])
        for name, variable in dataset.variables.items()
        if text_attribute(variable, "climens_role") == "parameter"
    }
    return {name: value if value.ndim else value.item() for name, value in values.items()}


def _field(path: Path, dataset: Dataset, variable: str, name: str, model: str) -> Field:
    units = text_attribute(dataset[variable], "units") or None
    return join(parts_of(path, dataset, variable, {}), Reading(units=units), name, model)


def read_fit(path: Path) -> Fit:
    """Open a fit file."""
    with open_stored(path, "fit") as dataset:
        names, models, ways = (
            read_labels(dataset[f"member_{n}"]) for n in ("name", "model", "interpolation")
        )
        obs = _field(path, dataset, _OBSERVED, "the observations", "")
        members = [
            _field(path, dataset, f"member_{k}", *pair)
            for k, pair in enumerate(zip(names, models, strict=True))
        ]
        quantity = Quantity(**json.loads(dataset.quantity))
        select: Mapping[str, object] = json.loads(dataset.member_select)
        box = json.loads(dataset.region)
        header = Header(
            dataset.method,
            Setup(
                cycle_of(obs.timeline),
                quantity.kind == "precipitation",
                int(dataset.depth),
                int(dataset.seed),
            ),
            quantity,
            Reading(dataset.member_variable, select),
            box and parse_region(box),
            [None if way == "none" else way for way in ways],
        )
        observed = read_numbers(dataset["is_observed"]).ravel() == 1
        return Fit(
            header,
            obs,
            observed,
            members,
            read_parameters(dataset),
            text_attribute(dataset, "history"),
        )
