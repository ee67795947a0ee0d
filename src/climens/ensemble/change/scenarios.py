"""Each scenario's members beside the observations, or beside a fit, and its change's estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.steps import shared_steps
from climens.cf.timeline import MONTH, Timeline, parse_period
from climens.ensemble.change import warming
from climens.ensemble.change.estimate import ChangeEstimator, change_estimator
from climens.ensemble.change.level_means import plan_levels
from climens.ensemble.change.periods import plan_periods
from climens.ensemble.change.seasons import MONTH_NAMES, parse_seasons, seasons_of
from climens.ensemble.fit import FitSettings, fields_in, fit_header, observed_gaps
from climens.ensemble.fit_file import StoredFit, read_fit
from climens.ensemble.given_members import matching_members, wanted_steps
from climens.ensemble.methods import DEFAULT_METHOD
from climens.ensemble.methods.default import findings
from climens.ensemble.methods.default.families import check_declared
from climens.ensemble.methods.default.method import DefaultMethod
from climens.ensemble.methods.default.reduced import reduce_members
from climens.ensemble.project import projection_inputs
from climens.fields.field import Field
from climens.fields.members import open_scenarios
from climens.fields.parts import Reading
from climens.fields.runs import refuse_observed_member
from climens.fields.screening import screen_members
from climens.fields.yearly import question_yearly_steps
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.storage.sources import Source
from climens.training import opening


@dataclass(frozen=True)
class ChangeSettings:
    """The choices that decide a change, beyond those of its fit. `change` describes them."""

    baseline: str
    period: tuple[str, ...]
    warming: tuple[float, ...]
    season: tuple[str, ...]
    area_name: str | None
    interval: float
    absolute: bool


class Scenario(NamedTuple):
    """One scenario's runs, and the fit that they go with."""

    name: str
    fit: StoredFit
    members: Sequence[Field]
    """In the fit's order, with its cells, units and step."""
    whole: Sequence[Field]
    """The same runs, as their files have them."""
    domain: Sequence[Field] = ()
    """As `Training.domain`."""


def default_method(fit: StoredFit) -> DefaultMethod:
    """The fit's method. Only the default knows how far a change can be trusted."""
    if not isinstance(fit.header.method, DefaultMethod):
        raise InputError(
            f"the fit is of {fit.header.method_name}, which gives no range for a change; expected "
            f"a fit of {DEFAULT_METHOD}. Fit again without --method"
        )
    return fit.header.method


def fitted_scenarios(models: Sequence[Source], path: Source, given: FitSettings) -> list[Scenario]:
    """The scenarios in the files, each of which must hold all the members of a fit."""
    fit = read_fit(path)
    default_method(fit)
    stored = fit.header.reading
    reading = Reading(given.var or stored.var, given.select or stored.select, given.units)
    found = []
    for name, members in open_scenarios(models, reading).items():
        try:
            matching = matching_members(fit, members)
        except InputError as error:
            raise InputError(f"{name}: {error}" if name else str(error)) from error
        by_name = {member.name: member for member in members}
        found.append(Scenario(name, fit, matching, [by_name[one] for one in fit.member_names]))
    return found


def observed_scenarios(
    models: Sequence[Source], obs: Sequence[Source], settings: FitSettings
) -> list[Scenario]:
    """The scenarios in the files. Each has its own members, and all are trained on the same steps.

    Their fits are never stored, and have no parameters yet.
    """
    scenarios = open_scenarios(models, Reading(settings.var, settings.select, settings.units))
    members = [member for own in scenarios.values() for member in opening.checked_ensemble(own)]
    obs_reading = Reading(settings.obs_var, settings.select, settings.obs_units)
    truth = opening.open_observations(obs, obs_reading, members)
    refuse_observed_member(truth, members)
    check_declared(settings.family, members)
    truth, *members = opening.in_common_units([truth, *members])
    scenario_names = [name for name, own in scenarios.items() for _ in own]
    timelines = {truth.name: truth.timeline} | {
        f"{member.name} {name}" if len(scenarios) > 1 else member.name: member.timeline
        for member, name in zip(members, scenario_names, strict=True)
    }
    steps = shared_steps(timelines, parse_period(settings.train, "--train"), "--train")
    opening.training_cycle(steps, {settings.method: DefaultMethod.least_years})
    found = []
    for name in scenarios:
        own = [member for member, one in zip(members, scenario_names, strict=True) if one == name]
        fields = fields_in(settings.box, truth, own)
        past = [member.during(steps) for member in fields.members]
        header, names = fit_header(fields, settings), tuple(one.name for one in own)
        fit = StoredFit(header, fields.obs.during(steps), fields.inside, names, past, {}, "")
        found.append(Scenario(name, fit, fields.members, own, fields.domain))
    return found


def period_label(steps: Timeline) -> str:
    """As the table and the file name a period: `2041:2060`, with months unless years are whole."""
    phases = np.unique(steps.phases)
    is_whole = steps.phases[0] == phases[0] and steps.phases[-1] == phases[-1]
    first, last = (f"{steps.years[k]:04}" if is_whole else steps.label(k) for k in (0, -1))
    return first if first == last else f"{first}:{last}"


def steps_of(text: str, option: str, scenario: Scenario) -> Timeline:
    """The steps of a period, which the fit's own data or else the members' files must hold."""
    period, stored = parse_period(text, option), scenario.fit.members
    held = {member.name: member.timeline for member in stored}
    first, last = (min(line.months[k] for line in held.values()) for k in (0, -1))
    half = scenario.fit.obs.timeline.span // (2 * MONTH)  # a step is known by its middle month
    if (period.first or -np.inf) >= first - half and (period.last or np.inf) <= last + half:
        return shared_steps(held, period, option)
    if option == "--period":
        return wanted_steps(scenario.members, text, needs_every_member=False)
    return shared_steps({one.name: one.timeline for one in scenario.members}, period, option)


def _months_held(steps: Timeline) -> list[str]:
    """What the season `all` means, if that is not the whole year."""
    held = np.unique((steps.keys[:, None] // MONTH + np.arange(steps.span // MONTH)) % 12)
    if held.size == 12:
        return []
    names = ", ".join(MONTH_NAMES[month].title() for month in held)
    return [f"The data hold only {names}, so the season `all` is those months, and not the year."]


class ScenarioEstimator(NamedTuple):
    """A scenario's estimator, how many runs count in each period, and what was found of them."""

    estimator: ChangeEstimator
    counts: NDArray[np.int32]
    findings: list[str]


def scenario_estimator(
    scenario: Scenario,
    settings: ChangeSettings,
    periods: Sequence[Timeline],
    baseline: Timeline,
    global_tas: Mapping[str, Sequence[Field]],
    job: Job,
) -> ScenarioEstimator:
    """Read and reduce the scenario's members. They are kept until the job's scope ends."""
    fit, keys = scenario.fit, [steps.keys for steps in (baseline, *periods)]
    if settings.warming:
        series = warming.global_series(scenario.whole, scenario.name, global_tas)
        warmings = [warming.global_warming(one, job) if one else {} for one in series]
        levels = warming.level_years(settings.warming, warmings, fit.member_names, scenario.name)
        earliest = min((year for one in levels for year in one.starts if year), default=np.inf)
        keys += [one.timeline.keys[one.timeline.years >= earliest][:1] for one in scenario.members]
    wanted = baseline.at(np.unique(np.concatenate(keys)))
    inputs = projection_inputs(fit, scenario.members, wanted, job)
    training = replace(inputs.training, domain=scenario.domain)
    if not fit.parameters:  # the observations have not been looked at yet
        question_yearly_steps([fit.obs, *scenario.members], job)
        observed_gaps(training.obs, training.cycle, job)
        screen_members(training.members, fit.header.variable.working_units(), job, training.obs)
    whole, cycle = [member.whole for member in inputs.members], training.cycle
    seasons = seasons_of(parse_seasons(settings.season), cycle)
    timelines = [member.timeline for member in whole]
    comparison = default_method(fit).comparison(fit.parameters, training, job)
    if settings.warming:
        # At a given warming it no longer matters how fast a model warms.
        comparison = replace(comparison, reliability=0.0)
        plan, counts = plan_levels(levels, whole, baseline, cycle)
        ever = np.array([how.reaches[: len(levels)][counts > 0].any() for how in plan.reductions])
        told = findings.families(comparison.parameters(ever | ~ever.any()), fit.member_names)
        told.append(warming.convention(warmings, baseline))
    else:
        plan = plan_periods(periods, baseline, timelines, cycle)
        counts = np.sum([how.reaches[: len(periods)] for how in plan.reductions], 0, np.int32)
        told = findings.models(comparison.parameters(), fit.member_names)
    told += _months_held(cycle.steps)
    for steps in periods:
        if np.isin(np.r_[steps.keys, baseline.keys], cycle.steps.keys).all():
            told.append(
                f"{period_label(steps)} and the baseline lie within the training period, so that "
                "change is the observed one, and has no range."
            )
    reaches = np.array([how.reaches for how in plan.reductions]).T
    findings.warn_of_few(min(np.unique(comparison.family[used]).size for used in reaches))
    reduced = reduce_members(whole, plan.reductions, job)
    estimator = change_estimator(training, comparison, plan, reduced, timelines, seasons)
    return ScenarioEstimator(estimator, counts, told)
