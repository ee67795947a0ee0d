"""`climens fit-nngp`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared
from climens.cli.console import printable, say
from climens.cli.evaluate import NOT_MET
from climens.cli.options import Format
from climens.cli.report import print_records, print_table

if TYPE_CHECKING:
    from climens.ensemble.fit import FitReport

_VERDICT = ("holdout_skill", "holdout_skill_low", "holdout_skill_high", "holdout_verdict")


@shared.shared_options()
def command(
    call: shared.Call,
    models: shared.Models,
    obs: shared.Obs,
    output: shared.Out,
    train: ensemble.OptionalTrain = None,
    method: ensemble.Method = "nngp",
    holdout: Annotated[
        int, Option(metavar="YEARS", help="Also report skill on the last years, unseen.")
    ] = 0,
    require: Annotated[
        list[str] | None,
        Option(metavar="TEST", help="Exit 4 unless the held-out scores meet this, like 'skill>0'."),
    ] = None,
    region: shared.RegionBox = None,
    family: shared.Family = None,
    depth: ensemble.Depth = 10,
    seed: shared.Seed = 0,
    style: shared.ReportFormat = Format.table,
    var: shared.Var = None,
    obs_var: shared.ObsVar = None,
    units: shared.Units = None,
    obs_units: shared.ObsUnits = None,
    select: shared.Select = None,
) -> None:
    """Learn how an ensemble relates to observations, and store the fit.

    Example: climens fit-nngp cmip6/tas_*.nc --obs era5.nc --train 1979:2020 -o fit.nc
    """
    report = call()
    _print(report, style)
    for failure in report.unmet:
        say(failure)
    if report.unmet:
        raise Exit(NOT_MET)


def _print(report: FitReport, style: Format) -> None:
    values, held = report.values(), report.holdout()
    if style is not Format.table:
        values |= {f"holdout_{m}_{name}": x for name, row in held.items() for m, x in row.items()}
        values |= {name: report.parameters[name] for name in _VERDICT if name in report.parameters}
        for key in ("member_family", "member_weight"):
            if key in report.parameters:
                pairs = zip(report.members, report.parameters[key].tolist(), strict=True)
                values |= {f"{key}_{member}": value for member, value in pairs}
        print_records([{"name": name, "value": value} for name, value in values.items()], style)
        return
    print_table(["fitted", "value"], list(values.items()))
    if findings := report.findings():
        print("", *map(printable, findings), sep="\n")
    if held:
        rows = [[name, *row.values()] for name, row in held.items()]
        title = f"\nSkill on {report.parameters['holdout_period']}, trained on the years before"
        print_table(["method", *held[report.method]], rows, title)
    skill, low, high, verdict = map(report.parameters.get, _VERDICT)
    if verdict:
        interval = "" if low is None else f" (95% interval {low:+.0%} to {high:+.0%})"
        print(f"\nSkill in CRPS over climatology: {skill:+.0%}{interval}. Verdict: {verdict}.")
