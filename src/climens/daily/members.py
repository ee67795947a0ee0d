"""`downscale --step day`: from the inputs to a file for each member."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from climens.cf.timeline import Period
from climens.daily.calibration import Calibration, Reference
from climens.daily.constraint import open_constraints
from climens.daily.daily_file import member_attributes, write_daily
from climens.daily.inputs import DailySettings, by_model, open_daily
from climens.daily.periods import choose_days
from climens.fields.field import Field
from climens.fields.inputs import Inputs, PathLike, resolve
from climens.outputs.batch import write_each
from climens.outputs.destination import Destination, plan_output
from climens.outputs.directories import among_outputs, is_directory, member_files
from climens.outputs.orphans import warn_of_orphans
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing
from climens.runtime.options import Options


def downscale_members(
    models: Inputs,
    obs: Inputs,
    constrain: Inputs | None,
    output: PathLike,
    settings: DailySettings,
    options: Options,
) -> Path | list[Path]:
    """Write the file `output`, or one for each member in that directory."""
    with Job(options, among_outputs(output)) as job:
        inputs = {"models": resolve(models), "obs": resolve(obs)}
        inputs |= {"constrain": resolve(constrain)} if constrain else {}
        given = open_daily(inputs["models"], inputs["obs"], settings, "constrain" in inputs)
        members = given.members
        names = [member[0].name for member in members]
        to_directory = is_directory(output, len(members))
        if len(members) > 1 and not to_directory:
            raise UsageError(
                f"the files hold {len(members)} members ({listing(names)}), and each gets its own "
                f"output. Give a directory, as in -o {Path(output).stem}/"
            )
        paths = member_files(names, Path(output), job) if to_directory else [Path(output)]
        stated = {"step": "day"} | asdict(settings)
        destinations = {
            name: plan_output(path, job, "downscale", inputs, stated)
            for name, path in zip(names, paths, strict=True)
        }
        stale = [
            runs
            for runs in by_model(members)
            if not all(destinations[fields[0].name].is_current for fields in runs)
        ]
        fits = inputs.get("constrain", []) if stale else []
        constraints = open_constraints(fits, given.observed, given.ensembles, job) if fits else {}
        reference = Reference(given.observed, given.inside, constraints)
        write = partial(_write_model, reference, destinations, settings, job)
        write_each({runs[0][0].name: partial(write, runs) for runs in stale})
        warn_of_orphans(output, paths, inputs["models"], job)
    return paths if to_directory else paths[0]


def _write_model(
    reference: Reference,
    destinations: dict[str, Destination],
    settings: DailySettings,
    job: Job,
    members: Sequence[Sequence[Field]],
) -> None:
    """Calibrate the runs of one model together, and write those that are not current."""
    training, runs = choose_days(reference.fields[0], members, settings)
    variables = ", ".join(field.variable.name for field in reference.fields)
    with job.scope():
        calibration = Calibration(reference, training, runs, settings, job)
        attributes = {
            "method": settings.method,
            "training_period": str(Period(*training.timeline.months[[0, -1]].tolist())),
            "members": " ".join(run.name for run in runs),
            **calibration.strengths,
        }
        for run in runs:
            if (destination := destinations[run.name]).is_current:
                continue
            title = f"Daily {variables} of {run.name}, downscaled by {settings.method}"
            with job.scope():
                adjusted = calibration.adjust(run)
                with destination.create("daily", title) as out:
                    out.set_attributes(**attributes, **member_attributes(run))
                    write_daily(out, reference.fields, run, adjusted, job)
