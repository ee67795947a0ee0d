"""AO and SAM against xarray with eofs, and how time and memory grow with the input."""

import sys
from pathlib import Path

import netCDF4
import numpy as np
from harness import CLIMENS, WORK, cached, header, measure, row

PEER = """
import sys
import numpy as np, xarray as xr
from eofs.xarray import Eof
height = xr.open_dataset(sys.argv[1])["zg500"]
found = {}
for name, rows in (("ao", slice(20, 90)), ("sam", slice(-90, -20))):
    months = height.sel(lat=rows).load().groupby("time.month")
    anomalies = (months - months.mean()).drop_vars("month")
    weights = np.sqrt(np.cos(np.radians(anomalies.lat.values))).astype("f4")[:, None]
    found[name] = Eof(anomalies, weights=weights).pcs(npcs=1, pcscaling=1).squeeze(drop=True)
xr.Dataset(found).to_netcdf(sys.argv[2])
"""

# The least that any program on these libraries does: load them, run a kernel, and read the field.
FLOOR = """
import sys
from pathlib import Path
from climens.fields.members import open_field
from climens.fields.staging import tiles
from climens.fields.parts import Reading
from climens.runtime.job import Job
field, job = open_field([Path(sys.argv[1])], Reading()), Job({})
list(job.map(lambda tile: field.read(*tile).size, tiles(field, job)))
"""


def heights(years: int, degrees: float, *, daily: bool = False, compress: bool = False) -> Path:
    """Synthetic 500 hPa height: two annular modes, waves in both storm tracks, and noise."""
    per_year = 360 if daily else 12

    def make(path: Path) -> None:
        lat, lon = np.arange(-90 + degrees / 2, 90, degrees), np.arange(0, 360, degrees)
        y, x = np.meshgrid(lat, np.radians(lon), indexing="ij")
        shapes = [-90 * np.exp(-(((y - pole) / 25) ** 2)) for pole in (90, -90)]
        shapes += [
            30 / wave * np.exp(-(((y - track) / 15) ** 2)) * np.cos(wave * x + turn)
            for track in (50, -55)
            for wave in (2, 3, 4)
            for turn in (0, np.pi / 2)
        ]
        patterns, mean = np.array(shapes, "f4"), (5900 - 0.09 * y**2).astype("f4")
        rng = np.random.default_rng(0)
        noise = 5 * rng.standard_normal((len(lat) + 997, len(lon)), "f4")
        steps = years * per_year
        with netCDF4.Dataset(path, "w") as dataset:
            dataset.title = "synthetic"
            for name, values, units in (
                ("time", (np.arange(steps) + 0.5) * 360 / per_year, "days since 1950-01-01"),
                ("lat", lat, "degrees_north"),
                ("lon", lon, "degrees_east"),
            ):
                dataset.createDimension(name, len(values))
                dataset.createVariable(name, "f8", name)[:] = values
                dataset[name].units = units
            dataset["time"].calendar = "360_day"
            storage = {"zlib": compress, "complevel": 1, "chunksizes": (1, *mean.shape)}
            field = dataset.createVariable("zg500", "f4", ("time", "lat", "lon"), **storage)
            field.units = "m"
            for start in range(0, steps, 12):
                block = np.tensordot(rng.standard_normal((12, len(shapes)), "f4"), patterns, 1)
                offsets = rng.integers(997, size=12)
                field[start : start + 12] = (
                    block + mean + [noise[k : k + len(lat)] for k in offsets]
                )

    return cached(f"height-{years}x{per_year}-{degrees}{'-zip' * compress}.nc", make)


def agreement(ours: Path, theirs: Path) -> float:
    """The lower of the two indices' absolute correlations."""
    with netCDF4.Dataset(ours) as one, netCDF4.Dataset(theirs) as other:
        return min(abs(np.corrcoef(one[name][:], other[name][:])[0, 1]) for name in ("ao", "sam"))


def main() -> None:
    """Print the tables."""
    ours, theirs = WORK / "indices.nc", WORK / "indices-peer.nc"
    command = [*CLIMENS, "indices", "-s", "-o", ours]
    title = "AO and SAM, 50 years, monthly, 1 degree"
    header(title, "climens", "xarray + eofs", "Speed-up", "Reading alone", "Correlation")
    for compress in (False, True):
        file = heights(50, 1, compress=compress)
        own = measure([*command, file, "--index", "ao,sam"], [ours], repeats=3)
        peer = measure([sys.executable, "-c", PEER, file, theirs], [theirs])
        floor = measure([sys.executable, "-c", FLOOR, file], repeats=3)
        ratio, same = f"{peer.seconds / own.seconds:.1f}", f"{agreement(ours, theirs):.5f}"
        row("zip_1" if compress else "uncompressed", own, peer, ratio, floor, same)

    header("All indices of 500 hPa height", "Input", "--memory", "climens")
    for label, file in (
        ("50 years, monthly, 1 degree", heights(50, 1)),
        ("500 years, monthly, 1 degree", heights(500, 1)),
        ("5 years, daily, 2 degrees", heights(5, 2, daily=True)),
        ("50 years, daily, 2 degrees", heights(50, 2, daily=True)),
    ):
        memory = "1GB" if label.startswith("500") else "500MB"
        timing = measure([*command, file, "--memory", memory], [ours], repeats=1)
        row(label, f"{file.stat().st_size / 1e6:.0f} MB", memory, timing)


if __name__ == "__main__":
    main()
