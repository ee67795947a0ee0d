"""`project`: from a fit and the members' files to a projection."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np

from climens.cf.cropping import crop
from climens.cf.grids import parse_region
from climens.cf.timeline import Timeline, parse_period
from climens.ensemble.draws import Draw, check_samples, check_seed
from climens.ensemble.fit_file import StoredFit, read_fit
from climens.ensemble.given_members import matching_members, wanted_steps
from climens.ensemble.member_range import check_member_range
from climens.ensemble.methods.contract import ProjectionInputs, Training
from climens.ensemble.projection_file import OutputCells, Projection, write_projection
from climens.fields.field import Field
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.fields.parts import Reading
from climens.fields.screening import screen_members
from climens.outputs.destination import Destination, plan_output
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice
from climens.runtime.options import Options
from climens.storage.sources import Source
from climens.training.cycle import Cycle, cycle_of
from climens.training.opening import known_steps, open_ensemble, scenario_of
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
    words = names(str(quantiles)) if isinstance(quantiles, str | float) else quantiles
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
    header, cells = fit.header, output_cells(fit, settings.region)
    var, select = settings.var or header.reading.var, settings.select or header.reading.select
    members = matching_members(fit, open_ensemble(models, Reading(var, select, settings.units)))
    method = header.method
    steps = wanted_steps(members, settings.period, method.needs_every_member)
    inputs = projection_inputs(fit, members, steps, job, has_samples=settings.samples > 0)
    cycle = inputs.training.cycle
    prepared = method.prepare(inputs.members, cycle, fit.parameters, job)
    predictor = method.predictor(inputs, prepared, job)
    if method.can_leave_range:
        units, wanted = header.variable.working, cells.cells[cells.wanted]
        check_member_range(header.method_name, units, predictor, inputs, wanted, job)
    scenarios = dict.fromkeys(filter(None, map(scenario_of, members)))
    draws = [Draw(settings.seed, index) for index in range(settings.samples)]
    projection = Projection(predictor, inputs, header.variable, cells, settings.quantiles, draws)
    title = f"Projection of {header.variable.name} by {header.method_name}"
    with destination.create("projection", title, {"history": fit.history}) as out:
        out.set_attributes(
            method=header.method_name,
            training_period=str(cycle.steps),
            members=" ".join(fit.member_names),
            scenario=" ".join(scenarios),
            references=method.references,
        )
        write_projection(out, projection, job)


def projection_inputs(
    fit: StoredFit, members: Sequence[Field], steps: Timeline, job: Job, has_samples: bool = False
) -> ProjectionInputs:
    """Stage what the fit's method needs in order to project `steps` from `matching_members`."""
    method, trained = fit.header.method, fit.obs.timeline
    cycle = cycle_of(trained)
    steps = _in_season(steps, cycle)
    pairs = list(zip(fit.members, members, strict=False))  # none if the method needs no members
    keys = [np.union1d(stored.timeline.keys, given.timeline.keys) for stored, given in pairs]
    if method.member_steps == "all" and method.needs_every_member:
        known = [known_steps(keys, trained, steps)] * len(keys)
    elif method.member_steps == "all" or has_samples:  # which carry the members' slow changes
        known = [known_steps([own], trained, steps) for own in keys]
    else:
        known = [trained.at(np.intersect1d(own, np.r_[trained.keys, steps.keys])) for own in keys]
    new = []
    for (_, given), own in zip(pairs, known, strict=True):
        is_needed = np.isin(
            given.timeline.keys, np.r_[steps.keys, np.setdiff1d(own.keys, trained.keys)]
        )
        is_needed[-1] |= not is_needed.any()
        new.append(given.during(given.timeline[is_needed]))
    obs, *fields = staged([fit.obs, *fit.members, *new], job)
    joined = []
    for old, later, own in zip(fields[: len(new)], fields[len(new) :], known, strict=True):
        past = old.during(trained)
        whole = past.extended(later).extended(old).during(own)
        joined.append(StagedMember(past, later.padded(steps), whole))
    if joined:
        screen_members(
            [member.whole for member in joined], fit.header.variable.working_units(), job
        )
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


def output_cells(fit: StoredFit, region: str | None) -> OutputCells:
    """The fit's cells, or those in a region."""
    if region is None:
        return OutputCells(fit.obs.grid, np.arange(fit.obs.grid.size), fit.observed)
    grid, cells, inside = crop(fit.obs.grid, parse_region(region))
    return OutputCells(grid, cells, fit.observed[cells] & inside)
