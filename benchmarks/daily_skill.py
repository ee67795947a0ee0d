"""Daily downscaling out of sample on real data, beside the peers. The peers take minutes, once.

Each method trains on one half of the years and is scored on the other, both ways. The peers are
given what they need: the model interpolated to the observed cells, one calendar, and no gaps.
"""

import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from harness import WORK, cached, header, row

from climens.daily.downscale import downscale
from climens.scores.evaluate import evaluate

DATA = Path(os.environ.get("CLIMENS_TEST_DATA", ".")) / "daily"
PEER = [
    os.environ.get("CLIMENS_PEERS_PYTHON", sys.executable),
    Path(__file__).with_name("daily_peers.py"),
]
PEERS = ("xsdba", "ibicus-QDM", "ibicus-ISIMIP", "cmethods")
MARGINAL = {
    "temperature": ("mean", "cycle", "sd", "p01", "p99"),
    "rain": ("mean", "cycle", "sd", "p99", "wet_days", "dry_spell"),
}


class Case(NamedTuple):
    place: str
    model: str
    obs: str
    variables: tuple[str, ...]
    halves: tuple[str, str]


CASES = (
    Case(
        "brandenburg",
        "GFDL-ESM4_historical",
        "obs_W5E5",
        ("tasmax", "pr"),
        ("1979:1996", "1997:2014"),
    ),
    Case(
        "iberia",
        "CNRM-CM5_historical",
        "obs_EOBS",
        ("tas", "pr"),
        ("1982-12:1992-02", "1992-12:2002-02"),
    ),
    Case(
        "canada",
        "CanESM2_1950-2100",
        "ahccd_1950-2013",
        ("tasmax", "pr"),
        ("1950:1981", "1982:2013"),
    ),
    Case("norway", "HIRHAM_360day", "obs", ("pr",), ("1961:1975", "1976:1990")),
)


def series(case: Case, file: str, name: str) -> xr.DataArray:
    """A variable in K or mm/day, with time first, on the noleap calendar."""
    found = xr.open_dataset(DATA / case.place / f"{file}.nc")[name].load().transpose("time", ...)
    found = (
        found * 86400 if found.units == "kg m-2 s-1" else found + 273.15 * (found.units == "degC")
    )
    found = found.convert_calendar("noleap", align_on="year", use_cftime=True)
    found.attrs, found.encoding = {"units": "mm/d" if name == "pr" else "K"}, {}
    return found


def peer_inputs(case: Case, name: str) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """The observations; and they and the model as (time, site), at the observed cells."""
    observed, model = series(case, case.obs, name), series(case, case.model, name)
    if "lat" in observed.dims:
        lat, lon = (observed[x].clip(model[x].min(), model[x].max()).values for x in ("lat", "lon"))
        model = model.interp(lat=lat, lon=lon)
    model = model.reindex(time=observed.time, method="nearest")
    filled, model = (x.values.reshape(len(x), -1).astype("f4") for x in (observed, model))
    sites = np.flatnonzero(np.isfinite(filled).mean(axis=0) > 0.8)
    filled, year = filled[:, sites], len(np.unique(observed.time.dt.dayofyear))
    while np.isnan(filled).any():  # a gap takes the same day of the year before
        filled = np.where(np.isnan(filled), np.roll(filled, year, axis=0), filled)
    coords = {"time": observed.time.values, "site": sites}
    flat = (
        xr.DataArray(x, coords, name=name, attrs=observed.attrs) for x in (filled, model[:, sites])
    )
    return observed, *flat


def by_peer(peer: str, case: Case, name: str, train: str, test: str) -> Path:
    """A peer's result on the observed grid."""

    def make(path: Path) -> None:
        observed, filled, model = peer_inputs(case, name)
        files = [WORK / f"daily/{role}.nc" for role in ("observed", "past", "future", "adjusted")]
        for file, x, years in zip(
            files, (filled, model, model), (train, train, test), strict=False
        ):
            x.sel(time=slice(*years.split(":"))).to_netcdf(file)
        subprocess.run([*PEER, peer, name, *files], check=True)
        adjusted = xr.load_dataset(files[-1])[name]
        like = observed.sel(time=slice(*test.split(":")))
        values = np.full((len(like), like[0].size), np.nan, "f4")
        values[:, filled.site] = adjusted.values
        like.copy(data=values.reshape(like.shape)).rename(name).to_netcdf(path)

    return cached(f"daily/{case.place}_{name}_{test[:4]}_{peer}.nc", make)


def errors(method: str, case: Case, name: str) -> dict[str, float]:
    """Each climate metric, averaged over the two halves. Empty if the method gives no values."""
    folder, found = DATA / case.place, []
    obs = folder / f"{case.obs}.nc"
    for train, test in (case.halves, case.halves[::-1]):
        if method in PEERS:
            path = by_peer(method, case, name, train, test)
            if xr.load_dataset(path)[name].isnull().all():
                return {}
        else:
            path = WORK / "daily" / "ours.nc"
            given = {"var": name, "train": train, "period": test, "method": method}
            downscale(
                folder / f"{case.model}.nc", obs, output=path, step="day", overwrite=True, **given
            )
        scores = evaluate(path, obs, metrics="climate", var=name)
        found.append({metric: scores.value(metric) for metric in scores.metrics})
    return {
        metric.removesuffix("_error"): np.mean([one[metric] for one in found])
        for metric in found[0]
    }


def change_kept() -> None:
    """From 1979-2014 to 2065-2100 in Brandenburg, averaged over the cells."""
    folder = DATA / "brandenburg"
    files, path = sorted(folder.glob("GFDL*.nc")), WORK / "daily" / "ours.nc"
    runs = {"the model": xr.concat(map(xr.load_dataset, files), "time")}
    for method in ("nngp", "qdm"):
        given = {"step": "day", "var": "tasmax,pr", "method": method, "overwrite": True}
        runs[method] = xr.load_dataset(
            downscale(files, folder / "obs_W5E5.nc", output=path, **given)
        )

    def change(run: xr.DataArray, level: float | None, by_month: bool) -> float:
        parts = (run.sel(time=slice(None, "2014")), run.sel(time=slice("2065", None)))
        groups = (
            part.astype("f8").groupby("time.month") if by_month else part.astype("f8")
            for part in parts
        )
        early, late = (one.quantile(level, "time") if level else one.mean("time") for one in groups)
        return float((100 * (late / early - 1) if run.name == "pr" else late - early).mean())

    header(
        "Change to 2065-2100",
        *(f"{name}, {how}" for how in ("by month", "all days") for name in runs),
    )
    for name, unit, levels in (("tasmax", "K", (None, 0.01, 0.99)), ("pr", "%", (None, 0.99))):
        for level in levels:
            found = (change(run[name], level, by) for by in (True, False) for run in runs.values())
            row(f"{name}, {level or 'mean'} ({unit})", *(f"{value:+.2f}" for value in found))


def main() -> None:
    (WORK / "daily").mkdir(parents=True, exist_ok=True)
    logging.getLogger("climens").setLevel(logging.ERROR)
    methods = ("nngp", "qdm", *PEERS)
    table = {
        (case.place, name): {method: errors(method, case, name) for method in methods}
        for case in CASES
        for name in case.variables
    }
    header("Error", *methods)
    for (place, name), found in table.items():
        for metric in ("spatial", "roughness", "lag1"):
            if metric in found["nngp"]:
                values = (found[method].get(metric, np.nan) for method in methods)
                row(f"{place} {name}, {metric}", *(f"{value:.3f}" for value in values))
    header("Error, averaged over the places", *methods, "nngp over the best peer")
    for label, metrics in MARGINAL.items():
        sets = [found for (_, name), found in table.items() if (name == "pr") == (label == "rain")]
        for metric in metrics:
            means = [np.mean([one[m].get(metric, np.nan) for one in sets]) for m in methods]
            ratio = means[0] / np.nanmin(means[2:])
            row(f"{label}, {metric}", *(f"{mean:.3f}" for mean in means), f"{ratio:.2f}")
    change_kept()
