"""The figure of a daily file, against numpy."""

import numpy as np
import pytest
import xarray as xr
from support.drawn import assert_legible, image, keys, panels

import climens
from climens.plots.kinds.daily import PROBABILITIES
from climens.runtime.errors import InputError, UsageError


def daily(years, lat, seed, **attrs):
    time = xr.date_range("2001", periods=365 * years, calendar="noleap", use_cftime=True)
    values = np.random.default_rng(seed).normal(15 + seed, 4, (len(time), len(lat), len(lat)))
    about = {"units": "degC", "standard_name": "air_temperature"}
    coords = {"time": time, "lat": lat, "lon": lat}
    return xr.Dataset({"tas": (("time", "lat", "lon"), values, about)}, coords, attrs)


@pytest.fixture
def inputs():
    cells = np.arange(0.5, 4)
    fine = daily(4, cells, 0, climens_kind="daily", climens_format=1, member="M")
    obs, model = daily(2, cells, 1), daily(4, np.array([1.0, 3]), 2)
    obs.tas[:100, 0] = np.nan
    return fine, obs, model


def test_quantiles_are_of_the_observed_days_and_one_day_is_mapped_twice(inputs):
    fine, obs, model = inputs
    drawing = climens.plot(fine, obs=obs, models=model, day="2003-02-01")
    coarse, is_seen = model.tas.values.repeat(2, 1).repeat(2, 2), obs.tas.notnull().values
    expected = coarse[:730][is_seen], fine.tas.values[:730][is_seen], fine.tas.values[730:]
    for line, values in zip(panels(drawing, "tas")[0].lines[1:], expected, strict=True):
        wanted = np.nanquantile(obs.tas, PROBABILITIES), np.quantile(values, PROBABILITIES)
        np.testing.assert_allclose(line.get_data(), wanted, atol=1e-4)
    assert keys(drawing)[-1] == "downscaled, 2003\N{EN DASH}2004"
    for title, values in (("Model", coarse), ("Downscaled", fine.tas)):
        np.testing.assert_allclose(image(panels(drawing, title)[0]), values[761], atol=1e-4)
    assert "The model's 2003-02-01" in assert_legible(drawing)


def test_alone_it_shows_its_own_quantiles_and_its_highest_day(inputs):
    fine = inputs[0]
    drawing, highest = climens.plot(fine), fine.tas.mean(("lat", "lon")).values.argmax()
    np.testing.assert_allclose(panels(drawing, "tas")[0].lines[0].get_xdata(), PROBABILITIES)
    np.testing.assert_allclose(image(panels(drawing, "Down")[0]), fine.tas[highest], atol=1e-4)


def test_places_without_positions_are_listed_by_name(inputs):
    fine = inputs[0].isel(lat=0, drop=True).rename(lon="station")
    fine = fine.assign_coords(station=["Oslo", "Bergen", "Moss", "Alta"])
    (axes,) = panels(climens.plot(fine, obs=fine, day="2001-01-02"), "Down")
    np.testing.assert_allclose(axes.lines[0].get_xdata(), fine.tas[1], atol=1e-4)


def test_absent_days_are_refused(inputs):
    fine, obs, model = inputs
    with pytest.raises(UsageError, match="expected a date in 2001-01-01:2004-12-31"):
        climens.plot(fine, day="2003-02-29")
    with pytest.raises(InputError, match="Give the historical files"):
        climens.plot(fine, obs=obs, models=model.isel(time=slice(730, None)))
