"""Meshes whose cells are tables of node numbers: UGRID, MPAS, and ESMF's mesh files."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Degrees, Grid, check_size
from climens.cf.positions import check_positions, is_position, metres_in, read_degrees
from climens.cf.sphere import signed_areas, to_degrees, unit_vectors
from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Dataset, read_numbers, text_attribute

_LOCATIONS = ("face", "node", "edge")


def topologies(dataset: Dataset) -> list[Array]:
    """The variables that describe a UGRID mesh."""
    variables = dataset.variables.values()
    return [one for one in variables if text_attribute(one, "cf_role") == "mesh_topology"]


def _linked(dataset: Dataset, topology: Array, key: str) -> list[Array]:
    names = text_attribute(topology, key).split()
    return [dataset[name] for name in names if name in dataset.variables]


def ugrid_dimensions(dataset: Dataset, topology: Array) -> dict[str, str]:
    """The dimension of each of `face`, `node` and `edge` that a UGRID mesh has."""
    found = {}
    for location in _LOCATIONS:
        along = _linked(dataset, topology, f"{location}_coordinates")
        along += _linked(dataset, topology, f"{location}_node_connectivity")
        if along and along[0].ndim:
            stated = text_attribute(topology, f"{location}_dimension")
            found[location] = stated if stated in along[0].dims else along[0].dims[0]
    return found


def _positions(dataset: Dataset, topology: Array, location: str) -> tuple[Degrees, Degrees] | None:
    listed = _linked(dataset, topology, f"{location}_coordinates")
    lat, lon = (
        next((one for one in listed if is_position(one, which)), None)
        for which in ("latitude", "longitude")
    )
    if len(listed) >= 2 and all("deg" in text_attribute(one, "units") for one in listed[:2]):
        lon, lat = lon or listed[0], lat or listed[1]
    if lat is None or lon is None:
        return None
    y, x = read_degrees(lat, lat), read_degrees(lon, lon)
    check_positions(dataset, lat, lon, y, x)
    return y, x


def read_ugrid(dataset: Dataset, topology: Array, location: str) -> Grid:
    """The faces of a UGRID mesh as cells, or its nodes or edges as points."""
    dims = ugrid_dimensions(dataset, topology)
    check_size((dataset.sizes[dims[location]],), f"{dataset.source}: {topology.name}")
    nodes = _positions(dataset, topology, "node")
    if nodes is None:
        raise InputError(
            f"{dataset.source}: the nodes of the mesh {topology.name} have no latitudes and "
            "longitudes. Add them to its node_coordinates, or to regrid give --source-grid"
        )
    kind = "edge" if location == "edge" else "face"
    centres = _positions(dataset, topology, location)
    tables = _linked(dataset, topology, f"{kind}_node_connectivity")
    if not tables:  # then the location is known from its coordinates
        lat, lon = centres or nodes
        if lat.size != dataset.sizes[dims[location]]:
            raise InputError(f"{dataset.source}: {topology.name} has no {kind}_node_connectivity")
        return Grid("points", (dims[location],), lat.shape, lat, lon)
    table = tables[0][...] if tables[0].dims[0] == dims[kind] else tables[0][...].T
    numbers = _node_numbers(tables[0], table, int(tables[0].attrs.get("start_index", 0)), nodes)
    if location == "node":
        areas = _node_areas(numbers, nodes)
        return Grid("points", (dims["node"],), nodes[0].shape, *nodes, areas=areas)
    cells = _cells(dims[kind], numbers, nodes, centres)
    return cells if kind == "face" else Grid("points", cells.dims, cells.shape, *cells.positions())


def _node_numbers(
    variable: Array,
    table: NDArray[Any],
    first: int,
    nodes: tuple[Degrees, Degrees],
    counts: Array | None = None,
) -> NDArray[Any]:
    """(cells, corners) from 0. A polygon with fewer corners repeats its last."""
    if table.ndim != 2:
        raise InputError(f"{variable.source}: {variable.name} is not a table of cells and corners")
    is_used = (table >= first) & (table != variable.attrs.get("_FillValue", first - 1))
    if counts is not None:
        is_used &= np.arange(table.shape[1]) < counts[...][:, None]
    numbers = np.where(is_used, table - first, 0)
    if not is_used[:, 0].all() or numbers.max() >= nodes[0].size:
        raise InputError(
            f"{variable.source}: {variable.name} names nodes that the mesh lacks; expected "
            f"{first} to {first + nodes[0].size - 1}. Check its start_index and _FillValue"
        )
    numbers = numbers[:, : is_used.any(axis=0).nonzero()[0][-1] + 1].astype(np.int32)
    for k in range(1, numbers.shape[1]):
        np.copyto(numbers[:, k], numbers[:, k - 1], where=~is_used[:, k])
    return numbers


def _cells(
    dim: str,
    numbers: NDArray[Any],
    nodes: tuple[Degrees, Degrees],
    centres: tuple[Degrees, Degrees] | None,
) -> Grid:
    if centres is None:
        points = unit_vectors(*nodes)
        total = points[numbers[:, 0]]
        for before, corner in zip(numbers.T, numbers.T[1:], strict=False):
            total += points[corner] * (corner != before)[:, None]
        centres = to_degrees(total)
    return Grid("points", (dim,), (len(numbers),), *centres, nodes[0][numbers], nodes[1][numbers])


def _node_areas(numbers: NDArray[Any], nodes: tuple[Degrees, Degrees]) -> NDArray[np.float64]:
    """Each face's area, shared equally among its nodes."""
    is_distinct = np.diff(numbers, prepend=-1) != 0
    share = np.abs(signed_areas(unit_vectors(*nodes)[numbers])) / is_distinct.sum(axis=1)
    shares = (share[:, None] * is_distinct).ravel()
    return np.bincount(numbers.ravel(), shares, nodes[0].size).astype(np.float64)


def is_mpas(dataset: Dataset) -> bool:
    """Whether a file holds the cell centres of an MPAS mesh."""
    return {"latCell", "lonCell"} <= dataset.variables.keys() and dataset["latCell"].ndim == 1


def read_mpas(dataset: Dataset) -> Grid:
    """The cells of an MPAS mesh; only their centres, if the file lacks the vertices."""
    if text_attribute(dataset, "on_a_sphere").upper() == "NO":
        raise InputError(f"{dataset.source}: its MPAS mesh is on a plane, not on the globe")

    def positions(of: str) -> tuple[Degrees, Degrees]:
        lat, lon = dataset[f"lat{of}"], dataset[f"lon{of}"]
        is_degrees = "deg" in text_attribute(lat, "units")
        y, x = (read_numbers(one) * (1 if is_degrees else 180 / np.pi) for one in (lat, lon))
        check_positions(dataset, lat, lon, y, x)
        return y, x

    (dim,) = dataset["latCell"].dims
    check_size(dataset["latCell"].shape, dataset.source)
    centres = positions("Cell")
    if not {"latVertex", "lonVertex", "verticesOnCell"} <= dataset.variables.keys():
        return Grid("points", (dim,), centres[0].shape, *centres)
    nodes, table = positions("Vertex"), dataset["verticesOnCell"]
    numbers = _node_numbers(table, table[...], 1, nodes, dataset.variables.get("nEdgesOnCell"))
    return _cells(dim, numbers, nodes, centres)


def mesh_of(dataset: Dataset) -> Grid | None:
    """The cells of the mesh that a file defines, with or without data; None if there is none."""
    for topology in topologies(dataset):
        if "face" in ugrid_dimensions(dataset, topology):
            return read_ugrid(dataset, topology, "face")
    if is_mpas(dataset):
        return read_mpas(dataset)
    is_esmf = {"nodeCoords", "elementConn"} <= dataset.variables.keys()
    return _read_esmf(dataset) if is_esmf else None


def _read_esmf(dataset: Dataset) -> Grid:
    """The cells of an ESMF mesh, whose corners are a table, or one list of all cells' in turn."""

    def positions(variable: Array) -> tuple[Degrees, Degrees]:
        if variable.shape[1:] != (2,) or metres_in(variable):
            raise InputError(f"{dataset.source}: {variable.name} is not longitude and latitude")
        lon, lat = read_degrees(variable, variable).T
        check_positions(dataset, variable, variable, lat, lon)
        return lat, lon

    nodes, table = positions(dataset["nodeCoords"]), dataset["elementConn"]
    first, counts = int(table.attrs.get("start_index", 1)), dataset.variables.get("numElementConn")
    check_size((counts or table).shape[:1], dataset.source)
    numbers = table[...]
    if (numbers == table.attrs.get("polygon_break_value", np.nan)).any():
        raise InputError(
            f"{dataset.source}: some cells of {table.name} have several parts. Give them as a "
            "file of polygons, or split them into cells of one part"
        )
    if table.ndim == 1 and counts is not None and counts[...].sum() == table.size:
        is_corner = np.arange(counts[...].max()) < counts[...][:, None]
        numbers = np.zeros(is_corner.shape, numbers.dtype)
        numbers[is_corner] = table[...]
    centres = positions(dataset["centerCoords"]) if "centerCoords" in dataset.variables else None
    return _cells("cell", _node_numbers(table, numbers, first, nodes, counts), nodes, centres)
