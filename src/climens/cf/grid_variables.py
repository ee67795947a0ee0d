"""The variables of a file that describe its grid, and so are not data."""

import re

from climens.storage.dataset import Dataset, text_attribute

_LINKS = re.compile(  # of UGRID, CF's geometries and CDO's reduced grids
    r"\w+_(coordinates|connectivity)|(part_)?node_count|interior_ring|geometry"
    r"|CDI_grid_(latitudes|reduced_points)"
)
_NAMES = re.compile(
    r"XL(AT|ONG)(_[UVMC])?|geol(at|on)(_[tuvc])?|corner_l(at|on)s|l(at|on)_b"  # WRF, MOM, GEOS
    r"|(lat|lon|[xyz]|f|area|angle|d[cv]|boundary)(Cell|Edge|Vertex|Triangle)"  # MPAS
    r"|indexTo\w+ID|(cells|edges|vertices|nEdges|weights|kiteAreas)On(Cell|Edge|Vertex)"
)
_MPAS_DIMS = ("nEdges", "nVertices")


def grid_variables(dataset: Dataset) -> set[str]:
    """Tables of nodes, the outlines of polygons, and positions that nothing links to."""
    names = set(text_attribute(dataset, "additional_vars").split(","))  # GEOS: how faces adjoin
    for name, variable in dataset.variables.items():
        role = text_attribute(variable, "cf_role")
        if _NAMES.fullmatch(name) or role == "mesh_topology" or role.endswith("connectivity"):
            names.add(name)
        for key in filter(_LINKS.fullmatch, variable.attrs):
            names.update(text_attribute(variable, key).split())
    return names & dataset.variables.keys()


def staggered_dims(dataset: Dataset) -> set[str]:
    """The edges and vertices of an MPAS mesh, which are in space but are not cells."""
    return dataset.sizes.keys() & _MPAS_DIMS
