"""Small synthetic ensembles, and the chain from their files to a projection."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import climens
from support.builders import LAT, LON, cmip, contents, month_edges, write

FIRST, SPLIT, LAST = 1980, 2010, 2039
"""The historical runs start in FIRST and the scenarios in SPLIT."""
TRAIN, FUTURE = "1998:2009", "2010:2039"
TRAINED, AHEAD = slice(216, 360), slice(360, None)
METHODS = ("nngp", "nngp-published", "ea", "wea", "lm", "delta", "gpse", "gpex", "climatology")


def warming(seed, lat=LAT, lon=LON, noise=0.5, rate=None):
    """Monthly degC from FIRST to LAST, with a bias, a warming rate and weather of its own.

    Half of the weather's variance is shared by all cells. It is linear in latitude and longitude
    otherwise, so that interpolation is exact.
    """
    rng = np.random.default_rng(seed)
    month = np.arange(12 * (LAST + 1 - FIRST))[:, None, None]
    mean = 15 + rng.normal() + 0.1 * lat[:, None] + 0.02 * lon
    season = (4 + 0.3 * rng.normal()) * np.sin(month * np.pi / 6)
    rate = 0.04 + 0.005 * rng.normal() if rate is None else rate
    weather = rng.normal(size=(len(month), len(lat), len(lon))) + rng.normal(size=month.shape)
    return mean + season + rate * month / 12 + noise * weather / np.sqrt(2)


def rainfall(seed):
    """Monthly mm/day that dries out, with a rainless season and a cell where it never rains."""
    rng = np.random.default_rng(seed)
    month = np.arange(12 * (LAST + 1 - FIRST))[:, None, None]
    usual = np.maximum(np.sin(month * np.pi / 6) + 0.6, 0) * (1.02 - month / len(month))
    values = usual * rng.gamma(1.5, 2, (len(month), LAT.size, LON.size))
    values[:, 0, 0] = 0
    return values


def save(path, values, start=FIRST, length=1, **keywords):
    """Write monthly `values` as means over `length` months."""
    values = values.reshape(-1, length, *values.shape[1:]).mean(axis=1)
    edges = month_edges(start, len(values), keywords.get("calendar", "standard"), length=length)
    return write(path, values, edges=edges, bounds=True, **keywords)


def save_member(folder, model, values, variant="r1i1p1f1", **keywords):
    """Write a run as a historical and a scenario file."""
    cut = 12 * (SPLIT - FIRST)
    return [
        save(
            folder / f"{model}_{variant}_{experiment}.nc",
            part,
            start,
            about=cmip(model, experiment, variant),
            **keywords,
        )
        for experiment, start, part in (
            ("historical", FIRST, values[:cut]),
            ("ssp245", SPLIT, values[cut:]),
        )
    ]


@dataclass(frozen=True)
class World:
    """Files of members and of observations, and the values that were written."""

    folder: Path
    models: list
    obs: Path
    members: list
    truth: np.ndarray

    @property
    def scenarios(self):
        return self.models[1::2]

    def new_path(self):
        return self.folder / f"out-{uuid.uuid4().hex}.nc"

    def fit(self, method="nngp", train=TRAIN, **keywords):
        keywords = {"method": method, "train": train, "output": self.new_path(), **keywords}
        return climens.fit_nngp(self.models, self.obs, **keywords)

    def project(self, fit, period=FUTURE, models=None, **keywords):
        """The projection's variables."""
        keywords = {"period": period, "output": self.new_path(), **keywords}
        return contents(climens.project(fit.path, models or self.models, **keywords))

    def chain(self, method="nngp", train=TRAIN, **keywords):
        return self.project(self.fit(method, train), **keywords)


def make_world(folder, members, truth, **keywords):
    """Write all on one grid. The observations run to LAST too."""
    models = [
        path
        for k, values in enumerate(members)
        for path in save_member(folder, f"M{k:02}", values, **keywords)
    ]
    return World(folder, models, save(folder / "obs.nc", truth, **keywords), members, truth)


def assert_close(found, expected, at=..., atol=1e-4):
    """Require that two projections' fields agree; `at` selects from `expected`."""
    names = [name for name in expected if name.startswith(("tas", "pr"))]
    assert names
    for name in names:
        np.testing.assert_allclose(found[name], expected[name][at], atol=atol, err_msg=name)


def assert_calibrated(found, truth, noise=0.5, name="tas", cautious=False):
    """Require an error near that of the weather alone, and intervals that hold no more and no less
    often than they say. They are `cautious` where few members leave much to the prior, or where
    little weather hides that this truth lies in the middle of the members.
    """
    error = found[name] - truth
    assert np.nanmean(error**2) < 1.6 * noise**2
    scores = np.abs(error / found[f"{name}_sd"])[~np.isnan(error)]
    wide, narrow = np.mean(scores < 1.96), np.mean(scores < 0.674)
    assert 0.93 < wide < (0.995 if cautious else 0.98), wide
    assert 0.47 < narrow < (0.7 if cautious else 0.58), narrow
    assert np.nanmean(found[f"{name}_sd"]) < 2 * noise
