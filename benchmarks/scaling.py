"""Time and peak memory under `--memory 500MB`, at a usual size and at ten times that."""

import shutil

import numpy as np
from harness import CLIMENS, WORK, cached, ensemble_files, field_file, header, measure, row

OUT = WORK / "scaling"
STEPS = 480
SIZES = {"usual": ((30, 60), (90, 180), 13), "tenfold": ((95, 190), (285, 570), 41)}
"""The members' grid, the observed grid, and the number of indices (ten times the edges)."""


def _series(count: int):
    def make(path) -> None:
        values = np.random.default_rng(0).standard_normal((600, count))
        for t in range(1, len(values)):
            values[t] += 0.4 * np.roll(values[t - 1], 1)
        rows = [
            f"{1950 + t // 12}-{t % 12 + 1:02}," + ",".join(map(str, v))
            for t, v in enumerate(values)
        ]
        path.write_text("\n".join(["date," + ",".join(f"x{k}" for k in range(count)), *rows]))

    return cached(f"scaling-series-{count}.csv", make)


def _jobs(name: str) -> dict[str, list]:
    coarse, fine, indices = SIZES[name]
    past, future = ensemble_files(f"scaling-{name}", 6, coarse, STEPS, STEPS, compress=True)
    obs = field_file(f"scaling-{name}/obs.nc", STEPS, fine, compress=True)
    fit, projection, other = (OUT / f"{stem}.nc" for stem in ("fit", "projection", "other"))
    periods = ["--train", "1950:1989", "--test", "2021:2060"]
    return {
        "regrid": ["regrid", obs, "--grid", past[0], "-o", other],
        "fit-nngp": ["fit-nngp", *past, "--obs", obs, "-o", fit],
        "project": ["project", fit, *past, "-o", projection],
        "project --samples 5": ["project", fit, *future, "--samples", 5, "-o", other],
        "downscale --method lm": [
            "downscale",
            *past,
            *future,
            "--obs",
            obs,
            "--period",
            "2021:",
            "--method",
            "lm",
            "-o",
            other,
        ],
        "evaluate": ["evaluate", projection, "--obs", obs, "--period", "1950:", "-o", other],
        "plot": ["plot", projection, "--obs", obs, "-o", OUT / "figure.png"],
        "perfect-model": ["perfect-model", *past, *future, *periods, "-o", other],
        "indices": ["indices", obs, "--var", "sst=tas", "-o", other],
        "dbn-sample": ["dbn-sample", _series(indices), "-o", other],
    }


def main() -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    found = [
        {
            title: measure(
                [*CLIMENS, *words, "--memory", "500MB", "-s"],
                [words[-1]],
                repeats=1 + (name == "usual"),
            )
            for title, words in _jobs(name).items()
        }
        for name in SIZES
    ]
    header("Command", "Usual size", "Ten times", "Time grows by")
    for title, usual in found[0].items():
        row(title, usual, found[1][title], f"{found[1][title].seconds / usual.seconds:.1f}")
    shutil.rmtree(OUT)


if __name__ == "__main__":
    main()
