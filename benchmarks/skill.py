"""The skill of every method on real data, which CLIMENS_TEST_DATA locates. `cnn` needs torch."""

import logging
import os
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import xarray as xr
from harness import CLIMENS, WORK, header, measure, row

import climens
from climens.ensemble.methods.gp.covariances import Network

DATA = Path(os.environ.get("CLIMENS_TEST_DATA", "."))
METHODS = ("nngp", "nngp-published", "gpse", "gpex", "lm", "wea", "ea", "delta", "climatology")
CNN = ("cnn",) if find_spec("torch") else ()
SETS = {"regions": DATA / "regions", "sst": DATA / "sst/cmip6", "rain": DATA / "rain/cmip6"}
PERIODS = {"train": "1979:2020", "test": "2021:2099"}
ERA5 = DATA / "africa/era5-land-monthly-temp-precip-1990-2025-sierra-leone.nc"
OBSERVED = {
    "ERSSTv5, 2013-2022": (SETS["sst"], DATA / "sst/tos_ERSSTv5_obs.nc", "1979:2012", "2013:2022"),
    "GPCC, 2010-2019": (SETS["rain"], DATA / "rain/pr_GPCCv2020_obs.nc", "1979:2009", "2010:2019"),
    "ERA5-Land t2m, 2010-2014": (DATA / "africa/cmip6/ts_*", ERA5, "1990:2009", "2010:2014"),
    "ERA5-Land tp, 2010-2014": (DATA / "africa/cmip6/pr_*", ERA5, "1990:2009", "2010:2014"),
}


def _cell(values) -> str:
    return " / ".join(f"{value:.3f}" for value in values)


def perfect_models() -> None:
    found = {
        name: climens.perfect_model(path, methods=METHODS, **PERIODS) for name, path in SETS.items()
    }
    header("Method", *(f"{name}: {' / '.join(one.metrics)}" for name, one in found.items()))
    for k, method in enumerate(METHODS):
        row(method, *(_cell(one.means[k, -1]) for one in found.values()))
    header(
        "nngp",
        "Coverage by decade",
        "Worst decade's MSE / CRPS over the best rival's",
        "Annual means in 100 samples",
    )
    for name, one in found.items():
        mse, crps, coverage = (
            one.means[:, :-1, one.metrics.index(m)] for m in ("mse", "crps", "coverage")
        )
        ratios = [(values[0] / values[1:].min(axis=0)).max() for values in (mse, crps)]
        sampled = climens.perfect_model(
            SETS[name], methods="nngp", metrics="crps", samples=100, **PERIODS
        )
        span = f"{coverage[0].min():.3f} to {coverage[0].max():.3f}"
        row(name, span, _cell(ratios), f"{sampled.value('annual_mean_coverage', 'nngp'):.3f}")


def bias_variance() -> None:
    def mse() -> str:
        one = climens.perfect_model(SETS["sst"], methods="nngp-published", metrics="mse", **PERIODS)
        return _cell(one.means[0, -1])

    def unbiased(network, inputs, variance, search=Network.search):
        starts, bounds = search(network, inputs, variance)
        starts[:, 1] = bounds[1] = 1e-3
        return starts[:1], bounds

    header("sst", "Bias variance fitted", "Held at 0.001")
    fitted = mse()
    with mock.patch.object(Network, "search", unbiased):
        row("mse of nngp-published", fitted, mse())


def convolutional() -> None:
    header("Folds CanESM5 and MIROC6", "nngp: mse / ssim / crps / coverage", "cnn")
    for name in ("sst", "rain"):
        one = climens.perfect_model(
            SETS[name], methods="nngp,cnn", truth=["CanESM5", "MIROC6"], **PERIODS
        )
        row(name, *map(_cell, one.means[:, -1]))


def _held_out(models, obs, train: str, test: str, method: str) -> str:
    output = WORK / "skill.nc"
    climens.downscale(
        models, obs, train=train, period=test, method=method, output=output, overwrite=True
    )
    scores = climens.evaluate(output, obs, metrics="mse,crps,coverage")
    return _cell([record["value"] for record in scores.records()])


def observations() -> None:
    header("mse / crps / coverage", *OBSERVED)
    for method in (*METHODS, *CNN):
        row(method, *(_held_out(*case, method) for case in OBSERVED.values()))


def shared_weather() -> None:
    methods = ("nngp", "nngp-published", "delta", "climatology")
    header("ERA5-Land from its 11 x 11 block means", *methods)
    with xr.open_dataset(ERA5) as era5:
        for name in ("t2m", "tp"):
            coarse = era5[name].coarsen(latitude=11, longitude=11).mean(keep_attrs=True)
            row(
                name,
                *(_held_out(coarse, ERA5, "1990:2014", "2015:2024", method) for method in methods),
            )


def speed() -> None:
    options = [
        "--train",
        PERIODS["train"],
        "--test",
        PERIODS["test"],
        "--methods",
        "nngp,nngp-published,lm,ea",
        "-s",
    ]
    header("Job", "climens")
    row(
        "16 folds of sst, four methods",
        measure([*CLIMENS, "perfect-model", SETS["sst"], *options], repeats=1),
    )


def main() -> None:
    if "CLIMENS_TEST_DATA" not in os.environ:
        print("\nSkill is not measured: set CLIMENS_TEST_DATA to the folder of real data.")
        return
    logging.getLogger("climens").setLevel(logging.ERROR)
    WORK.mkdir(exist_ok=True)
    for table in (
        speed,
        perfect_models,
        bias_variance,
        *[convolutional] * len(CNN),
        observations,
        shared_weather,
    ):
        table()


if __name__ == "__main__":
    main()
