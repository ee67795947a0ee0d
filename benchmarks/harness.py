"""What all benchmarks share: whole processes, timed side by side on two threads."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np

THREADS = 2
CLIMENS = [sys.executable, "-m", "climens"]
WORK = Path(os.environ.get("CLIMENS_BENCH_DIR", Path(tempfile.gettempdir()) / "climens-bench"))
"""Synthetic inputs are made here, and kept between runs."""

# A small launcher measures the child, so that this process's own memory is not counted in its peak.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as record:
    cpu = usage.ru_utime + usage.ru_stime
    print(time.perf_counter() - start, cpu, usage.ru_maxrss, file=record)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Timing(NamedTuple):
    """Wall seconds, CPU seconds and peak resident megabytes."""

    seconds: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def measure(
    command: Sequence[object], outputs: Sequence[Path] = (), repeats: int = 2, **env: str
) -> Timing:
    """The best of `repeats` runs of a process. `outputs` are removed before each."""
    threads = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "NCPUS"), str(THREADS)
    )
    timings = []
    for _ in range(repeats):
        for output in outputs:
            output.unlink(missing_ok=True)
        with tempfile.NamedTemporaryFile("r") as record:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, record.name, *map(str, command)]
            subprocess.run(
                launch, check=True, stdout=subprocess.DEVNULL, env=os.environ | threads | env
            )
            seconds, cpu, kilobytes = map(float, record.read().split())
        timings.append(Timing(seconds, cpu, kilobytes * 1024 / 1e6))
    return min(timings)


def row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    """Start a Markdown table."""
    print()
    row(*names)
    row(*["---"] * len(names))


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """The path of an input, made on first use."""
    path = WORK / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{time.time_ns()}{path.suffix}")
        make(draft)
        draft.rename(path)
    return path


def field_file(
    name: str,
    steps: int,
    shape: tuple[int, int],
    *,
    seed: int = 0,
    first_year: int = 1950,
    compress: bool = False,
    chunks: tuple[int, int, int] | None = None,
    masked: bool = False,
    variable: str = "tas",
    **attrs: str,
) -> Path:
    """A synthetic global monthly temperature: zonal mean, seasons, warming, waves and noise.

    An odd number of rows puts centres on the poles, as ERA5 does. `attrs` are global attributes.
    """

    def make(path: Path) -> None:
        rows, columns = shape
        edge = 90 if rows % 2 else 90 - 90 / rows
        lat, lon = np.linspace(-edge, edge, rows), np.arange(columns) * 360 / columns
        phi, lam = np.radians(lat, dtype="f4")[:, None], np.radians(lon, dtype="f4")
        rng = np.random.default_rng([seed, first_year])
        noise = 0.3 * rng.standard_normal((rows + 997, columns), dtype="f4")
        land = np.sin(3 * lam) * np.cos(2 * phi) > 0.4
        with netCDF4.Dataset(path, "w") as dataset:
            dataset.setncatts({"title": "synthetic", **attrs})
            for dim, values, units in (
                ("time", np.arange(steps) * 30 + 15.0, f"days since {first_year}-01-01"),
                ("lat", lat, "degrees_north"),
                ("lon", lon, "degrees_east"),
            ):
                dataset.createDimension(dim, None if dim == "time" else len(values))
                dataset.createVariable(dim, "f8", dim)[:] = values
                dataset[dim].units = units
            dataset["time"].calendar = "360_day"
            chunk = chunks or (1, rows, columns)
            field = dataset.createVariable(
                variable,
                "f4",
                ("time", "lat", "lon"),
                zlib=compress,
                complevel=1,
                chunksizes=chunk,
                fill_value=1e20,
            )
            field.setncatts({"units": "K", "standard_name": "air_temperature"})

            def one(step: int) -> np.ndarray:
                warming = (0.015 + 0.001 * (seed % 10)) * (first_year - 1950 + step / 12)
                season = 12 * float(np.cos(np.pi * step / 6))
                zonal = 250 + 50 * np.cos(phi) + season * np.sin(phi) + warming * (1 + np.abs(phi))
                wave, turn = map(float, rng.standard_normal(2))
                values = zonal + wave * np.cos(phi) * np.cos(4 * lam + 3 * turn)
                values += np.roll(
                    noise[(at := rng.integers(997)) : at + rows], rng.integers(columns), 1
                )
                return np.where(land, np.float32(1e20), values) if masked else values

            for start in range(0, steps, chunk[0]):
                stop = min(steps, start + chunk[0])
                field[start:stop] = np.stack([one(step) for step in range(start, stop)])

    return cached(name, make)


def floor(**job: object) -> Timing:
    """Time the machine's limit for a job; `floor.py` lists the keys."""
    output = WORK / "floor.bin"
    text = json.dumps({**job, "output": output}, default=str)
    timing = measure(
        [sys.executable, Path(__file__).with_name("floor.py"), text],
        [output],
        OPENBLAS_NUM_THREADS="1",
    )
    output.unlink()
    return timing


def ensemble_files(
    name: str, members: int, shape: tuple[int, int], steps: int, ahead: int = 960, **layout: Any
) -> tuple[list[Path], list[Path]]:
    """Historical files from 1950, and scenario files from 2021. `layout` is for `field_file`."""
    runs = (("historical", 1950, steps), ("ssp245", 2021, ahead))
    past, future = (
        [
            field_file(
                f"{name}/model{k}_{run}.nc",
                count,
                shape,
                seed=k + 1,
                first_year=year,
                source_id=f"model{k}",
                experiment_id=run,
                **layout,
            )
            for k in range(members)
        ]
        for run, year, count in runs
    )
    return past, future
