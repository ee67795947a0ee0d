"""Daily downscaling out of sample on real data, beside the peers. The peers take minutes, once.

Each method trains on one half of the years and is scored on the other, both ways. The peers are
given what they need: the model interpolated to the observed cells, one calendar, and no gaps.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from harness import WORK, cached

DATA = Path(os.environ.get("CLIMENS_TEST_DATA", ".")) / "daily"
PEER = [
    os.environ.get("CLIMENS_PEERS_PYTHON", sys.executable),
    Path(__file__).with_name("daily_peers.py"),
]
PEERS = ("xsdba", "ibicus-QDM", "ibicus-ISIMIP", "cmethods")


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
