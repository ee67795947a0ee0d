"""`fit_nngp`: learn from the members and the observations, and store all that projecting needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Region, crop, parse_region
from climens.cf.steps import shared_steps
from climens.cf.timeline import Timeline, parse_period
from climens.ensemble.fit_file import Header, read_parameters, write_data, write_learned
from climens.ensemble.gp import NOT_CONVERGED, optimiser_bytes
from climens.ensemble.holdout import METRICS, RIVALS, holdout_scores, split_holdout
from climens.ensemble.method import Parameters, Training
from climens.ensemble.methods import method_named
from climens.ensemble.opening import harmonised, near, open_ensemble, open_observations, setup_for
from climens.ensemble.quantity import quantity_of
from climens.ensemble.series import staged
from climens.ensemble.survey import survey
from climens.fields.field import Field
from climens.fields.identity import identify
from climens.fields.inputs import Inputs, PathLike, resolve
from climens.fields.parts import Reading
from climens.outputs.destination import Destination, plan_output
from climens.regridding.interpolator import make_interpolator
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import notice
from climens.runtime.options import Options
from climens.storage.files import read_labels
from climens.storage.stored import open_stored


@dataclass(frozen=True)
class FitSettings:
    """The choices that decide a fit. `fit_nngp` describes them."""

    train: str | None = None
    method: str = "nngp"
    holdout: int = 0
    region: str | None = None
    depth: int = 10
    seed: int = 0
    var: str | None = None
    obs_var: str | None = None
    units: str | None = None
    obs_units: str | None = None
    select: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FitReport:
    """What was fitted. `parameters` are the fit file's variables of the same names."""

    path: Path
    method: str
    members: tuple[str, ...]
    parameters: Parameters

    def values(self) -> dict[str, object]:
        """The method, the number of members, and the parameters that are single values."""
        single = {
            name: value
            for name, value in self.parameters.items()
            if np.ndim(value) == 0 and not name.startswith("holdout")
        }
        return {"method": self.method, "members": len(self.members), **single}

    def holdout(self) -> dict[str, dict[str, float]]:
        """Held-out scores by method and metric; empty without `holdout`."""
        methods, scores = (self.parameters.get(f"holdout_{n}", ()) for n in ("methods", "scores"))
        rows = (dict(zip(METRICS, row.tolist(), strict=True)) for row in scores)
        return dict(zip(methods, rows, strict=True))


def fit_nngp(
    models: Inputs,
    obs: Inputs,
    *,
    output: PathLike,
    train: str | None = None,
    method: str = "nngp",
    holdout: int = 0,
    region: str | None = None,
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
    `region` (`"W,E,S,N"`) limits the fit to a box. `depth` is the NNGP's number of layers.

    An observed cell with values in under 80% of the training steps is missing in projections.
    """
    settings = FitSettings(
        train, method, holdout, region, depth, seed, var, obs_var, units, obs_units, select or {}
    )
    with Job(options, output) as job:
        inputs = {"models": resolve(models, job), "obs": resolve(obs, job)}
        destination = plan_output(output, job, "fit-nngp", inputs, asdict(settings))
        if not destination.is_current:
            make_fit(inputs["models"], inputs["obs"], settings, destination, job)
    with open_stored(destination.path, "fit") as dataset:
        members = read_labels(dataset["member_name"])
        return FitReport(destination.path, dataset.method, members, read_parameters(dataset))


def make_fit(
    models: Sequence[Path],
    obs: Sequence[Path],
    settings: FitSettings,
    destination: Destination,
    job: Job,
    ahead: str | None = None,
) -> None:
    """Fit, and write the file. A period `ahead` that the members lack is refused first."""
    method, period = method_named(settings.method), parse_period(settings.train, "--train")
    region = None if settings.region is None else parse_region(settings.region)
    fields, inside = _open(models, obs, settings, region)
    steps = shared_steps({one.name: one.timeline for one in fields}, period, "--train")
    if ahead:
        timelines = {one.name: one.timeline for one in fields[1:]}
        shared_steps(timelines, parse_period(ahead, "--period"), "--period")
    setup = setup_for(steps, fields, [settings.method], settings.depth, settings.seed)
    if settings.holdout:
        earlier, later = split_holdout(steps, settings.holdout)
        names = [settings.method, *RIVALS]
        remedy = "Hold out fewer years with --holdout"
        shorter = setup_for(earlier, fields, names, settings.depth, settings.seed, remedy)
    kept = [one.during(_history(one, steps) if method.smooths else steps) for one in fields[1:]]
    needed = optimiser_bytes(len(steps)) if method.has_products else 0
    job.require(needed, f"a fit to {len(steps)} steps")
    quantity = quantity_of(fields[0], setup.is_rain)
    ways = [_interpolation(one, fields[0]) if method.interpolates else None for one in kept]
    variables = ",".join(dict.fromkeys(part.variable.name for one in kept for part in one.parts))
    header = Header(
        settings.method, setup, quantity, Reading(variables, settings.select), region, ways
    )
    with (
        destination.create("fit", f"Fit of {settings.method} for {quantity.name}") as out,
        job.scope(),
    ):
        stored = write_data(out, fields[0].during(steps), kept, quantity.working, job)
        truth, *members = staged(stored, job, needed)
        (found,) = survey([truth], setup.cycle, job)
        if found.dropped or found.filled:
            notice(
                f"the observations have gaps: {found.dropped:,} cells with values in under 80% of "
                f"the steps are masked, and {found.filled:,} gaps in the others are filled"
            )
        training = Training(truth, found.valid & inside, ways)
        past = [one.during(steps) for one in members]
        parameters = method.learn(method.summarise(past, setup, job), past, training, setup, job)
        parameters |= {"masked_cells": found.dropped, "filled_values": found.filled}
        if parameters.get("optimiser_outcome") == NOT_CONVERGED:
            notice("the optimiser did not converge; the best values that it found are used")
        if settings.holdout:
            parameters |= holdout_scores(settings.method, members, training, shorter, later, job)
        write_learned(out, header, training.observed, parameters)


def _open(
    models: Sequence[Path], obs: Sequence[Path], settings: FitSettings, region: Region | None
) -> tuple[list[Field], NDArray[np.bool_]]:
    """The observations and then the members, and which observed cells are in the region."""
    members = open_ensemble(models, Reading(settings.var, settings.select, settings.units))
    truth = open_observations(
        obs, Reading(settings.obs_var, settings.select, settings.obs_units), members
    )
    twice = {p.variable.path.resolve() for m in members for p in m.parts} & set(
        map(Path.resolve, obs)
    )
    if twice and len(members) > 1 and truth.variable.name == members[0].variable.name:
        raise InputError(
            f"{min(twice)} is both the observations and a member. Narrow the list of models"
        )
    inside = np.ones(truth.grid.size, bool)
    if region:
        grid, cells, inside = crop(truth.grid, region)
        truth = truth.on(grid, cells)
    return harmonised([truth, *(near(member, region) for member in members)]), inside


def _history(member: Field, steps: Timeline) -> Timeline:
    """The training steps and the rest of the historical run, which `project` may not be given."""
    part = member.samples.part[member.ranges[:, 0]]
    scenarios = [identify(one).scenario for one in member.parts]
    last = part[np.searchsorted(member.timeline.keys, steps.keys[-1])]
    historical = np.array([scenario == "" for scenario in scenarios])
    historical[last] |= scenarios[last] is None and last != part[-1]
    later = historical[part] & (member.timeline.keys > steps.keys[-1])
    return steps.at(np.r_[steps.keys, member.timeline.keys[later]])


def _interpolation(member: Field, obs: Field) -> str:
    """How a member reaches the observations' grid. One that is elsewhere on Earth is refused."""
    try:
        interpolator = make_interpolator(member.grid, np.ones(member.grid.size, bool), obs.grid)
    except InputError as error:
        raise InputError(f"{member.name}: {error}") from error
    if not interpolator.weights(np.arange(0, obs.grid.size, obs.grid.size // 5000 | 1)).links:
        raise InputError(
            f"{member.name} is on {member.grid}, which does not reach the observed {obs.grid}. "
            "Leave it out"
        )
    return interpolator.method
