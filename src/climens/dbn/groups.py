"""Groups of indices, and the blocks of edges that are compared."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import UsageError
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice
from climens.tables.series import index_key

BUILT_IN = {
    "tropical": "mei dmi rmm1 rmm2 nino34 nino3 nino4 nino12 nino1+2 enso oni soi "
    "iob tna tsa amm ammsst",
    "nh": "ao pna nhtele1 nhtele2 nhtele3 nhtele4 nao_plus nao_minus ar scand nao "
    "ea wp ep/np ea/wr tnh pol pt npac pdo",
    "sh": "sam psa1 psa2",
}
_BUILT_IN_PAIRS = [("nh", "tropical"), ("sh", "tropical")]


def blocks(
    indices: Sequence[str], groups: Mapping[str, str | Sequence[str]]
) -> dict[str, NDArray[np.bool_]]:
    """The (child, parent) mask of each block that has edges.

    `groups` replace built-in groups of the same name, and the others add a block each, and one for
    each pair of them.
    """
    keys = [index_key(name) for name in indices]
    members = {group: np.isin(keys, known.split()) for group, known in BUILT_IN.items()}
    for group, listed in groups.items():
        wanted = names(listed)
        unknown = [name for name in wanted if index_key(name) not in keys]
        if unknown or not wanted or group.lower() == "all":
            raise UsageError(
                f"--group {group}: found {listing(unknown or wanted) or 'no index'}; expected "
                f"a name other than all, and some of {listing(indices, 30)}"
            )
        name = group.lower() if group.lower() in BUILT_IN else group
        members[name] = np.isin(keys, [index_key(name) for name in wanted])
    is_placed = np.any(list(members.values()), axis=0)
    if not is_placed.all():
        unplaced = listing(np.array(indices)[~is_placed])
        notice(f"in no group, and so only in the block `all`: {unplaced} (see --group)")
    masks = {"all": np.ones((len(indices),) * 2, bool)}
    masks |= {group: np.outer(inside, inside) for group, inside in members.items()}
    for one, other in [*_BUILT_IN_PAIRS, *combinations(list(members)[len(BUILT_IN) :], 2)]:
        across = np.outer(members[one], members[other])
        masks.setdefault(f"{one}-{other}", across | across.T)
    return {region: mask for region, mask in masks.items() if mask.any()}
