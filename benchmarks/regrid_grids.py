"""regrid from curvilinear grids and meshes, against CDO, as whole processes on two threads.

The real files are taken from CLIMENS_TEST_DATA, if it is set. `regrid_giant.py` has the slow cases.
"""

import os
import shutil
from pathlib import Path

import netCDF4
import numpy as np
from harness import CLIMENS, THREADS, WORK, Timing, cached, field_file, header, measure, row

OPERATORS = {"conservative": "remapcon", "bilinear": "remapbil", "nearest": "remapnn"}


def degrees(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.moveaxis(points, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def define(dataset: netCDF4.Dataset, sizes: dict[str, int], corners: int, steps: int) -> None:
    """The variables of a synthetic `tos`, on cells with corners."""
    dataset.title = "synthetic"
    for dim, size in ({"time": None, "vertices": corners} | sizes).items():
        dataset.createDimension(dim, size)
    dataset.createVariable("time", "f8", "time")[:] = np.arange(steps) * 30 + 15
    dataset["time"].setncatts({"units": "days since 2000-01-01", "calendar": "360_day"})
    for name, units in (("lat", "degrees_north"), ("lon", "degrees_east")):
        dataset.createVariable(name, "f8", tuple(sizes))
        dataset[name].setncatts({"units": units, "bounds": f"{name}_bnds"})
        dataset.createVariable(f"{name}_bnds", "f8", (*sizes, "vertices"))
    dataset.createVariable("tos", "f4", ("time", *sizes), fill_value=1e20)
    dataset["tos"].setncatts({"units": "degC", "coordinates": "lat lon"})


def ocean_file(rows: int, columns: int, steps: int, turn: float = 73) -> Path:
    """A synthetic tripolar grid from 78 S, with repeated seam columns, a fold, and land."""

    def make(path: Path) -> None:
        lon = np.radians(np.arange(-1, columns) % (columns - 2) * 360 / (columns - 2))
        radius = np.tan(np.radians(90 - np.linspace(-78, 90, rows + 1)[:, None]) / 2)
        # In the stereographic plane, circles around the pole flatten into a line.
        z = np.hypot(radius, np.tan(np.radians(12))) * np.cos(lon) + 1j * radius * np.sin(lon)
        z *= np.exp(1j * np.radians(turn))
        nodes = (
            np.stack([2 * z.real, 2 * z.imag, 1 - abs(z) ** 2], 2) / (1 + abs(z) ** 2)[..., None]
        )
        corners = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], 2)
        with netCDF4.Dataset(path, "w") as dataset:
            define(dataset, {"y": rows, "x": columns}, 4, steps)
            dataset["lat_bnds"][:], dataset["lon_bnds"][:] = degrees(corners)
            dataset["lat"][:], dataset["lon"][:] = centres = degrees(corners.sum(axis=2))
            phi, lam = np.radians(centres, dtype="f4")
            land = np.sin(3 * lam) * np.cos(2 * phi) > 0.4
            for step in range(steps):
                values = 2 + 25 * np.cos(phi) ** 2 + np.cos(phi) * np.cos(4 * lam + step)
                dataset["tos"][step] = np.where(land, np.float32(1e20), values)

    return cached(f"regrid-ocean-{rows}-{steps}.nc", make)


def ours(source: Path, grid: object, method: str, *options: str, repeats: int = 3) -> Timing:
    output = WORK / "regrid-out.nc"
    command = [*CLIMENS, "regrid", source, "--grid", grid, "--method", method, "-s", *options]
    timing = measure([*command, "-o", output], [output], repeats)
    output.unlink()
    return timing


def compare(
    job: str, source: Path, grid: object, method: str, target: str, repeats: int = 2
) -> None:
    timing, output = ours(source, grid, method), WORK / "regrid-out.nc"
    if not shutil.which("cdo"):
        return row(f"{method}, {job}", timing, "not installed", "", target)
    command = ["cdo", "-s", "-w", "-P", THREADS, "-f", "nc4", f"{OPERATORS[method]},{grid}"]
    peer = measure([*command, source, output], [output], repeats)
    output.unlink()
    row(f"{method}, {job}", timing, peer, f"{peer.seconds / timing.seconds:.1f}x", target)


def main() -> None:
    header("Onto `global_0.5`", "climens", "CDO", "Speed-up", "Target")
    formats = Path(os.environ.get("CLIMENS_TEST_DATA", WORK)) / "formats"
    for name, target in (("tos_Omon_CESM2-FV2", "2.5x"), ("tas_Amon_ICON", "1.5x")):
        for path in formats.glob(f"{name}*"):
            compare(f"`{name}`", path, "global_0.5", "conservative", target)
    year, job = ocean_file(1021, 1442, 12), "1442x1021 curvilinear"
    compare(f"{job}, 12 steps", year, "global_0.5", "conservative", "4x, under 600 MB", 1)
    start_up = ours(field_file("regrid-tiny.nc", 1, (18, 36)), "r18x9", "bilinear").seconds
    for method in ("bilinear", "nearest"):
        target = f"CDO's time plus our start-up, {start_up:.2f} s"
        compare(f"{job}, 12 steps", year, "global_0.5", method, target)
    for method in ("bilinear", "nearest"):
        compare(f"{job}, 240 steps", ocean_file(1021, 1442, 240), "global_0.5", method, "2x")
    coarser = ocean_file(404, 802, 1, turn=-40)
    compare(f"{job} onto 802x404 curvilinear", year, coarser, "conservative", "2x", 1)


if __name__ == "__main__":
    main()
