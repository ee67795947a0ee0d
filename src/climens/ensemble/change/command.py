"""`change`: how much each place will change from a baseline, and how sure that is."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Unpack

import numpy as np

from climens.cf.timeline import parse_period
from climens.ensemble.change import maps, scenarios, table
from climens.ensemble.change.scenarios import ChangeSettings, Scenario
from climens.ensemble.change.seasons import WHOLE_YEAR, parse_seasons
from climens.ensemble.change.table import ChangeTable
from climens.ensemble.change.warming import level_label, parse_levels
from climens.ensemble.fit import FitSettings
from climens.ensemble.methods.default.families import Declared
from climens.ensemble.project import output_cells
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.fields.members import open_scenarios
from climens.fields.parts import Reading
from climens.outputs.destination import Destination, plan_output
from climens.regridding.areas import open_areas
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.runtime.options import Options
from climens.scores.scorer import check_interval
from climens.storage.chunks import Encoder
from climens.storage.sources import Source

UNNAMED = "unnamed"


def change(
    models: Inputs,
    obs: Inputs | None = None,
    *,
    baseline: str,
    period: str | Sequence[str] = (),
    warming: str | float | Sequence[float] = (),
    global_tas: Inputs | None = None,
    season: str | Sequence[str] = (),
    areas: Input | None = None,
    area_name: str | None = None,
    interval: float = 0.9,
    absolute: bool = False,
    fit: Input | None = None,
    train: str | None = None,
    region: str | None = None,
    family: Declared | None = None,
    var: str | None = None,
    obs_var: str | None = None,
    units: str | None = None,
    obs_units: str | None = None,
    select: Mapping[str, object] | None = None,
    output: PathLike | None = None,
    **options: Unpack[Options],
) -> ChangeTable:
    """The change of each `period`'s mean from the `baseline`, as maps and as a table by area.

    Give either `obs`, to fit now, or a `fit` of the default method. `models` may hold several
    scenarios. In place of periods, `warming` gives levels of global warming in K, which are read
    from the members if they are global air temperature, and otherwise from `global_tas`. `season`
    adds seasons such as `"DJF,MJJASO"`, and `areas` the means over polygons or a mask's regions.

    The range is central, with probability `interval`. Rain changes in percent unless `absolute`.
    The other arguments are those of `fit_nngp`.
    """
    if (obs is None) == (fit is None):
        raise UsageError("give either --obs, to fit now, or --fit with an existing fit")
    if fit is not None and (train or family or obs_var or obs_units):
        raise UsageError("--train, --family, --obs-var and --obs-units go with --obs, not --fit")
    periods, levels = tuple(dict.fromkeys(names(period))), parse_levels(warming)
    if bool(periods) == bool(levels):
        raise UsageError("give either --period, such as 2041:2060, or --warming, such as 1.5,2,3")
    if global_tas is not None and not levels:
        raise UsageError("--global-tas goes with --warming")
    for option, text in (("--baseline", baseline), *(("--period", one) for one in periods)):
        parse_period(text, option)
    check_interval(interval)
    seasons = tuple(parse_seasons(season))
    settings = ChangeSettings(baseline, periods, levels, seasons, area_name, interval, absolute)
    fitting = FitSettings(train, region=region, var=var, units=units, select=select or {})
    fitting = replace(fitting, obs_var=obs_var, obs_units=obs_units, family=family or {})
    with Job(options, output) as job:
        several = {"models": models, "obs": obs, "global_tas": global_tas}
        inputs = {role: resolve(given) for role, given in several.items() if given is not None}
        for role, given in (("fit", fit), ("areas", areas)):
            inputs |= {role: [resolve_one(given, job, role)]} if given is not None else {}
        if output is None:
            return _change(inputs, fitting, settings, None, job)
        destination = plan_output(output, job, "change", inputs, asdict(fitting) | asdict(settings))
        if not destination.is_current:
            return _change(inputs, fitting, settings, destination, job)
    return table.read_change(destination.path)


def _change(
    inputs: Mapping[str, Sequence[Source]],
    fitting: FitSettings,
    settings: ChangeSettings,
    destination: Destination | None,
    job: Job,
) -> ChangeTable:
    if "fit" in inputs:
        found = scenarios.fitted_scenarios(inputs["models"], inputs["fit"][0], fitting)
    else:
        found = scenarios.observed_scenarios(inputs["models"], inputs["obs"], fitting)
    baselines = [scenarios.steps_of(settings.baseline, "--baseline", one) for one in found]
    periods = [[scenarios.steps_of(p, "--period", one) for p in settings.period] for one in found]
    pairs = zip(baselines, periods, strict=True)
    labels = {tuple(map(scenarios.period_label, [first, *rest])) for first, rest in pairs}
    if len(labels) > 1:
        raise InputError("the scenarios cover different years. Give both ends of each period")
    baseline_label, *period_labels = labels.pop()
    global_tas = open_scenarios(inputs["global_tas"], Reading()) if "global_tas" in inputs else {}
    if len(found) > 1 and list(global_tas) == [""]:
        raise InputError(
            "the files of --global-tas name no scenario, and the members have several. Put each "
            "one's scenario in its name or its experiment_id, or give one scenario at a time"
        )

    fit = found[0].fit
    variable, cells = fit.header.variable, output_cells(fit, fitting.region)
    areas = open_areas(cells.grid, inputs.get("areas", [None])[0], settings.area_name, job.threads)
    in_percent = fit.distribution.is_proportional and not settings.absolute
    result = ChangeTable(
        variable.name,
        "%" if in_percent else variable.working,
        variable.working,
        baseline_label,
        settings.interval,
        tuple(one.name or UNNAMED for one in found),
        (*period_labels, *map(level_label, settings.warming)),
        (WHOLE_YEAR, *settings.season),
        areas.names,
        np.zeros(0),
        np.zeros(0, np.int32),
        (),
        variable.standard_name,
    )
    with ExitStack() as stack:
        out, rows, figures, counts, told = None, 0, [], [], {}
        encoders: list[Encoder] = []
        if destination:
            title = f"Change of {variable.name} from {baseline_label}"
            out = stack.enter_context(destination.create("change", title, {"history": fit.history}))
        for k, scenario in enumerate(found):
            with job.scope():
                estimator, count, told[result.scenarios[k]] = scenarios.scenario_estimator(
                    scenario, settings, periods[k], baselines[k], global_tas, job
                )
                one = maps.ScenarioChange(
                    k, estimator, count > 0, cells, areas, settings.interval, in_percent
                )
                rows = rows or one.band_rows(job)
                if out and not encoders:
                    encoders = maps.define_maps(out, result, variable.long_name, cells.grid, rows)
                figures.append(maps.map_and_sum(one, out, encoders, rows, job))
                counts.append(count)
        if not np.any(counts):
            raise InputError(
                "no run is left at any of the warming levels. Give levels that the runs reach, "
                "and files that hold the years in which they do"
            )
        result = replace(
            result,
            figures=np.array(figures, np.float64).swapaxes(0, 1),
            members=np.array(counts),
            findings=_by_scenario(told),
        )
        if out:
            table.write_table(out, result, variable.long_name)
            out.set_attributes(**_provenance(found))
    return result


def _by_scenario(findings: Mapping[str, list[str]]) -> tuple[str, ...]:
    """The findings once, if they are the same under all scenarios; else under each one's name."""
    first, *others = findings.values()
    if all(other == first for other in others):
        return tuple(first)
    return tuple(line for name, own in findings.items() for line in (f"Under {name}:", *own))


def _provenance(found: Sequence[Scenario]) -> dict[str, str]:
    header = found[0].fit.header
    return {
        "method": header.method_name,
        "references": header.method.references,
        "training_period": str(found[0].fit.obs.timeline),
        "members": " ".join(dict.fromkeys(name for one in found for name in one.fit.member_names)),
        "scenario": " ".join(one.name for one in found),
    }
