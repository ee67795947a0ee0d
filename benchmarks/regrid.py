"""regrid against CDO and xESMF, as whole processes on two threads.

CDO is found on PATH. xESMF is run by this Python, or by the one that CLIMENS_XESMF_PYTHON names.
"""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from harness import CLIMENS, THREADS, WORK, Timing, field_file, header, measure, row

FINE, COARSE = (721, 1440), (180, 360)
_OPERATORS = {"conservative": "remapcon", "bilinear": "remapbil"}
_XESMF = """
import sys, numpy as np, xarray as xr, xesmf
source, grid, method, output = sys.argv[1:]
def bounded(data):
    lat, lon = (data[name].values for name in ("lat", "lon"))
    edges = lambda x: np.append(x, 2 * x[-1] - x[-2]) - (x[1] - x[0]) / 2
    return dict(lat=lat, lon=lon, lat_b=edges(lat).clip(-90, 90), lon_b=edges(lon))
data = xr.open_dataset(source)
regridder = xesmf.Regridder(bounded(data), bounded(xr.open_dataset(grid)), method, periodic=True)
regridder(data).to_netcdf(output)
"""


def _source(shape: tuple[int, int], steps: int, compress: bool = False) -> Path:
    name = f"regrid-{shape[0]}-{steps}{'-zip' if compress else ''}.nc"
    return field_file(name, steps, shape, compress=compress)


def _cdo(method: str, grid: str, *options: str) -> list[str]:
    return ["cdo", "-s", "-P", str(THREADS), "-f", "nc4", *options, f"{_OPERATORS[method]},{grid}"]


def _report(job: str, target: str, ours: Timing, peer: Timing | None, other: object = "") -> None:
    ratio = f"{peer.seconds / ours.seconds:.1f}x" if peer else ""
    row(job, ours, peer or "not installed", ratio, target, other)


def _large(
    method: str,
    shape: tuple[int, int],
    steps: int,
    target: str,
    *,
    zip_in: bool = False,
    zip_out: bool = False,
) -> None:
    source, output = _source(shape, steps, zip_in), WORK / "regrid-out.nc"
    other = COARSE if shape == FINE else FINE
    grid, options = f"r{other[1]}x{other[0]}", ["-z", "zip_1"] if zip_out else []
    command = [*CLIMENS, "regrid", source, "--grid", grid, "--method", method, *options]
    ours = measure([*command, "-o", output], [output], repeats=3)
    peer = xesmf = None
    if shutil.which("cdo"):
        peer = measure([*_cdo(method, grid, *options), source, output], [output])
    python = os.environ.get("CLIMENS_XESMF_PYTHON") or (find_spec("xesmf") and sys.executable)
    if python and steps == 120 and not zip_in and not zip_out:
        arguments = [source, _source(other, 1), method, output]
        xesmf = measure([python, "-c", _XESMF, *arguments], [output], repeats=1)
    output.unlink()
    job = f"{method}, {'0.25 to 1' if shape == FINE else '1 to 0.25'} degree, {steps} steps"
    job += ", compressed input" * zip_in + ", `-z zip_1`" * zip_out
    _report(job, target, ours, peer, xesmf or "")


def _small(count: int, target: str) -> None:
    sources = [field_file(f"regrid-small/{k:03}.nc", 12, COARSE, seed=k) for k in range(count)]
    folder = WORK / "regrid-small-out"
    folder.mkdir(exist_ok=True)
    outputs = [folder / source.name for source in sources]
    ours = measure([*CLIMENS, "regrid", *sources, "--grid", "r144x72", "-o", folder], outputs, 3)
    peer = None
    if shutil.which("cdo"):
        loop = f'for f; do {" ".join(_cdo("conservative", "r144x72"))} "$f" "$0/${{f##*/}}"; done'
        peer = measure(["sh", "-c", loop, folder, *sources], outputs)
    _report(f"{count} of 12 steps, 1 to 2.5 degrees, in one call", target, ours, peer)


def _growth() -> None:
    header("Steps of 0.25 degree", "`--memory`", "climens")
    output = WORK / "regrid-out.nc"
    for steps in (48, 480):
        for memory in ("400MB", "2GB"):
            command = [*CLIMENS, "regrid", _source(FINE, steps), "--grid", "r360x180"]
            row(steps, memory, measure([*command, "--memory", memory, "-o", output], [output]))
    output.unlink()


def main() -> None:
    header("Job", "climens", "CDO", "Speed-up", "Target", "xESMF")
    _large("conservative", FINE, 120, "2.5x", zip_in=True)
    _large("conservative", FINE, 480, "4x", zip_in=True)
    _large("bilinear", COARSE, 120, "4x", zip_out=True)
    _large("conservative", FINE, 480, "2x")
    _large("conservative", COARSE, 480, "2x")
    _large("conservative", FINE, 120, "")
    _large("bilinear", COARSE, 120, "")
    _small(100, "4x")
    _small(1, "1 s")
    _growth()


if __name__ == "__main__":
    main()
