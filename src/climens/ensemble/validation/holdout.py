"""Skill on the last years of the training period, after training on the years before them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from climens.cf.timeline import YEAR, Timeline
from climens.ensemble.methods.contract import AnyMethod, Parameters, Stored, Training
from climens.ensemble.validation.trial import MemberWork, Scoring, score, trained
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.scores.metrics import metric_values
from climens.training.cycle import Cycle
from climens.training.gaps import count_gaps
from climens.training.staged import StagedField, StagedMember

METRICS = ("mse", "crps", "coverage")
RIVALS = ("climatology", "ea")
STORED = {"holdout_scores": Stored("held-out MSE, CRPS and coverage of each of holdout_methods")}


def split_holdout(steps: Timeline, years: int) -> tuple[Timeline, Timeline]:
    """The steps before the last `years`, and those in them."""
    if years < 0:
        raise UsageError(f"--holdout is {years}; expected a number of years")
    held = steps.keys > int(steps.keys[-1]) - years * YEAR
    if held.all():
        raise InputError(
            f"--holdout {years} leaves nothing of {steps} to train on. Hold out fewer years"
        )
    return steps[~held], steps[held]


def holdout_scores(
    methods: Mapping[str, AnyMethod],
    training: Training,
    whole: Sequence[StagedField],
    cycle: Cycle,
    held: Timeline,
    job: Job,
) -> Parameters:
    """The methods' scores on the `held` steps, after training on those of `cycle`."""
    earlier = cycle.steps
    known = earlier.at(np.r_[earlier.keys, held.keys])
    members = [StagedMember(*map(one.during, (earlier, held, known))) for one in whole]
    obs, past = training.obs.during(earlier), [member.past for member in members]
    (found,) = count_gaps([obs], cycle, job)
    observed = training.observed & found.valid
    shorter = replace(training, obs=obs, observed=observed, members=past, cycle=cycle)
    predictors = (
        trained(MemberWork(method, method.summarise(past, cycle, job)), shorter, members, job)
        for method in methods.values()
    )
    truth = training.obs.during(held)
    sums = score(
        predictors, truth, observed, Scoring(METRICS, training.distribution, 0.95, {}), job
    )
    return {
        "holdout_period": str(held),
        "holdout_methods": np.array(list(methods)),
        "holdout_scores": metric_values(sums.sum(axis=1), METRICS),
    }
