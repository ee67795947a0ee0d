"""From files to rows: joining on time, anomalies, gaps, and what is refused."""

import numpy as np
import pytest
import xarray as xr
from support.networks import stationary, write_table

from climens.cf.timeline import DAY
from climens.dbn.preparation import Preparation, prepare
from climens.dbn.sample import dbn_sample
from climens.dbn.settings import Model, season_months, season_name
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job

VALUES = stationary(steps=240)
MONTHS = np.arange("1900-01", "1920-01", dtype="datetime64[M]")
DAYS = np.arange("1900-01-01", "1920-01-01", dtype="datetime64[D]")


def load(*files, **how):
    return prepare(files, Preparation.parse(**how), Model(), Job({}))


def dataset(calendar="standard", frequency="MS"):
    time = xr.date_range("1900", periods=240, freq=frequency, calendar=calendar, use_cftime=True)
    return xr.Dataset({n: ("time", VALUES[:, i]) for i, n in enumerate("abcd")}, {"time": time})


@pytest.mark.parametrize(
    "make",
    [
        dataset,
        lambda: dataset("360_day", "ME"),
        lambda: dataset().isel(time=slice(None, None, -1)),
        lambda: dataset().expand_dims(lat=[0.0], lon=[0.0]),
        lambda: dataset().to_dataarray("index").to_dataset(name="value"),
    ],
)
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_layouts(tmp_path, make, kind):
    make().to_netcdf(tmp_path / "series.nc", format=kind)
    table, _ = load(tmp_path / "series.nc", raw=True)
    assert (table.names, str(table.timeline)) == (tuple("abcd"), "1900-01:1919-12")
    np.testing.assert_array_equal(table.values, VALUES)


def test_an_undeclared_missing_value_in_netcdf(tmp_path):
    series = dataset().copy(deep=True).astype("float32")
    series["b"][100] = -99.99
    series.to_netcdf(tmp_path / "series.nc")
    assert np.argwhere(np.isnan(load(tmp_path / "series.nc")[0].values)).tolist() == [[100, 1]]


def test_xarray_objects_and_their_patterns(tmp_path):
    series = dataset().assign(a_pattern=("point", [1.0, np.nan, 3.0]))
    series["a"].attrs["pattern"] = "a_pattern"
    (posterior,) = dbn_sample(series, output=tmp_path / "p.nc", max_lag=1, index="b,new=A")
    assert posterior.names == ("b", "new")
    np.testing.assert_equal(posterior.patterns, {"new": np.array([1, np.nan, 3])})


def test_files_are_joined_on_time_and_days_averaged(tmp_path, caplog):
    daily = np.random.default_rng(0).standard_normal((len(DAYS), 1))
    files = [
        write_table(tmp_path / "late.csv", VALUES[12:, :1], ["ao"], MONTHS[12:]),
        write_table(tmp_path / "pna.csv", VALUES[:100, 1:2], ["value"], MONTHS[:100]),
        write_table(tmp_path / "rest.csv", VALUES[100:, 1:2], ["PNA"], MONTHS[100:]),
        write_table(tmp_path / "rmm1.daily.csv", daily[:-25], ["value"], DAYS[:-25]),
    ]
    table, _ = load(*files, raw=True)
    means = [daily[DAYS.astype("M8[M]") == month].mean() for month in MONTHS]
    assert table.names == ("ao", "pna", "rmm1")
    np.testing.assert_allclose(table.values, np.column_stack([VALUES[:, :2], means])[12:-1])
    assert "using 1901-01:1919-11" in caplog.text


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_daily_rows_run_through_every_february(tmp_path, calendar):
    days = xr.date_range("1999", periods=800, calendar=calendar, use_cftime=True)
    file = write_table(tmp_path / "d.csv", stationary(steps=800), dates=days.strftime("%Y-%m-%d"))
    for how in ({"raw": True}, {"step": "day"}):
        table, rows = load(file, **how)
        assert (table.timeline.step, len(rows)) == (DAY, 794)


def test_anomalies_equal_a_regression_on_months_and_time(tmp_path):
    steps = np.arange(235)
    values = VALUES[:235] + (280 + 9 * np.cos(steps * np.pi / 6) + steps / 50)[:, None]
    design = np.column_stack([np.eye(12)[steps % 12], steps])
    rest = values - design @ np.linalg.lstsq(design, values)[0]
    table, _ = load(write_table(tmp_path / "t.csv", values))
    np.testing.assert_allclose(table.values, rest / rest.std(axis=0), atol=1e-9)


def test_lags_are_built_before_the_season_and_never_cross_a_gap(tmp_path, caplog):
    values, kept = VALUES.copy(), np.arange(240) != 104  # September 1908 has no row
    values[20, 2] = np.nan  # September 1901
    file = write_table(tmp_path / "t.csv", values[kept], dates=MONTHS[kept])
    table, rows = load(file, season="DJF", raw=True)
    expected = [
        t
        for t in range(6, 240)
        if t % 12 in (11, 0, 1) and not {20, 104} & set(range(t - 6, t + 1))
    ]
    assert table.positions[rows].tolist() == expected
    np.testing.assert_array_equal(table.values[rows - 6], VALUES[np.array(expected) - 6])
    assert "6 of 58 rows are lost" in caplog.text


def test_gappy_series_are_left_out_unless_named(tmp_path, caplog):
    values = VALUES.copy()
    values[:60, 1] = values[11::12, 2] = values[:40, 3] = np.nan
    file = write_table(tmp_path / "t.csv", values)
    assert load(file)[0].names == ("a", "d")
    assert "b (missing in 25% of the period), c (missing every year in month 12)" in caplog.text
    table, _ = load(file, index="B,a")
    assert (table.names, table.timeline.label(0)) == (("b", "a"), "1905-01")
    assert load(file, period="1905:")[0].names == ("a", "b", "d")


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.column_stack([VALUES, np.full(240, 0.1)]), "e is constant"),
        (np.column_stack([VALUES, 3 - 2 * VALUES[:, 1]]), "e in .* duplicates b"),
        (VALUES[:20], "too few rows: 14 .* fewest values is a in"),
        (VALUES[:5], "too few rows: 0"),
    ],
)
def test_useless_series_are_refused_by_name(tmp_path, values, message, raw):
    with pytest.raises(InputError, match=message):
        load(write_table(tmp_path / "t.csv", values), raw=raw)


def test_other_refusals(tmp_path):
    one, two = (write_table(tmp_path / name, VALUES) for name in ("one.csv", "two.csv"))
    early = write_table(
        tmp_path / "early.csv", VALUES[:, :1], "x", MONTHS - np.timedelta64(600, "M")
    )
    cycle = write_table(tmp_path / "cycle.csv", np.cos(np.arange(240) * np.pi / 6)[:, None], "x")
    dataset().expand_dims(lat=[0.0, 1], lon=[0.0, 1]).to_netcdf(tmp_path / "field.nc")
    (tmp_path / "page.csv").write_text("<!DOCTYPE html><html>")
    for files, how, message in [
        ([one, two], {}, "a is duplicated, in .*one.csv, .*two.csv.*-o DIR/"),
        ([write_table(tmp_path / "twice.csv", VALUES, "abcA")], {}, "duplicated.*Rename"),
        ([one, early], {}, "no step in common.*x has 1850-01:1869-12"),
        ([one, cycle], {}, "x is constant once its seasonal cycle"),
        ([one], {"period": "1950:1960"}, "no step in common in --period"),
        ([one], {"index": "z"}, "--index z: no such series.*Found a, b, c, d"),
        ([tmp_path / "field.nc"], {}, "only fields.*climens indices"),
        ([tmp_path / "page.csv"], {}, "HTML"),
    ]:
        with pytest.raises(InputError, match=message):
            load(*files, **how)


@pytest.mark.parametrize(
    "settings",
    [
        *({"max_lag": 121}, {"max_parents": 0}, {"chains": 65}, {"prior_scale": float("nan")}),
        *({"thin": 5}, {"steps": 10**9, "thin": 1}, {"precision": 0}, {"season": "XYZ"}),
        *({"regimes": 9}, {"regimes": "3:1"}, {"switches": 3}, {"sampler": "nuts"}),
    ],
)
def test_bad_settings_are_refused_before_any_file_is_read(tmp_path, settings):
    with pytest.raises(UsageError, match=list(settings)[-1].replace("_", "-")):
        dbn_sample("absent.csv", output=tmp_path / "p.nc", **settings)


def test_stated_limits(tmp_path):
    wide = write_table(tmp_path / "wide.csv", np.zeros((3, 201)), [f"x{n}" for n in range(201)])
    with pytest.raises(InputError, match="limit of 200 indices"):
        dbn_sample(wide, output=tmp_path / "p.nc")
    with pytest.raises(InputError, match="2400 candidate parents"):
        dbn_sample(wide, output=tmp_path / "p.nc", max_lag=120, index=[f"x{n}" for n in range(21)])
    (tmp_path / "long.csv").write_text("date,x\n" + "2000-01,1\n" * 1_100_000)
    with pytest.raises(InputError, match="limit is 1,000,000 rows"):
        dbn_sample(tmp_path / "long.csv", output=tmp_path / "p.nc")
    table = write_table(tmp_path / "t.csv", VALUES)
    with pytest.raises(InputError, match="pass --memory"):
        dbn_sample(table, output=tmp_path / "p.nc", steps=10**6, thin=1, memory="300MB")


def test_seasons():
    assert season_months("djf") == season_months("12, 01,2") == (1, 2, 12)
    for name in ("all", "DJF", "JJAS", "NDJFM", "1,7", "6"):
        assert season_name(season_months(name)) == name


def test_noaa_files_as_downloaded(data, caplog):
    table, rows = load(*sorted((data / "noaa").iterdir()))
    assert {"nina34", "pna", "NAO", "EA/WR"} <= set(table.names)
    assert not {"TNH", "PT", "PNA", "Expl. Var."} & set(table.names)
    assert all(word in caplog.text for word in ("TNH", "PT", "Expl. Var."))
    assert (str(table.timeline), len(rows)) == ("1951-01:2015-01", 763)
    # ONI is NOAA's own anomaly of Nino 3.4, whose file holds absolute temperatures.
    nino, oni = (table.values[:, table.names.index(name)] for name in ("nina34", "oni"))
    assert np.corrcoef(nino, oni)[0, 1] > 0.97


def test_published_files_give_the_authors_table(data):
    folder = data / "teleconnections"
    table, _ = load(*sorted((folder / "jra55-as-published").iterdir()), period="1960:2005-11")
    theirs, _ = load(folder / "jra55.csv")
    assert sorted(table.names) == sorted(name.lower() for name in theirs.names)
    for name, column in zip(theirs.names, theirs.values.T, strict=True):
        assert np.corrcoef(column, table.values[:, table.names.index(name.lower())])[0, 1] > 0.999


@pytest.mark.parametrize("code", [-888, 32767, -2147483647])
def test_a_whole_number_far_from_all_the_others_is_missing(tmp_path, code):
    series = dataset()
    series["a"] = series.a.where(np.arange(240) != 100, code)
    series.to_netcdf(tmp_path / "series.nc")
    table, _ = load(tmp_path / "series.nc", raw=True)
    assert np.argwhere(np.isnan(table.values)).tolist() == [[100, 0]]


def test_totals_are_not_joined_to_anomalies(tmp_path):
    (dataset().isel(time=slice(120)) + 27).to_netcdf(tmp_path / "old.nc")
    dataset().isel(time=slice(120, None)).to_netcdf(tmp_path / "new.nc")
    with pytest.raises(InputError, match=r"a jumps by -2[67]"):
        load(tmp_path / "old.nc", tmp_path / "new.nc")


def test_series_with_cesms_stamps_are_of_the_month_before(tmp_path):
    series = dataset("noleap").isel(time=slice(1, 229)).assign_attrs(source="CAM")
    series.to_netcdf(tmp_path / "series.nc")
    assert str(load(tmp_path / "series.nc")[0].timeline) == "1900-01:1918-12"


def test_rows_that_start_in_july_are_refused(tmp_path):
    rows = [
        f"{1970 + k}," + ",".join(map(str, row)) for k, row in enumerate(VALUES.reshape(-1, 12))
    ]
    header = "year,Jul,Aug,Sep,Oct,Nov,Dec,Jan,Feb,Mar,Apr,May,Jun"
    (tmp_path / "x.csv").write_text("\n".join([header, *rows]))
    with pytest.raises(InputError, match="rows start in Jul"):
        load(tmp_path / "x.csv")
