"""`downscale --step day`, from inputs to files."""

import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
from support.builders import run
from support.daily_worlds import daily, dataset, model, model_tas, observed_tas

import climens
from climens import ClimensWarning, InputError, UsageError

YEARS = range(2001, 2011)
SPANS = (YEARS, range(2071, 2081))
METHODS = ["nngp", "qdm"]


@pytest.fixture(scope="module")
def obs():
    return dataset(YEARS, (4, 4), observed_tas, calendar="standard", local=0.2)


@pytest.fixture(scope="module")
def member():
    return model(model_tas, spans=SPANS)


def change(found):
    early, late = (found.sel(time=slice(f"{s[0]}", f"{s[-1]}")).mean() for s in SPANS)
    return float(late - early)


@pytest.mark.parametrize("method", METHODS)
def test_a_360_day_model_gets_the_observed_climate_and_keeps_its_change(
    tmp_path, obs, member, method
):
    found = daily(tmp_path, member, obs, method=method)
    assert found.time.dt.calendar == "360_day"
    assert found.tas.shape == (7200, 4, 4)
    past = found.tas.sel(time=slice(None, "2010"))
    cycles = [x.groupby("time.month").mean(...) for x in (past, obs.tas)]
    assert abs(cycles[0] - cycles[1]).mean() < 0.25
    assert past.std() == pytest.approx(float(obs.tas.std()), rel=0.03)
    assert change(found.tas) == pytest.approx(change(xr.concat(member, "time").tas), abs=0.05)


def test_the_command_writes_what_other_tools_read(tmp_path, obs, member, assert_cf):
    files = [tmp_path / f"{name}.nc" for name in ("obs", "past", "future")]
    fahrenheit = obs.rename(tas="tg").assign(tg=(obs.tas * 1.8 + 32).assign_attrs(units="degF"))
    for one, path in zip((fahrenheit, *member), files, strict=True):
        one.to_netcdf(path)
    run("downscale", *files[1:], "--obs", files[0], "--step", "day", "-o", f"{tmp_path}/out/")
    (path,) = (tmp_path / "out").iterdir()
    assert_cf(path)
    found = xr.load_dataset(path)
    assert (path.name, found.scenario, found.tg.units) == ("Alder_r1i1p1f1.nc", "ssp585", "degF")
    assert found.tg[:3600].mean() == pytest.approx(float(fahrenheit.tg.mean()), abs=0.1)
    if shutil.which("cdo"):
        words = ["cdo", "-s", "output", "-fldsum", "-timsum", "-gtc,77", path]
        hot_days = subprocess.run(words, capture_output=True, check=True).stdout
        assert float(hot_days) == (found.tg > 77).sum()


def all_three(offset, swing):
    def make(z, season, year):
        mean, weather = offset + 8 * season + 3 * (year > 2050), z()
        mean = mean + 3 * weather
        spread = swing * np.exp(0.5 * z() - 0.3 * weather)
        rain = 5 * np.maximum(weather + 0.5 * z(), 0) ** 2
        temperatures = {"tas": mean, "tasmin": mean - 0.4 * spread, "tasmax": mean + 0.6 * spread}
        return temperatures | {"pr": rain, "prsn": rain * (mean < 3)}

    return make


@pytest.mark.parametrize(
    ("method", "names"), [("nngp", "tasmax,pr,tas,tasmin,prsn"), ("qdm", "tasmin,tasmax")]
)
def test_several_variables_keep_their_order_and_relations(tmp_path, method, names):
    obs = dataset(YEARS, (3, 3), all_three(8, 3), local=0.3)
    members = model(all_three(12, 8), spans=SPANS)
    found = daily(tmp_path, members, obs, var=names, method=method)
    spread, seen = (x.tasmax - x.tasmin for x in (found.isel(time=slice(3600)), obs))
    assert (found.tasmax > found.tasmin).all()
    np.testing.assert_allclose(*(np.percentile(x, [5, 50, 95]) for x in (spread, seen)), rtol=0.06)
    assert change(found.tasmax) == pytest.approx(change(xr.concat(members, "time").tasmax), abs=0.1)
    if "pr" in found:
        assert ((found.tasmin < found.tas) & (found.tas < found.tasmax)).all()
        assert (found.prsn <= found.pr).all()
        assert xr.corr(spread, found.pr) == pytest.approx(float(xr.corr(seen, obs.pr)), abs=0.08)


def test_results_depend_on_the_seed_but_not_on_threads_memory_or_cluster(tmp_path, scheduler):
    obs = dataset(YEARS, (6, 7), all_three(8, 3), local=0.3)[["tasmax", "pr"]]
    obs.pr[100:900, 2, 3] = np.nan
    given = (tmp_path, model(all_three(12, 8), (2, 3), SPANS), obs)
    first = daily(*given, var="tasmax,pr", threads=2)
    for options in ({"threads": 1, "memory": "300MB"}, {"scheduler": scheduler}):
        xr.testing.assert_equal(daily(*given, var="tasmax,pr", **options), first)
    assert not daily(*given, var="tasmax,pr", seed=1).pr.equals(first.pr)


def test_qdm_of_a_year_does_not_depend_on_the_period(tmp_path, obs):
    long = model(model_tas, spans=(range(2001, 2015), range(2015, 2061)))
    whole, part = (daily(tmp_path, long, obs, method="qdm", period=p) for p in (None, "2040"))
    xr.testing.assert_equal(part.tas, whole.tas.sel(time="2040"))


def test_runs_of_one_model_are_calibrated_together(obs, member):
    warmer = model(model_tas, spans=SPANS, seed=2)
    warmer[0].tas.values += 1 + member[0].tas.values.mean() - warmer[0].tas.values.mean()
    warmer = [part.isel(lat=slice(None, None, -1)) for part in warmer]
    other = model(model_tas, spans=SPANS, name="Birch", seed=3)
    found = climens.downscale([*member, *warmer, *other], obs, step="day", period="2001:2010")
    biases = {name: float(one.tas.mean() - obs.tas.mean()) for name, one in found.items()}
    expected = {"Alder_r1i1p1f1": -0.5, "Alder_r2i1p1f1": 0.5, "Birch_r3i1p1f1": 0}
    assert biases == pytest.approx(expected, abs=0.06)
    south = [x.tas.values[:, :, 0] for x in (found["Alder_r2i1p1f1"], warmer[0].sortby("lat"))]
    assert np.corrcoef(*(x[:, -1] - x[:, 0] for x in south))[0, 1] > 0.7


def test_winters_with_a_coast_and_gaps(tmp_path, obs, member):
    winters = obs.isel(time=obs.time.dt.season == "DJF").copy(deep=True)
    winters.tas[:, 0, :2] = winters.tas[:200, 3, 3] = winters.tas[40:45] = np.nan
    holed = member[1].copy(deep=True)
    holed.tas[10] = np.nan
    found = daily(tmp_path, [member[0], holed], winters, period="2071:")
    assert set(found.time.dt.month.values) == {12, 1, 2}
    expected = np.zeros(found.tas.shape, bool)
    expected[:, 0, :2] = expected[10] = True
    np.testing.assert_array_equal(found.tas.isnull(), expected)


def test_stations_with_too_short_a_record_are_reported(tmp_path, obs, member):
    stations = obs.stack(station=["lat", "lon"]).reset_index("station").isel(station=[0, 1, 15])
    stations = stations.copy(deep=True)
    stations.tas[800:, 1] = np.nan
    with pytest.warns(ClimensWarning, match="1 of 3 cells have under 5 years"):
        found = daily(tmp_path, member, stations)
    assert found.tas.notnull().mean("time").values.tolist() == [1, 0, 1]


def test_a_finer_model_is_averaged_to_the_observed_cells(tmp_path):
    obs = dataset(YEARS, (2, 2), observed_tas)
    (fine,) = model(model_tas, (6, 6), SPANS[:1], local=0.7)
    found = daily(tmp_path, fine, obs, method="qdm").tas.values
    weather = [
        x - x.reshape(10, 360).mean(0)[np.arange(3600) % 360]
        for x in (found[:, 0, 0], fine.tas.values[:, :3, :3].mean((1, 2)))
    ]
    assert np.corrcoef(*weather)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"train": "2001:2004"}, InputError, "5 or more years"),
        ({"period": "2030:2080"}, InputError, "This would work: --period 2071:2080"),
        ({"train": "1980:2010"}, InputError, "This would work: --train 2001:2010"),
        ({"method": "ea"}, UsageError, "expected nngp or qdm"),
        ({"samples": 3}, UsageError, "another --seed"),
        ({"var": "tas", "obs_var": "a,b"}, UsageError, "one for each of --var"),
    ],
)
def test_refusals_name_the_remedy(tmp_path, obs, member, keywords, error, words):
    with pytest.raises(error, match=words):
        daily(tmp_path, member, obs, **keywords)


def test_swapped_temperatures_are_refused(tmp_path):
    obs = dataset(YEARS, (2, 2), all_three(8, 3))
    swapped = obs.rename(tasmin="tasmax", tasmax="tasmin")
    with pytest.raises(InputError, match=r"tasmin is on average .* K above tasmax"):
        daily(tmp_path, model(all_three(12, 8), spans=SPANS), swapped, var="tasmax,tasmin")


def test_days_of_zeros_are_refused_only_where_they_cannot_be_weather(tmp_path):
    obs, run = dataset(YEARS, (2, 2), observed_tas), model(model_tas, spans=SPANS)
    obs.tas[5:8] = 0  # in winter
    obs.tas[:, 1] -= 30
    obs.tas[5:8, 1] = np.nan  # the cold places did not report
    assert np.isfinite(daily(tmp_path, run, obs).tas).all()
    obs.tas[:, 1] += 30
    obs.tas[185:188] = 0
    with pytest.raises(InputError, match=r"is 0 degC throughout on \d+-07-06:\d+-07-08"):
        daily(tmp_path, run, obs)


def test_unsuitable_inputs_are_refused(tmp_path, obs, member):
    with pytest.raises(InputError, match="needs daily ones"):
        daily(tmp_path, member, obs.isel(time=slice(800)).resample(time="MS").mean())
    with pytest.raises(InputError, match="historical run"):
        daily(tmp_path, member[1], obs)
    with pytest.raises(InputError, match="does not reach"):
        daily(tmp_path, member, obs.assign_coords(lon=obs.lon.copy(data=obs.lon.values + 90)))
    with pytest.raises(UsageError, match="Give a directory"):
        daily(tmp_path, [*member, *model(model_tas, spans=SPANS, seed=2)], obs)
    with pytest.raises(UsageError, match="go with --step day"):
        climens.downscale(member, obs, method="qdm")


def test_real_files_keep_bounds_order_and_the_change(tmp_path, data):
    folder, names = data / "daily" / "brandenburg", "tasmin,tas,tasmax,pr,hurs,sfcWind,rsds,ps"
    files = sorted(folder.glob("GFDL*"))
    found = daily(tmp_path, files, folder / "obs_W5E5.nc", var=names)
    assert ((found.tasmin < found.tas) & (found.tas < found.tasmax)).all()
    assert found.hurs.max() <= 100
    assert min(found[name].min() for name in ("pr", "hurs", "sfcWind", "rsds")) >= 0
    past, future = map(xr.load_dataset, files)
    early, late = (found.sel(time=years) for years in (slice(None, "2014"), slice("2065", None)))
    for name in ("tasmin", "tas", "tasmax", "ps"):
        own = future[name].mean(dtype="f8") - past[name].mean(dtype="f8")
        ours = late[name].mean(dtype="f8") - early[name].mean(dtype="f8")
        assert ours == pytest.approx(float(own), abs=0.01 * float(past[name].std()))
    for name in ("pr", "sfcWind", "rsds"):
        own = float(future[name].mean() / past[name].mean())
        assert late[name].mean() / early[name].mean() == pytest.approx(own, abs=0.015)


def steady_warming(z, season, year):
    return {"tas": 10 + 8 * season + z() + 0.1 * (year - 1981)}


@pytest.mark.parametrize("method", METHODS)
def test_years_that_a_cell_or_a_run_lacks_are_not_taken_for_bias(tmp_path, method):
    """A cell observed only in the first or the last ten years would be 1 K out."""
    years = range(1981, 2011)
    obs, (run,) = dataset(years, (2, 2), steady_warming), model(steady_warming, spans=[years])
    obs.tas[3600:, 0, 0] = obs.tas[:7200, 1, 1] = np.nan
    (late,) = model(steady_warming, spans=[range(2001, 2011)], seed=2)
    first, _ = climens.downscale([run, late], obs, step="day", method=method, output=tmp_path)
    np.testing.assert_allclose(xr.load_dataset(first).tas.mean("time"), 11.45, atol=0.15)


def test_a_sea_stays_above_freezing_and_a_desert_dry(tmp_path):
    def making(level, cooling, rain):
        return lambda z, season, year: {
            "tos": np.maximum(level + 3 * season + z() - cooling * (year - 2000), -1.8),
            "pr": rain * (year - 1990) * np.maximum(z() - 1, 0),
        }

    obs, run = dataset(YEARS, (2, 2), making(-1, 0, 0)), model(making(5, 0.03, 0.5), spans=SPANS)
    found = daily(tmp_path, run, obs, var="tos,pr")
    assert found.tos.min() == pytest.approx(-1.8) and found.pr.max() == 0


def test_a_dry_season_gets_no_storm_far_beyond_the_models_own(tmp_path):
    def monsoon(z, season, year):
        return {"pr": 30 * np.maximum(z() - 2.8 + 3 * np.maximum(season, 0), 0) ** 2}

    years = range(1981, 2011)
    obs, run = dataset(years, (4, 4), monsoon, local=0.6), model(monsoon, spans=[years], local=0.6)
    default, plain = (daily(tmp_path, run, obs, method=method).pr for method in METHODS)
    is_dry = default.time.dt.month.isin([12, 1, 2])
    assert default[is_dry].max() < 1.6 * plain[is_dry].max()
