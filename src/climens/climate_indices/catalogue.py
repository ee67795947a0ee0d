"""Every index: what it is made from, and by which function."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from climens.cf.grids import Region, parse_region
from climens.climate_indices import modes
from climens.climate_indices.anomalies import Anomalies
from climens.climate_indices.boxes import box_index
from climens.climate_indices.domains import STANDARD_GRID, BoxCells, Domain, Map
from climens.climate_indices.index import Index
from climens.climate_indices.matching import Guide
from climens.climate_indices.mei import NINO34, PACIFIC, multivariate_enso
from climens.climate_indices.quantities import OWN
from climens.climate_indices.rmm import TROPICS, madden_julian
from climens.climate_indices.weather import ATLANTIC, weather_regimes
from climens.runtime.errors import UsageError
from climens.runtime.messages import listing
from climens.tables.series import index_key

type Steps = Literal["months", "days", "winter days"]
type Regions = Mapping[str, str | tuple[float, float, float, float]]
MOST_MODES = 5
MOST_OWN_INDICES = 200


class Need(NamedTuple):
    """Anomalies on a domain, of the first of `quantities` that the input has."""

    quantities: tuple[str, ...]
    domain: Domain
    steps: Steps = "months"


class Family(NamedTuple):
    """Indices that are computed together. `titles` has the long name of each."""

    titles: dict[str, str]
    needs: tuple[Need, ...]
    compute: Callable[[Sequence[str], list[Anomalies], Guide], list[Index]]


_SST, _OLR = ("sst", "skin"), ("olr", "ttr")
_HEIGHT, _CIRCULATION = ("z500", "height"), ("z500", "slp", "height")


def _sea_boxes(name: str, title: str, *boxes: BoxCells) -> Family:
    return Family({name: title}, tuple(Need(_SST, box) for box in boxes), box_index)


FAMILIES = (
    _sea_boxes("nino34", "Nino 3.4 SST anomaly", BoxCells(NINO34)),
    _sea_boxes("nino3", "Nino 3 SST anomaly", BoxCells(Region(-150, -90, -5, 5))),
    _sea_boxes("nino4", "Nino 4 SST anomaly", BoxCells(Region(160, -150, -5, 5))),
    _sea_boxes(
        "dmi",
        "Indian Ocean dipole mode index",
        BoxCells(Region(50, 70, -10, 10), least_valid=0.7),
        BoxCells(Region(90, 110, -10, 0), least_valid=0.4),
    ),
    Family(
        {"mei": "multivariate ENSO index"},
        tuple(Need(one, PACIFIC) for one in (_SST, ("slp",), ("uas",), ("vas",), _OLR)),
        multivariate_enso,
    ),
    Family(
        {"rmm1": "first multivariate MJO index", "rmm2": "second multivariate MJO index"},
        tuple(Need(one, TROPICS, "days") for one in (_OLR, ("u850",), ("u200", "u250"))),
        madden_julian,
    ),
    Family({"ao": "Arctic Oscillation"}, (Need(_CIRCULATION, modes.NORTH),), modes.arctic),
    Family(
        {"pna": "Pacific-North American pattern"},
        (Need(_HEIGHT, modes.NORTH),),
        modes.pacific_north_american,
    ),
    Family(
        {
            "sam": "Southern Annular Mode",
            "psa1": "first Pacific-South American mode",
            "psa2": "second Pacific-South American mode",
        },
        (Need(_CIRCULATION, modes.SOUTH),),
        modes.southern,
    ),
    Family(
        {
            "nao_plus": "positive North Atlantic Oscillation regime",
            "nao_minus": "negative North Atlantic Oscillation regime",
            "ar": "Atlantic ridge regime",
            "scand": "Scandinavian blocking regime",
        },
        (Need(_HEIGHT, ATLANTIC), Need(_HEIGHT, ATLANTIC, "winter days")),
        weather_regimes,
    ),
)
BUILT_IN = tuple(name for family in FAMILIES for name in family.titles)


class WantedIndices(NamedTuple):
    """The indices wanted of a family. If `is_required`, failing to make one is an error."""

    family: Family
    names: tuple[str, ...]
    is_required: bool


def requests(
    index: Sequence[str], boxes: Regions, eofs: Regions, count: int, projects: bool
) -> list[WantedIndices]:
    """The built-in indices named in `index` (default: all), and then the user's own."""
    wanted = {index_key(name): name for name in index}
    own = _own_families(boxes, eofs, count)
    known = [*BUILT_IN, *(name for family in own for name in family.titles)]
    if unknown := [name for key, name in wanted.items() if key not in map(index_key, known)]:
        raise UsageError(f"--index has {listing(unknown)}; expected some of {listing(known, 40)}")
    found = []
    for family in FAMILIES:
        if projects:  # winter days only serve to find patterns
            family = family._replace(
                needs=tuple(n for n in family.needs if n.steps != "winter days")
            )
        if names := tuple(name for name in family.titles if name in wanted or not wanted):
            found.append(WantedIndices(family, names, bool(wanted)))
    return found + [WantedIndices(family, tuple(family.titles), True) for family in own]


def _own_families(boxes: Regions, eofs: Regions, count: int) -> list[Family]:
    if not 1 <= count <= MOST_MODES:
        raise UsageError(f"--modes is {count}; expected 1 to {MOST_MODES}")
    if len(boxes) + count * len(eofs) > MOST_OWN_INDICES:
        raise UsageError(f"--box and --eof may define at most {MOST_OWN_INDICES} indices")
    families = []
    for name, text in boxes.items():
        box = BoxCells(parse_region(text, f"--box {name}"), least_valid=0)
        title = f"mean anomaly in {box.region} (W,E,S,N)"
        families.append(Family({name: title}, (Need((OWN,), box),), box_index))
    for name, text in eofs.items():
        region = parse_region(text, f"--eof {name}")
        lat, lon = STANDARD_GRID.positions()
        if region.holds_lat(lat[1:-1]).sum() * region.holds_lon(lon).sum() < 3:
            raise UsageError(f"--eof {name} is {region}; expected a region of 5 degrees or more")
        domain = Map(region, least_valid=0)
        titles = {
            f"{name}{rank if count > 1 else ''}": f"component {rank} in {region} (W,E,S,N)"
            for rank in range(1, count + 1)
        }
        compute = partial(modes.own_modes, domain, list(titles))
        families.append(Family(titles, (Need((OWN,), domain),), compute))
    _check_names([name for family in families for name in family.titles])
    return families


def _check_names(names: Sequence[str]) -> None:
    taken = {*BUILT_IN, "time", "lat", "lon", "bnds"}
    for name in names:
        if not re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII):
            raise UsageError(
                f"an index is named {name!r}; expected a letter, then letters, digits or _"
            )
        if index_key(name) in taken or re.search(r"_(pattern|filter|map|point|bnds)$", name):
            raise UsageError(f"the name {name!r} is taken. Choose another for your own index")
        taken.add(index_key(name))
