"""Synthetic grids that tile the globe, each turned at random."""

import numpy as np
from scipy.spatial import ConvexHull, SphericalVoronoi
from scipy.spatial.transform import Rotation

from climens.cf.grids import Grid


def vectors(lat, lon):
    phi, lam = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def degrees(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def mesh(corners):
    """The mesh of polygons, (cells, corners, 3)."""
    return Grid("points", ("cell",), (len(corners),), *degrees(corners.sum(1)), *degrees(corners))


def quadrilaterals(nodes):
    """The cells, (rows, columns, 4, 3), between nodes."""
    return np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=2)


def curvilinear(nodes):
    corners = quadrilaterals(nodes)
    shape = corners.shape[:2]
    return Grid("curvilinear", ("y", "x"), shape, *degrees(corners.sum(2)), *degrees(corners))


def _turn(rng):
    return Rotation.from_quat(rng.standard_normal(4)).as_matrix()


def _nodes(rng, stretch=1.0):
    """Schmidt's stretching packs the rows towards one pole."""
    rows, columns = rng.integers(12, 30), rng.integers(20, 50)
    colatitude = 2 * np.arctan(np.tan(np.linspace(np.pi / 2, 0, rows + 1)) / stretch)
    lon = np.arange(columns + 1) % columns * 360 / columns
    return vectors(*np.meshgrid(90 - np.degrees(colatitude), lon, indexing="ij"))


def rotated_globe(rng):
    return curvilinear(_nodes(rng) @ _turn(rng))


def stretched(rng):
    return curvilinear(_nodes(rng, rng.uniform(1.5, 3)) @ _turn(rng))


def _scattered(rng):
    points = rng.standard_normal((rng.integers(100, 600), 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def voronoi(rng):
    """Cells of 3 to about 10 corners, either way round, padded by repeating the last."""
    diagram = SphericalVoronoi(_scattered(rng))
    diagram.sort_vertices_of_regions()
    most = max(map(len, diagram.regions))
    regions = [region + region[-1:] * (most - len(region)) for region in diagram.regions]
    corners = degrees(diagram.vertices[regions])
    return Grid("points", ("cell",), (len(regions),), *degrees(diagram.points), *corners)


def triangles(rng):
    points = _scattered(rng)
    return mesh(points[ConvexHull(points).simplices])


def darts(rng):
    """Every other node of every other row is pushed so far that a cell beside it is concave."""
    nodes = _nodes(rng)
    nodes[2:-2:2, 1:-1:2] += 3 * nodes[3:-1:2, 2::2]
    nodes /= np.linalg.norm(nodes, axis=2, keepdims=True)
    return mesh(quadrilaterals(nodes @ _turn(rng)).reshape(-1, 4, 3))


def upright(rng):
    """Corners at the poles, on the equator and on round meridians, and some cells of no area."""
    lat, lon = np.meshgrid(np.r_[-90:1:15, 0:91:15], np.r_[-180:181:20], indexing="ij")
    corners = quadrilaterals(np.stack([lat, lon], axis=2) * 1.0).reshape(-1, 4, 2)
    corners = corners[:, :: rng.choice([1, -1])]
    return Grid(
        "points", ("cell",), (len(corners),), *corners.mean(1).T, *corners.transpose(2, 0, 1)
    )


def capped(rng):
    """A cell around each pole, and none of its corners there."""
    lat, lon = np.meshgrid(np.r_[-80:81:20], np.r_[0:361:45] + rng.uniform(0, 45), indexing="ij")
    nodes = vectors(lat, lon)
    sides = quadrilaterals(nodes).reshape(-1, 4, 3).repeat(2, axis=1)
    return mesh(np.concatenate([sides, nodes[[0, -1], :-1]]))


def tripolar(rows, columns):
    """An ocean grid from 78 S, whose last row folds onto itself between two poles at 60 N.

    As in NEMO, the outer columns repeat the inner ones of the other side.
    """
    lon = np.radians(np.arange(-1, columns) % (columns - 2) * 360 / (columns - 2))
    lat = np.linspace(-78, 90, rows + 1)[:, None]
    # In the stereographic plane, circles around the pole flatten into a line.
    radius, focus = np.tan(np.radians(90 - lat) / 2), np.tan(np.radians(15))
    x, y = np.hypot(radius, focus) * np.cos(lon), radius * np.sin(lon)
    nodes = np.stack([2 * x, 2 * y, 1 - x * x - y * y], axis=2) / (1 + x * x + y * y)[..., None]
    return curvilinear(nodes)


GLOBES = [rotated_globe, stretched, voronoi, triangles, darts, upright, capped]
