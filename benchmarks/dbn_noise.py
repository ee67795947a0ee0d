"""What the replicates of dbn-sample are worth, on real runs and on synthetic networks."""

import os
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
from harness import WORK, header, row

from climens.dbn.distances import DISTANCES
from climens.dbn.posterior import Posterior
from climens.dbn.ranking import FLOOR_ERROR
from climens.dbn.sample import dbn_sample
from climens.dbn.scoring import floors, ranked, score

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.networks import stationary, write_table

METRICS = tuple(DISTANCES)


def compared(reference: Posterior, runs: list[Posterior]) -> dict[str, np.ndarray]:
    """The ranking's variables (run, metric) over all edges, and which runs have a real edge."""
    blocks = {"all": np.ones((len(reference.names),) * 2, bool)}
    scored = [score("", [run], reference, blocks, METRICS, 3) for run in runs]
    variables = ranked(scored, [False] * len(runs), floors(reference, blocks, METRICS))
    real = np.array([any(edge.real for edge in one.edges) for one in scored])
    return {name: values[:, 0] for name, values in variables.items()} | {"real": real}


def _apart(found: dict[str, np.ndarray], pairs: list[tuple[int, int]]) -> np.ndarray:
    lower, upper = found["lower"], found["upper"]
    return np.mean([(upper[a] < lower[b]) | (upper[b] < lower[a]) for a, b in pairs], axis=0)


def real_runs(data: Path) -> None:
    """33 runs of 12 models against ERSSTv5, whole and in halves."""
    tables = [*sorted(data.glob("sst-indices/*_r*.csv")), data / "sst-indices/ERSSTv5.csv"]

    def sampled(period: str) -> list[Posterior]:
        folder = f"{WORK}/dbn/noise{period[:4]}{period[-4:]}/"
        return dbn_sample(tables, output=folder, period=period, precision=0.01, overwrite=True)

    (WORK / "dbn").mkdir(parents=True, exist_ok=True)
    *runs, reference = sampled("1900:2014")
    models = np.array([table.name.split("_")[0] for table in tables[:-1]])
    pairs = [(a, b) for a, b in combinations(range(len(runs)), 2) if models[a] == models[b]]
    found = compared(reference, runs)
    between = [compared(runs[a], [runs[b]]) for a, b in pairs]
    by_model = [found["value"][models == model] for model in np.unique(models)]
    within = sum(len(one) * one.var(axis=0) for one in by_model) / (len(runs) - len(by_model))
    early, late = sampled("1900:1956"), sampled("1958:2014")
    halves = compared(late[-1], early[:-1] + late[:-1])
    header("On 33 runs of 12 models", *METRICS)
    for name, values in {
        "pairs of runs of one model that are told apart": _apart(found, pairs),
        "halves of one run told apart": _apart(halves, [(k, k + 33) for k in range(33)]),
        "runs that are told from the best": (found["lower"] > found["upper"].min(axis=0)).mean(0),
        "distance between runs of one model": np.mean([one["value"][0] for one in between], axis=0),
        "their floor": np.mean([one["floor"][0] for one in between], axis=0),
        "share of them told from perfect": np.mean(
            [o["lower"][0] > (1 + FLOOR_ERROR) * o["floor"][0] for o in between], axis=0
        ),
        "share of them with a real edge": [np.mean([one["real"] for one in between])] * 3,
        "scatter between models over that between runs": np.sqrt(
            np.var([one.mean(axis=0) for one in by_model], axis=0, ddof=1) / within
        ),
    }.items():
        row(name, *(f"{value:.3f}" for value in values))


def synthetic(indices: int, lags: int, steps: int, shared: float) -> list[str]:
    """Coverage of the mean distance between records of two networks that share some edges."""
    rng, folder = np.random.default_rng(indices), WORK / "dbn" / "records"
    folder.mkdir(parents=True, exist_ok=True)

    def links(count: int) -> dict[tuple[int, int, int], float]:
        ends = rng.integers(indices, size=(count, 2)).tolist()
        return {
            (a, b, int(rng.integers(1, lags + 1))): rng.normal(0, 0.15) for a, b in ends if a != b
        }

    common = {(k, k, 1): rng.uniform(0.2, 0.6) for k in range(indices)} | links(2 * indices)
    networks = [common | links(round((1 - shared) * 2 * indices)) for _ in range(2)]
    tables = [
        write_table(folder / f"{seed}.csv", stationary(networks[seed % 2], steps, indices, seed))
        for seed in range(60)
    ]
    found = dbn_sample(tables, output=folder, max_lag=lags, precision=0.01, overwrite=True)
    rankings = [compared(reference, found[1::2]) for reference in found[::2]]
    value, lower, upper = (np.vstack([r[n] for r in rankings]) for n in ("value", "lower", "upper"))
    coverage = ((lower <= value.mean(axis=0)) & (value.mean(axis=0) <= upper)).mean(axis=0)
    return [f"{share:.3f}" for share in coverage]


def main() -> None:
    if data := os.environ.get("CLIMENS_TEST_DATA"):
        real_runs(Path(data))
    header("Coverage of 95% intervals on synthetic networks", *METRICS)
    for indices, lags, steps, shared in ((4, 3, 600, 1), (5, 2, 1200, 0.5), (6, 6, 550, 0.75)):
        name = f"{indices} indices, {lags} lags, {steps} months, {shared:.0%} of edges shared"
        row(name, *synthetic(indices, lags, steps, shared))


if __name__ == "__main__":
    main()
