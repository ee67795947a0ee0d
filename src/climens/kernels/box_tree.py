"""A tree of boxes in three dimensions, which finds the cells near a place on any grid.

It knows no poles or seams, and follows a mesh's refinement. A box is six numbers: the lowest x, y
and z, and then the highest. Items are sorted along a Z-order curve, and a node is split where its
items' keys first differ.
"""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel
from climens.kernels.sphere import Floats, Vector, at, squared_chord

type Boxes = NDArray[np.float32]
type Numbers = NDArray[np.int32]
type Tree = tuple[Numbers, Numbers, Boxes]
"""The items in order. For each node, the span of them that it holds and the first of its two
children (0 for a leaf); and the nodes' boxes."""

DEPTH = 66
_LEAF = 12
_ROUNDING = 1.3e-7  # of a coordinate in single precision


@kernel
def polygon_boxes(
    vectors: Floats, starts: NDArray[np.int64], vertices: Numbers, boxes: Boxes
) -> None:
    """Fill in the boxes of polygons, the `vertices[starts[p]:starts[p + 1]]` of `vectors`.

    The box of a polygon with an undefined vertex is NaN.
    """
    for p in range(len(boxes)):
        x0 = y0 = z0 = 2.0
        x1 = y1 = z1 = -2.0
        undefined = 0.0
        for k in range(starts[p], starts[p + 1]):
            x, y, z = at(vectors, vertices[k])
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
            undefined += 0 * x
        # The sphere bulges beyond the vertices' hull by at most half the squared diagonal.
        margin = squared_chord((x0, y0, z0), (x1, y1, z1)) / 2 + _ROUNDING + undefined
        boxes[p, 0], boxes[p, 1], boxes[p, 2] = x0 - margin, y0 - margin, z0 - margin
        boxes[p, 3], boxes[p, 4], boxes[p, 5] = x1 + margin, y1 + margin, z1 + margin


@kernel(inline=True)
def _spread(bits: int) -> int:
    """Put two zeros between each of 21 bits."""
    bits = (bits | bits << 32) & 0x1F00000000FFFF
    bits = (bits | bits << 16) & 0x1F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249


@kernel
def order_keys(boxes: Boxes, number_bits: int) -> NDArray[np.int64]:
    """For each defined box, its place on the curve, followed by its number in the last bits."""
    x0 = y0 = z0 = 9.0
    x1 = y1 = z1 = -9.0
    for i in range(len(boxes)):
        x, y, z = boxes[i, 0], boxes[i, 1], boxes[i, 2]
        if x == x:
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
    scale = ((1 << min(20, (63 - number_bits) // 3)) - 1) / max(x1 - x0, y1 - y0, z1 - z0, 1e-9)
    keys, count = np.empty(len(boxes), np.int64), 0
    for i in range(len(boxes)):
        x, y, z = boxes[i, 0], boxes[i, 1], boxes[i, 2]
        if x == x:
            place = _spread(int((x - x0) * scale)) << 2 | _spread(int((y - y0) * scale)) << 1
            keys[count] = (place | _spread(int((z - z0) * scale))) << number_bits | i
            count += 1
    return keys[:count]


@kernel
def grow(keys: NDArray[np.int64], number_bits: int, boxes: Boxes) -> Tree:
    """The tree of sorted keys."""
    items = np.empty(keys.size, np.int32)
    for k in range(keys.size):
        items[k] = keys[k] & ((1 << number_bits) - 1)
    nodes, count = np.empty((2 * keys.size + 1, 3), np.int32), 1
    nodes[0, 0], nodes[0, 1] = 0, keys.size
    pending, waiting = np.zeros(DEPTH, np.int64), 1
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start, stop = np.int64(nodes[node, 0]), np.int64(nodes[node, 1])
        nodes[node, 2] = 0
        if stop - start > _LEAF:
            low, high = start, stop - 1
            while high - low > 1:
                middle = (low + high) >> 1
                is_later = keys[middle] ^ keys[start] > keys[middle] ^ keys[stop - 1]
                low, high = (low, middle) if is_later else (middle, high)
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = start, high
            nodes[count + 1, 0], nodes[count + 1, 1] = high, stop
            pending[waiting], pending[waiting + 1] = count + 1, count
            count, waiting = count + 2, waiting + 2
    around = np.empty((count, 6), np.float32)
    for node in range(count - 1, -1, -1):
        x0 = y0 = z0 = np.float32(9)
        x1 = y1 = z1 = np.float32(-9)
        child = nodes[node, 2]
        for k in range(child, child + 2) if child else range(nodes[node, 0], nodes[node, 1]):
            box = around[k] if child else boxes[items[k]]
            x0, y0, z0 = min(x0, box[0]), min(y0, box[1]), min(z0, box[2])
            x1, y1, z1 = max(x1, box[3]), max(y1, box[4]), max(z1, box[5])
        around[node, 0], around[node, 1], around[node, 2] = x0, y0, z0
        around[node, 3], around[node, 4], around[node, 5] = x1, y1, z1
    return items, nodes[:count], around


@kernel(inline=True)
def _meets(boxes: Boxes, i: int, low: Vector, high: Vector) -> bool:
    k = np.uint64(i)
    is_below = (boxes[k, 0] <= high[0]) & (boxes[k, 1] <= high[1]) & (boxes[k, 2] <= high[2])
    return is_below & (boxes[k, 3] >= low[0]) & (boxes[k, 4] >= low[1]) & (boxes[k, 5] >= low[2])


@kernel(inline=True)
def touching(
    tree: Tree, boxes: Boxes, low: Vector, high: Vector, pending: Numbers, found: Numbers
) -> int:
    """Put into `found` the items whose boxes meet the box from `low` to `high`, and count them.

    `pending` is room for `DEPTH` nodes, and `found` for one more than all items.
    """
    items, nodes, around = tree
    pending[0], waiting, count = 0, 1, 0
    while waiting:
        waiting -= 1
        node = np.uint32(pending[np.uint64(waiting)])
        child = nodes[node, 2]
        if child:
            for other in (child + 1, child + 0):
                pending[np.uint64(waiting)] = other
                waiting += _meets(around, other, low, high)
        else:
            for k in range(np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])):
                found[np.uint64(count)] = items[k]
                count += _meets(boxes, items[k], low, high)
    return count


@kernel(inline=True)
def _squared_gap(boxes: Boxes, i: int, point: Vector) -> float:
    k = np.uint64(i)
    x = max(boxes[k, 0] - point[0], point[0] - boxes[k, 3], 0.0)
    y = max(boxes[k, 1] - point[1], point[1] - boxes[k, 4], 0.0)
    z = max(boxes[k, 2] - point[2], point[2] - boxes[k, 5], 0.0)
    return x * x + y * y + z * z


@kernel
def closest(
    tree: Tree, vectors: Floats, points: Floats, count: int, reach: float
) -> tuple[NDArray[np.int64], Floats]:
    """The `count` of the tree's `vectors` closest to each point, and the chords to them.

    Beyond the chord `reach` they are -1 and NaN. Of two that are equally far, to rounding, the
    first in `vectors` wins.
    """
    items, nodes, around = tree
    found, chords = np.full((len(points), count), -1), np.full((len(points), count), np.nan)
    pending, gaps = np.empty(DEPTH, np.int32), np.empty(DEPTH)
    for p in range(len(points)):
        point, limit = at(points, p), reach * reach
        pending[0], gaps[0], waiting = 0, 0 * point[0], 1
        while waiting:
            waiting -= 1
            if not gaps[waiting] <= limit:
                continue
            node = np.uint32(pending[waiting])
            child = nodes[node, 2]
            if child:
                one = _squared_gap(around, child, point)
                other = _squared_gap(around, child + 1, point)
                pending[waiting], gaps[waiting] = child + (one <= other), max(one, other)
                pending[waiting + 1], gaps[waiting + 1] = child + (one > other), min(one, other)
                waiting += 2
                continue
            for k in range(np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])):
                item = items[k]
                squared = squared_chord(at(vectors, item), point)
                if squared > limit:
                    continue
                chord, rank = np.sqrt(squared), count
                while rank and not (
                    chords[p, rank - 1] < chord + (1e-14 if found[p, rank - 1] < item else -1e-14)
                ):
                    rank -= 1
                for later in range(count - 1, rank, -1):
                    found[p, later], chords[p, later] = found[p, later - 1], chords[p, later - 1]
                if rank < count:
                    found[p, rank], chords[p, rank] = item, chord
                if found[p, count - 1] >= 0:
                    limit = (chords[p, count - 1] + 1e-14) ** 2
    return found, chords
