"""Training methods, projecting and scoring, without files: for hold-outs and perfect models."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Distribution
from climens.cf.geometry import area_weights
from climens.ensemble.draws import Draw
from climens.ensemble.methods.contract import AnyMethod, Predictor, ProjectionInputs, Training
from climens.ensemble.samples import samples
from climens.fields.staging import BlockArray, MemoryArray, ScratchArray, blank_array, gather
from climens.runtime.job import Job, spans
from climens.scores.metrics import Sums
from climens.scores.periods import Periods
from climens.scores.scorer import Prediction, Scorer, data_range, extremes, make_scorer
from climens.training.staged import StagedField, StagedMember, bands


class Scoring(NamedTuple):
    """What is measured, and of which distribution."""

    metrics: tuple[str, ...]
    distribution: Distribution
    interval: float
    periods: Periods
    samples: int = 0
    seed: int = 0


class MemberWork(NamedTuple):
    """A method, and what its `summarise` and `prepare` made of each member."""

    method: AnyMethod
    summaries: Iterable[Any]
    prepared: Iterable[Any] | None = None
    """None leaves that until the method is fitted, when less may be needed."""


def trained(
    work: MemberWork, training: Training, members: Sequence[StagedMember], job: Job
) -> Predictor:
    """Fit, and make ready to project."""
    method, summaries, prepared = work
    parameters = method.fit(training, summaries, job)
    if prepared is None:
        prepared = method.prepare(members, training.cycle, parameters, job)
    inputs = ProjectionInputs(training, parameters, members, members[0].projected.timeline)
    return method.predictor(inputs, prepared, job)


def _predict(
    predictor: Predictor,
    scored: NDArray[np.bool_],
    arrays: Sequence[MemoryArray | ScratchArray],
    band: slice,
) -> None:
    forecast = predictor(np.arange(band.start, band.stop))
    forecast.mean[:, ~scored[band]] = np.nan
    for array, values in zip(arrays, forecast[:2], strict=True):
        array.write(slice(None), band, values)


def _extremes(truth: StagedField, steps: slice) -> NDArray[np.float32]:
    return extremes(truth.read(steps))


def _score(
    scorer: Scorer,
    truth: StagedField,
    pairs: Sequence[Sequence[BlockArray]],
    distribution: Distribution,
    steps: slice,
) -> Sums:
    predictions = [Prediction(mean.read(steps), sd.read(steps), distribution) for mean, sd in pairs]
    return scorer.sums(truth.read(steps), predictions)


def score(
    predictors: Iterable[Predictor],
    truth: StagedField,
    scored: NDArray[np.bool_],
    scoring: Scoring,
    job: Job,
) -> Sums:
    """Sums (predictors, steps, columns) over the `scored` cells that all predict."""
    metrics, distribution, interval = scoring[:3]
    with job.scope():
        pairs = []
        for predictor in predictors:
            pairs.append([job.keep(blank_array(truth.shape, job)) for _ in ("mean", "sd")])
            task = partial(_predict, predictor, scored, pairs[-1])
            cells = bands(truth.grid.size, predictor.cell_bytes, job)
            list(job.map(task, cells, label="projecting"))
        step_bytes = 8 * (len(pairs) + 1) * truth.grid.size
        blocks = spans(truth.shape[0], job.block_bytes // step_bytes)
        ends = list(job.map(partial(_extremes, truth), blocks)) if "ssim" in metrics else []
        scorer = make_scorer(truth.grid, metrics, interval, data_range(np.array(ends, np.float32)))
        task_of_steps = partial(_score, scorer, truth, pairs, distribution)
        sums = job.map(
            task_of_steps, blocks, label="scoring", task_bytes=max(step_bytes, job.block_bytes)
        )
        return np.concatenate(list(sums), axis=1)


def covers_annual_means(
    predictor: Predictor,
    training: Training,
    truth: StagedField,
    scored: NDArray[np.bool_],
    scoring: Scoring,
    job: Job,
) -> NDArray[np.bool_]:
    """For each step, whether the samples' central interval holds the domain's mean of its year."""
    count, interval = scoring.samples, scoring.interval
    area, totals = area_weights(truth.grid) * scored, np.zeros((count + 1, truth.shape[0]))
    draws = [Draw(scoring.seed, index) for index in range(count)]
    for band in bands(
        truth.grid.size, predictor.cell_bytes + 20 * truth.shape[0] + 600 * count, job
    ):
        cells = np.arange(band.start, band.stop)
        forecast, values = predictor(cells), gather(truth, cells)
        weights = (area[band] * ~np.isnan(values + forecast.mean).any(axis=0)).astype(np.float32)
        totals[-1] += np.nan_to_num(values) @ weights
        drawn = samples(forecast, draws, training, cells, truth.timeline)
        totals[:-1] += [np.nan_to_num(sample, copy=False) @ weights for sample in drawn]
    _, year = np.unique(truth.timeline.years, return_inverse=True)
    annual = totals @ (year[:, None] == np.arange(year.max() + 1))
    low, high = np.quantile(annual[:-1], [0.5 - interval / 2, 0.5 + interval / 2], axis=0)
    return np.asarray((low <= annual[-1]) & (annual[-1] <= high))[year]
