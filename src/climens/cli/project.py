"""`climens project`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared


@shared.shared_options()
def command(
    fit: Annotated[Path, Argument(help="The file that fit-nngp wrote.")],
    models: shared.Models,
    output: shared.Out,
    period: ensemble.Period = None,
    samples: ensemble.Samples = 0,
    quantiles: ensemble.Quantiles = None,
    region: shared.RegionBox = None,
    seed: shared.Seed = 0,
    var: shared.Var = None,
    units: shared.Units = None,
    select: shared.Select = None,
    **options: Any,
) -> None:
    """Project an ensemble onto the observations' grid: mean, spread, quantiles and samples.

    Example: climens project fit.nc cmip6/tas_*.nc --period 2021:2100 -o projection.nc
    """
    from climens.ensemble.project import project

    project(
        fit,
        models,
        output=output,
        period=period,
        samples=samples,
        quantiles=quantiles or (),
        region=region,
        seed=seed,
        var=var,
        units=units,
        select=shared.pairs(select, "--select"),
        **options,
    )
