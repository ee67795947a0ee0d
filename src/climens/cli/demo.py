"""`climens demo`."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from climens.cli.console import printable
from climens.runtime.errors import ClimensError, UsageError

_MODELS, _OBSERVED = "sample_data/models/*.nc", "sample_data/observed.nc"
STEPS = (
    f"fit-nngp {_MODELS} --obs {_OBSERVED} --train 1960:2010 -o fit.nc",
    f"project fit.nc {_MODELS} --period 2011:2099 --samples 10 -o nngp.nc",
    f"downscale {_MODELS} --obs {_OBSERVED} --train 1960:2010 --period 2011:2099 "
    "--method ea -o ea.nc",
    f"evaluate nngp.nc ea.nc --obs {_OBSERVED} --period 2011:2024 --by decade -o scores.nc",
    f"indices {_MODELS} {_OBSERVED} --period 1960:2024 --index nino3,nino4,dmi -s -o indices/",
    "dbn-sample indices/*.nc -s -o networks/",
    "dbn-compare networks/*.nc --reference networks/observed.nc -o ranking.nc",
    f"plot nngp.nc --obs {_OBSERVED} --models '{_MODELS}' -o projection.png",
    "plot scores.nc -o scores.png",
    "plot networks/observed.nc -o network.png",
    "plot ranking.nc -o ranking.png",
    "downscale sample_data/daily/Birch_*.nc --obs sample_data/daily/observed.nc --step day "
    "--var tasmax,tasmin,pr -o daily.nc",
    "plot daily.nc --obs sample_data/daily/observed.nc --models 'sample_data/daily/Birch_*.nc' "
    "-o daily.png",
    f"change {_MODELS} --fit fit.nc --baseline 1991:2010 --period 2041:2060 --period 2080:2099 "
    "--season DJF,JJA -o change.nc",
    "plot change.nc -o change.png",
)


def command(
    directory: Annotated[Path, Argument(help="Where to write the sample and the results.")],
) -> None:
    """Run the whole chain on synthetic sample data, printing each command.

    Example: climens demo demo
    """
    from climens.sample import README, write_sample

    sample = directory / "sample_data"
    if not ((sample / "README.md").is_file() and (sample / "README.md").read_text() == README):
        for name in [sample.name, *(step.split()[-1] for step in STEPS)]:
            if (directory / name).exists():
                raise UsageError(f"the demo would replace {directory / name}. Give a new directory")
        write_sample(sample)
    print(f"The synthetic sample is in {printable(sample)}. In {printable(directory)}:")
    for step in STEPS:
        print(f"\n$ climens {step} --update", flush=True)
        words = [*shlex.split(step), "--update"]  # climens expands the globs
        if subprocess.run([sys.executable, "-m", "climens", *words], cwd=directory).returncode:
            raise ClimensError(f"the demo stopped at `climens {words[0]}`")
    figures = ", ".join(step.split()[-1] for step in STEPS if step.startswith("plot"))
    print(f"\nDone. The figures are {figures}, in {printable(directory)}.")
