"""The figure of a projection, against xarray."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtr
from support.builders import LAT, LON, climate, cmip, edit, month_edges, write
from support.drawn import AWKWARD, assert_legible, figure, image, keys, panels

from climens.runtime.errors import InputError

PROJECTION = {"climens_kind": "projection", "climens_format": 1}


def annual(values, mask=True):
    area = values.where(mask).weighted(np.cos(np.radians(values.lat))).mean(("lat", "lon"))
    return area.groupby("time.year").mean()


def band(axes):
    """The lower and upper ends of the shaded band, by year."""
    x, y = axes.collections[0].get_paths()[0].vertices.T
    return np.array([[f(y[x == year]) for year in np.unique(x)] for f in (min, max)])


def test_maps_show_mean_change_and_spread_in_celsius(folder):
    drawing, file = figure(folder / "delta.nc"), xr.load_dataset(folder / "delta.nc")
    mean, change, spread = (panels(drawing, title)[0] for title in ("Mean", "Change", "Spread"))
    np.testing.assert_allclose(image(mean), file.tas.mean("time") - 273.15, atol=1e-3)
    expected = file.tas[120:].mean("time") - file.tas[:120].mean("time")
    np.testing.assert_allclose(image(change), expected, atol=1e-3)
    np.testing.assert_allclose(image(spread), file.tas_sd.mean("time"), rtol=1e-4)
    low, high = change.images[0].get_clim()
    assert low == -high and high >= expected.max()
    title = "Change from 2010\N{EN DASH}2019 to 2020\N{EN DASH}2029"
    assert {title, "tas (°C)", "change (°C)", "standard deviation (°C)"} <= assert_legible(drawing)


def test_the_band_is_the_interval_of_the_samples_area_means(folder):
    drawing, file = figure(folder / "delta.nc"), xr.load_dataset(folder / "delta.nc")
    (axes,) = panels(drawing, "Annual mean")
    centre = annual(file.tas) - 273.15
    half = 2.201 * annual(file.tas_sample.astype(float)).std("realization", ddof=1)
    np.testing.assert_allclose(axes.lines[0].get_xydata().T, [centre.year, centre], atol=1e-3)
    np.testing.assert_allclose(band(axes), [centre - half, centre + half], atol=2e-3)
    assert "95% interval of this mean, from 12 samples" in keys(drawing)


def test_a_band_from_five_samples_holds_as_often_as_it_says(tmp_path):
    coords, years = {"lat": LAT[:2], "lon": LON[:2]}, 250
    path = write(
        tmp_path / "p.nc", np.zeros((12 * years, 2, 2)), 1900, coords=coords, about=PROJECTION
    )
    draws = np.random.default_rng(0).normal(size=(5, years)).repeat(12, axis=1)
    with edit(path) as file:
        file["tas"].ancillary_variables = "tas_sample"
        file.createDimension("realization", 5)
        samples = file.createVariable("tas_sample", "f4", ("realization", *file["tas"].dimensions))
        samples.units, samples[:] = file["tas"].units, np.tile(draws[..., None, None], (2, 2))
    low, high = band(panels(figure(path, interval=0.8), "Annual")[0])
    assert np.mean(ndtr(high) - ndtr(low)) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("first", "last", "source"), [(1991, 2000, "obs"), (2010, 2014, "delta")])
def test_a_baseline_is_taken_from_the_projection_or_else_the_observations(
    folder, first, last, source
):
    inputs = {"obs": [folder / "obs.nc"], "models": [folder / "model_A.nc"]}
    drawing = figure(folder / "delta.nc", baseline=f"{first}:{last}", **inputs)
    own, past, model = (
        xr.load_dataset(folder / f"{n}.nc").tas for n in ("delta", source, "model_A")
    )
    years = slice(str(first), str(last))
    change = own - past.sel(time=years).mean("time")
    later = change.sel(time=slice(str(last + 1), None)).mean("time")
    np.testing.assert_allclose(image(panels(drawing, "Change")[0]), later, atol=1e-3)
    (axes,) = panels(drawing, "Annual")
    np.testing.assert_allclose(axes.lines[0].get_ydata(), annual(change), atol=1e-3)
    member = annual(model - model.sel(time=years).mean("time"), later.notnull())
    np.testing.assert_allclose(axes.collections[1].get_segments()[0][:, 1], member, atol=1e-3)
    with pytest.raises(InputError, match="Give --obs that have those years"):
        figure(folder / "delta.nc", baseline="1980:1999", **inputs)


def test_without_samples_the_band_is_not_called_an_interval(folder):
    drawing, file = figure(folder / "ea.nc"), xr.load_dataset(folder / "ea.nc")
    low, high = band(panels(drawing, "Annual mean")[0])
    np.testing.assert_allclose((high - low) / 2, annual(file.tas_sd), rtol=1e-3)
    assert "not an interval of this mean" in keys(drawing)[1]


def test_companions_are_averaged_over_the_projected_cells_in_whole_years(folder):
    models = sorted(folder.glob("model_*.nc"))
    drawing = figure(folder / "ea.nc", obs=[folder / "obs.nc"], models=models)
    (axes,) = panels(drawing, "Annual mean")
    obs = xr.load_dataset(folder / "obs.nc").tas - 273.15
    np.testing.assert_allclose(axes.lines[1].get_ydata(), annual(obs)[:-1], atol=1e-3)
    for line, path in zip(axes.collections[1].get_segments(), models, strict=True):
        expected = annual(xr.load_dataset(path).tas - 273.15, obs[0].notnull().drop_vars("time"))
        np.testing.assert_allclose(line[:, 1], expected, atol=1e-3)
    assert keys(drawing)[2:] == ["observations", "3 members, uncorrected"]


@pytest.mark.parametrize("step", [2.5, 20.0])
def test_members_on_other_grids_count_only_inside_the_area(tmp_path, step):
    box = {"lat": np.array([-15.0, -5, 5, 15]), "lon": np.array([-15.0, -5, 5, 15])}
    result = write(tmp_path / "p.nc", np.zeros((36, 4, 4)), coords=box, about=PROJECTION)
    lat, lon = np.arange(-40 + step / 2, 40, step), np.arange(step / 2, 360, step)
    inside = np.outer(abs(lat) < 20, (lon < 20) | (lon > 340))
    noise = (-1) ** np.add.outer(np.arange(lat.size), np.arange(lon.size))
    values = np.broadcast_to(np.where(inside, 7.0 + noise, 30.0), (36, *inside.shape))
    member = write(tmp_path / "m.nc", values, coords={"lat": lat, "lon": lon}, about=cmip("M"))
    (axes,) = panels(figure(result, models=[member]), "Annual mean")
    np.testing.assert_allclose(axes.collections[0].get_segments()[0][:, 1], 7, atol=1e-4)


def test_observations_of_another_area_are_refused(folder, tmp_path):
    elsewhere = write(tmp_path / "o.nc", climate(24), coords={"lat": LAT, "lon": LON + 90})
    with pytest.raises(InputError, match="lacks much of the projection"):
        figure(folder / "ea.nc", obs=[elsewhere])


def test_a_year_with_much_of_the_area_missing_has_no_mean(folder, tmp_path):
    values = climate(48)
    values[14, :2] = np.nan
    drawing = figure(folder / "ea.nc", obs=[write(tmp_path / "o.nc", values)])
    observed = panels(drawing, "Annual mean")[0].lines[1].get_ydata()
    assert np.isnan(observed).tolist() == [False, True, False, False]


def test_rain_is_in_mm_a_day_and_its_band_stops_at_zero(tmp_path):
    flux = np.full((48, 4, 5), 2 / 86400)
    path = write(tmp_path / "p.nc", flux, name="pr", units="kg m-2 s-1", about=PROJECTION)
    with edit(path) as file:
        file.createVariable("pr_sd", "f4", file["pr"].dimensions)[:] = 1.5 * flux
    drawing = figure(path)
    np.testing.assert_allclose(band(panels(drawing, "Annual")[0]).T, [[0, 5]] * 4, atol=1e-4)
    assert "pr (mm day⁻¹)" in assert_legible(drawing)


def test_a_short_projection_is_drawn_by_month_and_has_no_change(tmp_path):
    drawing = figure(write(tmp_path / "p.nc", climate(14), about=PROJECTION))
    assert not panels(drawing, "Change")
    (axes,) = panels(drawing, "Mean over")
    np.testing.assert_allclose(axes.lines[0].get_xdata(), 2000 + (np.arange(14) + 0.5) / 12)
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert ticks["2000-04"] == pytest.approx(2000.25)
    assert_legible(drawing)


def test_places_without_positions_are_listed_by_name(tmp_path):
    names = [*AWKWARD, *(f"region {k}" for k in range(54))]
    values = climate(48, shape=(58,))
    drawing = figure(write(tmp_path / "p.nc", values, coords={"region": names}, about=PROJECTION))
    dots = panels(drawing, "Mean")[0].lines[0]
    np.testing.assert_allclose(dots.get_xdata(), values.mean(axis=0), rtol=1e-5)
    assert set(names) <= assert_legible(drawing)


@pytest.mark.parametrize("chunks", [(1, 90, 180), (240, 10, 10)])
def test_small_blocks_give_the_same_figure(tmp_path, chunks):
    values = climate(240, shape=(90, 180))
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    coords = {"lat": np.arange(90) / 10, "lon": np.arange(180) / 10}
    path = write(tmp_path / "p.nc", values, coords=coords, about=PROJECTION, chunksizes=chunks)
    drawing = figure(path, memory="300MB")
    expected = np.nanmean(values[120:], axis=0) - np.nanmean(values[:120], axis=0)
    np.testing.assert_allclose(image(panels(drawing, "Change")[0]), expected, atol=1e-3)
    series = panels(drawing, "Annual")[0].lines[0].get_ydata()
    np.testing.assert_allclose(series, annual(xr.load_dataset(path).tas), atol=1e-3)


@pytest.mark.parametrize("months", [range(12), (5, 6, 7)])
def test_the_observed_baseline_is_of_the_projected_months_whatever_its_gaps(tmp_path, months):
    cycle = np.tile(climate(12), (10, 1, 1))
    kept, edges = np.isin(np.arange(120) % 12, months), month_edges(2010, 120)
    path = write(tmp_path / "p.nc", cycle[kept] + 1.5, edges=edges[kept], about=PROJECTION)
    cycle[:72][np.arange(72) % 12 < 6] = np.nan
    drawing = figure(path, obs=[write(tmp_path / "obs.nc", cycle)], baseline="2000:2009")
    np.testing.assert_allclose(image(panels(drawing, "Change")[0]), 1.5, atol=1e-3)


def test_a_mean_direction_is_that_of_the_mean_vector(tmp_path):
    values = np.resize([350.0, 30.0], (4, 5, 12)).transpose(2, 0, 1)
    about = {"climens_kind": "regridded", "climens_format": 1}
    path = write(tmp_path / "a.nc", values, name="wdir", units="degree", about=about)
    np.testing.assert_allclose(image(panels(figure(path), "wdir")[0]), 10, atol=1e-3)
