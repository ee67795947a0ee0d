"""The folds of the perfect-model experiment: one member is the truth, and others predict it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import match
from climens.ensemble.methods.contract import AnyMethod, Training
from climens.ensemble.validation import trial
from climens.ensemble.validation.leaving_out import Fold
from climens.runtime.job import Job
from climens.scores.metrics import metric_values
from climens.scores.periods import period_sums
from climens.training.cycle import Cycle, cycle_of
from climens.training.gaps import valid_cells
from climens.training.staged import StagedMember

_WORKING_BYTES = 200_000_000
_CELL_BYTES = 2000  # for each member, where the default method compares the models


@dataclass(frozen=True, eq=False)
class _Folds:
    members: Sequence[StagedMember]
    work: Sequence[trial.MemberWork]
    trainable: Sequence[NDArray[np.bool_]]
    complete: Sequence[NDArray[np.bool_]]
    """Each member's cells that are valid in training and in testing."""
    cycle: Cycle
    scoring: trial.Scoring
    start: Callable[[], Job]


def memory_needs(
    members: int, cells: int, tested: int, methods: Sequence[AnyMethod], steps: int
) -> tuple[int, int]:
    """The bytes that all folds share, and the least in which one can run."""
    kinds = len({method.summarise for method in methods if method.fit_bytes(steps)})
    least = max(method.fit_bytes(steps) for method in methods)
    least += min(_WORKING_BYTES // 2, _CELL_BYTES * cells * members)
    return 8 * members * steps * (steps + tested) * kinds, least


def run_folds(
    members: Sequence[StagedMember],
    folds: Sequence[Fold],
    methods: Sequence[AnyMethod],
    cycle: Cycle,
    scoring: trial.Scoring,
    job: Job,
) -> NDArray[np.float64]:
    """Scores (folds, methods, periods, metrics). What needs no observations is done only once."""
    past, projected = [member.past for member in members], [member.projected for member in members]
    tested, cells = len(projected[0].timeline), max(member.past.grid.size for member in members)
    shared, least = memory_needs(len(members), cells, tested, methods, len(cycle.steps))
    job.keep(job.holding(shared, "every member's inner products"))
    summaries = {
        stage: list(stage(past, cycle, job))
        for stage in dict.fromkeys(m.summarise for m in methods)
    }
    prepared = {
        stage: list(stage(members, cycle, None, job))
        for stage in dict.fromkeys(m.prepare for m in methods)
    }
    trainable = list(valid_cells(past, cycle, job))
    testable = list(valid_cells(projected, cycle_of(projected[0].timeline), job))
    wanted = least + _WORKING_BYTES + 8 * len(methods) * tested * cells
    memory = max(least, min(wanted, max(job.memory // 3, min(job.memory, _WORKING_BYTES))))
    work = [trial.MemberWork(m, summaries[m.summarise], prepared[m.prepare]) for m in methods]
    complete = list(map(np.logical_and, trainable, testable, strict=True))
    task = partial(
        _fold, _Folds(members, work, trainable, complete, cycle, scoring, job.nested(memory // 2))
    )
    return np.array(list(job.map(task, folds, label="folds", task_bytes=memory)))


def _fold(folds: _Folds, fold: Fold) -> NDArray[np.float64]:
    index, kept = fold
    truth, cycle, scoring = folds.members[index], folds.cycle, folds.scoring
    members = list(compress(folds.members, kept))
    past, free = [member.past for member in members], [None] * len(members)
    training = Training(truth.past, folds.trainable[index], past, free, cycle, scoring.distribution)
    scored = folds.complete[index].copy()
    for member, valid in zip(folds.members, folds.complete, strict=True):
        if (cells := match(member.past.grid, truth.past.grid)) is not None:
            scored &= valid[cells]
    with folds.start() as job:
        work = [
            trial.MemberWork(method, compress(summaries, kept), compress(prepared or (), kept))
            for method, summaries, prepared in folds.work
        ]
        predictors = [trial.trained(one, training, members, job) for one in work]
        sums = trial.score(predictors, truth.projected, scored, scoring, job)
        values = metric_values(period_sums(sums, scoring.periods), scoring.metrics)
        if not scoring.samples:
            return values
        held = [
            trial.covers_annual_means(one, training, truth.projected, scored, scoring, job)
            for one in predictors
        ]
    shares = [[steps[period].mean() for period in scoring.periods.values()] for steps in held]
    return np.dstack([values, shares])
