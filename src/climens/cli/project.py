"""`climens project`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared


@shared.shared_options()
def command(
    call: shared.Call,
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
) -> None:
    """Project an ensemble onto the observations' grid: mean, spread, quantiles and samples.

    Example: climens project fit.nc cmip6/tas_*.nc --period 2021:2100 -o projection.nc
    """
    call()
