"""The fit file: the training data, and what a method learned from them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Distribution
from climens.cf.grids import Cells, Grid, Region, parse_region
from climens.cf.recognition import recognise
from climens.ensemble.methods import METHODS, method_named
from climens.ensemble.methods.contract import AnyMethod, Parameters, Stored
from climens.fields.field import Field
from climens.fields.joining import join
from climens.fields.members import sharing_grids
from climens.fields.parts import Reading, parts_of
from climens.fields.sketches import Sketch, at_cells, cells_at, places_of, sketch_from
from climens.outputs.coordinates import units_attributes, write_grid, write_time
from climens.outputs.output import Output
from climens.runtime.errors import InputError
from climens.runtime.job import Job, spans
from climens.scores.bounds import distribution_for
from climens.storage.chunks import Encoded, Encoder
from climens.storage.dataset import Dataset, read_labels, read_numbers, text_attribute
from climens.storage.files import open_file
from climens.storage.sources import Source
from climens.storage.stored import open_stored
from climens.training.staged import StagedField, Values, staged_by_steps
from climens.training.variable import ObservedVariable

_OBSERVED = "observed"
_COPY_VALUES = 2_000_000
_LEAST_STEP, _CHUNK_VALUES = 4096, 65536


@dataclass(frozen=True, eq=False)
class FitHeader:
    """What a fit was made from, and how."""

    method_name: str
    method: AnyMethod
    variable: ObservedVariable
    reading: Reading
    """How the members' files were read."""
    region: Region | None
    interpolation: Sequence[str | None]
    scenarios: Sequence[str | None]
    """Of each member: empty for a historical run alone, None if unknown."""
    distribution: Distribution


@dataclass(frozen=True, eq=False)
class StoredFit:
    """A fit file. Its fields are in working units, and are read on demand."""

    header: FitHeader
    obs: Field
    observed: NDArray[np.bool_]
    member_names: tuple[str, ...]
    members: list[Field]
    """Empty if the method needs nothing of them."""
    parameters: Parameters
    history: str

    @property
    def distribution(self) -> Distribution:
        """That of the quantity."""
        return self.header.distribution


def write_names(out: Output, members: Sequence[Field]) -> None:
    """Name the members and their models."""
    for name in ("name", "model"):
        labels = [getattr(member, name) for member in members]
        out.add(f"member_{name}", ("member",), labels, long_name=f"{name} of the member")


def write_data(
    out: Output, obs: Field, members: Sequence[Field], units: str, job: Job
) -> tuple[list[Field], list[Sketch]]:
    """Write the training data. Returns them as the file holds them, and their sketches.

    The observations come first. Methods learn from that copy. It is plain and in working units, so
    it can be read by cells with no further trip through a scratch file.
    """
    encoders = [_define(out, _OBSERVED, "", obs, units)]
    encoders += [
        _define(out, f"member_{k}", f"member_{k}_", one, units) for k, one in enumerate(members)
    ]
    places, sketches = None, []
    for field, encoder in zip([obs, *members], encoders, strict=True):
        batch = encoder.chunk[0] * max(1, _COPY_VALUES // math.prod(encoder.chunk))
        needed = (12 if field.is_sampled else 32) * batch * field.grid.size
        with job.scope():
            (series,) = staged_by_steps([field], job)
            places = places or places_of(series)
            copy = partial(_copy, series, encoder, cells_at(series, places))
            blocks, label, picks = spans(field.shape[0], batch), f"reading {field.name}", []
            for encoded, picked in job.map(copy, blocks, label=label, task_bytes=needed):
                out.write(encoded)
                picks.append(picked)
        sketches.append(sketch_from(field.name, field.timeline, np.concatenate(picks)))
    out.close()
    with open_file(out.path) as dataset:
        return _fields(out.path, dataset), sketches


def _define(out: Output, name: str, prefix: str, field: Field, units: str) -> Encoder:
    time = write_time(out, field.timeline, f"{prefix}time")
    place, cells = write_grid(out, field.grid, prefix), field.grid.size
    chunk = (1 if cells >= _LEAST_STEP else _CHUNK_VALUES // cells, *field.grid.shape)
    attrs = {"long_name": field.name, **units_attributes(units), **place.attrs}
    if not prefix:
        out.add(
            "is_observed",
            place.dims,
            np.zeros(field.grid.shape, bool),
            long_name="1 where a cell is projected",
            **place.attrs,
        )
    return out.add_field(name, (time, *place.dims), chunk, **attrs)


def _copy(
    series: StagedField, encoder: Encoder, sketched: Cells, steps: slice
) -> tuple[Encoded, Values]:
    values, space = series.read(steps), encoder.shape[1:]
    picked = at_cells(values, sketched)
    return encoder.encode((steps.start, *(0 for _ in space)), values.reshape(-1, *space)), picked


def write_learned(
    out: Output,
    header: FitHeader,
    observed: NDArray[np.bool_],
    parameters: Parameters,
    stored: Mapping[str, Stored],
) -> None:
    """Write the rest of a fit. `stored` describes the parameters."""
    out.set_attributes(
        method=header.method_name,
        method_options=json.dumps(asdict(header.method)),
        quantity=json.dumps(asdict(header.variable)),
        member_variable=header.reading.var,
        member_select=json.dumps({dim: str(value) for dim, value in header.reading.select.items()}),
        region=json.dumps(header.region),
        member_scenarios=json.dumps(list(header.scenarios)),
        distribution=json.dumps(asdict(header.distribution)),
        references=header.method.references,
    )
    how = [method or "none" for method in header.interpolation]
    out.add("member_interpolation", ("member",), how, long_name="interpolation of the member")
    out.replace("is_observed", observed)
    for name, value in parameters.items():
        long_name, dims = stored.get(name, Stored(name.replace("_", " ")))
        dims = dims or tuple(f"{name}_{axis}" for axis in range(np.ndim(value)))
        out.add(name, dims, value, can_miss=False, long_name=long_name, climens_role="parameter")


def read_parameters(dataset: Dataset) -> Parameters:
    """The parameters of an open fit file. Scalars are Python values."""
    values = {
        name: np.asarray(variable[...])
        for name, variable in dataset.variables.items()
        if text_attribute(variable, "climens_role") == "parameter"
    }
    return {name: value if value.ndim else value.item() for name, value in values.items()}


def _fields(path: Source, dataset: Dataset) -> list[Field]:
    """The observations, and then the members."""
    reading = Reading(units=text_attribute(dataset[_OBSERVED], "units") or None)
    labels = zip(*(read_labels(dataset[f"member_{n}"]) for n in ("name", "model")), strict=True)
    named = {_OBSERVED: ("the observations", "")} | {
        f"member_{k}": pair for k, pair in enumerate(labels) if f"member_{k}" in dataset.variables
    }
    grids: list[Grid] = []
    return [
        join(sharing_grids(parts_of(path, dataset, name, {}), grids), reading, *pair)
        for name, pair in named.items()
    ]


def _header(path: Source, dataset: Dataset, obs: Field) -> FitHeader:
    attrs, name = dataset.attrs, text_attribute(dataset, "method")
    if name not in METHODS:
        raise InputError(f"{path} is a fit of {name!r}, which this climens lacks. Upgrade climens")
    variable = ObservedVariable(**json.loads(attrs["quantity"]))
    reading = Reading(attrs["member_variable"], json.loads(attrs["member_select"]))
    box = json.loads(attrs["region"])
    labels = read_labels(dataset["member_interpolation"])
    if text_attribute(dataset, "climens_format") == "1":
        options = {key: int(attrs[key]) for key in ("depth", "seed")}  # of every method
        variable, scenarios = _with_quantity(variable, str(reading.var)), [None] * len(labels)
        distribution = distribution_for(variable.working_units(), obs)
    else:
        options, scenarios = (
            json.loads(attrs[key]) for key in ("method_options", "member_scenarios")
        )
        distribution = Distribution(**json.loads(attrs["distribution"]))
    method, region = method_named(name, **options), box and parse_region(box)
    interpolation = [None if label == "none" else label for label in labels]
    return FitHeader(
        name, method, variable, reading, region, interpolation, scenarios, distribution
    )


def _with_quantity(variable: ObservedVariable, member_names: str) -> ObservedVariable:
    """Format 1 did not record the quantity, but the names of the variables tell it."""
    own = recognise(variable.name, {"units": variable.working, "long_name": variable.long_name})
    modelled = recognise(member_names.split(",")[0], {"units": variable.working})
    key = "pr" if variable.kind == "precipitation" and not modelled.key else modelled.key or own.key
    return replace(variable, quantity=key, is_anomaly=variable.is_difference or own.is_difference)


def read_fit(path: Source) -> StoredFit:
    """Open a fit file."""
    with open_stored(path, "fit") as dataset:
        obs, *members = _fields(path, dataset)
        header, parameters = _header(path, dataset, obs), read_parameters(dataset)
        observed = read_numbers(dataset["is_observed"]).ravel() == 1
        names, history = read_labels(dataset["member_name"]), text_attribute(dataset, "history")
        return StoredFit(header, obs, observed, names, members, parameters, history)
