"""The same job written as NetCDF and as Zarr, the cost of the writing options, and start-up."""

import shutil
import sys

from harness import CLIMENS, WORK, Timing, field_file, header, measure, row

_JOBS = {  # steps, source grid, target grid
    "1 to 0.5 degree, 240 steps": (240, (180, 360), "r720x360"),
    "2.5 to 2 degrees, 2,400 steps": (2400, (72, 144), "r180x90"),
}


def _regrid(job: str, name: str, *options: str) -> Timing:
    steps, shape, grid = _JOBS[job]
    source, output = field_file(f"outputs-{steps}.nc", steps, shape), WORK / name
    timings = []
    for _ in range(2):
        command = [*CLIMENS, "regrid", source, "--grid", grid, "-o", output, *options]
        timings.append(measure(command, repeats=1))
        shutil.rmtree(output, ignore_errors=True)
        output.unlink(missing_ok=True)
    return min(timings)


def formats() -> None:
    header("`regrid`", "Compression", "NetCDF", "Zarr", "Ratio")
    for job in _JOBS:
        for options in ((), ("-z", "zip_1")):
            netcdf, zarr = (_regrid(job, f"outputs.{end}", *options) for end in ("nc", "zarr"))
            ratio = f"{zarr.seconds / netcdf.seconds:.2f}"
            row(job, "".join(options[1:]) or "none", netcdf, zarr, ratio)


def options() -> None:
    job = next(iter(_JOBS))
    header(f"`regrid -z zip_1`, {job}", "climens")
    for extra in ("--digits 4", "--chunks series"):
        row(f"`{extra}`", _regrid(job, "outputs.nc", "-z", "zip_1", *extra.split()))


def start_up() -> None:
    source, output = field_file("outputs-1.nc", 1, (72, 144)), WORK / "outputs.nc"
    commands = {
        "climens": [*CLIMENS, "regrid", source, "--grid", "r72x36", "-o", output],
        "Importing its libraries": [sys.executable, "-c", "import netCDF4, h5py, numba, typer"],
    }
    if shutil.which("cdo"):
        commands["CDO"] = ["cdo", "-s", "remapcon,r72x36", source, output]
    header("One small field", "Time")
    for name, command in commands.items():
        row(name, measure(command, [output], repeats=4))
    output.unlink(missing_ok=True)


def main() -> None:
    formats()
    options()
    start_up()
