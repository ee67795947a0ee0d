"""The areas that two sets of spherical polygons share, by clipping one with the other's edges.

This is Sutherland and Hodgman's algorithm, with a plane through the Earth's centre for each edge.
What is clipped may be concave. What clips must be convex, so a concave cell is taken as a fan of
triangles, whose overlaps add up with their signs.
"""

import math

import numpy as np
from numpy.typing import NDArray

from climens.kernels.box_tree import DEPTH, Boxes, Tree, touching
from climens.kernels.jit import kernel
from climens.kernels.regrid import Matrix
from climens.kernels.sphere import (
    Floats,
    Vector,
    at,
    cross,
    dot,
    minus,
    polygon_area,
    put,
    squared_chord,
    times,
    triangle_area,
)

_SAME_CORNER = 1e-28  # a squared chord
_SLIVER = 1e-14  # of the smaller polygon's area


@kernel(inline=True)
def _clip(work: Floats, start: int, count: int, corner: Vector, normal: Vector, to: int) -> int:
    """Copy to `work[to:]` the part of a polygon on the side of `normal`; count its vertices."""
    previous = at(work, start + count - 1)
    was, kept = dot(minus(previous, corner), normal), 0
    for k in range(start, start + count):
        vertex = at(work, k)
        side = dot(minus(vertex, corner), normal)
        if side * was < 0:
            put(work, to + kept, minus(vertex, times(side / (side - was), minus(vertex, previous))))
            kept += 1
        put(work, to + kept, vertex)
        kept += side >= 0
        previous, was = vertex, side
    return kept


@kernel(inline=True)
def _convex_parts(ring: Floats, count: int, edges: Floats, signs: Floats) -> tuple[int, int]:
    """Describe an anticlockwise polygon as convex parts: how many, and the edges of each.

    `edges` gets a corner and then an inward normal for each edge.
    """
    is_convex = True
    for k in range(count):
        corner = at(ring, k)
        normal = cross(corner, minus(at(ring, k + 1 if k + 1 < count else 0), corner))
        put(edges, 2 * k, corner)
        put(edges, 2 * k + 1, normal)
        slack = -1e-15 * math.sqrt(dot(normal, normal))
        for other in range(count):
            is_convex &= dot(minus(at(ring, other), corner), normal) >= slack
    if is_convex:
        signs[0] = 1.0
        return 1, count
    for part in range(count - 2):
        a, b, c = at(ring, 0), at(ring, part + 1), at(ring, part + 2)
        signs[part] = np.sign(triangle_area(a, b, c))
        for k in range(3 * part, 3 * part + 3):
            put(edges, 2 * k, a)
            put(edges, 2 * k + 1, times(signs[part], cross(a, minus(b, a))))
            a, b, c = b, c, a
    return count - 2, 3


@kernel
def polygon_areas(vectors: Floats, starts: NDArray[np.int64]) -> Floats:
    """The areas of the polygons `vectors[starts[p]:starts[p + 1]]`, negative if clockwise."""
    areas = np.empty(starts.size - 1)
    for p in range(areas.size):
        areas[p] = polygon_area(vectors, starts[p], starts[p + 1])
    return areas


@kernel
def overlaps_with_polygons(
    cells: Floats,
    cell_boxes: Boxes,
    polygons: tuple[Floats, NDArray[np.int64], Floats],
    boxes: Boxes,
    tree: Tree,
    most: int,
) -> Matrix:
    """For each cell, (cells, corners, 3), the polygons that it overlaps and the shared areas.

    `polygons` are their vertices, where each starts among them, and their signed areas. They
    have at `most` so many vertices, and `tree` holds their `boxes`.
    """
    vectors, starts, signed = polygons
    corners = cells.shape[1]
    ring, edges, signs = np.empty((corners, 3)), np.empty((6 * corners, 3)), np.empty(corners)
    pending, found = np.empty(DEPTH, np.int32), np.empty(len(boxes) + 1, np.int32)
    # An edge becomes at most two crossings and all of a cell's corners; a plane may double that.
    room = 2 * most * (corners + 2)
    work = np.empty((2 * room, 3))
    indptr, overlapped, areas = np.zeros(len(cells) + 1, np.int64), [0], [0.0]
    for cell in range(len(cells)):
        indptr[cell + 1] = indptr[cell]
        box, outline = cell_boxes[cell], cells[cell]
        low, high = (box[0], box[1], box[2]), (box[3], box[4], box[5])
        candidates = touching(tree, boxes, low, high, pending, found)
        own = polygon_area(outline, 0, corners) if candidates else 0.0
        count = 0
        for k in range(corners if own else 0):
            one, other = (k, k - 1) if own > 0 else (corners - 1 - k, corners - k)
            corner = at(outline, one)
            if squared_chord(corner, at(outline, other % corners)) > _SAME_CORNER:
                put(ring, count, corner)
                count += 1
        if count < 3:
            continue
        parts, sides = _convex_parts(ring, count, edges, signs)
        for candidate in range(candidates):
            p = found[candidate]
            vertices = starts[p + 1] - starts[p]
            area = 0.0
            for part in range(parts):
                start, left = 0, vertices if signs[part] else 0
                for k in range(left):
                    put(work, k, at(vectors, starts[p] + k))
                for k in range(part * sides, (part + 1) * sides):
                    if left < 3:
                        break
                    corner, normal = at(edges, 2 * k), at(edges, 2 * k + 1)
                    left = _clip(work, start, left, corner, normal, room - start)
                    start = room - start
                for k in range(start, start + left):
                    vertex = at(work, k)
                    put(work, k, times(1 / math.sqrt(dot(vertex, vertex)), vertex))
                area += signs[part] * polygon_area(work, start, start + left)
            area *= np.sign(signed[p])
            if area > _SLIVER * min(abs(own), abs(signed[p])):
                overlapped.append(p)
                areas.append(area)
                indptr[cell + 1] += 1
    indices, shared = np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
    for k in range(indices.size):
        indices[k], shared[k] = overlapped[k + 1], areas[k + 1]
    return indptr, indices, shared
