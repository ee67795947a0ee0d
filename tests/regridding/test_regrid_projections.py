"""The spread of a regridded projection, against that of errors whose correlation is known."""

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.regrid_cases import add, edit, read, write

from climens.cf.distributions import RAIN, Distribution
from climens.regridding import streaming
from climens.runtime.messages import ClimensWarning
from climens.scores.evaluate import evaluate

LAT, LON, STEPS = np.arange(0.25, 6, 0.5), np.arange(0.25, 10, 0.5), 120
SHAPE, DIMS = (STEPS, LAT.size, LON.size), ("time", "lat", "lon")
SD = np.linspace(1, 3, STEPS, dtype="f4")[:, None, None] * np.ones(SHAPE, "f4")
COARSER = {"grid": "2", "region": "0,10,0,6"}
COMMON = 0.2
TRUE_SD = SD[:, :3, :5] * np.sqrt(COMMON + (1 - COMMON) / 16)
"""Of a mean over 16 cells, whose errors have the fraction `COMMON` of their variance in common."""


def errors(count, seed=0):
    rng = np.random.default_rng(seed)
    common, own = (rng.standard_normal((STEPS, count, *space)) for space in ((1, 1), SHAPE[1:]))
    return (SD[:, None] * (COMMON**0.5 * common + (1 - COMMON) ** 0.5 * own)).astype("f4")


def projection(path, samples=0, mean=280.0, distribution="normal"):
    with edit(write(path, np.full(SHAPE, mean, "f4"), LAT, LON)) as file:
        add(file, "tas_sd", DIMS, SD, units="K", long_name="tas: predictive standard deviation")
        add(file, "quantile", ("quantile",), [0.05, 0.95])
        add(file, "tas_quantile", ("time", "quantile", *DIMS[1:]), 0 * errors(2))
        if samples:
            add(file, "tas_sample", ("time", "realization", *DIMS[1:]), mean + errors(samples))
        if distribution == RAIN:
            for name in ("tas_location", "tas_scale"):
                add(file, name, DIMS, 0 * SD)
        others = " ".join(name for name in file.variables if name.startswith("tas_"))
        file["tas"].setncatts({"distribution": distribution, "ancillary_variables": others})
        file.setncatts({"climens_kind": "projection", "climens_format": 1})
    return path


@pytest.mark.parametrize("samples", [1, 7, 120])
def test_the_spread_is_recomputed_from_samples_and_its_range_holds(samples, to, tmp_path, caplog):
    output = to(projection(tmp_path / "p.nc", samples), var="tas", **COARSER)
    assert "from the samples" in caplog.text
    ratio = read(output, "tas_sd") / TRUE_SD
    assert abs(ratio.mean() - 1) < (0.1 if samples == 1 else 0.04)
    assert ratio.std() < 0.07
    truths = 280 + errors(30, seed=1).reshape(STEPS, 30, 3, 4, 5, 4).mean(axis=(3, 5))
    low, high = np.split(read(output, "tas_quantile"), 2, axis=1)
    assert abs(np.mean((low < truths) & (truths < high)) - 0.9) < (0.04 if samples == 1 else 0.015)


def test_blocks_do_not_change_the_spread(to, tmp_path, monkeypatch):
    whole = to(path := projection(tmp_path / "p.nc", 7), **COARSER)
    monkeypatch.setattr(streaming, "_BLOCK_BYTES", 5000)
    for name in ("tas_sd", "tas_quantile"):
        assert_allclose(read(to(path, **COARSER), name), read(whole, name), 1e-6)


def test_rain_keeps_one_distribution_in_all_its_variables(to, tmp_path):
    output = to(projection(tmp_path / "p.nc", 7, 1.0, RAIN), "2", region="0,12,0,6")
    mean, sd = (read(output, name).astype("f4") for name in ("tas", "tas_sd"))
    assert np.isnan(sd[..., -1]).all() and (sd[..., :-1] > 0).all()
    location, scale = Distribution(RAIN, 0).parameters(mean, sd)
    assert_allclose([read(output, "tas_location"), read(output, "tas_scale")], [location, scale])
    expected = [np.maximum(location + z * scale, 0) ** 2 for z in (-1.644854, 1.644854)]
    assert_allclose(read(output, "tas_quantile"), np.stack(expected, axis=1), atol=1e-5)


def test_without_samples_the_spread_is_named_an_upper_bound(to, tmp_path):
    with pytest.warns(ClimensWarning, match="tas_sd, tas_quantile is an upper bound.*--samples"):
        output = to(projection(tmp_path / "p.nc"), **COARSER)
    assert_allclose(read(output, "tas_sd"), SD[:, :3, :5], 1e-6)
    with netCDF4.Dataset(output) as file:
        assert file["tas_sd"].long_name == "tas: upper bound of the predictive standard deviation"
    truth = write(tmp_path / "truth.nc", read(output), read(output, "lat"), read(output, "lon"))
    crps = evaluate(output, obs=truth, metrics="crps").records()[0]["value"]
    assert crps == pytest.approx(2 * (2**0.5 - 1) / np.pi**0.5, rel=1e-4)


@pytest.mark.filterwarnings("error::climens.runtime.messages.ClimensWarning")
@pytest.mark.parametrize("method", ["nearest", "conservative"])
def test_cells_that_are_only_divided_keep_their_spread(method, to, tmp_path):
    output = to(projection(tmp_path / "p.nc"), "0.25", region="0,10,0,6", method=method)
    assert_array_equal(read(output, "tas_sd")[:, ::2, ::2], SD)
