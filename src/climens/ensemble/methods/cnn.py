"""The convolutional baseline: members are channels, and the observed field is the target."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.member_changes import MemberChanges
from climens.ensemble.methods.contract import (
    Forecast,
    Method,
    Parameters,
    ProjectionInputs,
    Training,
)
from climens.ensemble.methods.pointwise import Pointwise
from climens.fields.staging import gather
from climens.runtime.errors import InputError
from climens.runtime.extras import import_extra
from climens.runtime.job import Job, spans
from climens.runtime.messages import progress
from climens.training.cycle import Cycle
from climens.training.gaps import valid_cells
from climens.training.interpolation import InterpolatedMembers
from climens.training.staged import StagedField, StagedMember, Values

FILTERS = (128, 64, 32, 1)
HALO = len(FILTERS)  # rows that the 3 x 3 layers reach on each side
HELD_OUT = 0.2
POOLED_YEARS = 4  # a month has few held-out errors, so those of all months count as this many
BATCH, PATCH, LEARNING_RATE = 8, 32, 1e-3
MOST_EPOCHS, PATIENCE = 40, 5
TRAINING_VALUES = 30_000_000
"""A larger training set is thinned to evenly spaced strips of rows."""


def _torch() -> Any:
    torch = import_extra("torch", "--method cnn")
    torch.set_num_threads(1)  # or results would depend on the thread count
    return torch


def _forward(layers: Sequence[Any], images: Any) -> Any:
    functional = _torch().nn.functional
    for weight, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        images = functional.relu(functional.conv2d(images, weight, bias, padding=1))
    return functional.conv2d(images, *layers[-2:], padding=1)[:, 0]


def _predict(layers: Sequence[Any], images: Values) -> Values:
    torch = _torch()
    with torch.no_grad():
        batches = spans(len(images), 20_000 // math.prod(images.shape[2:]))
        return np.concatenate(
            [_forward(layers, torch.from_numpy(images[b])).numpy() for b in batches]
        )


@dataclass(frozen=True, eq=False)
class _Strip:
    """Whole rows, less their training mean: inputs (steps, members, rows, columns) and target."""

    past: Values
    projected: Values
    obs: Values
    obs_mean: Values
    known: NDArray[np.bool_]
    covered: NDArray[np.bool_]


def _strip(interpolated: InterpolatedMembers, obs: StagedField, rows: slice) -> _Strip:
    width = obs.grid.row
    cells = np.arange(rows.start * width, rows.stop * width)
    block = interpolated.block(cells)
    past, projected = (
        np.concatenate([values.copy() for _, values in parts]).T
        for parts in (block.past(), block.projected())
    )
    centre, images = past.mean(axis=0), (-1, past.shape[1], cells.size // width, width)
    past, projected = (
        np.ascontiguousarray(np.nan_to_num(values - centre)).reshape(images)
        for values in (past, projected)
    )
    values, valid, gaps = interpolated.cycle.clean(gather(obs, cells))
    known = np.broadcast_to(valid, values.shape) if gaps is None else valid & ~gaps
    mean, shape = values.mean(axis=0), (len(values), -1, width)
    anomalies, covered = (values - mean).reshape(shape), np.asarray(block.covered.any(axis=1))
    return _Strip(past, projected, anomalies, mean, known.reshape(shape), covered)


def _first_held_out(cycle: Cycle) -> int:
    steps = len(cycle.steps)
    return steps - max(cycle.size, round(HELD_OUT * steps))


def _training_strips(interpolated: InterpolatedMembers, obs: StagedField, job: Job) -> list[_Strip]:
    rows, width = obs.grid.shape
    row_values = len(interpolated.members) * len(interpolated.cycle.steps) * width
    affordable = max(2 * HALO + 1, TRAINING_VALUES // row_values)
    height = rows if affordable >= rows else min(PATCH, affordable)
    count = max(1, min(affordable, rows) // height)
    starts = ((np.arange(count) + 0.5) * rows / count - height / 2).astype(int)
    job.require(4 * row_values * height * (count + 4), "the training set of cnn")
    return [_strip(interpolated, obs, slice(start, start + height)) for start in starts]


@dataclass(frozen=True)
class ConvolutionalNetwork(Method[None, NDArray[np.bool_]]):
    """`seed` decides the first weights and the order of the patches."""

    seed: int = 0
    least_years = 3
    needs_every_member = False
    can_leave_range = True
    prepare = staticmethod(Pointwise.prepare)

    def fit(self, training: Training, summaries: Iterable[None], job: Job) -> Parameters:
        obs, past, cycle = training.obs, training.members, training.cycle
        if not obs.grid.has_rows:
            raise InputError(f"cnn needs rows and columns, and the observations are on {obs.grid}")
        torch = _torch()
        members = [StagedMember(one, one.during(one.timeline[:1]), one) for one in past]
        interpolators = training.interpolators(valid_cells(past, cycle, job))
        strips = _training_strips(InterpolatedMembers(members, interpolators, cycle), obs, job)
        squares = sum(float(np.square(strip.obs).sum()) for strip in strips)
        count = sum(int(strip.known.sum()) for strip in strips)
        scale = math.sqrt(squares / max(1, count)) or 1.0
        rng, layers = np.random.default_rng(self.seed), []
        for before, after in zip((len(past), *FILTERS), FILTERS, strict=False):
            weight = rng.standard_normal((after, before, 3, 3), np.float32) / math.sqrt(9 * before)
            layers.append(torch.tensor(weight, requires_grad=True))
            layers.append(torch.zeros(after, requires_grad=True))
        best = _train(layers, strips, scale, _first_held_out(cycle), rng)
        return {"cnn_scale": scale} | {f"cnn_layer_{k}": layer for k, layer in enumerate(best)}

    def predictor(
        self, inputs: ProjectionInputs, prepared: Iterable[NDArray[np.bool_]], job: Job
    ) -> _NetworkPredictor:
        training, parameters = inputs.training, inputs.parameters
        interpolators = training.interpolators(prepared)
        members = InterpolatedMembers(inputs.members, interpolators, training.cycle)
        layers = [parameters[f"cnn_layer_{k}"].astype(np.float32) for k in range(2 * len(FILTERS))]
        changes, scale = (
            inputs.member_changes(members),
            float(parameters["cnn_scale"]),
        )
        return _NetworkPredictor(members, training, changes, layers, scale)


def _train(
    layers: list[Any], strips: list[_Strip], scale: float, held: int, rng: np.random.Generator
) -> list[Values]:
    """Adam on random patches. Returns the weights that did best on the held-out steps."""
    torch = _torch()
    adam = torch.optim.Adam(layers, LEARNING_RATE)
    best, least, since = [], math.inf, 0
    for epoch in range(MOST_EPOCHS):
        for steps in np.array_split(rng.permutation(held), -(-held // BATCH)):
            strip = strips[rng.integers(len(strips))]
            top, left = (rng.integers(max(1, size - PATCH + 1)) for size in strip.obs.shape[1:])
            patch = (steps, ..., slice(top, top + PATCH), slice(left, left + PATCH))
            x, y, known = (torch.from_numpy(a[patch]) for a in (strip.past, strip.obs, strip.known))
            adam.zero_grad()
            ((_forward(layers, x / scale) - y / scale) * known).square().mean().backward()
            adam.step()
        some = slice(held, None, -(-sum(strip.obs[held:].size for strip in strips) // 200_000))
        error = 0.0
        for strip in strips:
            misfit = _predict(layers, strip.past[some] / scale) - strip.obs[some] / scale
            error += float(np.square(misfit).sum(where=strip.known[some]))
        since += 1
        if error < least:
            best, least, since = [layer.detach().numpy().copy() for layer in layers], error, 0
        progress("training", MOST_EPOCHS if since == PATIENCE else epoch + 1, MOST_EPOCHS)
        if since == PATIENCE:
            break
    return best


@dataclass(frozen=True, eq=False)
class _NetworkPredictor:
    interpolated: InterpolatedMembers
    training: Training
    changes: MemberChanges
    layers: list[Values]
    scale: float

    @property
    def cell_bytes(self) -> int:
        return self.interpolated.cell_bytes + 16 * self.interpolated.steps * len(
            self.interpolated.members
        )

    def __call__(self, cells: Cells) -> Forecast:
        (height, width), cycle = self.training.obs.grid.shape, self.training.cycle
        rows = slice(
            max(0, int(cells.min()) // width - HALO),
            min(height, int(cells.max()) // width + 1 + HALO),
        )
        strip, at = _strip(self.interpolated, self.training.obs, rows), cells - rows.start * width
        predict = partial(_predict, [_torch().tensor(layer) for layer in self.layers])
        held = _first_held_out(cycle)
        errors = np.zeros_like(strip.obs)
        errors[held:] = predict(strip.past[held:] / self.scale) * self.scale - strip.obs[held:]
        unused = ~strip.known
        unused[:held] = True
        sd = cycle.spread(errors.reshape(len(errors), -1), unused.reshape(len(errors), -1), lost=0)
        trust = (years := (len(errors) - held) / cycle.size) / (years + POOLED_YEARS)
        sd = np.sqrt(trust * sd**2 + (1 - trust) * np.square(sd).mean(axis=0))
        sd = sd.take(at, axis=1)[cycle.phases_of(self.interpolated.members[0].projected.timeline)]
        mean = (
            predict(strip.projected / self.scale).reshape(len(sd), -1) * self.scale + strip.obs_mean
        )
        mean = np.where(strip.covered, mean, np.nan).take(at, axis=1)
        forecast = Forecast(mean, sd, changes=lambda: self.changes)
        return forecast.within(self.training.distribution, strip.obs_mean[None, at])
