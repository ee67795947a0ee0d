"""`evaluate --metrics climate` beside the same statistics in xarray, on 30 daily years."""

import sys
from pathlib import Path

import netCDF4
import numpy as np
from harness import CLIMENS, cached, header, measure, row

DAYS, SIDE = 30 * 365, 100
PEER = """
import sys
import numpy as np, xarray as xr
sys.path.insert(0, sys.argv[3])
from support.climate_oracles import climate_errors

model, obs = (xr.load_dataarray(path) for path in sys.argv[1:3])
anchors = np.random.default_rng(0).choice(obs[0].size, 64, replace=False)
print(climate_errors(model, obs, is_rain=True, anchors=anchors))
"""


def rain(seed: int) -> Path:
    """Synthetic daily rain, a chunk for each day."""

    def make(path: Path) -> None:
        rng = np.random.default_rng(seed)
        with netCDF4.Dataset(path, "w") as dataset:
            for dim, values, units in (
                ("time", np.arange(DAYS) + 0.5, "days since 1981-01-01"),
                ("lat", 30 + 0.25 * np.arange(SIDE), "degrees_north"),
                ("lon", 0.25 * np.arange(SIDE), "degrees_east"),
            ):
                dataset.createDimension(dim, None if dim == "time" else len(values))
                dataset.createVariable(dim, "f8", dim)[:] = values
                dataset[dim].units = units
            dataset["time"].calendar = "noleap"
            field = dataset.createVariable("pr", "f4", ("time", "lat", "lon"))
            field.units = "mm day-1"
            for start in range(0, DAYS, 365):
                noise = rng.standard_normal((365, SIDE, SIDE), "f4")
                noise += rng.standard_normal((365, SIDE, 1), "f4")
                field[start : start + 365] = np.maximum(noise, 0) ** 2 * 3

    return cached(f"evaluate/daily_rain_{seed}.nc", make)


def main() -> None:
    """climens also finds the error that sampling alone would give; xarray does not."""
    model, obs = rain(1), rain(0)
    ours = measure([*CLIMENS, "evaluate", model, "--obs", obs, "--metrics", "climate", "-s"])
    tests = Path(__file__).parents[1] / "tests"
    peer = measure([sys.executable, "-c", PEER, model, obs, tests], repeats=1)
    header("Input", "climens", "xarray", "Faster by")
    row("30 daily years of 100x100 cells, rain", ours, peer, f"{peer.seconds / ours.seconds:.1f}x")


if __name__ == "__main__":
    main()
