"""How well `change` does on real data, with the truth's relatives left out.

CLIMENS_TEST_DATA locates the data.
"""

import logging
import os
import warnings
from pathlib import Path

import numpy as np
from harness import header, row

import climens
from climens.ensemble.validation.perfect_model import perfect_model

DATA = Path(os.environ.get("CLIMENS_TEST_DATA", "."))
SETS = {"regions": DATA / "regions", "sst": DATA / "sst/cmip6", "rain": DATA / "rain/cmip6"}
AR6 = DATA / "areas/IPCC-WGI-reference-regions-v4.zip"
SEASONS = ("DJF", "MAM", "JJA", "SON")
RELATIVES = (
    ("ACCESS", "HadGEM", "UKESM", "KACE"),
    ("CESM", "NorESM", "CMCC"),
    ("AWI", "MPI", "NESM", "CAMS"),
    ("GFDL", "KIOST"),
    ("EC-Earth",),
    ("CNRM",),
    ("INM",),
    ("MIROC",),
)
"""Models that share an atmosphere. Each other model is a family of its own."""
METRICS = "mse,crps,width,coverage,area_coverage"


def known_families(folder: Path) -> dict[str, list[str]]:
    models = sorted({path.name.split("_")[1] for path in folder.glob("*.nc")})
    families: dict[str, list[str]] = {}
    for model in models:
        family = next((names[0] for names in RELATIVES if model.startswith(names)), model)
        families.setdefault(family, []).append(model)
    return families


def experiment(name: str, test: str = "2080:2099", **keywords):
    """The change from the training period, with the truth's known family left out."""
    usual = {"family": known_families(SETS[name]), "metrics": METRICS, "season": SEASONS}
    usual |= {"areas": None if name == "regions" else AR6, "baseline": "1979:2020"}
    settings = {"train": "1979:2020", "by": "all", "interval": 0.9, "leave_out": "family"}
    return perfect_model(SETS[name], test=test, **settings, **usual | keywords)


def _cell(values) -> str:
    return " / ".join(f"{value:.3f}" for value in values)


def _coverages(means: np.ndarray) -> list[str]:
    """Of cells and of areas, by year and by season, from (seasons and the year, METRICS)."""
    return [
        text
        for one in means[:, 3:].T
        for text in (f"{one[-1]:.2f}", f"{one[:-1].min():.2f} to {one[:-1].max():.2f}")
    ]


def skill(sizes=(None,), tests=("2080:2099", "2041:2060"), seeds=(0,)) -> None:
    rows = []
    for name in SETS:
        for size in sizes:
            for test in tests:
                found = [experiment(name, test, members=size, seed=seed).means for seed in seeds]
                rows.append((name, size or "all", test, np.mean(found, axis=0)))
    columns = ("Ensemble", "Members", "Period")
    header(*columns, *(f"{metric}: nngp / equal / climwip" for metric in ("MSE", "CRPS", "Width")))
    for *labels, means in rows:
        row(*labels, *(_cell(means[:, -1, k]) for k in range(3)))
    header(
        *columns,
        "Cells, year",
        "Cells, seasons",
        "Areas, year",
        "Areas, seasons",
        "equal / climwip",
    )
    for *labels, means in rows:
        row(*labels, *_coverages(means[0]), " / ".join(f"{x:.2f}" for x in means[1:, -1, 3]))


def stability() -> None:
    """Rain over Zambia's box, as the region and the last observed month vary."""
    inputs = SETS["rain"], DATA / "rain/pr_GPCCv2020_obs.nc"
    periods = {"baseline": "1995:2014", "period": "2041:2060", "absolute": True}

    def zambia(**keywords) -> float:
        found = climens.change(*inputs, **periods, **keywords).sortby("lat")
        box = found.sel(lat=slice(-18, -8), lon=slice(22, 33))
        return float(100 * box.pr_change.mean() / box.pr_baseline.mean())

    by_box = [zambia(region=box) for box in (None, "15,40,-25,0", "21,34,-19,-7")]
    by_month = [zambia(train=f"1979:2018-{month:02}") for month in range(1, 13)]
    header("Zambia's rain, % to 2041-2060", "From three boxes", "Largest step with one more month")
    row("nngp", _cell(by_box), f"{np.abs(np.diff(by_month)).max():.2f}")


def is_ready() -> bool:
    if "CLIMENS_TEST_DATA" not in os.environ:
        print("\nSkill is not measured: set CLIMENS_TEST_DATA to the folder of real data.")
        return False
    logging.getLogger("climens").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", climens.ClimensWarning)
    return True


def main() -> None:
    if is_ready():
        skill()
        stability()


if __name__ == "__main__":
    main()
