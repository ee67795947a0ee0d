"""One regridded file: how each of its fields is regridded, and what is said of it."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from climens.fields.contents import Contents
from climens.fields.parts import Part
from climens.outputs.destination import Destination
from climens.regridding.combining import majority, mean_direction
from climens.regridding.copying import field_attributes, global_attributes, write_frame
from climens.regridding.streaming import (
    Transfer,
    output_chunk,
    regridded,
    task_bytes,
    with_block_size,
)
from climens.regridding.weight_cache import WeightCache
from climens.regridding.weights import weighting
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice

_PICKING = ("nearest", "majority")
"""The methods that give a target cell one of the source's own values."""


def write_regridded(
    file: Destination, contents: Contents, cached: WeightCache, method: str, label: str
) -> None:
    """Regrid all fields and write them. With a `label`, progress is reported."""
    job, target = cached.job, cached.target
    methods = {name: _method_for(pieces[0], method) for name, pieces in contents.fields.items()}
    transfers = {name: _transfers(contents, name, cached, methods[name]) for name in methods}
    if coded := [name for name in methods if methods[name] != method]:
        notice(
            f"categories have no mean, so the nearest cell is used for {listing(coded)}. "
            "--method majority takes the category that covers most"
        )
    if contents.dropped:
        notice(f"left out {listing(contents.dropped)}, tied to the old cells")
    old_kind = contents.attrs.get("climens_kind")
    long_names: dict[str, str] = {}
    kind = "projection" if old_kind == "projection" else "regridded"
    title = f"{listing(contents.fields)} on {target}"
    with job.holding(cached.nbytes, "the weights"), ExitStack() as stack:
        if old_kind in ("projection", "change") and method not in _PICKING:
            from climens.regridding.projections import with_true_spread

            transfers, long_names = stack.enter_context(with_true_spread(contents, transfers, job))
        largest = max(task_bytes(transfer) for group in transfers.values() for transfer in group)
        job.require(largest, f"regridding one slice onto {target}")
        with file.create(kind, title, global_attributes(contents)) as output:
            place = write_frame(output, contents, target)
            ready = []
            for name, group in transfers.items():
                field = group[0].field
                attrs = field_attributes(contents, field, place, _keeps_range(group, methods[name]))
                attrs["regrid_method"] = methods[name]
                if name in long_names:
                    attrs["long_name"] = long_names[name]
                dims, chunk = field.dims + place.dims, output_chunk(group) + target.shape
                encoder = output.add_field(name, dims, chunk, field.dtype, **attrs)
                ready += [replace(transfer, encoder=encoder) for transfer in group]
            output.summarise()
            for encoded in regridded(ready, job, label):
                output.write(encoded)


def _method_for(field: Part, method: str) -> str:
    """A mean of category codes is no category."""
    return "nearest" if field.variable.quantity.is_category and method not in _PICKING else method


def _is_direction(field: Part) -> bool:
    return field.variable.quantity.is_circular and not field.variable.quantity.is_difference


def _transfers(contents: Contents, name: str, cached: WeightCache, method: str) -> list[Transfer]:
    """One for each piece of a field."""
    transfers, steps = [], 0
    for piece in contents.fields[name]:
        try:
            found = cached.on_rows(piece.grid, weighting(method))
        except InputError as error:
            raise InputError(f"{piece.variable}: {error}") from error
        origin = tuple(steps if dim == contents.time_dim else 0 for dim in piece.dims)
        transfer = Transfer(
            piece, found.weights, found.rows, cached.min_coverage, origin, piece.shape
        )
        if method == "majority":
            transfer = replace(transfer, combine=majority)
        elif method != "nearest" and _is_direction(piece):
            # Pieces are read in the units of the first.
            in_radians = contents.fields[name][0].variable.units.lower().startswith("rad")
            turn = 2 * math.pi if in_radians else 360.0
            transfer = replace(transfer, combine=partial(mean_direction, turn))
        transfers.append(with_block_size(transfer, cached.job))
        steps += dict(zip(piece.dims, piece.shape, strict=True)).get(contents.time_dim or "", 0)
    return transfers


def _keeps_range(transfers: list[Transfer], method: str) -> bool:
    """Whether the first file's `valid_range` still holds. It does not bind other files."""
    field = transfers[0].field
    if len(transfers) > 1 or method in _PICKING:
        return len(transfers) == 1
    # Rounding can carry a mean in double precision just past its largest term.
    return method != "patch" and field.dtype == np.float32 and not _is_direction(field)
