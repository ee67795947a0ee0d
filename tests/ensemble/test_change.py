"""`change`: its table and file, and its agreement with the projection and with known answers."""

import json

import numpy as np
import pytest
import xarray as xr
from support.builders import run
from support.ensembles import CELLS, dataset, datasets, rain_run, warming_run

import climens
from climens.ensemble.change.seasons import parse_seasons
from climens.ensemble.change.table import read_change
from climens.runtime.errors import InputError, UsageError

PERIODS = {"baseline": "1990:2009", "period": "2040:2059"}
FIGURES = ("change", "change_low", "change_high", "agreement", "baseline")


@pytest.fixture(scope="module")
def runs():
    rng = np.random.default_rng(0)
    return [warming_run(rng, rate=rate) for rate in (0.02, 0.025, 0.03, 0.035, 0.04, 0.03)]


@pytest.fixture(scope="module")
def members(runs):
    return datasets(runs[:-1])


@pytest.fixture(scope="module")
def obs(runs):
    return dataset(runs[-1][:30])


@pytest.fixture(scope="module")
def plain(members, obs):
    return climens.change(members, obs, season="DJF", **PERIODS)


def assert_same_maps(found, expected):
    for figure in FIGURES:
        np.testing.assert_allclose(found[f"tas_{figure}"], expected[f"tas_{figure}"], atol=2e-5)


def test_the_command_prints_records_and_writes_them(world, tmp_path, capsys, assert_cf):
    box = [[-25, -20], [-5, -20], [-5, 20], [-25, 20], [-25, -20]]
    west = {"type": "Polygon", "coordinates": [box]}
    areas, output = tmp_path / "areas.geojson", tmp_path / "change.nc"
    areas.write_text(
        json.dumps({"type": "Feature", "properties": {"name": "West"}, "geometry": west})
    )
    command = ["change", *world.models, "--obs", world.obs, "--train", "1980:2009"]
    command += ["--baseline", "1990:2009", "--period", "2010:2019", "--period", "2020:2039"]
    command += ["--season", "MJJASO", "--areas", areas, "-o", output, "--update"]
    run(*command, "--format", "json")
    records = json.loads(capsys.readouterr().out)
    keys = ["scenario", "period", "season", "area", "change", "low", "high", "agreement", "units"]
    assert list(records[0]) == [*keys, "baseline", "members"]
    assert [records[-1][key] for key in keys[:4]] == ["ssp245", "2020:2039", "MJJASO", "West"]
    assert len(records) == 8 and records[-1]["low"] < 0.04 * 30 < records[-1]["high"]
    assert read_change(output).records() == records
    with xr.open_dataset(output) as file:
        assert file.tas_change.dims == ("scenario", "period", "season", "lat", "lon")
        in_west = file.tas_change[0, 1, 1, :, :2].weighted(np.cos(np.radians(file.lat))).mean()
    assert records[-1]["change"] == pytest.approx(float(in_west), abs=1e-4)
    assert_cf(output)
    run(*command)  # from the file, which is up to date
    text = capsys.readouterr().out
    assert f"{records[-1]['change']:+.2f}" in text and "5 members in" in text


def test_a_fit_and_the_scenario_alone_give_the_same(members, obs, plain):
    later = [member.sel(time=slice("2010", None)) for member in members]
    fit = climens.fit_nngp(members, obs)
    assert_same_maps(climens.change(later, fit=fit, season="DJF", **PERIODS), plain)


def test_it_is_the_projections_mean_less_the_baselines(members, obs):
    """Both periods reach outside the training years, where the projection stands in."""
    fit = climens.fit_nngp(members, obs, train="1990:2009")
    series = climens.project(fit, members).tas
    series.loc["1990":"2009"] = obs.tas.loc["1990":"2009"].values
    july = series[series.time.dt.month == 7]
    expected = july.loc["2001":"2030"].mean("time") - july.loc["1981":"1999"].mean("time")
    found = climens.change(members, fit=fit, baseline="1981:1999", period="2001:2030", season="Jul")
    np.testing.assert_allclose(found.tas_change[0, 0, 1], expected, atol=1e-4)


def test_observed_years_have_no_range(members, obs):
    found = climens.change(members, obs, baseline="1980:1989", period="2000:2009", season="1")
    january = obs.tas[::12]
    expected = january[20:].mean("time") - january[:10].mean("time")
    for figure in FIGURES[:3]:
        np.testing.assert_allclose(found[f"tas_{figure}"][0, 0, 1], expected, atol=1e-4)


def test_samples_give_the_same_range(members, obs, plain):
    samples = climens.downscale(members, obs, period="2040:2059", samples=200).tas_sample
    spread = samples.mean("time").std("realization")
    half = (plain.tas_change_high - plain.tas_change)[0, 0, 0]
    assert 0.9 < float((1.645 * spread / half).mean()) < 1.1


def test_a_region_only_crops(members, obs, plain):
    box, cells = "-12,2,-6,6", {"lat": slice(1, 3), "lon": slice(1, 3)}
    cropped = climens.change(members, obs, season="DJF", region=box, **PERIODS)
    assert_same_maps(cropped, plain.isel(cells))
    whole, part = (climens.downscale(members, obs, period="2050", region=r) for r in (None, box))
    xr.testing.assert_allclose(part[["tas", "tas_sd"]], whole[["tas", "tas_sd"]].isel(cells))


def test_blocks_of_cells_change_nothing(members, obs, plain, monkeypatch):
    monkeypatch.setattr("climens.runtime.job.LARGEST_BLOCK", 50_000)
    found = climens.change(members, obs, season="DJF", **PERIODS)
    assert_same_maps(found, plain)
    np.testing.assert_allclose(found.figures, plain.figures, atol=2e-5)


def test_each_scenario_is_as_it_would_be_alone(runs, members, obs, plain):
    hotter = [run + 0.02 * np.maximum(np.arange(80) - 29, 0)[:, None, None] for run in runs[:5]]
    history = [
        one.isel(time=slice(360)).assign_attrs(experiment_id="historical") for one in members
    ]
    later = [
        one.isel(time=slice(360, None)) for one in members + datasets(hotter, scenario="ssp585")
    ]
    found = climens.change(history + later, obs, season="DJF", **PERIODS)
    assert found.scenario_name.values.tolist() == ["ssp245", "ssp585"]
    assert_same_maps(found.isel(scenario=[0]), plain)
    assert np.diff(found.tas_area_change[:, 0, 0, 0]) == pytest.approx(0.02 * 40.5, rel=0.1)


def test_a_place_that_few_models_have_gets_their_change_and_a_wider_range():
    rng = np.random.default_rng(2)
    *runs, truth = (warming_run(rng, late=rng.normal(0, 0.003), cells=6) for _ in range(9))
    whole = climens.change(datasets(runs), dataset(truth[:30]), **PERIODS)
    for k, one in enumerate(runs):
        one[..., 0] = np.nan
        one[..., 1] *= np.nan if k else 1
    found = climens.change(datasets(runs), dataset(truth[:30]), **PERIODS)
    assert found.area_name.values.tolist() == ["all", *(f"R{k}" for k in range(6))]
    change, low, high = found.figures[:3, 0, 0, 0]
    np.testing.assert_allclose(change[1:], found.tas_change[0, 0, 0], atol=1e-5)
    assert np.isnan(change[1]) and change[0] == pytest.approx(change[2:].mean(), abs=1e-5)
    assert change[2] == pytest.approx(whole.figures[0, 0, 0, 0, 2], abs=0.2)
    assert (high - low)[2] / (2 * change[2]) == pytest.approx(2.92 * 0.25, rel=0.1)  # the prior


def test_gaps_at_the_end_of_the_observations_bias_nothing(members):
    """Filled with the mean, they would take 0.1 K from the baseline, and a third from the trend."""
    complete = warming_run(np.random.default_rng(1), 30, noise=0.02)
    gappy = complete.copy()
    gappy[25:, :, : CELLS // 2] = np.nan
    found, expected = (
        climens.change(members, dataset(obs), **PERIODS) for obs in (gappy, complete)
    )
    for name in ("tas_change", "tas_baseline"):
        np.testing.assert_allclose(found[name], expected[name], atol=0.01)


def test_a_spike_that_all_models_share_survives(runs, obs):
    spiked = [run.copy() for run in runs[:-1]]
    for one in spiked:
        one[55:58] += 2
    fit = climens.fit_nngp(datasets(runs[:-1]), obs)
    before, after = (
        climens.project(fit, datasets(r), period="2025:2049") for r in (runs[:-1], spiked)
    )
    yearly = (after.tas - before.tas).mean(["lat", "lon"]).values.reshape(-1, 12).mean(axis=1)
    np.testing.assert_allclose(yearly, 2.0 * np.isin(np.arange(25), [10, 11, 12]), atol=0.2)


def test_rain_changes_in_proportion_however_dry_the_models_or_the_place():
    rng = np.random.default_rng(3)
    runs = [
        rain_run(rng, level=0.2 * (1 + rng.random((12, CELLS))), growth=-0.01) for _ in range(6)
    ]
    observed = rain_run(rng, 30, level=2.0)
    observed[..., 0] = 0
    members, obs = datasets(runs, name="pr"), dataset(observed, name="pr")
    found = climens.change(members, obs, **PERIODS)
    assert found.pr_change.units == "%"
    assert found.records()[0]["change"] == pytest.approx(-39.5, abs=2)
    assert np.isnan(found.pr_change[0, 0, 0, 0, 0])  # a percentage of nothing
    absolute = climens.change(members, obs, absolute=True, **PERIODS)
    assert absolute.pr_change.units == "mm day-1"
    assert [absolute[f"pr_{figure}"][0, 0, 0, 0, 0] for figure in FIGURES[:3]] == [0, 0, 0]
    in_percent = 100 * absolute.figures[:3] / absolute.figures[4]
    np.testing.assert_allclose(in_percent, found.figures[:3], rtol=1e-4)


def test_snow_cannot_fall_by_more_than_all_of_it():
    rng = np.random.default_rng(4)
    runs = datasets([rain_run(rng, growth=-0.04) for _ in range(5)], name="prsn")
    found = climens.change(runs, dataset(rain_run(rng, 30), name="prsn"), **PERIODS)
    np.testing.assert_allclose(found.prsn_change_low, -100, atol=1e-3)
    assert (found.prsn_change >= -100.001).all() and (found.prsn_change < -85).all()


def test_stated_families_replace_those_found_and_few_of_them_are_warned_of(members, obs):
    with pytest.warns(climens.ClimensWarning, match="3 families.*prior"):
        fit = climens.fit_nngp(members, obs, family={"Kin": "M00,M02_r1i1p1f1,M04"})
    assert fit.member_family.values.tolist() == ["Kin", "M01", "Kin", "M03", "Kin"]
    lines = fit.findings()
    assert lines[1].startswith("  Kin: M00_r1i1p1f1 ") and "do not share" in lines[-1]


@pytest.mark.parametrize(
    ("text", "months"),
    [
        ("DJF", [12, 1, 2]),
        ("mjjaso", [5, 6, 7, 8, 9, 10]),
        ("May", [5]),
        ("Nov-Feb", [11, 12, 1, 2]),
        ("3-4+OND", [3, 4, 10, 11, 12]),
    ],
)
def test_seasons_of_any_months(text, months):
    assert parse_seasons(f"all,{text}") == {text: [month - 1 for month in months]}


def test_seasonal_steps_give_their_own_seasons(members, obs, plain):
    def winters(one):
        return one.isel(time=slice(2, -1)).resample(time="QS-DEC").mean(keep_attrs=True)

    inputs = (
        [winters(one).isel(time=slice(-1)) for one in members],
        winters(obs).isel(time=slice(-1)),
    )
    found = climens.change(*inputs, season="DJF", baseline="1990:2008", period="2040:2058")
    np.testing.assert_allclose(found.figures[0], plain.figures[0], atol=0.15)
    with pytest.raises(InputError, match="--season JF cannot be made of the seasonal"):
        climens.change(*inputs, season="JF", baseline="1990:2008", period="2040:2058")


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"period": ()}, UsageError, "either --period"),
        ({"warming": "2"}, UsageError, "either --period"),
        ({"period": "2050:2070"}, InputError, "--period 2050-01:2070-12 is not covered"),
        ({"period": "2050-03:2050-09"}, InputError, "lacks part of the year"),
        ({"baseline": "1961:1990"}, InputError, "--baseline 1961-01:1990-12 is not covered"),
        ({"season": "J"}, UsageError, "--season is 'J'"),
        ({"interval": 90}, UsageError, "--interval"),
        ({"family": {"A": "M00,M99"}}, InputError, "names M99"),
        ({"family": {"A": "M00", "B": "M00"}}, UsageError, "two families"),
        ({"peroid": "2050"}, TypeError, "peroid"),
    ],
)
def test_refusals(members, obs, keywords, error, words):
    with pytest.raises(error, match=words):
        climens.change(members, obs, **PERIODS | keywords)


def test_a_fit_of_another_method_is_refused(members, obs):
    with pytest.raises(InputError, match="the fit is of delta"):
        climens.change(members, fit=climens.fit_nngp(members, obs, method="delta"), **PERIODS)


def test_three_models_at_one_place_are_not_relatives_by_chance():
    cycle, rng = np.sin(np.arange(12) * np.pi / 6)[:, None], np.random.default_rng(6)
    *runs, obs = (warming_run(rng, 30, cycle=size * cycle, cells=1) for size in (3, 4, 6, 4))
    with pytest.warns(climens.ClimensWarning, match="3 families"):
        climens.fit_nngp(datasets(runs), dataset(obs))


def test_small_members_are_found_within_wide_observations(members, obs, plain, monkeypatch):
    """A sample of the whole observed grid would miss them."""
    monkeypatch.setattr("climens.ensemble.methods.default.climates.SAMPLED_CELLS", 12)
    small = [one.assign_coords(lat=one.lat / 10, lon=one.lon / 10) for one in (obs, *members)]
    for one in small:
        one.lat.attrs, one.lon.attrs = obs.lat.attrs, obs.lon.attrs
    wide = small[0].reindex(lat=np.arange(-29.5, 30), lon=np.arange(-40.0, 40), method="nearest")
    found = climens.change(small[1:], wide, region="-2,2,-2,2", season="DJF", **PERIODS)
    np.testing.assert_allclose(found.tas_change, plain.tas_change, rtol=0.05)


def ice_run(rng, start, loss):
    """Sea ice in percent, which starts to lose `loss` points in 50 years after the first 30."""
    level = start - loss * np.maximum(np.arange(80) - 30, 0)[:, None, None] / 50
    cycle = 3 * np.cos(np.arange(12) * np.pi / 6)[:, None]
    return np.clip(level + cycle + 4 * rng.normal(size=(80, 12, CELLS)), 0, 100)


def test_ice_that_every_member_melts_many_times_over_does_not_return():
    rng = np.random.default_rng(0)
    members = datasets([ice_run(rng, 90, loss) for loss in (50, 55, 60, 65, 70, 75)], name="siconc")
    found = climens.change(members, dataset(ice_run(rng, 5, 0)[:30], name="siconc"), **PERIODS)
    (record,) = found.records()
    assert record["change"] == pytest.approx(-record["baseline"])
    assert record["high"] < -0.8 * record["baseline"] and record["agreement"] > 0.99
    assert (found.siconc_change_high < -0.7 * found.siconc_baseline).all()


@pytest.mark.parametrize("start", [10, 30, 45])
def test_the_range_holds_where_the_ice_may_or_may_not_last(start):
    """The truth loses what a further member would. The 90% range may be cautious at a bound."""
    rng, held = np.random.default_rng(start), []
    for _ in range(6):
        members = [ice_run(rng, 90, loss) for loss in rng.normal(50, 12, 7)]
        obs = dataset((observed := ice_run(rng, start, 0))[:30], name="siconc")
        (record,) = climens.change(datasets(members, name="siconc"), obs, **PERIODS).records()
        for loss in rng.normal(50, 12, 30):
            true = ice_run(rng, start, loss)[60:].mean() - observed[10:30].mean()
            held.append(record["low"] - 0.2 <= true <= record["high"] + 0.2)
    assert np.mean(held) > 0.87


@pytest.mark.parametrize("shape", [1.0, 0.3])
def test_erratic_rain_that_does_not_change_is_not_projected_to_grow(shape):
    """Dividing by each run's own climatology would add 1 / (shape x 20 years): 5% and 20%."""
    rng = np.random.default_rng(0)
    members = datasets([rain_run(rng, shape=shape, cells=150) for _ in range(6)], name="pr")
    obs = dataset(rain_run(rng, shape=shape, cells=150)[:30], name="pr")
    record, *_ = climens.change(members, obs, train="1990:2009", **PERIODS).records()
    assert abs(record["change"]) < (1.5 if shape == 1 else 4)


def test_the_change_in_percent_does_not_depend_on_how_wet_the_observations_are():
    rng = np.random.default_rng(0)
    drying = 1 - 0.005 * np.arange(80)[:, None, None]
    observed, *runs = (drying * rain_run(rng, shape=40) for _ in range(7))
    found = [
        climens.change(
            datasets(runs, name="pr"), dataset(wet * observed[:30], name="pr"), **PERIODS
        )
        for wet in (0.5, 1, 2)
    ]
    true = 100 * (drying[60:].mean() / drying[10:30].mean() - 1)
    assert [one.records()[0]["change"] for one in found] == pytest.approx([true] * 3, abs=2.5)
