"""The NNGP from the members' weather to the observed weather, used where it proves its skill."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from climens.ensemble.methods.contract import Parameters, Training
from climens.ensemble.methods.default.blocks import Blocks, KnotPositions
from climens.ensemble.methods.default.smoothing import Smoothing
from climens.ensemble.methods.default.weather import WeatherDesign, design_of, inverse
from climens.ensemble.methods.gp.covariances import Network, Similarity, self_similarity, similarity
from climens.ensemble.methods.gp.products import Products, StepPairs, products, total
from climens.ensemble.methods.gp.regression import Problem, optimise, regress
from climens.kernels.seasonal import scale_by_phase
from climens.runtime.job import Job
from climens.training.cycle import Cycle
from climens.training.staged import StagedField, StagedMember, Values

LEAST_SKILL = 0.02
"""The share of held-out variance that the NNGP must explain in order to be used."""
_FOLDS = 4


def _training_block(
    series: Sequence[StagedField], design: WeatherDesign, index: int, cells: slice
) -> StepPairs:
    cleaned = design.blocks.cycle.clean(series[index].read(cells=cells))
    values = design.standardised(design.weather(cleaned))
    return StepPairs(values, values, int(cleaned.valid.sum()))


def summarise(past: Sequence[StagedField], cycle: Cycle, job: Job) -> Iterator[Products]:
    """The products of each series' standardised weather."""
    return products(past, partial(_training_block, past, design_of(cycle)), 0, job)


def learn(training: Training, summaries: Iterable[Products], depth: int, job: Job) -> Parameters:
    """Fit the NNGP, and measure its skill."""
    inner = similarity(total(summaries)).inner
    scatter = similarity(total(summarise([training.obs], training.cycle, job))).inner
    design = design_of(training.cycle)
    problem = Problem(Network(depth), self_similarity(inner), scatter, design.columns())

    @cache
    def skill_of(*values: float) -> float:
        return _held_out_skill(problem, dict(zip(names, values, strict=True)), design.blocks, job)

    names = (*Network.names, "noise_variance")
    found = optimise(problem, job, lambda rough: skill_of(*map(rough.get, names)) < LEAST_SKILL / 4)
    skill = skill_of(*map(found.get, names))
    found |= {"nngp_skill": skill, "nngp_used": int(skill > LEAST_SKILL)}
    return found | ({"training_products": inner} if found["nngp_used"] else {})


def _held_out_skill(problem: Problem, parameters: Parameters, blocks: Blocks, job: Job) -> float:
    """The share of the variance of whole blocks that is predicted from the other blocks.

    The likelihood cannot decide this. It also rewards members whose weather merely persists as
    the observed weather does, which predicts nothing outside the training period.
    """
    if blocks.knots.size < 2 or not np.trace(problem.scatter):
        return 0.0
    fold = blocks.block * min(_FOLDS, blocks.knots.size) // blocks.knots.size
    errors = job.map(partial(_fold_error, problem, parameters, fold), np.unique(fold))
    return float(1 - sum(errors) / np.trace(problem.scatter))


def _fold_error(problem: Problem, parameters: Parameters, fold: np.ndarray, which: int) -> float:
    held, rest = np.flatnonzero(fold == which), np.flatnonzero(fold != which)
    (inner, squares, _), scatter, part = problem.inputs, problem.scatter, problem.on(rest)
    cross = Similarity(inner[np.ix_(held, rest)], squares[held], squares[rest])
    weights = regress(problem.covariance, parameters, part.inputs, cross, part.design).weights
    explained = np.vdot(weights, 2 * scatter[np.ix_(held, rest)] - weights @ part.scatter)
    return float(scatter.diagonal()[held].sum() - explained)


def _cross_block(
    members: Sequence[StagedMember],
    design: WeatherDesign,
    smoothings: Sequence[Smoothing],
    positions: KnotPositions,
    index: int,
    cells: slice,
) -> StepPairs:
    """Ahead, a member's weather is its departure from its own smoothed change."""
    (past, projected, whole), smoothing = members[index], smoothings[index]
    phases, times = smoothing.cycle.size, positions.knots.size
    cleaned = smoothing.cycle.clean(past.read(cells=cells))
    weather = design.weather(cleaned)
    rows = smoothing.rows(whole.during(smoothing.steps).read(cells=cells))
    climatology, change = rows[:phases], rows[phases : (1 + times) * phases]
    ahead = projected.read(cells=cells)
    missing = (np.isnan(ahead) & cleaned.valid).sum(axis=1)
    ahead -= positions.extrapolate(climatology + change.reshape(times, phases, -1))
    scale_by_phase(ahead, positions.phase, inverse(weather.scale()))
    ahead[np.isnan(ahead)] = 0
    return StepPairs(ahead, design.standardised(weather), int(cleaned.valid.sum()), missing)


def cross_products(
    members: Sequence[StagedMember],
    smoothings: Sequence[Smoothing],
    positions: KnotPositions,
    job: Job,
) -> Iterator[Products]:
    """The products of each member's weather ahead with its weather in training."""
    cycle = smoothings[0].cycle
    read = partial(_cross_block, members, design_of(cycle), smoothings, positions)
    return products([member.projected for member in members], read, len(cycle.steps), job)


class Predictable(NamedTuple):
    """The NNGP at work on the observed standardised weather."""

    weights: Values
    left_out: Values
    """Makes leave-one-out residuals, over their predicted standard deviation."""
    variance: Values
    """(steps, 1)"""
    skill: float


def predictable(cross: Products, parameters: Parameters, cycle: Cycle, depth: int) -> Predictable:
    """The NNGP for the steps on the left of `cross`."""
    past, columns = (self_similarity(parameters["training_products"]), design_of(cycle).columns())
    weights, variance, precision = regress(
        Network(depth), parameters, past, similarity(cross), columns
    )
    left_out = precision / np.sqrt(np.maximum(precision.diagonal(), 1e-30))[:, None]
    return Predictable(
        weights.astype(np.float32),
        left_out.astype(np.float32),
        variance.astype(np.float32)[:, None],
        float(parameters["nngp_skill"]),
    )
