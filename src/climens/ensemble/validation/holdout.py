"""Skill on the last years of the training period, after training on the years before them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from climens.cf.timeline import YEAR, Timeline
from climens.ensemble.methods.contract import AnyMethod, Parameters, Stored, Training
from climens.ensemble.validation.trial import MemberWork, Scoring, score, trained
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.scores.conditions import Condition
from climens.scores.metrics import Sums, metric_values
from climens.scores.skill import skill_interval, skill_scores
from climens.training.cycle import Cycle
from climens.training.gaps import count_gaps
from climens.training.staged import StagedField, StagedMember

METRICS = ("mse", "crps", "coverage")
RIVALS = ("climatology", "ea")
STORED = {
    "holdout_scores": Stored("held-out MSE, CRPS and coverage of each of holdout_methods"),
    "holdout_skill": Stored("1 less the held-out CRPS over that of the climatology"),
    "holdout_skill_low": Stored("lower end of the 95% interval of holdout_skill"),
    "holdout_skill_high": Stored("upper end of the 95% interval of holdout_skill"),
    "holdout_verdict": Stored("how the method compares with the climatology on the held-out years"),
}
REQUIRABLE = (*METRICS, "skill")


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
        **_skill(sums, held, list(methods).index("climatology")),
    }


def _skill(sums: Sums, held: Timeline, rival: int) -> Parameters:
    """The first method's skill in CRPS over the rival, with its interval and a verdict."""
    crps = METRICS.index("crps")
    skill = skill_scores(metric_values(sums.sum(axis=1), METRICS), METRICS, rival)[0, crps]
    ends = skill_interval(sums[:, None], held.years, METRICS, rival)
    low, high = (float(end[0, 0, crps]) for end in ends)
    if np.isnan(low):
        return {"holdout_skill": float(skill), "holdout_verdict": "too few years to tell"}
    verdict = (
        "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    )
    return {
        "holdout_skill": float(skill),
        "holdout_skill_low": low,
        "holdout_skill_high": high,
        "holdout_verdict": f"{verdict} climatology",
    }


def unmet(conditions: Sequence[Condition], parameters: Parameters) -> tuple[str, ...]:
    """A sentence for each condition that the fitted method's held-out scores fail."""
    if not conditions:
        return ()
    values = [*parameters["holdout_scores"][0], parameters["holdout_skill"]]
    scores = dict(zip(REQUIRABLE, values, strict=True))
    return tuple(
        f"{one.text} is not met on {parameters['holdout_period']}: {one.metric} is "
        f"{scores[one.metric]:.6g}"
        for one in conditions
        if not one.holds(scores[one.metric])
    )
