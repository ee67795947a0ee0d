"""Synthetic fields with known modes, written as NetCDF in many layouts."""

from dataclasses import dataclass
from functools import cached_property

import netCDF4
import numpy as np


@dataclass(frozen=True)
class Layout:
    """A global grid, and a noleap time axis from 1980."""

    step: float = 7.5
    descending: bool = False
    west: float = 0
    daily: bool = False
    limit: float = 90

    @cached_property
    def lat(self):
        lat = np.arange(-self.limit + self.step / 2, self.limit, self.step)
        return lat[::-1] if self.descending else lat

    @cached_property
    def lon(self):
        return self.west + np.arange(self.step / 2, 360, self.step)

    def bump(self, lat, lon, radius=12):
        """A Gaussian of great-circle distance."""
        phi, at = np.radians(self.lat)[:, None], np.radians(lat)
        cosine = np.sin(phi) * np.sin(at)
        cosine = cosine + np.cos(phi) * np.cos(at) * np.cos(np.radians(self.lon - lon))
        return np.exp(-0.5 * (np.degrees(np.arccos(cosine.clip(-1, 1))) / radius) ** 2)

    def box(self, west, east, south, north):
        rows = (self.lat >= south) & (self.lat <= north)
        return np.outer(rows, (self.lon - west) % 360 <= (east - west) % 360) * 1.0

    def field(self, mean, modes, noise, seed=0):
        """`mean`, a seasonal cycle, each (series, pattern) of `modes`, and white noise."""
        series, patterns = (np.array(part, "f4") for part in zip(*modes, strict=True))
        steps = series.shape[1]
        season = np.cos(2 * np.pi * np.arange(steps) / (365 if self.daily else 12))
        cycle = 20 * noise * season[:, None, None] * np.sin(np.radians(self.lat + 30))[:, None]
        values = np.tensordot(series.T, patterns, 1) + (mean + cycle).astype("f4")
        return values + noise * np.random.default_rng(seed).standard_normal(values.shape, "f4")

    def write(self, path, variables, levels=None, attrs=(), first=0, **storage):
        """`variables` maps names to (values, units); `levels` is (name, values, units)."""
        steps = first + np.arange(len(next(iter(variables.values()))[0]))
        axes = [
            (
                "time",
                steps + 0.5 if self.daily else (steps + 0.5) * 365 / 12,
                "days since 1980-1-1",
            ),
            *([levels] if levels else []),
            ("lat", self.lat, "degrees_north"),
            ("lon", self.lon, "degrees_east"),
        ]
        with netCDF4.Dataset(path, "w") as dataset:
            dataset.setncatts({"title": "synthetic", **dict(attrs)})
            for name, values, units in axes:
                dataset.createDimension(name, len(values))
                dataset.createVariable(name, "f8", name)[:] = values
                dataset[name].units = units
            dataset["time"].calendar = "noleap"
            for name, (values, units) in variables.items():
                dims = [axis[0] for axis in axes if values.ndim == 4 or axis is not levels]
                dataset.createVariable(name, "f4", dims, fill_value=1e20, **storage).units = units
                dataset[name][:] = np.ma.masked_invalid(values)
        return path


LAYOUTS = [Layout(), Layout(descending=True, west=-180)]


def signals(count, steps, seed=1):
    """Uncorrelated monthly series of variance 1, with no seasonal cycle."""
    values = np.random.default_rng(seed).standard_normal((steps // 12, 12, count))
    values = (values - values.mean(axis=0)).reshape(steps, count)
    return np.linalg.qr(values)[0].T * np.sqrt(steps)


def heights(layout, steps=240, psa=(45, 30), seed=1):
    """500 hPa height with AO, PNA, SAM and the two PSA modes, and their series."""
    names = ("ao", "pna", "sam", "psa1", "psa2", "other")
    truth = dict(zip(names, signals(len(names), steps, seed), strict=True))
    lat, lon, bump = layout.lat[:, None], layout.lon, layout.bump
    storm_track = np.exp(-0.5 * ((lat + 58) / 10) ** 2)

    def annular(pole):
        return -bump(pole, 0, 16) + 0.3 * np.exp(-0.5 * ((lat - pole / 2) / 8) ** 2)

    patterns = {
        "ao": 110 * annular(90),
        "pna": 55 * (bump(22, -165) - 1.4 * bump(46, -160) + bump(53, -112) - bump(32, -82)),
        "sam": 110 * annular(-90),
        "psa1": -psa[0] * storm_track * np.cos(np.radians(3 * (lon - 240))),
        "psa2": -psa[1] * storm_track * np.cos(np.radians(3 * (lon - 270))),
        "other": 75 * (bump(50, 30) - bump(45, 90)),
    }
    return layout.field(5500, [(truth[name], patterns[name]) for name in names], 3), truth


def read(path):
    """Every numeric variable of a file, with NaN for missing values."""
    with netCDF4.Dataset(path) as dataset:
        return {name: np.ma.filled(one[:], np.nan) for name, one in dataset.variables.items()}


def correlation(one, other):
    valid = np.isfinite(one + other)
    return np.corrcoef(one[valid], other[valid])[0, 1]
