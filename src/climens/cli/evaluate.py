"""`climens evaluate`."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from climens.cli import options as shared
from climens.cli.console import say
from climens.cli.options import Format, option
from climens.cli.report import print_records, print_table
from climens.runtime.messages import listing, notice

if TYPE_CHECKING:
    from climens.scores.result import Scores

NOT_MET = 4
_MOST_FAILURES = 20
_scoring = partial(option, panel="Scoring")


@shared.shared_options()
def command(
    call: shared.Call,
    predictions: Annotated[
        list[Path], Argument(help="Projections, ensembles or model files, scored side by side.")
    ],
    obs: shared.Obs,
    metrics: Annotated[
        str,
        _scoring(
            metavar="NAMES",
            help="Some of mse, rmse, bias, mae, correlation, ssim, crps and coverage, which match "
            "dates; or climate, which compares statistics, as free-running models need.",
        ),
    ] = "mse,rmse,bias,ssim,crps,coverage",
    by: Annotated[
        str, _scoring(metavar="GROUP", help="Also score by decade, year or season.")
    ] = "all",
    period: Annotated[str | None, shared.period_option("--period", "Steps to score:")] = None,
    region: shared.RegionBox = None,
    regrid: Annotated[
        str | None,
        Option(
            metavar="METHOD",
            help="Bring predictions to the observed grid: conservative, bilinear, nearest, patch.",
        ),
    ] = None,
    interval: Annotated[
        float, _scoring(metavar="P", help="The central interval whose coverage is scored.")
    ] = 0.95,
    skill_over: Annotated[
        str | None,
        _scoring(metavar="NAME", help="Add the skill over this prediction, or over climatology."),
    ] = None,
    areas: shared.AreasFile = None,
    area_name: shared.AreaName = None,
    require: Annotated[
        list[str] | None,
        _scoring(metavar="TEST", help="Exit 4 unless every row meets this, like 'crps<0.3'."),
    ] = None,
    ensemble: Annotated[
        bool, _scoring("--ensemble", help="Score all model runs as one ensemble.")
    ] = False,
    estimator: Annotated[
        str, _scoring(metavar="NAME", help="The CRPS of an ensemble: fair or ecdf.")
    ] = "fair",
    data_range: Annotated[
        float | None,
        _scoring(metavar="RANGE", help="For SSIM. Default: the range of the observations."),
    ] = None,
    style: shared.ReportFormat = Format.table,
    output: shared.OptionalOut = None,
    var: shared.Var = None,
    obs_var: shared.ObsVar = None,
    units: shared.Units = None,
    obs_units: shared.ObsUnits = None,
    select: shared.Select = None,
) -> None:
    """Score predictions against observations, date by date or by their climate.

    Example: climens evaluate nngp.nc lm.nc --obs era5.nc --by decade -o scores.nc
    """
    scores = call()
    if style is Format.table:
        _print_table(scores)
    else:
        notice("; ".join(_method(scores)))
        print_records(scores.records(), style)
    for failure in scores.unmet[:_MOST_FAILURES]:
        say(failure)
    if len(scores.unmet) > _MOST_FAILURES:
        say(f"and {len(scores.unmet) - _MOST_FAILURES} more")
    if scores.unmet:
        raise Exit(NOT_MET)


def _method(scores: "Scores") -> list[str]:
    """What was scored, and the choices that the figures depend on."""
    lines = [f"{scores.variable}: {scores.sample_sizes[-1]:,} values in {scores.timeline}"]
    if "crps" in scores.metrics:
        pairs = list(zip(scores.predictions, scores.crps_methods, strict=True))
        forms = dict.fromkeys(scores.crps_methods)
        users = {form: listing((n for n, own in pairs if own == form), 3) for form in forms}
        texts = [f"{form} ({names})" if len(forms) > 1 else form for form, names in users.items()]
        lines.append(f"CRPS: {', '.join(texts)}")
    if scores.data_range > 0:
        lines.append(f"SSIM data range: {scores.data_range:.4g} {scores.units}".strip())
    return lines


def _print_table(scores: "Scores") -> None:
    """A row for each prediction, best first by the first metric; then the skill, if asked for."""
    from climens.scores.names import score_units

    def heading(metric: str) -> str:
        units = score_units(metric, scores.units)
        units = f"of {100 * scores.interval:g}%" if metric == "coverage" else units
        return metric if units in ("", "1") else f"{metric} ({units})"

    tables, has_areas = scores.tables, len(scores.areas) > 1
    rows: list[list[object]] = []
    skills: list[list[object]] = []
    for a, area in enumerate(scores.areas):
        for k, period in enumerate(scores.periods):
            place = [period, *[area] * has_areas]
            places = tables["rank"][:, a, k, 0]
            for p in places.argsort(kind="stable"):
                rank = [int(places[p]) if places[p] > 0 else None] * (len(places) > 1)
                name = scores.predictions[p]
                rows.append([*rank, name, *place, *tables["value"][p, a, k].tolist()])
                if scores.rival not in ("", name):
                    ends = (tables[key][p, a, k] for key in ("skill", "low", "high"))
                    skills.append([name, *place, *map(_skill_text, *ends)])
            if "floor" in tables:
                blank = [""] * (len(places) > 1)
                rows.append(
                    [*blank, "(sampling alone)", *place, *tables["floor"][0, a, k].tolist()]
                )
    labels = ["prediction", "period", *["area"] * has_areas]
    header = [*["rank"] * (len(scores.predictions) > 1), *labels, *map(heading, scores.metrics)]
    print_table(header, rows, "; ".join(_method(scores)))
    if skills:
        title = f"\nSkill over {scores.rival} (1 is perfect, 0 is no better), with its 95% interval"
        print_table([*labels, *scores.metrics], skills, title)


def _skill_text(skill: float, low: float, high: float) -> str:
    if math.isnan(skill):
        return "-"
    return f"{skill:+.3f}" + ("" if math.isnan(low) else f" ({low:+.3f} to {high:+.3f})")
