"""Skill on the last years of the training period, after training on the years before them."""

from collections.abc import Iterator, Sequence

import numpy as np

from climens.cf.timeline import YEAR, Timeline
from climens.ensemble.method import Parameters, Predictor, Setup, Training
from climens.ensemble.methods import METHODS
from climens.ensemble.series import Member, Series
from climens.ensemble.survey import survey
from climens.ensemble.trial import Prepared, score, trained
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.scores.metrics import metric_values

METRICS = ("mse", "crps", "coverage")
RIVALS = ("climatology", "ea")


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
    name: str, series: Sequence[Series], training: Training, setup: Setup, held: Timeline, job: Job
) -> Parameters:
    """The scores of a method and of its rivals, where `setup` has the earlier steps alone."""
    names, earlier = list(dict.fromkeys([name, *RIVALS])), setup.cycle.steps
    known = earlier.at(np.r_[earlier.keys, held.keys])
    members = [Member(one.during(earlier), one.during(held), one.during(known)) for one in series]
    obs = training.obs.during(earlier)
    (found,) = survey([obs], setup.cycle, job)
    shorter = training._replace(obs=obs, observed=training.observed & found.valid)

    def predictors() -> Iterator[Predictor]:
        for method in map(METHODS.__getitem__, names):
            summaries = method.summarise([member.past for member in members], setup, job)
            yield trained(Prepared(method, summaries, None), members, shorter, setup, job)

    sums = score(
        predictors(), training.obs.during(held), shorter.observed, METRICS, 0.95, setup, job
    )
    return {
        "holdout_period": str(held),
        "holdout_methods": np.array(names),
        "holdout_scores": metric_values(sums.sum(axis=1), METRICS),
    }
