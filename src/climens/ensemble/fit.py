"""`fit_nngp`: learn from the members and the observations, and store all that projecting needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from climens.cf.cropping import crop
from climens.cf.grids import Region, parse_region
from climens.cf.steps import shared_steps
from climens.cf.timeline import Timeline, parse_period
from climens.ensemble import fit_file
from climens.ensemble.draws import check_seed
from climens.ensemble.methods import DEFAULT_METHOD, method_named
from climens.ensemble.methods.contract import AnyMethod, Parameters, Stored, Training
from climens.ensemble.methods.default.families import Declared, check_declared
from climens.ensemble.validation import holdout as held_out
from climens.fields.field import Field
from climens.fields.identity import identify
from climens.fields.inputs import Inputs, PathLike, resolve
from climens.fields.parts import Reading
from climens.fields.screening import alarms, report, screen_members
from climens.fields.yearly import question_yearly_steps
from climens.outputs.destination import Destination, plan_output
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.messages import notice
from climens.runtime.options import Options
from climens.scores.bounds import distribution_of
from climens.scores.conditions import parse_conditions
from climens.storage.dataset import read_labels
from climens.storage.sources import Source
from climens.storage.stored import open_stored
from climens.training import opening
from climens.training.cycle import Cycle
from climens.training.gaps import GapCounts, count_gaps
from climens.training.staged import StagedField, staged
from climens.training.variable import observed_variable

_GAPS = {
    "masked_cells": Stored("observed cells that were masked for having too few values"),
    "filled_values": Stored("gaps in the observations that were filled"),
}


@dataclass(frozen=True)
class FitSettings:
    """The choices that decide a fit. `fit_nngp` describes them."""

    train: str | None = None
    method: str = DEFAULT_METHOD
    holdout: int = 0
    region: str | None = None
    depth: int = 10
    seed: int = 0
    var: str | None = None
    obs_var: str | None = None
    units: str | None = None
    obs_units: str | None = None
    select: Mapping[str, object] = field(default_factory=dict)
    family: Declared = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_seed(self.seed)
        method = self.method_named(self.method)
        if self.family and not hasattr(method, "family"):
            raise UsageError(f"--method {self.method} knows no families. Leave out --family")

    def method_named(self, name: str) -> AnyMethod:
        """A method, with those of these settings that are its options."""
        return method_named(name, **asdict(self))

    @property
    def box(self) -> Region | None:
        """The region, parsed."""
        return None if self.region is None else parse_region(self.region)


class FitFields(NamedTuple):
    """The observations and the members in common units, and the observed cells to project."""

    obs: Field
    members: Sequence[Field]
    inside: NDArray[np.bool_]
    domain: Sequence[Field] = ()
    """The observations and the members before they were cropped to a region."""


@dataclass(frozen=True, eq=False)
class FitReport:
    """What was fitted. `parameters` are the fit file's variables of the same names."""

    path: Path
    method: str
    members: tuple[str, ...]
    parameters: Parameters
    unmet: tuple[str, ...] = ()
    """A sentence for each required condition that the held-out scores fail."""

    def values(self) -> dict[str, object]:
        """The method, the number of members, and the parameters that are single values."""
        single = {
            name: value
            for name, value in self.parameters.items()
            if np.ndim(value) == 0 and not name.startswith("holdout")
        }
        return {"method": self.method, "members": len(self.members), **single}

    def findings(self) -> list[str]:
        """What the fit found, as lines of plain words."""
        return method_named(self.method).findings(self.parameters, self.members)

    def holdout(self) -> dict[str, dict[str, float]]:
        """Held-out scores by method and metric; empty without `holdout`."""
        methods, scores = (self.parameters.get(f"holdout_{n}", ()) for n in ("methods", "scores"))
        rows = (dict(zip(held_out.METRICS, row.tolist(), strict=True)) for row in scores)
        return dict(zip(methods, rows, strict=True))


def fit_nngp(
    models: Inputs,
    obs: Inputs,
    *,
    output: PathLike,
    train: str | None = None,
    method: str = DEFAULT_METHOD,
    holdout: int = 0,
    require: str | Sequence[str] = (),
    region: str | None = None,
    family: Declared | None = None,
    depth: int = 10,
    seed: int = 0,
    var: str | None = None,
    obs_var: str | None = None,
    units: str | None = None,
    obs_units: str | None = None,
    select: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> FitReport:
    """Fit a method to an ensemble and observations, and write the fit to `output`.

    `models` and `obs` are paths, globs or xarray objects; members keep their own grids and
    calendars. `train` is a period such as `"1979:2020"`; the default is every step that all have.
    With `holdout`, the method is also scored on that many last years, after training on the rest.
    Conditions in `require` on those scores, such as `"skill>0"`, that fail are listed in `unmet`.
    `region` (`"W,E,S,N"`) crops the fit to a box; models are still compared on the whole domain.
    `family`, such as `{"Hadley": "UKESM1-0-LL,KACE-1-0-G"}`, states which models are relatives.
    `depth` is the NNGP's number of layers.

    An observed cell with values in under 80% of the training steps is missing in projections.
    """
    settings = FitSettings(
        train, method, holdout, region, depth, seed, var, obs_var, units, obs_units, select or {}
    )
    settings = replace(settings, family=family or {})
    conditions = parse_conditions(require, held_out.REQUIRABLE)
    if conditions and not holdout:
        raise UsageError("--require tests the scores of --holdout. Give that too, as --holdout 10")
    with Job(options, output) as job:
        inputs = {"models": resolve(models), "obs": resolve(obs)}
        destination = plan_output(output, job, "fit-nngp", inputs, asdict(settings))
        if not destination.is_current:
            fields = open_fields(inputs["models"], inputs["obs"], settings)
            make_fit(fields, settings, destination, job)
    with open_stored(destination.path, "fit") as dataset:
        members, parameters = read_labels(dataset["member_name"]), fit_file.read_parameters(dataset)
    unmet = held_out.unmet(conditions, parameters)
    return FitReport(destination.path, method, members, parameters, unmet)


def open_fields(
    models: Sequence[Source], obs: Sequence[Source], settings: FitSettings
) -> FitFields:
    """Open what is to be fitted."""
    reading = Reading(settings.var, settings.select, settings.units)
    obs_reading = Reading(settings.obs_var, settings.select, settings.obs_units)
    truth, members = opening.open_training(models, obs, reading, obs_reading)
    check_declared(settings.family, members)
    return fields_in(settings.box, truth, members)


def fields_in(region: Region | None, obs: Field, members: Sequence[Field]) -> FitFields:
    """Whole fields in common units, and their parts around a region."""
    obs, *members = domain = opening.in_common_units([obs, *members])
    if region is None:
        return FitFields(obs, members, np.ones(obs.grid.size, bool))
    grid, cells, inside = crop(obs.grid, region)
    near = [opening.near(member, region) for member in members]
    return FitFields(obs.on(grid, cells), near, inside, domain)


def make_fit(fields: FitFields, settings: FitSettings, destination: Destination, job: Job) -> None:
    """Fit, and write the file."""
    obs, members, inside, domain = fields
    timelines = {one.name: one.timeline for one in (obs, *members)}
    steps = shared_steps(timelines, parse_period(settings.train, "--train"), "--train")
    question_yearly_steps([obs, *members], job)
    header = fit_header(fields, settings)
    method, variable = header.method, header.variable
    cycle = opening.training_cycle(steps, {settings.method: method.least_years})
    if settings.holdout:
        earlier, later = held_out.split_holdout(steps, settings.holdout)
        rivals = {name: settings.method_named(name) for name in (settings.method, *held_out.RIVALS)}
        least_years = {name: rival.least_years for name, rival in rivals.items()}
        shorter = opening.training_cycle(
            earlier, least_years, "Hold out fewer years with --holdout"
        )
    needed = method.fit_bytes(len(steps))
    job.require(needed, f"a fit to {len(steps)} steps")
    title = f"Fit of {settings.method} for {variable.name}"
    with destination.create("fit", title) as out, job.scope():
        fit_file.write_names(out, members)
        kept = _kept(members, method, steps)
        stored, sketches = fit_file.write_data(out, obs.during(steps), kept, variable.working, job)
        if settings.holdout and not kept:  # the rivals need the members
            stored += [member.during(steps) for member in members]
        truth, *whole = staged(stored, job, needed)
        found = observed_gaps(truth, cycle, job)
        if kept:
            report(alarms(sketches[1:], variable.working_units(), sketches[0]))
        elif whole:
            screen_members(whole, variable.working_units(), job, truth)
        past, distribution = [one.during(steps) for one in whole], header.distribution
        observed = found.valid & inside
        training = Training(
            truth, observed, past, header.interpolation, cycle, distribution, domain
        )
        parameters = method.fit(training, method.summarise(past, cycle, job), job)
        method.review(parameters, [member.name for member in members])
        parameters |= {"masked_cells": found.dropped, "filled_values": found.filled}
        if settings.holdout:
            parameters |= held_out.holdout_scores(rivals, training, whole, shorter, later, job)
        fit_file.write_learned(
            out, header, observed, parameters, {**method.stored, **_GAPS, **held_out.STORED}
        )


def observed_gaps(obs: StagedField, cycle: Cycle, job: Job) -> GapCounts:
    """Count the gaps in the observations, and tell of any."""
    (found,) = count_gaps([obs], cycle, job)
    if found.dropped or found.filled:
        notice(
            f"the observations have gaps: {found.dropped:,} cells with values in under 80% of "
            f"the steps are masked, and {found.filled:,} gaps in the others are filled"
        )
    return found


def fit_header(fields: FitFields, settings: FitSettings) -> fit_file.FitHeader:
    """What a fit to these fields is made from."""
    obs, members = fields.obs, fields.members
    method = settings.method_named(settings.method)
    names = dict.fromkeys(part.variable.name for member in members for part in member.parts)
    return fit_file.FitHeader(
        settings.method,
        method,
        observed_variable(obs, opening.kind_of([obs, *members]), members),
        Reading(",".join(names), settings.select),
        settings.box,
        [
            opening.interpolation_of(member, obs) if method.interpolates else None
            for member in members
        ],
        [opening.scenario_of(member) for member in members],
        distribution_of(obs, members),
    )


def _kept(members: Sequence[Field], method: AnyMethod, steps: Timeline) -> list[Field]:
    """What the fit holds of the members."""
    if method.member_steps == "all":
        return [member.during(_history(member, steps)) for member in members]
    return [member.during(steps) for member in members if method.member_steps == "training"]


def _history(member: Field, steps: Timeline) -> Timeline:
    """The training steps and the rest of the historical run, which `project` may not be given."""
    part = member.stored.part[member.ranges[:, 0]]
    scenarios = [identify(one).scenario for one in member.parts]
    last = part[np.searchsorted(member.timeline.keys, steps.keys[-1])]
    historical = np.array([scenario == "" for scenario in scenarios])
    historical[last] |= scenarios[last] is None and last != part[-1]
    later = historical[part] & (member.timeline.keys > steps.keys[-1])
    return steps.at(np.r_[steps.keys, member.timeline.keys[later]])
