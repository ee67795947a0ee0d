"""Every command and method, on the sample data and on awkward inputs that nothing was tuned to."""

import logging
import shutil
import tempfile
import time
from pathlib import Path

from harness import CLIMENS, WORK, ensemble_files, field_file, floor, header, measure, row

import climens

SAMPLE = Path(__file__).parent.parent / "sample_data"
OUT = WORK / "survey"
METHODS = ("nngp", "nngp-published", "gpse", "gpex", "lm", "wea", "ea", "delta", "climatology")
STEPS, AHEAD, COARSE, FINE = 480, 600, (48, 96), (145, 288)


def _arguments(name: str, files: list, options: dict) -> list:
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    return [*CLIMENS, name, *files, *flags, "-s", *(["-O"] if "output" in options else [])]


def _in_python(name: str, files: list, options: dict) -> float:
    """The second call in a process that has imported everything."""
    function = getattr(climens, name.replace("-", "_"))
    inputs = {"project": [files[0], files[1:]], "plot": files}.get(name, [files])
    for _ in range(2):
        start = time.perf_counter()
        function(*inputs, **options, **({"overwrite": True} if "output" in options else {}))
    return time.perf_counter() - start


def _sample_jobs() -> list[tuple[str, list, dict]]:
    models, obs = [SAMPLE / "models"], SAMPLE / "observed.nc"
    fit, projection, train = OUT / "fit.nc", OUT / "projection.nc", "1960:2010"
    reference = OUT / "networks/observed.nc"
    daily, periods = SAMPLE / "daily", {"baseline": "1991:2010", "period": "2041:2060"}
    by_day = {"obs": daily / "observed.nc", "step": "day", "var": "tasmax,tasmin,pr"}
    return [
        ("inspect", [SAMPLE], {}),
        ("regrid", [obs], {"grid": "5", "output": OUT / "regridded.nc"}),
        ("fit-nngp", models, {"obs": obs, "train": train, "output": fit}),
        ("project", [fit, *models], {"period": "2011:2099", "output": projection}),
        ("downscale", models, {"obs": obs, "region": "160,260,-15,15", "output": OUT / "fine.nc"}),
        ("change", models, {"fit": fit, **periods, "output": OUT / "change.nc"}),
        ("downscale", [daily / "Birch_*.nc"], {**by_day, "output": OUT / "daily.nc"}),
        ("evaluate", [projection], {"obs": obs, "output": OUT / "scores.nc"}),
        ("perfect-model", models, {"train": train, "test": "2011:2099"}),
        ("indices", [SAMPLE], {"period": "1960:2024", "output": f"{OUT}/indices/"}),
        ("dbn-sample", [OUT / "indices/observed.nc"], {"output": reference}),
        ("dbn-compare", [OUT / "networks/other.nc"], {"reference": reference}),
        ("plot", [projection], {"output": OUT / "projection.png"}),
    ]


def on_the_sample() -> None:
    header("Command, on the sample", "First run", "Later runs", "Python API")
    (OUT / "networks").mkdir(parents=True)
    for name, files, options in _sample_jobs():
        if name == "dbn-compare":
            climens.dbn_sample(OUT / "indices/Alder.nc", output=files[0])
        command = _arguments(name, files, options)
        with tempfile.TemporaryDirectory() as cache:
            cold = measure(command, repeats=1, NUMBA_CACHE_DIR=cache)
            warm = measure(command, NUMBA_CACHE_DIR=cache)
        title = f"{name} --step day" if "step" in options else name
        row(title, f"{cold.seconds:.1f} s", warm, f"{_in_python(name, files, options):.2f} s")


def _chain(past: list, future: list, obs: Path, method: str) -> list:
    fit, projection = OUT / "fit.nc", OUT / "projection.nc"
    return [
        measure(
            [*CLIMENS, "fit-nngp", *past, "--obs", obs, "--method", method, "-s", "-o", fit], [fit]
        ),
        measure([*CLIMENS, "project", fit, *future, "-s", "-o", projection], [projection]),
    ]


def by_method() -> None:
    past, future = ensemble_files("plain", 8, COARSE, STEPS, AHEAD)
    obs = field_file("plain/obs.nc", STEPS, FINE)
    header("Method", "fit-nngp", "project", "Moving the bytes of project")
    for method in METHODS:
        timings = _chain(past, future, obs, method)
        limit = floor(read=[OUT / "fit.nc", *future], write=(OUT / "projection.nc").stat().st_size)
        row(method, *timings, f"{limit.seconds:.2f} s")


def _yearly(years: range, run: str) -> list[Path]:
    return [
        field_file(
            f"yearly/model{k}_{year}.nc",
            12,
            COARSE,
            seed=k + 1,
            first_year=year,
            source_id=f"model{k}",
            experiment_id=run,
        )
        for k in range(8)
        for year in years
    ]


def by_layout() -> None:
    layouts = {
        "plain": {},
        "compressed": {"compress": True},
        "chunked along time": {"compress": True, "chunks": (STEPS, 8, 8)},
        "masked": {"masked": True},
    }
    cases = {
        title: (
            *ensemble_files(name, 8, COARSE, STEPS, AHEAD, **layout),
            field_file(f"{name}/obs.nc", STEPS, FINE, **layout),
        )
        for title, layout in layouts.items()
        for name in [title.replace(" ", "-")]
    }
    obs = cases["plain"][2]
    cases["720 yearly files"] = (
        _yearly(range(1950, 1990), "historical"),
        _yearly(range(2021, 2071), "ssp245"),
        obs,
    )
    cases["50 members"] = (*ensemble_files("plain", 50, COARSE, STEPS, AHEAD), obs)
    header("Input", "fit-nngp", "project", "evaluate", "regrid", "indices")
    for title, (past, future, obs) in cases.items():
        output = OUT / "out.nc"
        others = [
            [
                "evaluate",
                *past,
                "--obs",
                past[0] if "yearly" not in title else past[0].with_name("model0_19*.nc"),
            ],
            ["regrid", *past, obs, "--grid", "r72x36", "-O", "-o", f"{OUT}/regridded/"],
            ["indices", obs, "--var", "sst=tas", "--index", "nino34", "-O", "-o", output],
        ]
        row(
            title,
            *_chain(past, future, obs, "nngp"),
            *(measure([*CLIMENS, *words, "-s"]) for words in others),
        )


def main() -> None:
    logging.getLogger("climens").setLevel(logging.ERROR)
    shutil.rmtree(OUT, ignore_errors=True)
    for table in (on_the_sample, by_method, by_layout):
        table()


if __name__ == "__main__":
    main()
