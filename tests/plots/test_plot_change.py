"""The figure of a change, against its file."""

import numpy as np
import pytest
import shapely
import xarray as xr
from support.builders import LAT, LON
from support.drawn import AWKWARD, assert_legible, image, keys, panels

import climens
from climens.runtime.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore:with 3 families")


@pytest.fixture(scope="module")
def change(folder):
    areas = folder / "areas.geojson"
    areas.write_text(shapely.to_geojson(shapely.box(LON[1], LAT[1], LON[3], LAT[3])))
    found = climens.change(
        folder / "model_*.nc",
        folder / "obs.nc",
        baseline="1990:2009",
        period=["2010:2019", "2020:2029"],
        season="DJF",
        areas=areas,
    )
    return xr.Dataset(found.data_vars, found.coords, found.attrs)


def test_maps_share_a_scale_and_are_hatched_where_the_range_has_zero(change):
    change = change.copy(deep=True)
    change.tas_change_low[:] = 0.1
    change.tas_change_low[0, 1, 1, 2, 1:3] = -0.1
    drawing = climens.plot(change, select={"season": "DJF"}, colour_range="0,4", title=AWKWARD[0])
    early, late = (axes for axes in drawing.axes if axes.images)
    for k, axes in enumerate((early, late)):
        np.testing.assert_allclose(image(axes), change.tas_change[0, k, 1])
        assert axes.images[0].get_clim() == (0, 4)
    (hatching,) = late.patches
    hatched = [[hatching.get_path().contains_point((x, y)) for x in LON] for y in LAT]
    assert np.argwhere(hatched).tolist() == [[2, 1], [2, 2]] and not early.patches
    assert {AWKWARD[0], "DJF", "change (°C)"} <= assert_legible(drawing)


def test_each_area_has_its_range_on_one_axis_that_includes_zero(change):
    drawing = climens.plot(change)
    rows = [axes for axes in panels(drawing, "2020") if not axes.images]
    for season, axes in enumerate(rows):
        ends = np.array(axes.collections[-1].get_segments())[..., 0].T
        wanted = [change[f"tas_area_change{end}"][0, 1, season] for end in ("_low", "_high", "")]
        np.testing.assert_allclose([*ends, axes.lines[-1].get_xdata()], wanted)
    assert len(rows) == 2 and rows[0].get_xlim() == rows[1].get_xlim() < (0,)
    assert "90% range" in keys(drawing) and "Whole domain" in assert_legible(drawing)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": {"season": "JJA"}}, "expected some of all"),
        ({"interval": 0.5}, "Give it to `climens change`"),
        ({"colour_range": "4,0"}, "expected LOW,HIGH"),
    ],
)
def test_what_the_file_cannot_show_is_refused(change, options, message):
    with pytest.raises(UsageError, match=message):
        climens.plot(change, **options)
