"""Which quantity a variable is, as the archives name them."""

import pytest

from climens.cf.recognition import recognise, vector_pairs

AIR = {"standard_name": "air_temperature"}


@pytest.mark.parametrize(
    ("name", "units", "attrs", "key"),
    [
        ("t2m", "K", {"standard_name": "unknown"}, "tas"),
        ("tx", "Celsius", AIR, "tasmax"),
        ("tas", "K", {"cell_methods": "area: mean time: minimum (interval: 1 hour)"}, "tasmin"),
        ("temp", "K", {"long_name": "Daily maximum air temperature"}, "tasmax"),
        ("dtr", "K", AIR, "tasrange"),
        ("theta", "K", {}, "temperature"),
        ("tp", "m", {}, "pr"),
        ("tp", "s", {"long_name": "Peak wave period"}, ""),
        ("prw", "kg m-2", {"long_name": "Precipitable water"}, "prw"),
        ("ratio", "1", {"long_name": "Ratio of snowfall to total precipitation"}, ""),
        ("U10", "m/s", {"long_name": "10m wind speed"}, "sfcWind"),
        ("u", "m s-1", {"standard_name": "sea_water_x_velocity"}, ""),
        ("z", "m**2 s**-2", {}, "zg"),
        ("z", "m", {"standard_name": "surface_altitude"}, ""),
        ("wd", "degree", {}, "direction"),
        (
            "fd",
            "days",
            {"standard_name": "number_of_days_with_air_temperature_below_threshold"},
            "count",
        ),
        ("cover", "1", {"flag_values": [1, 2]}, "category"),
        ("conc", "1", {"flag_values": [254], "scale_factor": 0.01}, ""),
    ],
)
def test_a_variable_finds_its_row(name, units, attrs, key):
    assert recognise(name, {"units": units, **attrs}).key == key


@pytest.mark.parametrize(
    ("name", "long_name", "expected"),
    [
        ("tempanomaly", "", True),
        ("tas_change", "", True),
        ("tas", "Change in temperature", True),
        ("tas", "Temperature from the Climate Change Initiative", False),
    ],
)
def test_differences(name, long_name, expected):
    assert recognise(name, {"units": "K", "long_name": long_name}).is_difference == expected


def test_components_are_paired():
    named = {"x": {"standard_name": "x_wind"}, "b": {"standard_name": "y_wind"}}
    variables = {name: {} for name in ("u10", "ua", "va", "v10", "tauu", "tas")} | named
    assert vector_pairs(variables) == [("u10", "v10"), ("ua", "va"), ("x", "b")]
