"""`climens evaluate` beside scores, xskillscore and scikit-image: four metrics at 0.25 degrees."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
from harness import CLIMENS, WORK, cached, field_file, header, measure, row

STEPS, SHAPE = 120, (721, 1440)
METRICS = ("mse", "ssim", "crps", "coverage")

PEERS = """
import json, sys
import numpy as np, scores, xarray as xr, xskillscore
from skimage.metrics import structural_similarity

prediction, obs = xr.load_dataset(sys.argv[1]), xr.load_dataset(sys.argv[2]).tas - 273.15
mean, sd = prediction.tas - 273.15, prediction.tas_sd
weights = np.cos(np.radians(obs.lat))
settings = dict(
    data_range=float(obs.max() - obs.min()), gaussian_weights=True, use_sample_covariance=False
)
maps = (structural_similarity(*pair, full=True, **settings)[1] for pair in zip(obs.data, mean.data))
found = {
    "mse": scores.continuous.mse(mean, obs, weights=weights),
    "ssim": np.mean([np.average(one.mean(axis=1), weights=weights) for one in maps]),
    "crps": xskillscore.crps_gaussian(obs, mean, sd, dim=[]).weighted(weights).mean(),
    "coverage": (abs(mean - obs) <= 1.959964 * sd).weighted(weights).mean(),
}
print(json.dumps({name: float(value) for name, value in found.items()}))
"""


def inputs(steps: int, compress: bool) -> tuple[Path, Path]:
    """A synthetic prediction with a mean and an sd, and observations."""
    tag = f"{steps}{'_zip' if compress else ''}"

    def add_sd(path: Path) -> None:
        mean = field_file(f"evaluate/mean_{tag}.nc", steps, SHAPE, seed=1, compress=compress)
        shutil.move(mean, path)
        rng = np.random.default_rng(0)
        with netCDF4.Dataset(path, "a") as dataset:
            dims, chunk = dataset["tas"].dimensions, (1, *SHAPE)
            sd = dataset.createVariable(
                "tas_sd", "f4", dims, zlib=compress, complevel=1, chunksizes=chunk
            )
            sd.units = "K"
            for step in range(steps):
                sd[step] = 0.6 + 0.4 * rng.random(SHAPE, "f4")

    obs = field_file(f"evaluate/obs_{tag}.nc", steps, SHAPE, compress=compress)
    return cached(f"evaluate/prediction_{tag}.nc", add_sd), obs


def _printed(command: list[object]) -> object:
    return json.loads(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))


def main() -> None:
    """Print the timings, and the two sides' scores."""
    output = WORK / "evaluate/scores.nc"
    header(
        "Input", "climens", "climens with `-o`", "scores, xskillscore, scikit-image", "Faster by"
    )
    for compress in (False, True):
        prediction, obs = inputs(STEPS, compress)
        ours = [*CLIMENS, "evaluate", prediction, "--obs", obs, "--metrics", ",".join(METRICS)]
        peers = [sys.executable, "-c", PEERS, prediction, obs]
        table, maps = measure(ours, repeats=3), measure([*ours, "-o", output], [output])
        other = measure(peers, repeats=1)
        name = f"{STEPS} steps of 721x1440, {'zip_1' if compress else 'uncompressed'}"
        row(name, table, maps, other, f"{other.seconds / table.seconds:.1f}x")
    header("Metric", "climens", "Peers")
    prediction, obs = inputs(12, False)
    theirs = _printed([sys.executable, "-c", PEERS, prediction, obs])
    for record in _printed([*CLIMENS, "evaluate", prediction, "--obs", obs, "--format", "json"]):
        if record["metric"] in METRICS:
            row(record["metric"], f"{record['value']:.5f}", f"{theirs[record['metric']]:.5f}")


if __name__ == "__main__":
    main()
