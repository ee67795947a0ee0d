"""The map projection that suits a domain, and the part of its plane that is shown."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import eastward
from climens.cf.grids import Degrees
from climens.cf.sphere import unit_vectors

_RADIUS = 180 / np.pi  # so that the plane's unit is about a degree
_TROPICS = 46.0  # holds Africa, with a margin
_LEAST_NARROWING = 0.8  # of a degree of longitude, from one side of the domain to the other
_AZIMUTHAL_REACH = 80.0
_FAR_SIDE = 110.0  # of an azimuthal plane, whose rim at 114.6 is a single place


@dataclass(frozen=True)
class MapView:
    """`degrees` has longitude and latitude as x and y. The other two keep areas true.

    They are Lambert's azimuthal projection and Equal Earth, centred on `lat` and `lon`.
    """

    kind: Literal["degrees", "laea", "eqearth"]
    lat: float
    lon: float
    xlim: tuple[float, float] = (0, 0)
    ylim: tuple[float, float] = (0, 0)

    @property
    def aspect(self) -> float:
        """The map's height over its width."""
        stretch = 1 / max(0.1, np.cos(np.radians(self.lat))) if self.kind == "degrees" else 1
        return float(np.clip(stretch * np.ptp(self.ylim) / np.ptp(self.xlim), 0.05, 5))

    def _projection(self) -> Any:
        import pyproj

        return pyproj.Proj(proj=self.kind, R=_RADIUS, lat_0=self.lat, lon_0=self.lon)

    def east_of_centre(self, lon: Degrees) -> Degrees:
        """From -180 to 180."""
        return (lon - self.lon + 180) % 360 - 180

    def to_plane(self, lat: Degrees, lon: Degrees) -> tuple[Degrees, Degrees]:
        """x and y; NaN for a place that cannot be shown."""
        if self.kind == "degrees":
            return self.lon + self.east_of_centre(lon), lat
        x, y = self._projection()(lon, lat)
        is_shown = np.hypot(x, y) < (_FAR_SIDE if self.kind == "laea" else np.inf)
        return np.where(is_shown, x, np.nan), np.where(is_shown, y, np.nan)

    def to_globe(self, x: Degrees, y: Degrees) -> tuple[Degrees, Degrees]:
        """Latitude and longitude; NaN off the globe."""
        if self.kind == "degrees":
            return np.where(np.abs(y) <= 90, y, np.nan), x
        lon, lat = self._projection()(x, y, inverse=True)
        is_on = np.isfinite(lat)
        if self.kind == "eqearth":  # its inverse wraps around
            edge_x, edge_y = self.edge()
            is_on &= np.abs(x) <= np.interp(y, edge_y, edge_x, left=-1, right=-1)
        return np.where(is_on, lat, np.nan), np.where(is_on, lon, np.nan)

    def edge(self) -> tuple[Degrees, Degrees]:
        """x and y of the world's eastern edge, from south to north."""
        return self.to_plane(np.arange(-90.0, 91), np.full(181, self.lon + 179.9999))


def view_of(lat: Degrees, lon: Degrees, margin: float, world_centre: float = 0) -> MapView:
    """The view of some places, with `margin` degrees around them."""
    meridians = np.unique(np.round(lon, 2))
    order, east = eastward(meridians)
    west, width = float(meridians[order[0]]), float(east[-1])
    south, north = float(lat.min()), float(lat.max())
    is_round = width > 360 - max(20, 3 * margin)
    middle = world_centre if is_round else west + width / 2
    farthest, nearest = max(-south, north), max(south, -north, 0)
    narrowing = np.cos(np.radians(farthest)) / np.cos(np.radians(nearest))
    is_tropical = farthest <= _TROPICS and nearest < 20
    if is_tropical or (narrowing > _LEAST_NARROWING and width < 40):
        view = MapView("degrees", (south + north) / 2, middle)
    else:
        view = _azimuthal(lat, lon, middle, is_round) or MapView("eqearth", 0, middle)
    x, y = view.to_plane(lat, lon)
    xlim, ylim = ((float(np.nanmin(a)) - margin, float(np.nanmax(a)) + margin) for a in (x, y))
    if view.kind == "eqearth" and is_round:
        right, top = (float(a.max()) + 0.5 for a in view.edge())
        xlim, ylim = (-right, right), (-top, top)
    elif view.kind == "degrees" and is_round:
        xlim = (middle - 180, middle + 180)
    return replace(view, xlim=xlim, ylim=ylim)


def _azimuthal(lat: Degrees, lon: Degrees, middle: float, is_round: bool) -> MapView | None:
    """Centred on the places, or on the pole that they ring; None if they reach too far."""
    centre = float(lat.min() + lat.max()) / 2
    if is_round:
        centre, middle = float(np.copysign(90, centre)), 0.0
    cosine: NDArray[np.float64] = (
        unit_vectors(lat, lon) @ unit_vectors(np.array([centre]), np.array([middle]))[0]
    )
    is_near = cosine.min() >= np.cos(np.radians(_AZIMUTHAL_REACH))
    return MapView("laea", centre, middle) if is_near else None
