"""The convolutional baseline: members are channels, and the observed field is the target."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.carried import Carried, carriers, valid_cells
from climens.ensemble.method import Forecast, Method, Parameters, Setup, Training, non_negative
from climens.ensemble.pointwise import members_valid
from climens.ensemble.series import Member, Series, Values, gather
from climens.runtime.errors import ClimensError, InputError
from climens.runtime.job import Job, spans
from climens.runtime.messages import progress

FILTERS = (128, 64, 32, 1)
HALO = len(FILTERS)  # rows that the 3 x 3 layers reach on each side
HELD_OUT = 0.2
POOLED_YEARS = 4  # a month has few held-out errors, so those of all months count as this many
BATCH, PATCH, LEARNING_RATE = 8, 32, 1e-3
MOST_EPOCHS, PATIENCE = 40, 5
TRAINING_VALUES = 30_000_000
"""A larger training set is thinned to evenly spaced strips of rows."""


def _torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise ClimensError(
            "--method cnn needs PyTorch: in the climens source folder, run pip install '.[cnn]'"
        ) from error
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
    present: Values
    obs: Values
    obs_mean: Values
    known: NDArray[np.bool_]
    covered: NDArray[np.bool_]


def _strip(carried: Carried, obs: Series, rows: slice) -> _Strip:
    width = obs.grid.row
    cells = np.arange(rows.start * width, rows.stop * width)
    ((_, stack),) = carried.stacks(cells, cells.size)
    centre = stack.past.mean(axis=1, keepdims=True)
    past, present = (
        np.nan_to_num(values - centre)
        .swapaxes(0, 1)
        .reshape(-1, len(centre), cells.size // width, width)
        for values in (stack.past, stack.present)
    )
    values, valid, gaps = carried.cycle.clean(gather(obs, cells))
    known = np.broadcast_to(valid, values.shape) if gaps is None else valid & ~gaps
    mean, shape = values.mean(axis=0), (len(values), -1, width)
    return _Strip(
        past,
        present,
        (values - mean).reshape(shape),
        mean,
        known.reshape(shape),
        np.asarray(stack.covered.any(axis=0)),
    )


def _first_held_out(setup: Setup) -> int:
    steps = len(setup.cycle.steps)
    return steps - max(setup.cycle.size, round(HELD_OUT * steps))


def _training_strips(carried: Carried, obs: Series, job: Job) -> list[_Strip]:
    rows, width = obs.grid.shape
    row_values = len(carried.members) * len(carried.cycle.steps) * width
    affordable = max(2 * HALO + 1, TRAINING_VALUES // row_values)
    height = rows if affordable >= rows else min(PATCH, affordable)
    count = max(1, min(affordable, rows) // height)
    starts = ((np.arange(count) + 0.5) * rows / count - height / 2).astype(int)
    job.require(4 * row_values * height * (count + 4), "the training set of cnn")
    return [_strip(carried, obs, slice(start, start + height)) for start in starts]


def _learn(
    _: object, past: Sequence[Series], training: Training, setup: Setup, job: Job
) -> Parameters:
    if not training.obs.grid.has_rows:
        raise InputError(
            f"cnn needs rows and columns, and the observations are on {training.obs.grid}"
        )
    torch = _torch()
    members = [Member(one, one.during(one.timeline[:1]), one) for one in past]
    ways = carriers(past, valid_cells(past, setup, job), training)
    strips = _training_strips(Carried(members, ways, setup.cycle), training.obs, job)
    scale = (
        math.sqrt(
            sum(float(np.square(s.obs).sum()) for s in strips)
            / max(1, sum(int(s.known.sum()) for s in strips))
        )
        or 1.0
    )
    rng = np.random.default_rng(setup.seed)
    layers = []
    for before, after in zip((len(past), *FILTERS), FILTERS, strict=False):
        weight = rng.standard_normal((after, before, 3, 3), np.float32) / math.sqrt(9 * before)
        layers += [torch.tensor(weight, requires_grad=True), torch.zeros(after, requires_grad=True)]
    best = _train(layers, strips, scale, _first_held_out(setup), rng)
    return {"cnn_scale": scale} | {f"cnn_layer_{k}": layer for k, layer in enumerate(best)}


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
        error = sum(
            float(
                np.square(_predict(layers, s.past[some] / scale) - s.obs[some] / scale).sum(
                    where=s.known[some]
                )
            )
            for s in strips
        )
        since += 1
        if error < least:
            best, least, since = [layer.detach().numpy().copy() for layer in layers], error, 0
        progress("training", MOST_EPOCHS if since == PATIENCE else epoch + 1, MOST_EPOCHS)
        if since == PATIENCE:
            break
    return best


@dataclass(frozen=True, eq=False)
class _Predictor:
    carried: Carried
    obs: Series
    setup: Setup
    layers: list[Values]
    scale: float

    @property
    def cell_bytes(self) -> int:
        return self.carried.cell_bytes + 16 * self.carried.steps * len(self.carried.members)

    def __call__(self, cells: Cells) -> Forecast:
        (height, width), cycle = self.obs.grid.shape, self.setup.cycle
        rows = slice(
            max(0, cells.min() // width - HALO), min(height, cells.max() // width + 1 + HALO)
        )
        strip, at = _strip(self.carried, self.obs, rows), cells - rows.start * width
        predict = partial(_predict, [_torch().tensor(layer) for layer in self.layers])
        held = _first_held_out(self.setup)
        errors = np.zeros_like(strip.obs)
        errors[held:] = predict(strip.past[held:] / self.scale) * self.scale - strip.obs[held:]
        unused = ~strip.known
        unused[:held] = True
        sd = cycle.spread(errors.reshape(len(errors), -1), unused.reshape(len(errors), -1), lost=0)
        trust = (years := (len(errors) - held) / cycle.size) / (years + POOLED_YEARS)
        sd = np.sqrt(trust * sd**2 + (1 - trust) * np.square(sd).mean(axis=0))
        sd = sd.take(at, axis=1)[cycle.phases_of(self.carried.members[0].present.timeline)]
        mean = (
            predict(strip.present / self.scale).reshape(len(sd), -1) * self.scale + strip.obs_mean
        )
        mean = np.where(strip.covered, mean, np.nan).take(at, axis=1)
        return Forecast(*non_negative(mean, sd)) if self.setup.is_rain else Forecast(mean, sd)


def _predictor(
    valid: Iterable[Any],
    members: Sequence[Member],
    training: Training,
    parameters: Parameters,
    setup: Setup,
    _: object,
) -> _Predictor:
    carried = Carried(members, carriers([m.past for m in members], valid, training), setup.cycle)
    layers = [parameters[f"cnn_layer_{k}"].astype(np.float32) for k in range(2 * len(FILTERS))]
    return _Predictor(carried, training.obs, setup, layers, float(parameters["cnn_scale"]))


CNN = Method(_predictor, learn=_learn, foresee=members_valid, least_years=3)
