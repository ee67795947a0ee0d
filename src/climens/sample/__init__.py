"""The synthetic sample data, which the demo and the manual use."""

from pathlib import Path

from climens.sample.hills import write_hills
from climens.sample.ocean import write_ocean

README = """# Synthetic sample data

These files are synthetic: `climens.sample` writes them from a seeded generator. They describe no
real model and no real place. Five made-up models, each with its own grid and calendar, cover
1960-2099. `observed.nc` is on a finer grid, and covers 1960-2024.

`daily/` has the daily temperatures and rain of some made-up hills. They are observed in 1999-2014.
One coarse model has those years and 2084-2099.
"""


def write_sample(directory: Path) -> None:
    """Write `observed.nc`, `models/*.nc`, `daily/*.nc` and a README into a directory."""
    write_ocean(directory)
    write_hills(directory / "daily")
    (directory / "README.md").write_text(README)
