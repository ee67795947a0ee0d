"""The default method's forecast: climatology, plus forced change, plus any predictable weather."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import cell_areas
from climens.cf.grids import Cells, Grid
from climens.cf.timeline import Timeline
from climens.ensemble.draws import Draw
from climens.ensemble.methods.contract import (
    Forecast,
    Method,
    Parameters,
    Predictor,
    ProjectionInputs,
    Stored,
    Training,
)
from climens.ensemble.methods.default import remainder
from climens.ensemble.methods.default.blocks import CLIMATOLOGY, KnotPositions, blocks_of
from climens.ensemble.methods.default.constraint import Change, Constraint, constrain
from climens.ensemble.methods.default.reduced import Reduced, ReducedEnsemble, reduce_members
from climens.ensemble.methods.default.weather import WeatherDesign, design_of, inverse
from climens.ensemble.methods.gp.covariances import Network
from climens.ensemble.methods.gp.products import Products
from climens.ensemble.methods.gp.regression import STORED, optimiser_bytes
from climens.kernels.seasonal import scale_by_phase
from climens.runtime.errors import InputError
from climens.runtime.job import Job, spans
from climens.scores.distributions import Distribution
from climens.training.cycle import Cycle
from climens.training.interpolation import sources_per_cell
from climens.training.staged import StagedField, StagedMember, Values, gather

DRIZZLE = 0.1  # mm day-1; keeps ratios finite in dry cells
SAMPLED_VALUES = 40_000
"""The constraint is solved on a sample of cells: this many, over the number of runs."""
_PIECES = 8  # in which the sample is read
_SOLVING_ROWS = 12  # temporary arrays, each as large as one row of the sample
_PART_VALUES = 600_000  # of the rows of all cases, so that a part stays in cache


@dataclass(frozen=True, eq=False)
class _DefaultPredictor:
    obs: StagedField
    steps: Timeline
    distribution: Distribution
    design: WeatherDesign
    rows: ReducedEnsemble
    constraint: Constraint
    positions: KnotPositions
    predictable: remainder.Predictable | None

    @property
    def cell_bytes(self) -> int:
        blocks = self.rows.blocks
        reduced = blocks.rows * blocks.cycle.size * (sources_per_cell(self.rows.interpolators) + 4)
        return int(4 * (2 * self.obs.shape[0] + 3 * len(self.steps) + reduced))

    def __call__(self, cells: Cells) -> Forecast:
        cycle = self.design.blocks.cycle
        values = gather(self.obs, cells)
        observed = np.nan_to_num(self.design.blocks.reduce(values))
        weather = self.design.weather(cycle.clean(values))
        # Student's t: the variance is estimated, so new years scatter more widely than it says.
        freedom = self.design.freedom[:, None]
        widening = (freedom / np.maximum(freedom - 2, freedom / 2)).astype(np.float32)
        knots = self.positions.knots
        level, forced, growth = np.empty((3, knots.size, *observed.shape[1:]), np.float32)
        for part, change, factor in self._changes(cells, observed):
            level[..., part], growth[..., part] = change.best, factor
            forced[..., part] = np.einsum("krpc,krpc->kpc", change.deviations, change.deviations)
        mean = self.positions.extrapolate(level + observed[CLIMATOLOGY])
        residuals, variance = weather.residuals, weather.variance
        if nngp := self.predictable:
            standardised = self.design.standardised(weather)
            predicted, residuals = nngp.weights @ standardised, nngp.left_out @ standardised
            scale_by_phase(predicted, self.positions.phase, weather.scale())
            scale_by_phase(residuals, cycle.phase, weather.scale())
            mean += predicted
            variance = np.square(cycle.spread(residuals, None, lost=0))
            sd = self.positions.interpolate(growth * variance * widening) * nngp.variance
            sd += self.positions.interpolate(forced)
        else:
            sd = self.positions.interpolate(
                self._weather_share() * growth * variance * widening + forced
            )
        np.sqrt(sd, out=sd)
        mean, sd = self.distribution.restricted(mean, sd)
        sampler = _Sampler(self, cells, observed, residuals, np.sqrt(variance * widening), growth)
        return Forecast(mean, sd, sampler)

    def _weather_share(self) -> Values:
        """The runs' errors already hold the weather of a block mean, which is not counted twice."""
        blocks, models = self.rows.blocks, self.constraint.models
        years, trained = blocks.years[self.positions.knots], blocks.years[blocks.side == 0].sum()
        share = 1 - 1 / years + (1 / years + 1 / trained) / models
        return share.astype(np.float32)[:, None, None]

    def _changes(
        self, cells: Cells, observed: Values
    ) -> Iterator[tuple[slice, Change, Values | float]]:
        """In parts: the change, and the factor by which the weather's variance grows with it."""
        blocks, constraint = self.rows.blocks, self.constraint
        most = max(
            32, _PART_VALUES // (blocks.rows * blocks.cycle.size * (constraint.model.size + 1))
        )
        for part, rows, covered in self.rows.parts(cells, observed, most):
            best, deviations = constraint.change(rows, self.positions.knots, covered)
            best[..., ~covered.any(axis=0)] = np.nan
            growth: Values | float = 1.0
            if self.predictable:  # members that share the observed weather share its change
                deviations *= np.float32(np.sqrt(1 - self.predictable.skill))
            if self.distribution.is_proportional:
                climatology = np.maximum(rows[CLIMATOLOGY], 0)
                wet = climatology[-1] + np.float32(1e-6)
                bounded = best * wet / (wet - np.minimum(best, 0))  # drying never passes zero
                growth = (wet + bounded + DRIZZLE) / (wet + DRIZZLE)
                # The NNGP's inputs are departures from the unbounded change, so it needs that.
                best = best if self.predictable else bounded
                shares = (constraint.share / constraint.models).astype(np.float32)
                modelled = np.tensordot(shares, climatology[:-1], 1)
                deviations *= np.sqrt(np.minimum(2, (wet + DRIZZLE) / (modelled + DRIZZLE)))
            yield part, Change(best, deviations), growth


@dataclass(frozen=True, eq=False)
class _Sampler:
    """Draws of the forced change from the runs' errors, plus whole fields of observed weather."""

    predictor: _DefaultPredictor
    cells: Cells
    observed: Values
    residuals: Values
    spread: Values
    growth: Values

    def __call__(self, draws: Sequence[Draw]) -> Iterator[Values]:
        predictor, cycle = self.predictor, self.predictor.design.blocks.cycle
        normals = np.stack([draw.normals(predictor.constraint.model.size + 1) for draw in draws])
        forced = np.empty((len(draws), *self.growth.shape), np.float32)
        for part, change, _ in predictor._changes(self.cells, self.observed):
            forced[..., part] = np.tensordot(normals, change.deviations, (1, 1))
        unit = self.spread * inverse(cycle.spread(self.residuals, None, lost=0))
        scale = np.sqrt(predictor.positions.interpolate(self.growth * np.square(unit)))
        if predictor.predictable:
            scale *= np.sqrt(predictor.predictable.variance)
        for draw, change in zip(draws, forced, strict=True):
            weather = draw.weather(self.residuals, cycle, predictor.steps) * scale
            yield weather + predictor.positions.interpolate(change)


def _sampled_cells(grid: Grid, usable: NDArray[np.bool_], count: int) -> Cells:
    """The same places, in whatever order the file stores them."""
    cells = np.flatnonzero(usable)
    if cells.size <= count:
        return cells
    if grid.labels:
        cells = cells[np.argsort(np.array(grid.labels)[cells])]
    elif grid.lat is not None:
        lat, lon = (np.floor(degrees * 1000 + 0.37) for degrees in grid.centres(cells))
        cells = cells[np.lexsort((lon % 360_000, lat))]
    return np.sort(np.random.default_rng(0).choice(cells, count, replace=False))


def _sample(
    rows: ReducedEnsemble, training: Training, design: WeatherDesign, job: Job
) -> tuple[Values, NDArray[np.float64]]:
    """The rows of all cases at a sample of the cells that members reach, and the cells' areas."""
    grid, cases = training.obs.grid, rows.share.size + 1
    area = cell_areas(grid)
    cells = _sampled_cells(grid, training.observed & (area > 0), SAMPLED_VALUES // rows.share.size)
    shape = (rows.blocks.rows, cases, design.blocks.cycle.size, cells.size)
    job.require(4 * math.prod(shape) * (1 + _SOLVING_ROWS / shape[0]), "the constraint")
    sample = np.empty(shape, np.float32)
    for piece in spans(cells.size, -(-cells.size // _PIECES)):
        observed = design.blocks.reduce(gather(training.obs, cells[piece]))
        ((_, sample[..., piece], covered),) = rows.parts(cells[piece], observed, cells.size)
        unreached = np.flatnonzero(~covered.any(axis=0) | np.isnan(observed[0, 0])) + piece.start
        sample[..., unreached] = area[cells[unreached]] = 0
    if not area[cells].any():
        raise InputError(f"the members have no values on or near the observed {grid}")
    return sample, area[cells]


Prepared = tuple[Reduced, Products | None]


@dataclass(frozen=True)
class DefaultMethod(Method[Products, Prepared]):
    """`depth` is the number of layers of the NNGP."""

    depth: int = 10
    stored: ClassVar = STORED | {
        "nngp_skill": Stored("share of held-out weather variance that the NNGP explains"),
        "nngp_used": Stored("1 if the projection includes the NNGP"),
    }
    member_steps = "all"
    summarise = staticmethod(remainder.summarise)

    def __post_init__(self) -> None:
        Network(self.depth)  # refuses a depth out of range

    def fit_bytes(self, steps: int) -> int:
        return optimiser_bytes(steps)

    def fit(self, training: Training, summaries: Iterable[Products], job: Job) -> Parameters:
        return remainder.learn(training, summaries, self.depth, job)

    @staticmethod
    def prepare(
        members: Sequence[StagedMember], cycle: Cycle, parameters: Parameters | None, job: Job
    ) -> Iterable[Prepared]:
        blocks = blocks_of(members[0].whole.timeline, cycle)
        reduced = reduce_members([member.whole for member in members], blocks, job)
        if parameters is None or parameters["nngp_used"]:
            return zip(reduced, remainder.cross_products(members, blocks, job), strict=True)
        return zip(reduced, repeat(None), strict=False)

    def predictor(
        self, inputs: ProjectionInputs, prepared: Iterable[Prepared], job: Job
    ) -> Predictor:
        training, parameters, steps = inputs.training, inputs.parameters, inputs.steps
        cycle, distribution = training.cycle, training.distribution
        reduced, cross = [], None
        for one, products in prepared:
            reduced.append(one)
            if products and parameters["nngp_used"]:
                cross = cross + products if cross else products
        nngp = remainder.predictable(cross, parameters, cycle, self.depth) if cross else None
        model = np.unique([one.model for one in training.members], return_inverse=True)[1]
        blocks, design = blocks_of(inputs.members[0].whole.timeline, cycle), design_of(cycle)
        interpolators = training.interpolators(one.valid for one in reduced)
        share = 1 / np.bincount(model)[model]
        rows = ReducedEnsemble([one.panel for one in reduced], interpolators, blocks, share)
        # Rain's change is largely noise, so "no change" gets a vote, unless that noise is observed.
        doubt = 1 - nngp.skill if nngp else 1
        shrink = 1 - doubt / (model.max() + 2) if distribution.is_proportional else 1
        constraint = constrain(*_sample(rows, training, design, job), model, blocks, shrink)
        return _DefaultPredictor(
            training.obs, steps, distribution, design, rows, constraint, blocks.place(steps), nngp
        )
