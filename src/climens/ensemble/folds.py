"""The folds of the perfect-model experiment: one member is the truth, and its model is left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import match
from climens.ensemble.carried import valid_cells
from climens.ensemble.cycle import cycle_of
from climens.ensemble.gp import optimiser_bytes
from climens.ensemble.method import Method, Setup, Training, steps_of
from climens.ensemble.series import Member
from climens.ensemble.survey import survey
from climens.ensemble.trial import Prepared, covers_annual_means, score, trained
from climens.runtime.job import Job
from climens.scores.metrics import metric_values
from climens.scores.periods import Periods, period_sums

_WORKING_BYTES = 200_000_000
_CELL_BYTES = 2000  # for each member, where the default method solves its constraint


@dataclass(frozen=True, eq=False)
class Scoring:
    """What is measured in each fold."""

    metrics: tuple[str, ...]
    periods: Periods
    interval: float
    samples: int


@dataclass(frozen=True, eq=False)
class _Folds:
    members: Sequence[Member]
    prepared: Sequence[Prepared]
    trainable: Sequence[NDArray[np.bool_]]
    complete: Sequence[NDArray[np.bool_]]
    """Each member's cells that are valid in training and in testing."""
    setup: Setup
    scoring: Scoring
    start: Callable[[], Job]


def memory_needs(
    members: int, cells: int, tested: int, methods: Sequence[Method], setup: Setup
) -> tuple[int, int]:
    """The bytes that all folds share, and the least in which one can run."""
    steps = len(setup.cycle.steps)
    kinds = len({method.summarise for method in methods if method.has_products})
    least = optimiser_bytes(steps) * bool(kinds) + min(
        _WORKING_BYTES // 2, _CELL_BYTES * cells * members
    )
    return 8 * members * steps * (steps + tested) * kinds, least


def run_folds(
    members: Sequence[Member],
    truths: Sequence[int],
    methods: Sequence[Method],
    setup: Setup,
    scoring: Scoring,
    job: Job,
) -> NDArray[np.float64]:
    """Scores (folds, methods, periods, metrics). What needs no observations is done only once."""
    past, present = [member.past for member in members], [member.present for member in members]
    tested, cells = len(steps_of(members)), max(member.past.grid.size for member in members)
    shared, least = memory_needs(len(members), cells, tested, methods, setup)
    job.keep(job.holding(shared, "every member's inner products"))
    summaries = {
        stage: list(stage(past, setup, job))
        for stage in dict.fromkeys(m.summarise for m in methods)
    }
    outlooks = {
        stage: list(stage(members, None, setup, job))
        for stage in dict.fromkeys(m.foresee for m in methods)
    }
    trainable = list(valid_cells(past, setup, job))
    testable = [found.valid for found in survey(present, cycle_of(steps_of(members)), job)]
    wanted = least + _WORKING_BYTES + 8 * len(methods) * tested * cells
    memory = max(least, min(wanted, max(job.memory // 3, min(job.memory, _WORKING_BYTES))))
    folds = _Folds(
        members,
        [
            Prepared(method, summaries[method.summarise], outlooks[method.foresee])
            for method in methods
        ],
        trainable,
        list(map(np.logical_and, trainable, testable)),
        setup,
        scoring,
        job.nested(memory // 2),
    )
    return np.array(list(job.map(partial(_fold, folds), truths, label="folds", task_bytes=memory)))


def _fold(folds: _Folds, index: int) -> NDArray[np.float64]:
    truth, setup, scoring = folds.members[index], folds.setup, folds.scoring
    kept = [member.past.model != truth.past.model for member in folds.members]
    members = list(compress(folds.members, kept))
    training = Training(truth.past, folds.trainable[index], [None] * len(members))
    scored = folds.complete[index].copy()
    for member, valid in zip(folds.members, folds.complete, strict=True):
        if (cells := match(member.past.grid, truth.past.grid)) is not None:
            scored &= valid[cells]
    with folds.start() as job:
        predictors = [
            trained(
                Prepared(method, compress(summaries, kept), compress(outlooks or (), kept)),
                members,
                training,
                setup,
                job,
            )
            for method, summaries, outlooks in folds.prepared
        ]
        sums = score(
            predictors, truth.present, scored, scoring.metrics, scoring.interval, setup, job
        )
        values = metric_values(period_sums(sums, scoring.periods), scoring.metrics)
        if not scoring.samples:
            return values
        held = [
            covers_annual_means(
                one, training, truth.present, scored, scoring.samples, scoring.interval, setup, job
            )
            for one in predictors
        ]
    shares = [[steps[period].mean() for period in scoring.periods.values()] for steps in held]
    return np.dstack([values, shares])
