"""The options of the commands that fit and project."""

from pathlib import Path
from typing import Annotated

from typer import Option

from climens.cli.options import period_option
from climens.ensemble.methods import DEFAULT_METHOD, METHODS

METHOD_NAMES = ", ".join(METHODS)

METHOD_HELP = (
    f"Project with {DEFAULT_METHOD}. The rest are rivals to compare it with, and some give little "
    f"or no warming: {', '.join(name for name in METHODS if name != DEFAULT_METHOD)}."
)

_METHOD = Option("--method", metavar="NAME", help=METHOD_HELP)
Method = Annotated[str, _METHOD]
OptionalMethod = Annotated[str | None, _METHOD]
_TRAIN = period_option("--train", "Steps to train on:")
Train = Annotated[str, _TRAIN]
OptionalTrain = Annotated[str | None, _TRAIN]
Period = Annotated[str | None, period_option("--period", "Steps to project:")]
OptionalFit = Annotated[
    Path | None, Option("--fit", metavar="FILE", help="An existing fit, in place of --obs.")
]
Season = Annotated[
    list[str] | None,
    Option("--season", metavar="NAMES", help="Seasons beside the year: DJF,MJJASO,Jul,Nov-Mar."),
]
Depth = Annotated[int, Option("--depth", metavar="N", help="Layers of the NNGP's network.")]
Samples = Annotated[
    int, Option("--samples", metavar="N", help="Add realisations, coherent in space and time.")
]
Quantiles = Annotated[
    str | None, Option("--quantiles", metavar="P,P", help="Add quantiles, like 0.05,0.5,0.95.")
]
