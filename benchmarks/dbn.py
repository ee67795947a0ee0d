"""dbn-sample: the study's run, the samplers' speeds, and large problems.

JRA-55 is used where CLIMENS_TEST_DATA holds it; otherwise a synthetic table of its size.
"""

import csv
import os
import time
from operator import itemgetter
from pathlib import Path

import numpy as np
from harness import CLIMENS, WORK, cached, header, measure, row

from climens.dbn.compare import dbn_compare
from climens.dbn.posterior import read_posterior
from climens.dbn.sample import dbn_sample

OUTPUT = WORK / "dbn" / "posterior.nc"


def synthetic(rows: int, indices: int, unit: str) -> Path:
    """Series with memory and two lagged links each, at a numpy date `unit`."""

    def make(path: Path) -> None:
        rng = np.random.default_rng(0)
        values = rng.standard_normal((rows, indices))
        parents, lags = rng.integers(indices, size=(2, indices)), rng.integers(1, 5, (2, indices))
        weights = rng.uniform(-0.2, 0.2, (2, indices))
        for t in range(4, rows):
            values[t] += 0.5 * values[t - 1] + (weights * values[t - lags, parents]).sum(axis=0)
        cells = np.column_stack(
            [(np.datetime64("1950-01-01", unit) + np.arange(rows)).astype(str), values.round(4)]
        )
        names = ",".join(["date", *(f"x{n}" for n in range(indices))])
        np.savetxt(path, cells, "%s", ",", header=names, comments="")

    return cached(f"dbn/synthetic_{rows}_{indices}.csv", make)


def study() -> Path:
    real = Path(os.environ.get("CLIMENS_TEST_DATA", "")) / "teleconnections/jra55.csv"
    return real if real.exists() else synthetic(551, 13, "M")


def whole_processes() -> None:
    header("Whole process", "Time and memory", "Largest error")
    for name, table, *options in (
        (f"{study().stem}, defaults", study()),
        (f"{study().stem}, mc3", study(), "--sampler", "mc3"),
        (f"{study().stem}, two regimes", study(), "--regimes", 2, "--switches", 10),
        ("50 indices, 12 lags, 551 months", synthetic(551, 50, "M"), "--max-lag", 12),
        ("13 indices, 20,000 days", synthetic(20_000, 13, "D"), "--raw"),
        ("13 indices, 200,000 days", synthetic(200_000, 13, "D"), "--raw"),
        ("50 indices, 12 lags, 20,000 days", synthetic(20_000, 50, "D"), "--raw", "--max-lag", 12),
    ):
        timing = measure([*CLIMENS, "dbn-sample", table, *options, "-s", "-o", OUTPUT], [OUTPUT])
        error = read_posterior(OUTPUT).variables["edge_probability_error"].max()
        row(name, timing, f"{error:.4f}")


def samplers() -> None:
    """CPU time on one thread, less start-up. Errors fall as the square root of the steps."""
    header("Sampler", "Steps a second on one core", "CPU seconds to an error of 0.004")
    common = {"output": OUTPUT, "overwrite": True, "threads": 1, "raw": True, "splits": 0}
    dbn_sample(study(), precision=0.1, **common)
    for sampler, steps in (("gibbs", 16_000), ("mc3", 400_000), ("rjmcmc", 400_000)):
        start = time.process_time()
        (posterior,) = dbn_sample(study(), sampler=sampler, steps=steps, **common)
        seconds = time.process_time() - start
        errors = posterior.variables["edge_probability_error"].max(axis=(0, 2, 3))
        made = 1.1 * steps * posterior.settings["chains"] * len(errors)  # with burn-in
        row(sampler, f"{made / seconds:,.0f}", f"{seconds * np.mean((errors / 0.004) ** 2):.2f}")


def accuracy(data: Path) -> None:
    """Against long runs, over 15 seeds."""
    header("Series", "Largest difference from the long run", "Scatter over the reported error")
    for name, season in (("jra55", "all"), ("jra55", "DJF"), ("nnr1", "all")):
        runs = [
            dbn_sample(
                data / f"teleconnections/{name}.csv",
                season=season,
                raw=True,
                seed=seed,
                splits=0,
                output=OUTPUT,
                overwrite=True,
            )[0]
            for seed in range(15)
        ]
        found, errors = (
            np.array([one.variables[key][0] for one in runs])
            for key in ("edge_probability", "edge_probability_error")
        )
        at = list(runs[0].names).index
        with open(data.parent / f"reference/edges_{name}_{season.lower()}.csv") as file:
            worst = max(
                np.abs(found[:, at(child), at(parent), int(lag) - 1] - float(p)).max()
                for child, parent, lag, p in list(csv.reader(file))[1:]
            )
        row(
            f"{name}, {season}",
            f"{worst:.3f}",
            f"{np.sqrt(found.var(axis=0, ddof=1).mean() / np.mean(errors**2)):.2f}",
        )


def ranking(data: Path) -> None:
    """The table of docs/networks.md."""
    folder = WORK / "dbn" / "sst"
    dbn_sample(sorted(data.glob("sst-indices/*.csv")), output=f"{folder}/", overwrite=True)
    records = dbn_compare(
        sorted(folder.glob("*_r*.nc")),
        reference=folder / "ERSSTv5.nc",
        pool=True,
        metrics="coefficient,wasserstein",
    ).records()
    keys = (
        "metric",
        "rank",
        "dataset",
        "runs",
        "value",
        "lower",
        "upper",
        "rank_best",
        "rank_worst",
        "floor",
    )
    header(*keys)
    for record in sorted(records, key=itemgetter("metric", "rank")):
        if record["region"] == "all":
            row(*(f"{v:.4f}" if isinstance(v, float) else v for v in itemgetter(*keys)(record)))


def main() -> None:
    OUTPUT.parent.mkdir(parents=True, exist_ok=True)
    whole_processes()
    samplers()
    if data := os.environ.get("CLIMENS_TEST_DATA"):
        accuracy(Path(data))
        ranking(Path(data))


if __name__ == "__main__":
    main()
