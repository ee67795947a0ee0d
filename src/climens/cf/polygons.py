"""The polygons of places, as CF's geometries give them (section 7.5)."""

import numpy as np
from numpy.typing import NDArray

from climens.cf.positions import is_position, read_degrees
from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Dataset, text_attribute


def read_geometries(dataset: Dataset, variable: Array, dim: str) -> NDArray[np.object_] | None:
    """A shape for each place along `dim`; None unless they are polygons in degrees."""
    container = dataset.variables.get(text_attribute(variable, "geometry"))
    if container is None or text_attribute(container, "geometry_type") != "polygon":
        return None
    nodes = map(dataset.variables.get, text_attribute(container, "node_coordinates").split())
    found = {
        which: read_degrees(node, node)
        for node in filter(None, nodes)
        for which in ("longitude", "latitude")
        if is_position(node, which)
    }
    of_place, of_ring, holes = (
        dataset.variables.get(text_attribute(container, key))
        for key in ("node_count", "part_node_count", "interior_ring")
    )
    if len(found) < 2 or of_place is None or of_place.dims != (dim,):
        return None
    import shapely

    points = np.column_stack([found["longitude"], found["latitude"]])
    counts = (of_ring or of_place)[...].astype(np.intp)
    is_outer = np.ones(counts.size, bool) if holes is None else holes[...] == 0
    ends = np.cumsum(of_place[...].astype(np.intp))
    is_whole = counts.sum() == len(points) == ends[-1] and np.isin(ends, counts.cumsum()).all()
    if not (is_whole and counts.min() > 2 and of_place[...].all() and np.isfinite(points).all()):
        raise InputError(
            f"{dataset.source}: the counts of {container.name} do not match its nodes. Write the "
            "file again, or delete the geometry attribute"
        )
    rings = shapely.linearrings(points, indices=np.repeat(np.arange(counts.size), counts))
    parts = shapely.polygons(rings, indices=np.cumsum(is_outer) - is_outer[0])
    place = np.searchsorted(ends, counts.cumsum())[is_outer]
    return np.asarray(shapely.multipolygons(parts, indices=place))
