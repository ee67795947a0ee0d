"""`downscale --step day`: from the inputs to a file for each member."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from climens.daily.adjustment import Calibration, Observations
from climens.daily.daily_file import member_attributes, write_daily
from climens.daily.inputs import DailySettings, by_model, choose_days, open_daily
from climens.fields.field import Field
from climens.fields.inputs import Inputs, PathLike, resolve
from climens.outputs.batch import write_each
from climens.outputs.destination import Destination, plan_output
from climens.outputs.directories import among_outputs, is_directory, member_files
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
        fields, members, inside = open_daily(inputs["models"], inputs["obs"], settings)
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
        write = partial(_write_model, Observations(fields, inside), destinations, settings, job)
        write_each({runs[0][0].name: partial(write, runs) for runs in by_model(members)})
    return paths if to_directory else paths[0]


def _write_model(
    obs: Observations,
    destinations: dict[str, Destination],
    settings: DailySettings,
    job: Job,
    members: Sequence[Sequence[Field]],
) -> None:
    if all(destinations[fields[0].name].is_current for fields in members):
        return
    training, runs = choose_days(obs.fields[0], members, settings)
    variables = ", ".join(field.variable.name for field in obs.fields)
    with job.scope():
        calibration = Calibration(obs, training, runs, settings, job)
        for run in runs:
            if (destination := destinations[run.name]).is_current:
                continue
            title = f"Daily {variables} of {run.name}, downscaled by {settings.method}"
            with job.scope():
                adjusted = calibration.adjust(run)
                with destination.create("daily", title) as out:
                    out.set_attributes(
                        method=settings.method,
                        training_period=f"{training.timeline.label(0)[:7]}:{training.timeline.label(-1)[:7]}",
                        members=" ".join(one.name for one in runs),
                        **member_attributes(run),
                    )
                    write_daily(out, obs.fields, run, adjusted, job)
