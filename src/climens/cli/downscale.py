"""`climens downscale`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared


@shared.shared_options()
def command(
    models: shared.Models,
    output: shared.Out,
    obs: shared.OptionalObs = None,
    fit: Annotated[
        Path | None, Option("--fit", metavar="FILE", help="An existing fit, in place of --obs.")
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
    **options: Any,
) -> None:
    """Fit and project in one step, from coarse members to fine observations over a region.

    Example: climens downscale cmip6/pr_*.nc --obs era5-land.nc --region -14,-10,6,10 -o fine.nc
    """
    from climens.ensemble.downscale import downscale

    downscale(
        models,
        obs or None,
        output=output,
        fit=fit,
        train=train,
        method=method,
        region=region,
        period=period,
        samples=samples,
        quantiles=quantiles or (),
        seed=seed,
        var=var,
        obs_var=obs_var,
        units=units,
        obs_units=obs_units,
        select=shared.pairs(select, "--select"),
        **options,
    )
