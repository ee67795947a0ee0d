"""Interpolation at a point between the vertices of the spherical polygon that holds it.

Each polygon is seen from above the point, which is then the origin of a plane. That view keeps the
sides of great circles. Results are four cells and four weights for each point, 0 where unused.
"""

import math

import numpy as np
from numpy.typing import NDArray

from climens.kernels.box_tree import DEPTH, Boxes, Numbers, Tree, touching
from climens.kernels.jit import kernel
from climens.kernels.sphere import Floats, Vector, at, cross, dot, minus, put, squared_chord, times

_MOST_AT_A_NODE = 16
_ON_EDGE = 1e-9  # a weight this far below 0 is rounding


@kernel(inline=True)
def _horizon(point: Vector) -> tuple[Vector, Vector]:
    """Two horizontal unit vectors at right angles."""
    one = cross((0.0, 0.0, 1.0) if abs(point[2]) < 0.9 else (1.0, 0.0, 0.0), point)
    one = times(1 / math.sqrt(dot(one, one)), one)
    return one, cross(point, one)


@kernel(inline=True)
def _seen(vertex: Vector, point: Vector, horizon: tuple[Vector, Vector]) -> Vector:
    """A vertex's two coordinates in the plane, and its height, which is -1 at the horizon."""
    offset = minus(vertex, point)
    return dot(offset, horizon[0]), dot(offset, horizon[1]), dot(offset, point)


@kernel(inline=True)
def _turn(a: Vector, b: Vector) -> float:
    """Twice the signed area of the plane triangle of the origin, a and b."""
    return a[0] * b[1] - a[1] * b[0]


@kernel(inline=True)
def _holds_origin(view: Floats, count: int) -> bool:
    """Whether a ray from the origin crosses the outline an odd number of times."""
    is_inside, previous, top = False, at(view, count - 1), -2.0
    for k in range(count):
        vertex = at(view, k)
        if (vertex[1] > 0) != (previous[1] > 0):
            turn = _turn(previous, vertex)
            is_inside ^= turn > 0 if vertex[1] > 0 else turn < 0
        previous, top = vertex, max(top, vertex[2])
    return is_inside and top > -1


@kernel(inline=True)
def _barycentric(a: Vector, b: Vector, c: Vector) -> Vector:
    """The weights of a triangle's vertices that give the origin; not finite if it has no area."""
    weights = _turn(b, c), _turn(c, a), _turn(a, b)
    return times(1 / (weights[0] + weights[1] + weights[2]), weights)


@kernel(inline=True)
def _bilinear(view: Floats) -> tuple[float, float]:
    """Where the origin is along the two sides of a convex quadrilateral; NaN for a concave one."""
    a, b, c, d = at(view, 0), at(view, 1), at(view, 2), at(view, 3)
    bottom, right, top, left = minus(b, a), minus(c, b), minus(c, d), minus(d, a)
    turns = _turn(bottom, left), _turn(bottom, right), _turn(top, right), _turn(top, left)
    if min(turns) * max(turns) < 0:
        return np.nan, np.nan
    twist, s, t = minus(top, bottom), 0.5, 0.5
    for _ in range(50):  # Newton's method on a + s bottom + t left + s t twist = 0
        along_s, along_t = minus(bottom, times(-t, twist)), minus(left, times(-s, twist))
        miss = minus(minus(a, times(-s, bottom)), times(-t, along_t))
        jacobian = _turn(along_s, along_t)
        ds, dt = _turn(miss, along_t) / jacobian, _turn(along_s, miss) / jacobian
        s, t = s - ds, t - dt
        if abs(ds) + abs(dt) < 1e-9:
            return s, t
    return np.nan, np.nan


@kernel(inline=True)
def _ear_with_origin(view: Floats, cells: Numbers, count: int) -> None:
    """Cut triangles off a polygon, sharpest corner first, until one holds the origin.

    That triangle is left in the first three of `view` and `cells`.
    """
    area = 0.0
    for k in range(count):
        area += _turn(at(view, k), at(view, (k + 1) % count))
    while count > 3:
        ear, sharpest = 0, -np.inf
        for k in range(count):
            a, b, c = at(view, (k - 1) % count), at(view, k), at(view, (k + 1) % count)
            sharpness = dot(minus(a, b), minus(c, b))
            is_ear = sharpness > sharpest and area * _turn(minus(b, a), minus(c, b)) > 0
            for other in range(k + 2, k + count - 1):
                if is_ear:
                    v = at(view, other % count)
                    is_ear = not min(_barycentric(minus(a, v), minus(b, v), minus(c, v))) > 0
            if is_ear:
                ear, sharpest = k, sharpness
        before, after = (ear - 1) % count, (ear + 1) % count
        a, b, c = at(view, before), at(view, ear), at(view, after)
        weights = _barycentric(a, b, c)
        if min(weights) >= -_ON_EDGE and math.isfinite(sum(weights)):
            cells[0], cells[1], cells[2] = cells[before], cells[ear], cells[after]
            put(view, 0, a)
            put(view, 1, b)
            put(view, 2, c)
            return
        count -= 1
        for k in range(ear, count):
            put(view, k, at(view, k + 1))
            cells[k] = cells[k + 1]


@kernel
def around_nodes(
    keys: NDArray[np.int64], order: NDArray[np.int64], centres: Floats
) -> tuple[NDArray[np.int64], Numbers]:
    """The cells around each node, in order: where each node's cells start, and the cells.

    `keys` name the node at each corner of each cell, or are -1, and `order` sorts them. Nodes of
    fewer than three cells are left out, and so are those of very many, as at a pole.
    """
    corners = keys.size // len(centres)
    starts, cells = np.zeros(keys.size // 3 + 1, np.int64), np.empty(keys.size, np.int32)
    angles, nodes, count = np.empty(_MOST_AT_A_NODE + 1), 0, 0
    for k in range(keys.size):
        first, cell = starts[nodes], order[k] // corners
        is_new = keys[order[k]] >= 0 and count <= _MOST_AT_A_NODE
        for other in range(first, first + count):
            is_new &= cells[other] != cell
        if is_new:
            cells[first + count] = cell
            count += 1
        if k + 1 < keys.size and keys[order[k + 1]] == keys[order[k]]:
            continue
        if 3 <= count <= _MOST_AT_A_NODE:
            middle = (0.0, 0.0, 0.0)
            for i in range(count):
                middle = minus(middle, times(-1 / count, at(centres, cells[first + i])))
            horizon = _horizon(middle)
            for i in range(count):  # an insertion sort by direction from the middle
                cell, j = cells[first + i], i
                x, y, _ = _seen(at(centres, cell), middle, horizon)
                angle = math.copysign(1 - x / (abs(x) + abs(y)), y)
                while j and angles[j - 1] > angle:
                    cells[first + j], angles[j] = cells[first + j - 1], angles[j - 1]
                    j -= 1
                cells[first + j], angles[j] = cell, angle
            nodes += 1
            starts[nodes] = first + count
        count = 0
    return starts[: nodes + 1], cells[: starts[nodes]]


@kernel
def in_polygons(
    points: Floats,
    polygons: tuple[Floats, NDArray[np.int64], Numbers],
    boxes: Boxes,
    tree: Tree,
    most: int,
) -> tuple[Numbers, Floats]:
    """Bilinear weights in a convex quadrilateral, and linear ones in a triangle of any other.

    `polygons` are as for `polygon_boxes`, with at `most` so many vertices. Where several hold a
    point, the smallest is used.
    """
    vectors, starts, vertices = polygons
    cells, weights = np.zeros((len(points), 4), np.int32), np.zeros((len(points), 4))
    view, ring = np.empty((most, 3)), np.empty(most, np.int32)
    pending, found = np.empty(DEPTH, np.int32), np.empty(len(boxes) + 1, np.int32)
    for p in range(len(points)):
        point, smallest = at(points, p), np.inf
        horizon = _horizon(point)
        for candidate in range(touching(tree, boxes, point, point, pending, found)):
            polygon = found[candidate]
            box, count = boxes[polygon], starts[polygon + 1] - starts[polygon]
            size = box[3] - box[0] + box[4] - box[1] + box[5] - box[2]
            if size >= smallest:
                continue
            for k in range(count):
                ring[k] = vertices[starts[polygon] + k]
                put(view, k, _seen(at(vectors, ring[k]), point, horizon))
            if not _holds_origin(view, count):
                continue
            s, t = _bilinear(view) if count == 4 else (np.nan, np.nan)
            shares = (1 - s) * (1 - t), s * (1 - t), s * t, (1 - s) * t
            if s != s:
                _ear_with_origin(view, ring, count)
                a, b, c = _barycentric(at(view, 0), at(view, 1), at(view, 2))
                shares = a, b, c, 0.0
            if min(shares) >= -_ON_EDGE and math.isfinite(sum(shares)):
                smallest = size
                for k in range(4):
                    cells[p, k], weights[p, k] = ring[min(k, count - 1)], shares[k]
    return cells, weights


@kernel
def in_triangles(points: Floats, around: Floats, near: NDArray[np.int64]) -> tuple[Numbers, Floats]:
    """Linear weights in the Delaunay triangle of the cells `near` each point, if any holds it.

    That is the triangle whose weighted squared distances from the point are least. `near`,
    (points, n), may be padded with -1. `around` holds those cells' centres.
    """
    cells, weights = np.zeros((len(points), 4), np.int32), np.zeros((len(points), 4))
    count = near.shape[1]
    view = np.empty((count, 3))
    for p in range(len(points)):
        point, least = at(points, p), np.inf
        horizon = _horizon(point)
        for i in range(count):
            vertex = _seen(at(around[p], i), point, horizon)
            put(view, i, vertex if near[p, i] >= 0 else (np.nan, np.nan, np.nan))
        for k in range(count):
            for j in range(k):
                for i in range(j):
                    shares = _barycentric(at(view, i), at(view, j), at(view, k))
                    # A vertex's depth below the plane is half its squared distance.
                    depth = -dot(shares, (view[i, 2], view[j, 2], view[k, 2]))
                    if min(shares) >= -_ON_EDGE and -1e-15 < depth < least * (1 - 1e-6):
                        least = depth
                        cells[p, 0], cells[p, 1], cells[p, 2] = near[p, i], near[p, j], near[p, k]
                        weights[p, 0], weights[p, 1], weights[p, 2] = shares
    return cells, weights


@kernel
def are_inside(
    points: Floats, outlines: Floats, allowance: float
) -> tuple[NDArray[np.bool_], float]:
    """Whether each point is in its outline, (points, corners, 3), enlarged by `allowance`.

    Also gives the largest chord from any outline's first corner to another.
    """
    corners, widest = outlines.shape[1], 0.0
    inside, view = np.empty(len(points), np.bool_), np.empty((corners, 3))
    for p in range(len(points)):
        point, outline, middle = at(points, p), outlines[p], (0.0, 0.0, 0.0)
        horizon = _horizon(point)
        for k in range(corners):
            put(view, k, _seen(at(outline, k), point, horizon))
            middle = minus(middle, times(-1 / corners, at(view, k)))
            squared = squared_chord(at(outline, k), at(outline, 0))
            widest = squared if squared > widest else widest
        for k in range(corners):
            put(view, k, minus(at(view, k), times(allowance, minus(middle, at(view, k)))))
        inside[p] = _holds_origin(view, corners)
    return inside, math.sqrt(widest)
