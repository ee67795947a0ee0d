"""Which members each fold of the perfect-model experiment may use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Distribution
from climens.ensemble.methods.contract import Training
from climens.ensemble.methods.default.families import Declared
from climens.ensemble.methods.default.method import DefaultMethod
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice
from climens.training.cycle import Cycle
from climens.training.staged import StagedField


class Fold(NamedTuple):
    """One member is the truth, and those that are `kept` predict it."""

    truth: int
    kept: NDArray[np.bool_]


def check_leaving(leave_out: str, members: int | None) -> None:
    """Refuse values of `--leave-out` and `--members` that cannot be meant."""
    if leave_out not in ("model", "family"):
        raise UsageError(f"--leave-out is {leave_out!r}; expected model or family")
    if members is not None and members < 1:
        raise UsageError(f"--members is {members}; expected 1 or more")


def families_of(
    past: Sequence[StagedField],
    cycle: Cycle,
    distribution: Distribution,
    declared: Declared,
    job: Job,
) -> list[str]:
    """Each member's family, as a fit to all of them on the first one's grid would find it."""
    everywhere, free = np.ones(past[0].grid.size, bool), [None] * len(past)
    training = Training(past[0], everywhere, past, free, cycle, distribution)
    method = DefaultMethod(family=declared)
    family = method.compare(training, method.climates(training, job)).family.tolist()
    models: dict[str, dict[str, None]] = {}
    for label, member in zip(family, past, strict=True):
        models.setdefault(label, {})[member.model] = None
    if len(models) < 2:
        raise InputError(
            f"all the models are of one family ({listing(models[family[0]])}), so none is left "
            "without it. Add unrelated models, or state the families with --family"
        )
    related = "; ".join(", ".join(own) for own in models.values() if len(own) > 1)
    notice(f"{len(models)} families. Relatives that are left out together: {related or 'none'}")
    return list(family)


def folds_of(
    groups: Sequence[str], truths: Sequence[int], most: int | None, seed: int
) -> list[Fold]:
    """A fold for each truth, without its group. With `most`, that many others are drawn."""
    folds = []
    for truth in truths:
        others = np.flatnonzero(np.array(groups) != groups[truth])
        drawn = np.random.default_rng([seed, truth]).permutation(others)[:most]
        folds.append(Fold(truth, np.isin(np.arange(len(groups)), drawn)))
    if most is not None and (largest := max(fold.kept.sum() for fold in folds)) < most:
        raise InputError(f"--members is {most}, but at most {largest} are left beside a truth")
    return folds
