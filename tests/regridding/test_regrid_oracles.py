"""Weights for curvilinear grids and meshes against CDO's and ESMF's."""

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from support import random_grids
from support.regrid_cases import add, cdo, harmonic, needs_cdo, needs_esmf, noise, rotated

from climens.cf.geometry import cell_areas, corners
from climens.regridding.targets import file_grid, named_grid
from climens.regridding.weights import make_weights, remap


def saved(path, grid):
    with netCDF4.Dataset(path, "w") as file:
        for name, units, centres, around in zip(
            ("lat", "lon"),
            ("degrees_north", "degrees_east"),
            grid.positions(),
            corners(grid),
            strict=True,
        ):
            add(file, name, grid.dims, centres, units=units, bounds=f"{name}_bnds")
            add(file, f"{name}_bnds", (*grid.dims, "nv"), around.reshape(*grid.shape, -1))
        add(file, "tas", grid.dims, np.ones(grid.shape), coordinates="lat lon")
    return path


def assert_equal_to_cdos(source, target, tmp_path):
    """Wherever CDO's overlaps add up to the source cells' areas. Near the poles they may not."""
    cdo(f"gencon,{target}", "-setmisstoc,1", source, tmp_path / "map.nc")
    have = file_grid(source)
    want = named_grid(target, None) if isinstance(target, str) else file_grid(target)
    ours, shape = make_weights(have, want, "conservative"), (want.size, have.size)
    with netCDF4.Dataset(tmp_path / "map.nc") as file:
        links = file["dst_address"][:] - 1, file["src_address"][:] - 1
        theirs = csr_array((file["remap_matrix"][:, 0].data, links), shape)
    is_lost = abs(cell_areas(want) @ theirs - cell_areas(have)) > 1e-9 * cell_areas(have)
    # CDO also counts cells that have corners but no position.
    is_right = (theirs @ is_lost == 0) & (ours.sums() > 1 - 1e-10)
    assert is_right.mean() > 0.45
    assert abs(csr_array(ours[::-1], shape) - theirs)[is_right].max() < 1e-8


@needs_cdo
@pytest.mark.parametrize("name", ["stretched", "voronoi", "capped"])
def test_conservative_weights_equal_cdos(name, tmp_path):
    rng = np.random.default_rng(0)
    source = saved(tmp_path / "source.nc", getattr(random_grids, name)(rng))
    other = saved(tmp_path / "other.nc", random_grids.rotated_globe(rng))
    cdo("const,1,r50x25", regular := tmp_path / "regular.nc")
    assert_equal_to_cdos(source, "r72x37", tmp_path)
    assert_equal_to_cdos(source, other, tmp_path)
    if name != "capped":  # CDO loses area in all of those wide cells
        assert_equal_to_cdos(regular, source, tmp_path)


@needs_cdo
@pytest.mark.parametrize("name", ["tos_Omon_CESM2*", "tas_Amon_ICON*"])
def test_conservative_weights_of_real_grids_equal_cdos(name, data, tmp_path):
    assert_equal_to_cdos(next((data / "formats").glob(name)), "global_3", tmp_path)


@needs_esmf
@pytest.mark.parametrize("is_global", [False, True])
def test_bilinear_results_equal_xesmfs(is_global):
    import xesmf

    source = random_grids.tripolar(200, 362) if is_global else rotated()
    target, values = named_grid("r150x75", None), noise(*source.shape)
    if is_global:
        values[:, [0, -1]] = values[:, [-2, 1]]
    places = [dict(zip(("lat", "lon"), grid.positions(), strict=True)) for grid in (source, target)]
    theirs = xesmf.Regridder(*places, "bilinear", unmapped_to_nan=True)(values).ravel()
    ours = remap(make_weights(source, target, "bilinear"), values.reshape(1, -1))[0]
    is_known = np.isfinite(theirs)
    assert is_known.sum() > 400 and (is_global or np.isnan(ours[~is_known]).all())
    assert_allclose(ours[is_known], theirs[is_known], atol=2e-4)


@needs_esmf
@pytest.mark.parametrize("name", ["voronoi", "triangles"])
def test_bilinear_results_on_a_mesh_equal_esmfs(name):
    import esmpy

    from climens.regridding.patch import _mesh, _points

    source, target = (
        getattr(random_grids, name)(np.random.default_rng(0)),
        named_grid("r90x44", None),
    )
    mesh, _ = _mesh(*corners(source), np.stack(source.centres()[::-1], axis=1))
    old = esmpy.Field(mesh, meshloc=esmpy.MeshLoc.ELEMENT)
    new = esmpy.Field(_points(*target.centres()))
    old.data[:] = values = harmonic(*source.centres())
    bilinear, arcs = esmpy.RegridMethod.BILINEAR, esmpy.LineType.GREAT_CIRCLE
    esmpy.Regrid(old, new, regrid_method=bilinear, line_type=arcs)(old, new)
    ours = remap(make_weights(source, target, "bilinear"), values[None])[0]
    theirs, exact = new.data.ravel(), harmonic(*target.centres())
    assert np.std(ours - exact) < 1.01 * np.std(theirs - exact)
    assert np.std(ours - theirs) < 0.05 * np.std(theirs - exact)
