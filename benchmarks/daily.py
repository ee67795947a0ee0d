"""`downscale --step day` beside cmethods, on synthetic data. `daily_large` has the slow cases."""

import os
import sys
from pathlib import Path

import netCDF4
import numpy as np
from harness import CLIMENS, WORK, Timing, cached, header, measure, row
from scipy.ndimage import gaussian_filter, zoom

PEER = [
    os.environ.get("CLIMENS_PEERS_PYTHON", sys.executable),
    Path(__file__).with_name("daily_peers.py"),
]
OUTPUT = WORK / "daily" / "out.nc"


def daily_file(
    name: str, role: str, shape: tuple[int, int], years: range, compress: bool = False
) -> Path:
    """Synthetic `tas` or `pr` over 15 degrees square, with one chunk for each day."""

    def make(path: Path) -> None:
        rng = np.random.default_rng([len(role), years[0]])
        noise = rng.standard_normal((2000, *shape), np.float32)
        with netCDF4.Dataset(path, "w") as dataset:
            dataset.title = "synthetic"
            if role != "observed":
                dataset.setncatts({"source_id": "model", "experiment_id": role})
            for dim, values, units in (
                ("time", np.arange(365 * len(years)) + 0.5, f"days since {years[0]}-01-01"),
                ("lat", 35 + 15 * (np.arange(shape[0]) + 0.5) / shape[0], "degrees_north"),
                ("lon", 15 * (np.arange(shape[1]) + 0.5) / shape[1], "degrees_east"),
            ):
                dataset.createDimension(dim, len(values))
                dataset.createVariable(dim, "f8", dim)[:] = values
                dataset[dim].units = units
            dataset["time"].calendar = "noleap"
            field = dataset.createVariable(
                name,
                "f4",
                ("time", "lat", "lon"),
                zlib=compress,
                complevel=1,
                chunksizes=(1, *shape),
            )
            field.units = "K" if name == "tas" else "mm/d"
            rows, columns = (zoom(np.eye(8, dtype="f4"), (size / 8, 1), order=1) for size in shape)
            season = -np.cos(2 * np.pi * np.arange(365, dtype="f4") / 365)[:, None, None]
            for at, year in enumerate(years):
                large = gaussian_filter(
                    rng.standard_normal((365, 8, 8), np.float32), 1, mode="wrap"
                )
                weather = 6 * rows @ large @ columns.T + 0.3 * noise[rng.integers(2000, size=365)]
                bias, warming = float(role != "observed"), 0.03 * (year - 1990)
                field[365 * at : 365 * at + 365] = (
                    285 + (9 + bias) * season + (3 + bias) * weather + bias + warming
                    if name == "tas"
                    else np.maximum(weather + 0.4 * bias - 0.2 * season, 0) ** 2 * (5 + warming)
                )

    size = f"{shape[0]}x{shape[1]}_{years[0]}-{years[-1]}{'_zip' * compress}"
    return cached(f"daily/{name}_{role}_{size}.nc", make)


def inputs(
    name: str,
    fine: tuple[int, int],
    coarse: tuple[int, int],
    future: range = range(2071, 2101),
    compress: bool = False,
) -> list[Path]:
    """The observations, and the model's past and future."""
    past = range(1981, 2011)
    rows = (("observed", fine, past), ("historical", coarse, past), ("ssp585", coarse, future))
    return [daily_file(name, *one, compress) for one in rows]


def ours(
    files: list[Path], method: str, period: str = "2071:", *options: str, repeats: int = 2
) -> Timing:
    """The future years, as a whole process."""
    command = [*CLIMENS, "downscale", *files[1:], "--obs", files[0], "--step", "day", "-s"]
    command += ["--method", method, "--period", period, *options]
    return measure([*command, "-o", OUTPUT], [OUTPUT], repeats)


def peer(which: str, name: str, files: list[Path]) -> Timing:
    """A peer's quantile delta mapping, as a whole process."""
    return measure([*PEER, which, name, *files, OUTPUT], [OUTPUT], repeats=1)


def main() -> None:
    header("50x50 cells, 30 years from 30", "climens", "cmethods", "times faster")
    for name in ("tas", "pr"):
        same, coarse = (inputs(name, (50, 50), shape) for shape in ((50, 50), (10, 10)))
        rival = peer("cmethods", name, same)
        for label, timing in (
            (f"{name}, `qdm` on one grid", ours(same, "qdm")),
            (f"{name}, the default from 10x10 cells", ours(coarse, "nngp")),
        ):
            row(label, timing, rival, f"{rival.seconds / timing.seconds:.1f}")
    OUTPUT.unlink()
