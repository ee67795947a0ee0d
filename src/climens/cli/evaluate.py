"""`climens evaluate`."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from climens.cli import options as shared
from climens.cli.console import printable, say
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


def _method(scores: Scores) -> list[str]:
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


def _print_table(scores: Scores) -> None:
    """The scores and then any skill, each in as many tables as it takes to fit a terminal."""
    import numpy as np

    from climens.scores.metrics import METRICS

    of_dates = [m for m, metric in enumerate(scores.metrics) if metric in METRICS]
    of_climate = [m for m, metric in enumerate(scores.metrics) if metric not in METRICS]
    title = "; ".join(_method(scores))
    for metrics in sorted(filter(None, [of_dates, *_in_threes(of_climate)])):
        print(printable(title))
        _print_scores(scores, metrics)
        title = ""
    if scores.rival and len(scores.predictions) > 1:
        has_skill = ~np.isnan(scores.tables["skill"]).all(axis=(0, 1, 2))
        title = f"\nSkill over {scores.rival} (1 is perfect, 0 is no better)"
        title += "" if np.isnan(scores.tables["low"]).all() else ", with its 95% interval"
        for metrics in _in_threes(np.flatnonzero(has_skill).tolist()):
            print(printable(title))
            _print_skill(scores, metrics)
            title = ""


def _in_threes(metrics: list[int]) -> list[list[int]]:
    return [metrics[start : start + 3] for start in range(0, len(metrics), 3)]


def _places(scores: Scores) -> Iterator[tuple[int, int, list[str]]]:
    """The number of each area and period, and the labels of its rows."""
    for a, area in enumerate(scores.areas):
        for k, period in enumerate(scores.periods):
            yield a, k, [period, *[area] * (len(scores.areas) > 1)]


def _labels(scores: Scores) -> list[str]:
    return ["prediction", "period", *["area"] * (len(scores.areas) > 1)]


def _print_scores(scores: Scores, metrics: list[int]) -> None:
    """A row for each prediction, best first by the first of these metrics."""
    from climens.scores.metrics import METRICS
    from climens.scores.names import score_units

    def heading(metric: str) -> str:
        units = score_units(metric, scores.units)
        units = f"of {100 * scores.interval:g}%" if metric == "coverage" else units
        return metric if units in ("", "1") else f"{metric} ({units})"

    tables, names = scores.tables, [scores.metrics[m] for m in metrics]
    rows: list[list[object]] = []
    for a, k, place in _places(scores):
        ranks = tables["rank"][:, a, k, metrics[0]]
        for p in ranks.argsort(kind="stable"):
            rank = int(ranks[p]) if ranks[p] > 0 else None
            values = tables["value"][p, a, k, metrics].tolist()
            rows.append([rank, scores.predictions[p], *place, *values])
        if names[0] not in METRICS:
            floors = tables["floor"][0, a, k, metrics].tolist()
            rows.append(["", "(sampling alone)", *place, *floors])
    header = ["rank", *_labels(scores), *map(heading, names)]
    first = int(len(scores.predictions) == 1)  # a lone prediction needs no rank
    print_table(header[first:], [row[first:] for row in rows])


def _print_skill(scores: Scores, metrics: list[int]) -> None:
    rows = []
    for a, k, place in _places(scores):
        for p in scores.tables["rank"][:, a, k, metrics[0]].argsort(kind="stable"):
            if scores.predictions[p] != scores.rival:
                ends = (scores.tables[key][p, a, k, metrics] for key in ("skill", "low", "high"))
                rows.append([scores.predictions[p], *place, *map(_skill_text, *ends, strict=True)])
    print_table([*_labels(scores), *(scores.metrics[m] for m in metrics)], rows)


def _skill_text(skill: float, low: float, high: float) -> str:
    if math.isnan(skill):
        return "-"
    return f"{skill:+.3f}" + ("" if math.isnan(low) else f" ({low:+.3f} to {high:+.3f})")
