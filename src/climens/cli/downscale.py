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
    output: shared.Out,
    obs: shared.OptionalObs = None,
    fit: Annotated[
        Path | None, Option(metavar="FILE", help="An existing fit, in place of --obs.")
    ] = None,
    region: shared.RegionBox = None,
    train: ensemble.OptionalTrain = None,
    period: ensemble.Period = None,
    method: ensemble.OptionalMethod = None,
    samples: ensemble.Samples = 0,
    quantiles: ensemble.Quantiles = None,
    seed: shared.Seed = 0,
    var: shared.Var = None,
    obs_var: shared.ObsVar = None,
    units: shared.Units = None,
    obs_units: shared.ObsUnits = None,
    select: shared.Select = None,
) -> None:
    """Fit and project in one step, from coarse members to fine observations over a region.

    Example: climens downscale cmip6/pr_*.nc --obs era5-land.nc --region -14,-10,6,10 -o fine.nc
    """
    call()
