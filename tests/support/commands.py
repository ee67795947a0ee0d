"""Every command that reads fields, on one small synthetic ensemble, with its result as numbers."""

import io
import json
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from climens.cf.grids import Grid
from support.builders import LAT, LON, climate, cmip, contents, field, run, write

GRID = Grid("latlon", ("lat", "lon"), (LAT.size, LON.size), LAT, LON)
START = 1990
WORKING = {"tas": "degC", "pr": "mm/day"}


def truth(name, seed, steps=360):
    """Monthly values in working units; precipitation has zeros."""
    values = climate(steps, seed)
    return values if name == "tas" else np.maximum(values - 12, 0)


def observed(name):
    """Twenty years, with a masked cell and a cell with scattered gaps."""
    values = truth(name, 9, 240)
    values[:, 0, 0] = values[7::31, 2, 1] = np.nan
    return values


def clean(folder, values, name, about, start=START, file="clean.nc", **changes):
    """The plainest way to save a field."""
    keywords = {"name": name, "units": WORKING[name], "about": about} | changes
    return [write(folder / file, values, start, **keywords)]


@dataclass
class Job:
    """The inputs of a command. `regrid` and `indices` take the observations."""

    folder: Path
    models: list
    obs: list
    options: tuple = ()
    obs_options: tuple = ()
    start: int = START

    def years(self, first, last):
        return f"{self.start + first}:{self.start + last}"

    @property
    def out(self):
        return self.folder / "out.nc"

    @property
    def with_obs(self):
        obs = [word for path in self.obs for word in ("--obs", path)]
        return [*self.models, *obs, *self.options, *self.obs_options]


def job(folder, name="tas", save=clean, save_obs=None, **fields):
    """Three models and observations, written by `save(folder, values, name, about)`."""
    models = [
        path
        for seed, model in enumerate("ABC")
        for path in save(folder / model, truth(name, seed), name, cmip(model))
    ]
    return Job(
        folder, models, (save_obs or save)(folder / "obs", observed(name), name, None), **fields
    )


def regrid(job):
    run("regrid", *job.obs, "--grid", "7", "--region", "-18,18,-14,14", "-o", f"{job.folder}/new/")
    select = dict([job.options[1].split("=")]) if "--select" in job.options else {}
    units = job.options[1] if "--units" in job.options else None
    return field(*(job.folder / "new").iterdir(), select=select, units=units).monthly().read()


def indices(job):
    name = field(*job.obs[:1], units="1", select={"plev": 92500}).variable.name
    run("indices", *job.obs, "--box", "b=-15,15,-10,20", "--var", name, *job.options, "-o", job.out)
    return contents(job.out)["b"]


def evaluate(job):
    period = job.years(10, 19)
    return _scores("evaluate", *job.with_obs, "--period", period, "--metrics", "mse,bias")


def fit_and_project(job):
    run("fit-nngp", *job.with_obs, "--train", job.years(10, 19), "-o", fit := job.folder / "fit.nc")
    run(
        "project",
        fit,
        *job.models[::-1],
        *job.options,
        "--period",
        job.years(20, 29),
        "-o",
        job.out,
    )
    return _projected(job)


def downscale(job):
    periods = ("--train", job.years(10, 19), "--period", job.years(20, 29))
    run("downscale", *job.with_obs, *periods, "-o", job.out)
    return _projected(job)


def perfect_model(job):
    periods = ("--train", job.years(10, 19), "--test", job.years(20, 29))
    return _scores("perfect-model", *job.models, *job.options, *periods, "--methods", "delta,ea")


def _scores(*words):
    with redirect_stdout(io.StringIO()) as printed:
        run(*words, "--format", "json")
    records = [record for record in json.loads(printed.getvalue()) if record["period"] == "all"]
    records.sort(
        key=lambda record: (record.get("prediction") or record["method"], record["metric"])
    )
    return np.array([record["value"] for record in records], float)


def _projected(job):
    """The mean and the sd, in working units."""
    mean = field(job.out)
    sd = field(job.out, var=f"{mean.variable.name}_sd", units="1")
    assert set(mean.timeline.years) <= set(job.start + np.arange(20, 30))
    mean, sd = (one.matched(GRID) or one for one in (mean, sd))
    return np.stack([mean.read(), sd.read() * mean.units.scale])


PROJECTING = [fit_and_project, downscale]
WITH_OBS = [evaluate, *PROJECTING]
WITH_MODELS = [*WITH_OBS, perfect_model]
ALL = [regrid, indices, *WITH_MODELS]
