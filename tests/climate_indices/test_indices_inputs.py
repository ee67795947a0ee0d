"""Files as users have them give the clean file's indices, or a clear refusal."""

import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from support.builders import edit
from support.planted import Layout, correlation, heights, read, signals

from climens import InputError, UsageError, indices
from climens.climate_indices.eof import leading_modes, varimax

LAYOUT = Layout(10)
MODES = ("ao", "pna", "sam", "psa1", "psa2")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    values = heights(LAYOUT, 120)[0]
    indices(LAYOUT.write(folder / "a.nc", {"zg500": (values, "m")}), output=folder / "out.nc")
    return values, read(folder / "out.nc")


def sst(steps=48, seed=1, layout=LAYOUT):
    series = signals(1, steps, seed)[0]
    return layout.field(27, [(series, layout.box(150, 280, -10, 10))], 0.001), series


@pytest.mark.parametrize("seed", range(6))
def test_equivalent_files_give_the_same_indices(clean, seed, tmp_path):
    values, expected = clean
    rng = np.random.default_rng(seed)
    layout = replace(LAYOUT, descending=seed % 2 == 1, west=-180 * (seed % 3 == 0))
    values = np.roll(values[:, :: -1 if layout.descending else 1], 18 * (seed % 3 == 0), axis=2)
    name, units, factor = [("zg", "m", 1), ("z", "m**2 s**-2", 9.80665), ("hgt", "gpm", 1)][
        seed % 3
    ]
    levels = [("plev", [70000, 50000.00001], "Pa"), ("level", [200, 500], "millibars")][seed // 3]
    stacked = np.stack([rng.permutation(values), values * factor], axis=1)
    cut = int(rng.integers(3, 117))
    files = [
        layout.write(
            tmp_path / f"part{number}.nc",
            {name: (piece, units)},
            levels,
            first=first,
            zlib=seed > 1,
            chunksizes=(len(piece) if seed % 2 else 1, 1, int(rng.integers(1, 18)), 36),
        )
        for number, (first, piece) in enumerate([(cut, stacked[cut:]), (0, stacked[:cut])])
    ]
    indices(files, output=tmp_path / "out.nc", threads=1 + seed % 2)
    found = read(tmp_path / "out.nc")
    for index in MODES:
        np.testing.assert_allclose(found[index], expected[index], atol=2e-3)
        np.testing.assert_allclose(found[f"{index}_map"], expected[f"{index}_map"], atol=0.1)


def test_a_field_stored_in_long_series_is_summed_band_by_band(tmp_path):
    layout = Layout(2)
    values = heights(layout, 120)[0]
    plain = layout.write(tmp_path / "a.nc", {"zg500": (values, "m")})
    storage = {"zlib": True, "complevel": 1, "chunksizes": (120, 7, 180)}
    banded = layout.write(tmp_path / "b.nc", {"zg500": (values, "m")}, **storage)
    indices(plain, output=tmp_path / "plain.nc", index="ao,sam")
    indices(banded, output=tmp_path / "banded.nc", index="ao,sam", memory="300MB")
    for name, expected in read(tmp_path / "plain.nc").items():
        np.testing.assert_allclose(read(tmp_path / "banded.nc")[name], expected, atol=2e-3)


def test_daily_fields_are_averaged_to_months(clean, tmp_path):
    values, expected = clean
    days = values.repeat([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 10, axis=0)
    file = replace(LAYOUT, daily=True).write(tmp_path / "a.nc", {"zg500": (days, "m")})
    indices(file, output=tmp_path / "out.nc", index="ao", memory="300MB")
    np.testing.assert_allclose(read(tmp_path / "out.nc")["ao"], expected["ao"], atol=1e-3)


def test_six_hourly_fields_give_what_their_daily_means_give(tmp_path):
    import xarray

    layout = Layout(15, daily=True, limit=15)
    rng = np.random.default_rng(0)
    fields = {name: rng.standard_normal((730, 2, 24)) for name in ("olr", "u850", "u200")}
    file = layout.write(tmp_path / "a.nc", {name: (one, "1") for name, one in fields.items()})
    indices(file, output=tmp_path / "daily.nc")
    with xarray.open_dataset(file, decode_times=False) as days:
        hours = days.isel(time=np.arange(730).repeat(4)).load()
    hours["time"] = hours["time"].copy(data=np.arange(2920) / 4)
    hours["olr"] += np.tile([3, -1, -4, 2], 730)[:, None, None]
    indices(hours, output=tmp_path / "hourly.nc")
    found, expected = (read(tmp_path / name)["rmm2"] for name in ("hourly.nc", "daily.nc"))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_cluster_gives_the_same_indices(clean, scheduler, tmp_path):
    file = LAYOUT.write(tmp_path / "a.nc", {"zg500": (clean[0], "m")})
    indices(file, output=tmp_path / "out.nc", scheduler=scheduler)
    np.testing.assert_array_equal(read(tmp_path / "out.nc")["sam"], clean[1]["sam"])


def test_years_that_are_only_on_another_grid_are_reported(tmp_path, caplog):
    for label, first in (("gn", 0), ("gr", 48)):
        attrs = {"source_id": "A", "grid_label": label}
        LAYOUT.write(tmp_path / f"{label}.nc", {"tos": (sst()[0], "degC")}, None, attrs, first)
    assert indices(tmp_path / "g?.nc", output=tmp_path / "out.nc")[0]["steps"] == 48
    assert re.search(r"are left out: \S*gr.nc", caplog.text)


def test_gaps_do_not_show_as_anomalies(clean, tmp_path):
    rng = np.random.default_rng(0)
    layout = Layout(2.5, limit=20)
    values, series = sst(480, layout=layout)
    values += 5 * np.cos(np.radians(9 * layout.lon))
    values[rng.random(values.shape) < 0.02] = np.nan
    values[240:, :, (layout.lon > 190) & (layout.lon < 205)] = np.nan
    values[7] = np.nan
    file = layout.write(tmp_path / "a.nc", {"sst": (values, "degC")})
    indices(file, output=tmp_path / "out.nc", index="nino34")
    found = read(tmp_path / "out.nc")["nino34"]
    assert np.flatnonzero(np.isnan(found)).tolist() == [7]
    assert np.nanmax(np.abs(found - series)) < 0.15

    values = np.where(rng.random(clean[0].shape) < 0.02, np.nan, clean[0])
    values[7] = np.nan
    indices(LAYOUT.write(tmp_path / "b.nc", {"zg500": (values, "m")}), output=tmp_path / "z.nc")
    found = read(tmp_path / "z.nc")["sam"]
    assert np.isnan(found[7])
    assert correlation(found, clean[1]["sam"]) > 0.99


def test_base_period_and_period(tmp_path):
    values, series = sst(120)
    file = LAYOUT.write(tmp_path / "a.nc", {"sst": (values, "K")})  # wrong units do no harm
    indices(file, output=tmp_path / "out.nc", period="1987:", base_period="1981:1984")
    years = series.reshape(10, 12)
    expected = (years[7:] - years[1:5].mean(axis=0)).ravel()
    np.testing.assert_allclose(read(tmp_path / "out.nc")["nino3"], expected, atol=0.01)
    with pytest.raises(InputError, match="This would work: --base-period 1980-01:1984-12"):
        indices(file, output=tmp_path / "early.nc", base_period="1970:1984")
    with pytest.raises(InputError, match="two years"):
        indices(file, output=tmp_path / "short.nc", base_period="1984")


def test_members_get_a_file_each_and_only_changed_ones_are_redone(clean, cli, tmp_path):
    for model in "AB":
        for name, values, label in (("tos", sst(120)[0], "gn"), ("psl", clean[0], "gr")):
            attrs = {"source_id": model, "variant_label": "r1i1p1f1", "grid_label": label}
            LAYOUT.write(tmp_path / f"{name}_{model}.nc", {name: (values, "1")}, attrs=attrs)
    files, folder = sorted(tmp_path.glob("*.nc")), tmp_path / "out"
    with pytest.raises(UsageError, match="2 members"):
        indices(files, output=tmp_path / "out.nc")
    done = cli("indices", *files, "-o", f"{folder}/", "--format", "json", "--update")
    assert done.stderr.count("pna: needs 500 hPa height") == 1
    made = {(one["member"], one["index"]) for one in json.loads(done.stdout)}
    assert {(f"{model}_r1i1p1f1", name) for model in "AB" for name in ("dmi", "ao")} < made
    before = [path.stat().st_mtime_ns for path in sorted(folder.iterdir())]
    os.utime(tmp_path / "psl_B.nc", (1, 1))
    assert len(indices(files, output=folder, update=True)) == len(made)
    after = [path.stat().st_mtime_ns for path in sorted(folder.iterdir())]
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)


def test_a_member_that_fails_does_not_stop_the_others(tmp_path):
    files = [
        LAYOUT.write(tmp_path / f"{name}.nc", {"tos": (sst(120)[0][:steps], "K")}, attrs=attrs)
        for name, steps in (("A", 12), ("B", 120))
        for attrs in [{"source_id": name}]
    ]
    with pytest.raises(InputError, match=r"1 of 2 data sets failed.*\n  A: .*two years"):
        indices(files, output=tmp_path / "out", index="nino3")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["B.nc"]


def test_downloads_with_unrelated_names_are_one_data_set(clean, tmp_path):
    values = sst(120)[0]
    files = [
        LAYOUT.write(tmp_path / "download.nc", {"sst": (values, "K"), "z": (values * 0, "m")}),
        LAYOUT.write(tmp_path / "moda.nc", {"msl": (clean[0], "Pa")}),
    ]
    records = indices(files, output=tmp_path / "out.nc", index="dmi,ao")
    assert [one["source"] for one in records] == ["sst", "msl"]


def test_a_variable_that_is_renamed_midway_is_one_series(tmp_path):
    values, series = sst()
    LAYOUT.write(tmp_path / "obs_1980.nc", {"sst": (values[:24], "degC")})
    LAYOUT.write(tmp_path / "obs_1982.nc", {"tos": (values[24:] + 273.15, "K")}, first=24)
    indices(tmp_path / "obs*.nc", output=tmp_path / "out.nc")
    np.testing.assert_allclose(read(tmp_path / "out.nc")["nino4"], series, atol=0.01)


def test_an_unknown_variable_is_used_only_when_named(tmp_path):
    values, series = sst()
    file = LAYOUT.write(tmp_path / "a.nc", {"temp": (values, "degC"), "salt": (-values, "1")})
    with pytest.raises(InputError, match=r"found temp, salt.*--var sst=NAME"):
        indices(file, output=tmp_path / "out.nc", index="nino34")
    with pytest.raises(InputError, match="Pick it with --var"):
        indices(file, output=tmp_path / "out.nc", box={"b": "160,200,-5,5"})
    with pytest.raises(InputError, match="--var names sea"):
        indices(file, output=tmp_path / "out.nc", var="sst=sea")
    for arguments in ({"var": "temp", "index": "nino34"}, {"var": "sst=temp"}):
        indices(file, output=tmp_path / "out.nc", overwrite=True, **arguments)
        np.testing.assert_allclose(read(tmp_path / "out.nc")["nino34"], series, atol=0.01)


def test_another_level_is_used_only_when_selected(clean, tmp_path):
    stacked = np.stack([clean[0][::-1], clean[0]], axis=1)
    file = LAYOUT.write(tmp_path / "a.nc", {"zg": (stacked, "m")}, ("plev", [1e5, 7e4], "Pa"))
    with pytest.raises(InputError, match="500 hPa height"):
        indices(file, output=tmp_path / "out.nc", index="sam")
    sea = LAYOUT.write(tmp_path / "b.nc", {"tos": (sst(120)[0], "degC")})
    indices([file, sea], output=tmp_path / "out.nc", index="sam,dmi", select={"plev": 70000})
    np.testing.assert_allclose(read(tmp_path / "out.nc")["sam"], clean[1]["sam"], atol=1e-4)


def test_height_with_no_level_must_be_that_of_500_hpa(clean, tmp_path):
    anomalies = clean[0] - clean[0].mean()
    file = LAYOUT.write(tmp_path / "a.nc", {"zg": (anomalies + 1450, "m")})
    with pytest.raises(InputError, match="not that of 500 hPa"):
        indices(file, output=tmp_path / "out.nc", index="sam")
    file = LAYOUT.write(tmp_path / "b.nc", {"zg": (anomalies + 5500, "m")})
    indices(file, output=tmp_path / "out.nc", index="sam")
    np.testing.assert_allclose(read(tmp_path / "out.nc")["sam"], clean[1]["sam"], atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda z: np.where(LAYOUT.lon < 180, z, np.nan), "has data in only 5[01]%"),
        (lambda z: np.tile(z[:12], (10, 1, 1)), "same in every year"),
        (lambda z: z[:18], "two years"),
    ],
)
def test_fields_that_cannot_give_an_index_are_refused(clean, change, message, tmp_path):
    file = LAYOUT.write(tmp_path / "a.nc", {"zg500": (change(clean[0]), "m")})
    with pytest.raises(InputError, match=f"a.nc: zg500: .*{message}"):
        indices(file, output=tmp_path / "out.nc", index="ao")
    assert not (tmp_path / "out.nc").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        {"index": "nino5"},
        {"box": {"nino34": "0,9,0,9"}},
        {"box": {"=1+1": "0,9,0,9"}},
        {"box": {"b": "0,9,9"}},
        {"eof": {"e": "1,2,1,2"}},
        {"modes": 99},
    ],
)
def test_wrong_usage(arguments, tmp_path):
    with pytest.raises(UsageError):
        indices(tmp_path / "unread.nc", output=tmp_path / "out.nc", **arguments)


@pytest.mark.parametrize("shape", [(30, 200), (200, 30), (1010, 1020)])
def test_eofs_equal_the_svd_and_varimax_is_a_maximum(shape):
    rng = np.random.default_rng(0)
    series, shapes = rng.standard_normal((shape[0], 6)), rng.standard_normal((6, shape[1])) ** 3
    values, square = series @ shapes, np.linalg.qr(series - series.mean(axis=0), "r")
    _, singular, vectors = np.linalg.svd(square @ shapes, full_matrices=False)
    modes = leading_modes(values.astype("f4"), 10)
    assert len(modes) == 6
    for mode, vector, value in zip(modes, vectors, singular, strict=False):
        assert abs(mode.pattern @ vector) == pytest.approx(1)
        assert mode.explained == pytest.approx(value**2 / (singular**2).sum(), 1e-5)
    rotated = varimax(modes)
    series = np.array([values @ mode.filter for mode in rotated])
    np.testing.assert_allclose(np.corrcoef(series), np.eye(6), atol=1e-5)
    loadings = np.array([mode.pattern * np.sqrt(mode.explained) for mode in rotated])
    for _ in range(50):
        turn = np.linalg.qr(np.eye(6) + 0.02 * rng.standard_normal((6, 6)))[0]
        assert ((turn.T @ loadings) ** 2).var(axis=1).sum() < (loadings**2).var(axis=1).sum()


@pytest.mark.parametrize(
    ("steps", "factor", "said"),
    [(slice(100, 101), 0, "a spike"), (slice(120, None), 1.2, "a break")],
)
def test_a_faulty_record_gives_no_index(tmp_path, steps, factor, said):
    values = sst(240)[0]
    values[steps] *= factor
    with pytest.raises(InputError, match=said):
        indices(LAYOUT.write(tmp_path / "a.nc", {"sst": (values, "degC")}), index="nino34")


def test_a_models_skin_temperature_and_observed_sst_are_two_data_sets(tmp_path):
    (modelled, own), observed = sst(seed=2), sst()[0]
    model = LAYOUT.write(tmp_path / "ts_A.nc", {"ts": (modelled, "degC")})
    with edit(model) as file:
        file.source_id = "A"
    files = [model, LAYOUT.write(tmp_path / "ersst.nc", {"sst": (observed, "degC")})]
    indices(files, index="nino34", output=f"{tmp_path}/out/")
    assert sorted(os.listdir(tmp_path / "out")) == ["A.nc", "ersst.nc"]
    assert correlation(read(tmp_path / "out/A.nc")["nino34"], own) > 0.8
