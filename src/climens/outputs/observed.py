"""A digest of the observations that a command trains on, which new months do not change."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import parse_period
from climens.fields.field import Field
from climens.fields.members import open_field
from climens.fields.parts import Reading
from climens.fields.staging import tiles
from climens.fields.variable_choice import field_variables
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.runtime.messages import captured
from climens.storage.files import open_file
from climens.storage.sources import Source

_MEANING = ("units", "standard_name", "long_name", "cell_methods", "units_metadata")


def observed_digest(obs: Sequence[Source], settings: Mapping[str, Any], job: Job) -> str:
    """Of each variable's values in `train` and `baseline`, however files and chunks divide them.

    It is empty if the observations cannot be read in this way, and then their files are compared.
    """
    texts = {key: settings[key] for key in ("train", "baseline") if settings.get(key)}
    periods = [parse_period(str(text), f"--{key}") for key, text in texts.items()]
    digest = hashlib.sha256()
    try:
        with captured():  # the command itself tells of the observations, if it has to read them
            for name, sources in _by_variable(obs, names(settings.get("obs_var"))).items():
                reading = Reading(name, settings.get("select") or {}, settings.get("obs_units"))
                field = open_field(sources, reading)
                is_used = np.any([period.holds(field.timeline) for period in periods], axis=0)
                field = field.during(field.timeline[is_used])
                grid, attrs = field.grid, field.variable.attrs
                meaning = [name, field.timeline.step, grid.labels, *map(attrs.get, _MEANING)]
                digest.update(repr(meaning).encode())
                places = (grid.lat, grid.lon, grid.lat_bounds, grid.lon_bounds)
                for values in (*places, field.timeline.keys, _step_sums(field, job)):
                    digest.update(np.asarray(0 if values is None else values).tobytes())
    except InputError:
        return ""
    return digest.hexdigest()


def _by_variable(obs: Sequence[Source], wanted: Sequence[str]) -> dict[str, list[Source]]:
    found: dict[str, list[Source]] = {}
    for source in obs:
        with open_file(source) as dataset:
            present = [name for name in wanted if name in dataset.variables]
            for name in present or field_variables(dataset):
                found.setdefault(name, []).append(source)
    return dict(sorted(found.items()))


def _step_sums(field: Field, job: Job) -> NDArray[np.uint64]:
    """For each step, the sum modulo 2**64 of its values' bits times a random odd number a cell."""
    factors = np.random.PCG64(0).random_raw(field.grid.size) | np.uint64(1)
    sums, parts = np.zeros(field.shape[0], np.uint64), tiles(field, job)
    found = job.map(partial(_tile_sums, field, factors), parts, label="comparing observations")
    for (steps, _), part in zip(parts, found, strict=True):
        sums[steps] += part
    return sums


def _tile_sums(
    field: Field, factors: NDArray[np.uint64], tile: tuple[slice, slice]
) -> NDArray[np.uint64]:
    values = field.read(*tile)
    values[np.isnan(values)] = np.nan  # of one bit pattern
    return np.einsum("sc,c->s", values.view(np.uint32), factors[tile[1]], dtype=np.uint64)
