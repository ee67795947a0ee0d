"""`climens evaluate`."""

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
        _scoring(metavar="NAMES", help="Some of mse, rmse, bias, mae, ssim, crps and coverage."),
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
    """Score predictions against observations: MSE, RMSE, bias, SSIM, CRPS and coverage.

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
    from climens.scores.metrics import metric_units

    def heading(metric: str) -> str:
        units = metric_units(metric, scores.units)
        units = f"of {100 * scores.interval:g}%" if metric == "coverage" else units
        return metric if units in ("", "1") else f"{metric} ({units})"

    rows = [
        [prediction, period, *scores.values[p, k].tolist()]
        for k, period in enumerate(scores.periods)
        for p, prediction in enumerate(scores.predictions)
    ]
    header = ["prediction", "period", *map(heading, scores.metrics)]
    print_table(header, rows, "; ".join(_method(scores)))
