"""`project`: from a fit and the members' files to a projection."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np

from climens.cf.grids import crop, parse_region
from climens.cf.steps import shared_steps
from climens.cf.timeline import Timeline, parse_period
from climens.ensemble.draws import Draw, check_samples, check_seed
from climens.ensemble.fit_file import StoredFit, read_fit
from climens.ensemble.methods.contract import ProjectionInputs, Training
from climens.ensemble.projection_file import OutputCells, Projection, write_projection
from climens.fields.field import Field
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.fields.parts import Reading
from climens.outputs.destination import Destination, plan_output
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice
from climens.runtime.options import Options
from climens.storage.sources import Source
from climens.training.cycle import Cycle, cycle_of
from climens.training.opening import known_steps, near, open_ensemble
from climens.training.staged import StagedMember, staged

MOST_QUANTILES = 99


@dataclass(frozen=True)
class ProjectSettings:
    """The choices that decide a projection. `project` describes them."""

    period: str | None = None
    samples: int = 0
    quantiles: Sequence[float] = ()
    region: str | None = None
    seed: int = 0
    var: str | None = None
    units: str | None = None
    select: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parse_period(self.period, "--period")
        check_samples(self.samples)
        check_seed(self.seed)


def probabilities(quantiles: Sequence[float] | str) -> tuple[float, ...]:
    """Read `--quantiles`, in rising order."""
    words = names(quantiles) if isinstance(quantiles, str) else quantiles
    with suppress(ValueError):
        found = tuple(sorted(set(map(float, words))))
        if len(found) <= MOST_QUANTILES and all(0 < p < 1 for p in found):
            return found
    raise UsageError(
        f"--quantiles is {listing(words)}; expected up to {MOST_QUANTILES} probabilities between "
        "0 and 1, such as 0.05,0.5,0.95"
    )


def project(
    fit: Input,
    models: Inputs,
    *,
    output: PathLike,
    period: str | None = None,
    samples: int = 0,
    quantiles: Sequence[float] | str = (),
    region: str | None = None,
    seed: int = 0,
    var: str | None = None,
    units: str | None = None,
    select: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> Path:
    """Write the predictive mean and standard deviation on the observations' grid, in their units.

    `models` must hold every member of the fit, in any order, over `period` (default: every step
    that all have). The value for a step does not depend on `period` or on `region`. `samples` adds
    that many realisations that are coherent in space and time. Returns the output's path.
    """
    settings = ProjectSettings(
        period, samples, probabilities(quantiles), region, seed, var, units, select or {}
    )
    with Job(options, output) as job:
        inputs = {"fit": [resolve_one(fit, job, "fit")], "models": resolve(models)}
        destination = plan_output(output, job, "project", inputs, asdict(settings))
        if not destination.is_current:
            make_projection(inputs["fit"][0], inputs["models"], settings, destination, job)
    return destination.path


def make_projection(
    path: Source,
    models: Sequence[Source],
    settings: ProjectSettings,
    destination: Destination,
    job: Job,
) -> None:
    """Project, and write the file."""
    fit = read_fit(path)
    header, cells = fit.header, _output_cells(fit, settings.region)
    var, select = settings.var or header.reading.var, settings.select or header.reading.select
    members = matching_members(fit, open_ensemble(models, Reading(var, select, settings.units)))
    inputs = projection_inputs(fit, members, wanted_steps(members, settings.period), job)
    cycle = inputs.training.cycle
    prepared = header.method.prepare(inputs.members, cycle, fit.parameters, job)
    predictor = header.method.predictor(inputs, prepared, job)
    draws = [Draw(settings.seed, index) for index in range(settings.samples)]
    projection = Projection(predictor, inputs, header.variable, cells, settings.quantiles, draws)
    title = f"Projection of {header.variable.name} by {header.method_name}"
    with destination.create("projection", title, {"history": fit.history}) as out:
        out.set_attributes(
            method=header.method_name,
            training_period=str(cycle.steps),
            members=" ".join(fit.member_names),
        )
        write_projection(out, projection, job)


def wanted_steps(members: Sequence[Field], period: str | None) -> Timeline:
    """The steps to project. A period that the members lack is refused."""
    timelines = {member.name: member.timeline for member in members}
    return shared_steps(timelines, parse_period(period, "--period"), "--period")


def projection_inputs(
    fit: StoredFit, members: Sequence[Field], steps: Timeline, job: Job
) -> ProjectionInputs:
    """Stage what the fit's method needs in order to project `steps` from `matching_members`."""
    cycle, trained = cycle_of(fit.obs.timeline), fit.obs.timeline
    known = steps = _in_season(steps, cycle)
    pairs = list(zip(fit.members, members, strict=False))  # none if the method needs no members
    if fit.header.method.member_steps == "all":
        keys = [np.union1d(stored.timeline.keys, given.timeline.keys) for stored, given in pairs]
        known = known_steps(keys, trained, steps)
    needed = np.union1d(steps.keys, np.setdiff1d(known.keys, trained.keys))
    new = [given.during(given.timeline[np.isin(given.timeline.keys, needed)]) for _, given in pairs]
    obs, *fields = staged([fit.obs, *fit.members, *new], job)
    joined = []
    for stored, given in zip(fields[: len(new)], fields[len(new) :], strict=True):
        past = stored.during(trained)
        whole = past.extended(given).extended(stored).during(known)
        joined.append(StagedMember(past, given.during(steps), whole))
    pasts, interpolation = [member.past for member in joined], fit.header.interpolation
    training = Training(obs, fit.observed, pasts, interpolation, cycle, fit.distribution)
    return ProjectionInputs(training, fit.parameters, joined, steps)


def _in_season(steps: Timeline, cycle: Cycle) -> Timeline:
    """A fit to summers alone, say, projects the summers."""
    held = cycle.holds(steps)
    if held.any() and not held.all():
        notice(f"left out {(~held).sum():,} steps from times of year that were not trained on")
        steps = steps[held]
    cycle.phases_of(steps)  # refuses if none is left
    return steps


def _output_cells(fit: StoredFit, region: str | None) -> OutputCells:
    if region is None:
        return OutputCells(fit.obs.grid, np.arange(fit.obs.grid.size), fit.observed)
    grid, cells, inside = crop(fit.obs.grid, parse_region(region))
    return OutputCells(grid, cells, fit.observed[cells] & inside)


def matching_members(fit: StoredFit, given: Sequence[Field]) -> list[Field]:
    """The fit's members from among the `given`, in its order, with its cells, units and step."""
    found = {member.name: member for member in given}
    if absent := [name for name in fit.member_names if name not in found]:
        raise InputError(
            f"the fit has members that are not among the files: {listing(absent, 50)}. "
            f"The files hold {listing(found)}. Add the missing files, or fit again without them"
        )
    members = [near(found.pop(name), fit.header.region) for name in fit.member_names]
    for k, stored in enumerate(fit.members):
        same = members[k].matched(stored.grid)
        if same is None:
            raise InputError(
                f"{members[k].variable} is on {members[k].grid}, but {stored.name} was fitted on "
                f"{stored.grid}. Pass files on the grid of the fit, or fit again"
            )
        members[k] = same
    if found:
        notice(f"left out the members that are not in the fit: {listing(found)}")
    units = fit.header.variable.working_units()
    return [one.in_units(units, "the fit").averaged_like(fit.obs.timeline) for one in members]
