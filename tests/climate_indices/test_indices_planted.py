"""Each index recovers a planted mode, with the right sign and phase, in either layout."""

from dataclasses import replace

import numpy as np
import pytest
from support.builders import edit
from support.planted import LAYOUTS, Layout, correlation, heights, read, signals

from climens import indices

each_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=["cmip", "era5"])


@each_layout
def test_boxes_give_the_planted_anomalies_in_degrees(layout, tmp_path):
    layout = replace(layout, step=5)
    east, west, dipole = signals(3, 120)
    modes = [
        (east, layout.box(-150, -90, -5, 5)),
        (west, layout.box(160, -150, -5, 5)),
        (dipole, 0.25 * layout.box(50, 70, -10, 10) - 0.5 * layout.box(90, 110, -10, 0)),
    ]
    file = layout.write(tmp_path / "a.nc", {"tos": (layout.field(300, modes, 0.01), "K")})
    indices(file, output=tmp_path / "out.nc", box={"seam": "170,-170,-5,5"})
    found = read(tmp_path / "out.nc")
    truth = {"nino3": east, "nino4": west, "nino34": 0.6 * east + 0.4 * west, "seam": west}
    for name, series in (truth | {"dmi": 0.75 * dipole}).items():
        np.testing.assert_allclose(found[name], series, atol=0.02)


@each_layout
def test_hemispheric_modes(layout, tmp_path, caplog, assert_cf):
    values, truth = heights(layout)
    file = layout.write(tmp_path / "a.nc", {"zg500": (values, "m")})
    indices(file, output=tmp_path / "out.nc")
    found = read(tmp_path / "out.nc")
    for name in ("ao", "pna", "sam", "psa1", "psa2"):
        assert correlation(found[name], truth[name]) > 0.95, name
        assert found[name].std(ddof=1) == pytest.approx(1, abs=1e-5)
    assert found["sam_map"][1] == pytest.approx(-107, abs=5)  # metres, at 87.5S
    assert "unlike" not in caplog.text
    assert "nao_plus, nao_minus, ar, scand: needs daily 500 hPa height" in caplog.text
    assert_cf(tmp_path / "out.nc")


def regime_days(layout, years=12):
    """Spells of 25 days in four regimes, and the monthly projections on their patterns."""
    bump = layout.bump
    patterns = {
        "nao_plus": -bump(65, -15) + 0.7 * bump(42, -15),
        "nao_minus": 1.2 * bump(66, -45) - 0.7 * bump(45, -20) - 0.3 * bump(60, 20),
        "ar": bump(50, -35) - 0.5 * bump(65, 15),
        "scand": bump(62, 10) - 0.5 * bump(60, -60) - 0.4 * bump(42, -30),
    }
    mean = np.mean(list(patterns.values()), axis=0)
    labels = np.random.default_rng(3).permutation(years * 15) % 4
    labels = labels.repeat(25)[: years * 365]
    modes = [(labels == k, 150 * (one - mean)) for k, one in enumerate(patterns.values())]
    months = np.repeat(
        np.arange(12 * years), [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * years
    )
    shares = [np.bincount(months, days) / np.bincount(months) for days, _ in modes]
    shapes = np.array([pattern for _, pattern in modes])
    area = layout.box(-90, 30, 20, 80) * np.cos(np.radians(layout.lat))[:, None]
    series = np.einsum("kyx,jyx,jt->kt", shapes * area, shapes, shares).reshape(4, years, 12)
    anomalies = (series - series.mean(axis=1, keepdims=True)).reshape(4, -1)
    return layout.field(5500, modes, 5), dict(zip(patterns, anomalies, strict=True))


@each_layout
def test_weather_regimes_get_their_names_and_follow_their_spells(layout, tmp_path, caplog):
    layout = replace(layout, daily=True, step=10)
    values, truth = regime_days(layout)
    file = layout.write(tmp_path / "a.nc", {"zg500": (values, "m")})
    indices(file, output=tmp_path / "out.nc", index="nao+,nao-,ar,scand")
    found = read(tmp_path / "out.nc")
    for name, series in truth.items():
        assert correlation(found[name], series) > 0.95, name
    assert "unlike" not in caplog.text
    # Only finding the patterns needs days.
    file = Layout().write(tmp_path / "b.nc", {"zg500": (heights(Layout(), 48)[0], "m")})
    arguments = {"patterns": tmp_path / "out.nc", "project": True, "index": "ar"}
    assert indices(file, output=tmp_path / "on.nc", **arguments)[0]["steps"] == 48


@each_layout
def test_mei_follows_two_month_means_of_el_nino(layout, tmp_path, assert_cf):
    layout = replace(layout, limit=37.5)
    (enso, atlantic), bump = signals(2, 240), layout.bump
    patterns = {
        "tos": (300, bump(0, -140, 20), "K"),
        "psl": (1e5, 100 * (bump(-10, 130, 20) - bump(-10, -130, 20)), "Pa"),
        "uas": (-5, bump(0, 170, 15), "m s-1"),
        "vas": (0, bump(-12, -150) - bump(12, -150), "m s-1"),
        "rlut": (250, 20 * (bump(0, 120) - bump(0, -170)), "W m-2"),
    }
    files = []
    for seed, (name, (mean, pattern, units)) in enumerate(patterns.items()):
        modes = [(enso, pattern), (atlantic, 50 * pattern.max() * layout.box(-88, -60, 22, 30))]
        values = layout.field(mean, modes, 0.1 * pattern.max(), seed)
        if name == "tos":
            values[:, layout.box(115, 150, -35, -15) > 0] = np.nan
        files.append(layout.write(tmp_path / f"{name}_Amon_model.nc", {name: (values, units)}))
    reference = tmp_path / "out.nc"
    indices(files, output=reference, index="mei")
    found = read(reference)["mei"]
    assert np.isnan(found[0])
    means = np.r_[np.nan, enso[1:] + enso[:-1]].reshape(-1, 12)
    assert correlation(found, (means / np.nanstd(means, axis=0)).ravel()) > 0.99
    assert_cf(reference)
    for project in (False, True):
        again = tmp_path / f"{project}.nc"
        indices(files, output=again, index="mei", patterns=reference, project=project)
        np.testing.assert_allclose(read(again)["mei"], found, atol=1e-4)


@pytest.mark.parametrize(("layout", "is_era5"), [(LAYOUTS[0], False), (LAYOUTS[1], True)])
def test_rmm_turns_anticlockwise_as_convection_travels_east(layout, is_era5, tmp_path):
    layout = replace(layout, daily=True, limit=22.5)
    days = np.arange(4 * 365)
    angle, lon = 2 * np.pi * days / 43, np.radians(layout.lon - 120) * np.ones((6, 1))
    slow = np.linspace(-3, 3, days.size)

    def wave(mean, amplitude, lag, seed):
        modes = [(np.cos(angle), np.cos(lon + lag)), (np.sin(angle), np.sin(lon + lag))]
        modes.append((slow, np.cos(2 * lon)))
        return mean + amplitude * layout.field(0, modes, 0.3, seed)

    olr = wave(250, -15, 0, 0)
    winds = np.stack([wave(-3, 2, 1.5, 1), wave(0, 9, 0, 2), wave(5, -5, 1.5, 3)], axis=1)
    winds[:, 0, layout.box(30, 50, 0, 20) > 0] = np.nan  # under ground
    if is_era5:
        variables = {"ttr": (-86400 * olr, "J m**-2"), "u": (winds, "m s**-1")}
        levels = ("pressure_level", [850, 500, 200], "hPa")
    else:
        variables = {"rlut": (olr, "W m-2"), "ua": (winds, "m s-1")}
        levels = ("plev", [85000, 50000, 25000], "Pa")
    file = layout.write(tmp_path / "a.nc", variables, levels)
    if is_era5:
        with edit(file) as opened:  # as ecCodes names it, although it counts downward
            opened["ttr"].standard_name = "toa_outgoing_longwave_flux"
    indices(file, output=tmp_path / "out.nc")
    found = read(tmp_path / "out.nc")
    assert np.isnan(found["rmm1"]).tolist() == (days < 120).tolist()
    assert correlation(found["rmm1"], np.cos(angle)) > 0.99
    assert correlation(found["rmm2"], np.sin(angle)) > 0.99

    # Beside a monthly index they become monthly means, and --period keeps their lead-in.
    arguments = {"period": "1981:1983", "base_period": "1980:1983", "box": {"b": "0,90,-9,9"}}
    var = ["ttr=ttr", "ttr"] if is_era5 else ["olr=rlut", "rlut"]
    indices(file, output=tmp_path / "monthly.nc", var=var, **arguments)
    monthly = read(tmp_path / "monthly.nc")["rmm1"]
    assert monthly.size == 36
    assert monthly[0] == pytest.approx(found["rmm1"][365:396].mean(), abs=1e-5)


def test_warming_does_not_become_a_mode(tmp_path, caplog):
    layout = replace(LAYOUTS[0], step=10)
    values, truth = heights(layout, steps=1440)
    warming = np.linspace(0, 1, 1440)[:, None, None] ** 2 * (150 + 100 * layout.bump(60, 100, 30))
    file = layout.write(tmp_path / "a.nc", {"zg500": (values + warming, "m")})
    indices(file, output=tmp_path / "out.nc", index="ao,sam,psa1")
    found = read(tmp_path / "out.nc")
    for name in ("ao", "sam", "psa1"):
        assert correlation(found[name], truth[name]) > 0.95, name
    assert "strong trend" in caplog.text
