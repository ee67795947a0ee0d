"""`project`: from a fit and the members' files to a projection."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np

from climens.cf.grids import crop, parse_region
from climens.cf.steps import shared_steps
from climens.cf.timeline import Timeline, parse_period
from climens.ensemble.cycle import Cycle
from climens.ensemble.fit_file import Fit, read_fit
from climens.ensemble.method import Training
from climens.ensemble.methods import METHODS
from climens.ensemble.opening import known_steps, near, open_ensemble
from climens.ensemble.projection_file import Area, Projection, write_projection
from climens.ensemble.sampling import Draw, check_samples, check_seed
from climens.ensemble.series import Member, Series, staged
from climens.fields.field import Field
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.fields.parts import Reading
from climens.outputs.destination import Destination, plan_output
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice
from climens.runtime.options import Options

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
        if len(self.quantiles) > MOST_QUANTILES or not all(0 < p < 1 for p in self.quantiles):
            raise UsageError(
                f"--quantiles is {listing(self.quantiles)}; expected up to {MOST_QUANTILES} "
                "probabilities between 0 and 1, such as 0.05,0.5,0.95"
            )


def project(
    fit: Input,
    models: Inputs,
    *,
    output: PathLike,
    period: str | None = None,
    samples: int = 0,
    quantiles: Sequence[float] = (),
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
        period, samples, tuple(quantiles), region, seed, var, units, select or {}
    )
    with Job(options, output) as job:
        inputs = {"fit": [resolve_one(fit, job, "fit")], "models": resolve(models, job)}
        destination = plan_output(output, job, "project", inputs, asdict(settings))
        if not destination.is_current:
            make_projection(inputs["fit"][0], inputs["models"], settings, destination, job)
    return destination.path


def make_projection(
    path: Path,
    models: Sequence[Path],
    settings: ProjectSettings,
    destination: Destination,
    job: Job,
) -> None:
    """Project, and write the file."""
    fit = read_fit(path)
    header, setup = fit.header, fit.header.setup
    if header.method not in METHODS:
        raise InputError(
            f"{path} is a fit of {header.method!r}, which this climens lacks. Upgrade climens"
        )
    method, area = METHODS[header.method], _area(fit, settings.region)
    given = _open_members(fit, path, models, settings)
    steps = shared_steps(
        {one.name: one.timeline for one in given},
        parse_period(settings.period, "--period"),
        "--period",
    )
    known = steps = _in_season(steps, setup.cycle)
    if method.smooths:
        known = known_steps(
            [
                np.union1d(a.timeline.keys, b.timeline.keys)
                for a, b in zip(given, fit.members, strict=True)
            ],
            setup.cycle.steps,
            steps,
        )
    needed = np.union1d(steps.keys, np.setdiff1d(known.keys, setup.cycle.steps.keys))
    given = [one.during(one.timeline[np.isin(one.timeline.keys, needed)]) for one in given]
    obs, *series = staged([fit.obs, *fit.members, *given], job)
    pairs = zip(series[: len(given)], series[len(given) :], strict=True)
    members = [_member(stored, new, setup.cycle.steps, steps, known) for stored, new in pairs]
    training = Training(obs, fit.observed, header.interpolation)
    outlooks = method.foresee(members, fit.parameters, setup, job)
    predictor = method.predictor(outlooks, members, training, fit.parameters, setup, job)
    draws = [Draw(settings.seed, index) for index in range(settings.samples)]
    quantiles = sorted(set(settings.quantiles))
    with destination.create(
        "projection",
        f"Projection of {header.quantity.name} by {header.method}",
        {"history": fit.history},
    ) as out:
        out.set_attributes(
            method=header.method,
            training_period=str(setup.cycle.steps),
            members=" ".join(one.name for one in given),
        )
        write_projection(
            out,
            Projection(predictor, obs, setup, header.quantity, area, steps, quantiles, draws),
            job,
        )


def _in_season(steps: Timeline, cycle: Cycle) -> Timeline:
    """A fit to summers alone, say, projects the summers."""
    held = cycle.holds(steps)
    if held.any() and not held.all():
        notice(f"left out {(~held).sum():,} steps from times of year that were not trained on")
        steps = steps[held]
    cycle.phases_of(steps)  # refuses if none is left
    return steps


def _member(
    stored: Series, given: Series, trained: Timeline, steps: Timeline, known: Timeline
) -> Member:
    past = stored.during(trained)
    return Member(past, given.during(steps), past.extended(given).extended(stored).during(known))


def _area(fit: Fit, region: str | None) -> Area:
    if region is None:
        return Area(fit.obs.grid, np.arange(fit.obs.grid.size), fit.observed)
    grid, cells, inside = crop(fit.obs.grid, parse_region(region))
    return Area(grid, cells, fit.observed[cells] & inside)


def _open_members(
    fit: Fit, path: Path, models: Sequence[Path], settings: ProjectSettings
) -> list[Field]:
    """The fit's members from the files, with the fit's cells, units and step."""
    header = fit.header
    reading = Reading(
        settings.var or header.reading.var, settings.select or header.reading.select, settings.units
    )
    found = {member.name: member for member in open_ensemble(models, reading)}
    if absent := [member.name for member in fit.members if member.name not in found]:
        raise InputError(
            f"{path} was fitted to members that are not among the files: {listing(absent, 50)}. "
            f"The files hold {listing(found)}. Add the missing files, or fit again without them"
        )
    members = []
    for stored in fit.members:
        member = near(found.pop(stored.name), header.region)
        same = member.matched(stored.grid)
        if same is None:
            raise InputError(
                f"{member.variable} is on {member.grid}, but {stored.name} was fitted on "
                f"{stored.grid}. Pass files on the grid of the fit, or fit again"
            )
        members.append(
            same.in_units(header.quantity.working_units(), path).averaged_like(fit.obs.timeline)
        )
    if found:
        notice(f"left out the members that are not in the fit: {listing(found)}")
    return members
