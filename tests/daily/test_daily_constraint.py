"""`--constrain`: daily series whose slow change is that of `change`."""

import numpy as np
import pytest
import xarray as xr
from support.daily_worlds import daily, dataset, model

import climens
from climens import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of so few families

SPANS = (range(1995, 2015), range(2015, 2045))
RATES = {"Alder": 0.04, "Birch": 0.06, "Elm": 0.11}


def warming(rate):
    def make(z, season, year):
        mean = 10 + 6 * season + 1.5 * z() + rate * (year - 2005)
        rain = (3 + 0.5 * z()) ** 2 * (1 + 0.1 * rate * (year - 2005))
        return {"tas": mean, "tasmax": mean + 4 + 0.5 * z(), "pr": rain}

    return make


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Observations that warm as the coolest model does, the members, and a fit of each variable."""
    folder = tmp_path_factory.mktemp("constrained")
    obs, files = folder / "obs.nc", []
    dataset(SPANS[0], (2, 2), warming(0.04), local=0.2).to_netcdf(obs)
    for seed, (name, rate) in enumerate(RATES.items(), 1):
        for part in model(warming(rate), (2, 2), SPANS, name, seed=seed):
            files.append(folder / f"{name}_{part.experiment_id}.nc")
            part.to_netcdf(files[-1])
    for name in ("tas", "pr"):
        climens.fit_nngp(files, obs, train="1995:2014", var=name, output=folder / f"{name}.nc")
    return files, obs, folder


def test_the_members_are_centred_on_the_constrained_change(world):
    files, obs, folder = world
    fits = [folder / "tas.nc", folder / "pr.nc"]
    members = climens.downscale(
        files, obs, step="day", var="tas,tasmax,pr", constrain=fits, method="qdm"
    )
    early, late = (
        xr.concat(
            [one[["tas", "tasmax", "pr"]].isel(time=days).mean() for one in members.values()], "run"
        )
        for days in (slice(7200), slice(-7200, None))
    )
    ours = {"tas": late.tas - early.tas, "pr": 100 * (late.pr / early.pr - 1)}
    for name, fit, tolerance in zip(ours, fits, (0.08, 1.5), strict=True):
        found = climens.change(files, fit=fit, var=name, baseline="1995:2014", period="2025:2044")
        expected = float(found[f"{name}_area_change"].values.flat[0])
        assert float(ours[name].mean()) == pytest.approx(expected, abs=tolerance)
    unconstrained = 30 * np.mean(list(RATES.values()))
    assert ours["tas"].mean() < unconstrained - 0.2
    np.testing.assert_allclose(late.tasmax - early.tasmax, ours["tas"], atol=0.1)
    assert all((one.tas < one.tasmax).all() for one in members.values())


def test_a_fit_needs_its_variable_and_its_members(tmp_path, world):
    files, obs, folder = world
    with pytest.raises(InputError, match="Add it to --var"):
        daily(tmp_path, files[:2], obs, var="tasmax", constrain=folder / "tas.nc")
    with pytest.raises(InputError, match="not among the files"):
        daily(tmp_path, files[:2], obs, var="tas", constrain=folder / "tas.nc")


def test_monthly_members_can_stand_in_for_those_without_daily_files(tmp_path, world):
    files, obs, folder = world
    given = {"var": "tas", "period": "2040", "method": "qdm", "constrain": folder / "tas.nc"}
    monthly = [xr.load_dataset(file)[["tas"]].coarsen(time=30).mean() for file in files[:4]]
    alone = daily(tmp_path, [*monthly, *files[4:]], obs, **given)
    together = climens.downscale(files, obs, step="day", **given)["Elm_r3i1p1f1"]
    np.testing.assert_allclose(alone.tas, together.tas, atol=1e-3)
