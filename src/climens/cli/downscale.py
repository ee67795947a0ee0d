"""`climens downscale`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared


@shared.shared_options()
def command(
    call: shared.Call,
    models: shared.Models,
    output: shared.OutFileOrDirectory,
    obs: shared.OptionalObs = None,
    step: Annotated[
        str | None,
        Option("--step", metavar="day", help="Write each member's daily series, in a file each."),
    ] = None,
    fit: Annotated[
        Path | None, Option(metavar="FILE", help="An existing fit, in place of --obs.")
    ] = None,
    region: shared.RegionBox = None,
    train: ensemble.OptionalTrain = None,
    period: ensemble.Period = None,
    method: Annotated[
        str | None,
        Option(
            "--method",
            metavar="NAME",
            help=f"{ensemble.METHOD_HELP} With --step day, nngp or qdm.",
        ),
    ] = None,
    constrain: Annotated[
        list[Path] | None,
        Option(
            "--constrain",
            metavar="FIT",
            help="With --step day, give the members this fit's slow change. One for each variable.",
        ),
    ] = None,
    family: shared.Family = None,
    samples: ensemble.Samples = 0,
    quantiles: ensemble.Quantiles = None,
    seed: shared.Seed = 0,
    var: Annotated[
        str | None,
        shared.option(
            "--var",
            help="Variable to use. With --step day, several, like tasmax,tasmin,pr.",
            panel=shared.READING,
            metavar="NAME",
        ),
    ] = None,
    obs_var: shared.ObsVar = None,
    units: shared.Units = None,
    obs_units: shared.ObsUnits = None,
    select: shared.Select = None,
) -> None:
    """From coarse members to the grid of fine observations: monthly projections or daily series.

    Example: climens downscale cmip6/pr_*.nc --obs era5-land.nc --region -14,-10,6,10 -o fine.nc
    """
    call()
