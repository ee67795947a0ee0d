"""Small synthetic files, for the tests of grids, areas and vectors."""

import json

import numpy as np
import shapely
import xarray as xr

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
EUROPE = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 39.25,
    "grid_north_pole_longitude": -162.0,
}
ARCTIC = {
    "grid_mapping_name": "polar_stereographic",
    "straight_vertical_longitude_from_pole": -45.0,
    "latitude_of_projection_origin": 90.0,
    "scale_factor_at_projection_origin": 1.0,
    "earth_radius": 6371000.0,
}


def on_axes(lat, lon, **fields):
    """Fields of (lat, lon), each a number, an array, or a pair of that and attributes."""
    pairs = {k: v if isinstance(v, tuple) else (v, {}) for k, v in fields.items()}
    shape = (len(lat), len(lon))
    variables = {
        name: (("lat", "lon"), np.broadcast_to(values, shape), attrs)
        for name, (values, attrs) in pairs.items()
    }
    return xr.Dataset(variables, {"lat": ("lat", lat, NORTH), "lon": ("lon", lon, EAST)})


def mapped(mapping, y, x, units="m", **fields):
    """Fields on axes that only a grid mapping places."""
    data = on_axes(y, x, **fields).rename(lat="y", lon="x")
    data.y.attrs, data.x.attrs = ({"units": units, "axis": axis} for axis in "YX")
    for variable in data.data_vars.values():
        variable.attrs["grid_mapping"] = "crs"
    return data.assign(crs=((), 0, mapping))


def arctic_positions(y, x):
    """The latitudes and longitudes of `ARCTIC`, by the textbook formula."""
    x, y = np.meshgrid(x, y)
    lat = 90 - 2 * np.degrees(np.arctan(np.hypot(x, y) / (2 * 6371000)))
    return lat, np.degrees(np.arctan2(x, -y)) - 45


def geojson(path, shapes, **members):
    """A file of shapes, given by name or as pairs of properties and shape."""
    pairs = [({"name": k}, v) for k, v in shapes.items()] if isinstance(shapes, dict) else shapes
    features = [
        {"type": "Feature", "properties": properties, "geometry": shapely.geometry.mapping(shape)}
        for properties, shape in pairs
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}))
    return path


def box_area(west, south, east, north):
    return np.radians(east - west) * (np.sin(np.radians(north)) - np.sin(np.radians(south)))
