"""Against CDO and NCO, through map files, and on real files."""

import os
import re
import subprocess

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.regrid_cases import (
    LAT,
    LON,
    cdo,
    edit,
    harmonic,
    needs_cdo,
    needs_ncks,
    noise,
    read,
    write,
)

from climens.cf.geometry import gaussian_latitudes
from climens.regridding.targets import file_grid
from climens.regridding.weights import make_weights, remap
from climens.runtime.errors import InputError

SOURCES = {
    "regular": (LAT, LON),
    "poles": (np.linspace(90, -90, 73), np.arange(-180, 180, 2.5)),
    "gaussian": (gaussian_latitudes(48), np.arange(96) * 3.75),
    "regional": (np.arange(-30.25, 41, 1.5), np.arange(-25.1, 60, 1.3)),
}


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "source.nc")


@needs_cdo
@pytest.mark.parametrize("grid", ["r100x51", "global_10", "F24"])
@pytest.mark.parametrize("kind", SOURCES)
def test_results_equal_cdos(kind, grid, to, tmp_path):
    lat, lon = SOURCES[kind]
    values, peer = noise(2, lat.size, lon.size), tmp_path / "cdo.nc"
    values[1, noise(lat.size, lon.size, seed=1) > 281] = np.nan
    path = write(tmp_path / "a.nc", values, lat, lon)
    cdo(f"remapcon,{grid}", path, peer)
    assert_allclose(read(to(path, grid, min_coverage=0)), read(peer), 1e-11)
    cdo(f"remapbil,{grid}", path, peer)
    rows = read(peer, "lat")[:, None]
    interpolated = np.isfinite(read(peer)) & (rows > lat.min()) & (rows < lat.max())
    assert_allclose(
        read(to(path, grid, method="bilinear"))[interpolated], read(peer)[interpolated], 1e-11
    )


@pytest.mark.parametrize("method", ["conservative", "bilinear", "nearest"])
def test_a_map_is_written_and_then_used(method, to, tmp_path):
    lat, lon = SOURCES["regional"]
    values, weights = noise(2, lat.size, lon.size), tmp_path / "map.nc"
    path = write(tmp_path / "a.nc", values, lat, lon)
    expected = to(path, "global_7.5", method=method)
    assert_allclose(
        read(to(path, "global_7.5", method=method, weights=weights)), read(expected), 1e-13
    )
    turned = write(tmp_path / "turned.nc", values[:, ::-1], lat[::-1], lon + 360)
    output = to(turned, None, weights=weights)
    for name in ("tas", "lon", "lat_bnds", "lon_bnds"):
        assert_allclose(read(output, name), read(expected, name), 1e-13)


def test_a_map_for_other_coordinates_is_refused(source, to, tmp_path):
    to(source, weights=(weights := tmp_path / "map.nc"))
    shifted = write(tmp_path / "shifted.nc", lon=LON + 2.5)
    for files, keywords, cause in (
        (shifted, {}, "but the data are on"),
        (source, {"grid": "global_10"}, "but --grid is"),
        (source, {"method": "bilinear"}, "holds conservative weights"),
        (source, {"weights": shifted}, "expected a SCRIP or ESMF map"),
    ):
        with pytest.raises(InputError, match=cause):
            to(files, **{"weights": weights} | keywords)
    with edit(weights) as file:
        file["col"][0] = 10**6
    with pytest.raises(InputError, match="damaged"):
        to(source, weights=weights)


@needs_cdo
@pytest.mark.parametrize("operator", ["con", "bil", "nn", "dis"])
def test_cdos_maps_give_cdos_results(operator, source, to, tmp_path):
    cdo(f"gen{operator},global_9", source, weights := tmp_path / "map.nc")
    cdo(f"remap,global_9,{weights}", source, peer := tmp_path / "cdo.nc")
    output = to(source, None, weights=weights)
    for name in ("tas", "lat", "lon"):
        assert_allclose(read(output, name), read(peer, name), 1e-11)


@needs_cdo
def test_cdos_map_for_an_ocean_with_undefined_positions(data, to, tmp_path):
    (path,) = (data / "formats").glob("tos_Omon_CESM2*")
    cdo("gennn,r36x18", path, weights := tmp_path / "map.nc")
    cdo("remapnn,r36x18", path, peer := tmp_path / "cdo.nc")
    assert_allclose(read(to(path, None, weights=weights), "tos"), read(peer, "tos"))


@needs_cdo
def test_maps_that_are_not_means_are_refused(source, to, tmp_path):
    for operator in ("bic", "laf"):
        cdo(f"gen{operator},r36x18", source, weights := tmp_path / f"{operator}.nc")
        with pytest.raises(InputError, match="not a weighted mean"):
            to(source, weights=weights)


@needs_ncks
@pytest.mark.parametrize("method", ["conservative", "bilinear", "nearest"])
def test_our_maps_work_in_ncks(method, source, to, tmp_path):
    output = to(source, "F8", method=method, weights=(weights := tmp_path / "map.nc"))
    command = ["ncks", f"--map={weights}", source, peer := tmp_path / "nco.nc"]
    assert b"ncks:" not in subprocess.run(command, check=True, capture_output=True).stderr
    assert_allclose(read(peer), read(output), 1e-12)
    assert_allclose(read(peer, "lat"), read(output, "lat"))


@needs_ncks
def test_ncos_maps_and_grid_files_are_read(source, to, tmp_path):
    def ncks(*arguments):
        subprocess.run(["ncks", "-O", *arguments], check=True, cwd=tmp_path, capture_output=True)

    ncks("--rgr", "infer", "--rgr", "scrip=from.nc", source, "unused.nc")
    ncks("--rgr", "infer", "--rgr", "scrip=to.nc", plain := to(source, "r24x12"), "unused.nc")
    ncks("--grd_src=from.nc", "--grd_dst=to.nc", "--map=map.nc", source, "unused.nc")
    ncks("--map=map.nc", source, "nco.nc")
    assert_allclose(
        read(to(source, None, weights=tmp_path / "map.nc")), read(tmp_path / "nco.nc"), 1e-9
    )
    assert_allclose(read(to(source, tmp_path / "to.nc")), read(plain), 1e-12)


def _first_field(path):
    with netCDF4.Dataset(path) as file:
        return next(n for n, v in file.variables.items() if "regrid_method" in v.ncattrs())


def test_every_real_layout_regrids_or_is_refused_for_a_true_reason(data, to, assert_cf):
    # These were thinned to every n-th cell, and their bounds truly cover little of the target.
    thinned = ("psl_ERA5", "tas_AFR-22", "tas_Amon_HadGEM2")
    for path in sorted((data / "formats").glob("*.nc")):
        if "HadGEM2" in path.name and "200512" not in path.name:
            continue
        grid, keywords = file_grid(path), {"grid": "r36x18", "min_coverage": 0}
        if path.name.startswith(thinned):
            with pytest.raises(InputError, match=r"cover at most.*leave gaps.*bilinear"):
                to(path)
            filled = to(path, method="bilinear")
            assert np.isfinite(read(filled, _first_field(filled))).any()
        output = to(path, **keywords)
        name = _first_field(output)
        old, new = read(path, name), read(output, name)
        slack = 1e-6 * np.nanmax(np.abs(old))
        assert np.nanmin(old) - slack <= np.nanmin(new) <= np.nanmax(new) <= np.nanmax(old) + slack
        assert new.shape[:-2] == old.shape[: -len(grid.shape)]
        if re.search("HadISST|avgad|hgt|oldcds|CMIP5|ANT|FV2", path.name):
            assert_cf(output)


@needs_cdo
@pytest.mark.parametrize("name", ["tos_Omon_CESM2*", "tas_Amon_ICON*"])
def test_ocean_grids_and_meshes_agree_with_cdo(name, data, cli, tmp_path):
    (path,) = (data / "formats").glob(name)
    cli("regrid", path, "--grid", "r72x36", "-o", "out.nc", cwd=tmp_path)
    assert os.listdir(tmp_path) == ["out.nc"]
    cdo("remapcon,r72x36", path, peer := tmp_path / "cdo.nc")
    ours, theirs = read(tmp_path / "out.nc", name[:3]), read(peer, name[:3])
    assert np.isfinite(ours).sum() > 0.8 * np.isfinite(theirs).sum()
    assert_allclose(ours[np.isfinite(ours)], theirs[np.isfinite(ours)], atol=0.005)


@pytest.mark.parametrize("name", ["tos_Omon_MPI*", "tas_ANT-44*", "tas_EUR-22*", "tas_Amon_ICON*"])
def test_a_harmonic_is_interpolated_from_real_grids(name, data, source):
    grid, target = file_grid(next((data / "formats").glob(name))), file_grid(source)
    result = remap(make_weights(grid, target, "bilinear"), harmonic(*grid.centres())[None])[0]
    found = np.isfinite(result)
    assert found.sum() > (2300 if "mon" in name else 100)
    assert_allclose(result[found], harmonic(*target.centres())[found], atol=0.02)
