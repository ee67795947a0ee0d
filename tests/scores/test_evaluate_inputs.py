"""Predictions and observations as users save them give the clean files' scores, or a refusal."""

import numpy as np
import pytest
import xarray as xr
from support.builders import LAT, LON, write
from support.score_oracles import area_mean, case, field, save, terms

from climens.cf.distributions import RAIN
from climens.runtime.errors import InputError
from climens.scores.evaluate import evaluate
from climens.storage.netcdf import NetCDFArray

TRUTH, MEAN, SD = case()
PROJECTION = {"climens_kind": "projection", "climens_format": 1}


def relabel(values, units, scale=1.0, offset=0.0, **attrs):
    return (values * scale + offset).assign_attrs(units=units, **attrs)


def pair(mean=MEAN, sd=SD):
    return xr.Dataset({"tas": mean, "tas_sd": sd})


@pytest.fixture(scope="module")
def obs(tmp_path_factory):
    return save(tmp_path_factory.mktemp("inputs") / "obs.nc", t2m=TRUTH)


@pytest.fixture(scope="module")
def clean(obs):
    return evaluate(pair(), obs).values


def in_360_days(data):
    time = xr.date_range("2019-01-01", periods=36, freq="ME", calendar="360_day")
    return data.assign_coords(time=time)


def from_180(data):
    return data.assign_coords(lon=(data.lon + 180) % 360 - 180).sortby("lon")


REWRITES = {
    "latitude descending": lambda data: data.isel(lat=slice(None, None, -1)),
    "longitude from -180": from_180,
    "longitude first": lambda data: data.transpose("time", "lon", "lat"),
    "single precision": lambda data: data.assign_coords(lat=np.float32(data.lat + 1e-5)),
    "360 days, stamped at the end": in_360_days,
    "a level of size 1": lambda data: data.expand_dims(height=[2.0], axis=1),
}


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_layout_of_either_side(rewrite, obs, clean):
    np.testing.assert_allclose(evaluate(rewrite(pair()), obs).values, clean, 1e-5)
    np.testing.assert_allclose(evaluate(pair(), rewrite(TRUTH.rename("t"))).values, clean, 1e-5)


@pytest.mark.parametrize(
    ("mean", "sd"),
    [
        (relabel(MEAN, "K", offset=273.15), relabel(SD, "K")),
        (relabel(MEAN, "K", offset=273.15), SD.drop_attrs(deep=False)),
        (relabel(MEAN, "Celsius"), relabel(SD, "kelvin")),
        (relabel(MEAN, "degF", 1.8, 32), relabel(SD, "degF", 1.8)),
    ],
)
def test_a_spread_is_scaled_and_never_offset(mean, sd, obs, clean):
    np.testing.assert_allclose(evaluate(pair(mean, sd), obs).values, clean, 1e-4)


def test_wrong_or_absent_units_must_be_stated(obs, clean):
    for units in ("K", ""):
        wrong = pair(relabel(MEAN, units), relabel(SD, units))
        with pytest.raises(InputError, match="--units"):
            evaluate(wrong, obs)
        np.testing.assert_allclose(evaluate(wrong, obs, units="degC").values, clean)
        truth = relabel(TRUTH, units).rename("t")
        with pytest.raises(InputError, match="--obs-units"):
            evaluate(pair(), truth)
        np.testing.assert_allclose(evaluate(pair(), truth, obs_units="degC").values, clean)


@pytest.mark.parametrize("units", ["kg m-2 s-1", "mm/month"])
def test_precipitation_its_family_and_its_samples(units, tmp_path):
    def write(name, units, scale):
        mean = relabel(abs(MEAN), units, scale, distribution=RAIN)
        samples = xr.concat([mean * 0.9, mean * 1.2], "realization").assign_attrs(units=units)
        variables = {"tp": mean, "tp_sd": relabel(SD, units, scale), "tp_sample": samples}
        mean.attrs["ancillary_variables"] = "tp_sd tp_sample"
        return save(tmp_path / name, PROJECTION, **variables)

    scale = 1 / 86400 if units.startswith("kg") else MEAN.time.dt.days_in_month
    both = [write("daily.nc", "mm/day", 1), write("other.nc", units, scale)]
    obs = save(tmp_path / "obs.nc", tp=relabel(abs(TRUTH), "m/day", 1e-3), t2m=TRUTH)
    for var, method in ((None, RAIN), ("tp_sample", "fair")):
        found = evaluate(both, obs, var=var)
        assert (found.units, found.crps_methods) == ("mm day-1", (method, method))
        np.testing.assert_allclose(*found.values, 1e-4)


def test_select_picks_a_level_of_mean_sd_and_observations(clean):
    def levels(data):
        return xr.concat([data * 2, data], xr.DataArray([1e5, 92500.0], dims="plev"))

    inputs = levels(pair()), levels(TRUTH.rename("ta"))
    with pytest.raises(InputError, match="--select plev"):
        evaluate(*inputs)
    np.testing.assert_allclose(evaluate(*inputs, select={"plev": 92500}).values, clean)


def test_the_observations_tell_which_variable_is_meant(obs, clean):
    both = pair().assign(pr=relabel(SD, "mm/day"))
    np.testing.assert_allclose(evaluate(both, obs).values, clean)


def test_model_files_are_joined_and_can_be_one_ensemble(obs, tmp_path):
    paths = [
        save(tmp_path / f"tas_{model}_{run}.nc", tas=(MEAN + shift).assign_attrs(MEAN.attrs)[steps])
        for model, shift in (("B", 1), ("A", -1))
        for run, steps in (("ssp245", slice(24, None)), ("historical", slice(24)))
    ]
    bias = float(area_mean(MEAN - TRUTH))
    found = evaluate(paths, obs, metrics="bias")
    assert (found.predictions, len(found.timeline)) == (("B", "A"), 36)
    assert found.values.ravel() == pytest.approx([bias + 1, bias - 1], rel=1e-5)
    stacked = xr.concat([MEAN + 1, MEAN - 1], "member").assign_attrs(MEAN.attrs)
    inside = evaluate(save(tmp_path / "runs.nc", tas=stacked), obs)
    assert (inside.predictions, inside.crps_methods) == (("runs",), ("fair",))
    np.testing.assert_array_equal(evaluate(paths, obs, ensemble=True).values, inside.values)
    with pytest.raises(InputError, match="2 scenarios"):
        evaluate([*paths, save(tmp_path / "tas_C_ssp585.nc", tas=MEAN)], obs)


def test_names_are_distinct(obs, tmp_path):
    paths = [save(tmp_path / folder / "p.nc", tas=MEAN, tas_sd=SD) for folder in "ab"]
    paths += [save(tmp_path / n, {"source_id": "M"}, t=MEAN) for n in ("raw.nc", "adjusted.nc")]
    assert evaluate(paths, obs).predictions == ("a/p", "b/p", "raw", "adjusted")
    versions = [save(tmp_path / v / "tas_M_201901-202112.nc", tas=MEAN) for v in ("v1", "v2")]
    pieces = [save(tmp_path / f"M_part{k}.nc", tas=MEAN[16 * k : 16 * k + 20]) for k in (0, 1)]
    for overlapping in (versions, pieces):
        with pytest.raises(InputError, match="two versions"):
            evaluate(overlapping, obs)


def test_steps_that_overlap_partly(obs, caplog):
    late = pair().isel(time=slice(12, None))
    expected = float(area_mean(terms(TRUTH, MEAN, SD).mse[12:]))
    assert evaluate(late, obs).value("mse") == pytest.approx(expected)
    assert "2020-01:2021-12" in caplog.text
    assert evaluate(pair(), obs, period="2020:").value("mse") == pytest.approx(expected)
    with pytest.raises(InputError, match="would work: --period 2020-01:2021-12"):
        evaluate(late, obs, period="2019:2021")
    with pytest.raises(InputError, match="no time step in common"):
        evaluate(late, TRUTH[:12].rename("t"))


def test_daily_steps_are_averaged_but_their_sd_is_not():
    daily = field(np.random.default_rng(0).normal(size=(90, 12, 18)), freq="D").rename("tas")
    monthly = (daily.resample(time="MS").mean() + 2).assign_attrs(units="degC")
    assert evaluate(daily, monthly).value("mse") == pytest.approx(4)
    assert evaluate(monthly, daily).value("bias") == pytest.approx(2)
    with pytest.raises(InputError, match="its sd does not tell"):
        evaluate(pair(daily, abs(daily)), monthly)
    assert evaluate(pair(daily, abs(daily)), monthly, metrics="mse").value("mse") == pytest.approx(
        4
    )


def test_region_across_the_seam_and_a_part_of_the_grid(obs, caplog):
    box = {"lat": slice(-30, 60), "lon": slice(-60, 80)}
    parts = [from_180(values).sel(box) for values in (TRUTH, MEAN, SD)]
    expected = area_mean(terms(*parts, wrap=False))
    part = pair(*parts[1:])
    with pytest.raises(InputError, match=r"--regrid.*--region -60,80,-22.5,52.5"):
        evaluate(part, obs)
    for found in (
        evaluate(pair(), obs, region="-60,80,-30,60"),
        evaluate(part, obs, region="-60,80,-22.5,52.5"),
        evaluate(part.assign_attrs(PROJECTION), obs),
    ):
        for name in ("mse", "ssim", "crps"):
            assert found.value(name) == pytest.approx(float(expected[name]))
    assert "only the region that was projected" in caplog.text


def test_another_grid_needs_regrid(obs, caplog):
    fine = np.arange(-87.5, 90, 5), np.arange(0.0, 360, 5)
    constant = field(np.full((36, 36, 72), 12.0), lat=fine[0], lon=fine[1])
    shifted = pair().assign_coords(lon=MEAN.lon + 1)
    for prediction in (pair(constant, constant), shifted):
        with pytest.raises(InputError, match="--regrid"):
            evaluate(prediction, obs)
    found = evaluate(pair(constant, constant), obs, regrid="conservative")
    expected = area_mean(terms(TRUTH, *[xr.full_like(TRUTH, 12)] * 2))
    assert found.value("crps") == pytest.approx(float(expected.crps))
    assert "its sd is regridded" in caplog.text


def test_places_are_matched_by_label_and_weigh_equally(tmp_path, caplog, assert_cf):
    def places(**values):
        coords = {"time": TRUTH.time[:3], "site": list(values)}
        rows = np.tile(np.float32(list(values.values())), (3, 1))
        return xr.DataArray(rows, coords, name="tas", attrs={"units": "degC"})

    truth = places(a=1, b=2, c=3)
    found = evaluate(places(c=6, z=9, a=1, b=2), truth, output=tmp_path / "s.nc")
    assert found.value("mse") == pytest.approx(3)
    assert np.isnan(found.value("ssim"))
    assert "SSIM is missing" in caplog.text
    assert_cf(tmp_path / "s.nc")
    assert evaluate(places(c=5, a=1), truth).value("mse") == pytest.approx(2)
    assert "not predicted: b" in caplog.text
    with pytest.raises(InputError, match=r"lacks places .*\(c\), and has others \(C\)"):
        evaluate(places(a=1, b=2, C=3), truth)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pair().assign_attrs(climens_kind="fit"), "is a climens fit file"),
        (pair().assign_attrs(PROJECTION, climens_format=99), "Upgrade climens"),
        (pair(MEAN.assign_attrs(distribution="gamma")), "distribution 'gamma'"),
        (pair(sd=SD.expand_dims(member=2)), "expected those of tas"),
        (relabel(MEAN, "Pa").rename("psl"), "cannot be converted"),
    ],
)
def test_unusable_predictions_are_refused(data, message, obs):
    with pytest.raises(InputError, match=message):
        evaluate(data, obs)


def test_thousands_of_samples_take_no_more_reads_than_a_few(tmp_path, monkeypatch):
    """With a read for each sample, the time grew as the square of their number."""
    reads, read = [], NetCDFArray.read
    monkeypatch.setattr(NetCDFArray, "read", lambda *given: reads.append(1) or read(*given))
    obs, counts = write(tmp_path / "obs.nc", np.full((12, 4, 5), 15.0)), []
    for size in (200, 4000):
        samples = np.random.default_rng(0).normal(15, 1, (12, size, 4, 5))
        coords = {"realization": np.arange(size), "lat": LAT, "lon": LON}
        path = write(tmp_path / f"{size}.nc", samples, coords=coords)
        reads.clear()
        crps = evaluate(path, obs, metrics="crps", memory="300MB").value("crps")
        assert crps == pytest.approx((np.sqrt(2) - 1) / np.sqrt(np.pi), rel=0.02)
        counts.append(len(reads))
    assert counts[1] < 2 * counts[0] < 400


def test_more_steps_than_the_budget_holds_are_refused(tmp_path):
    hours = {"times": np.arange(250_000), "since": "hours since 1990-01-01", "coords": {}}
    path = write(tmp_path / "a.nc", np.full(250_000, 15.0), **hours)
    with pytest.raises(InputError, match="250,000 steps does not fit in --memory 300MB"):
        evaluate(path, path, memory="300MB")
