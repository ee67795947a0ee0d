"""The weights that each source grid needs to reach the target, made once for all files."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from climens.cf.geometry import cell_areas
from climens.cf.grids import Grid, are_identical
from climens.regridding.map_files import MapFile
from climens.regridding.maps import stored_weights
from climens.regridding.separable import Separable
from climens.regridding.weights import Weights, least_coverage, make_weights, making_bytes
from climens.runtime.errors import InputError
from climens.runtime.job import Job

_KEPT = 4
_THINNED = 0.9


class RowWeights(NamedTuple):
    """Weights on just the `rows` of a source grid that matter."""

    source: Grid
    method: str
    weights: Weights
    rows: slice


@dataclass
class WeightCache:
    """Makes weights onto `target`, or takes them from a map file, and keeps the last few."""

    target: Grid
    min_coverage: float
    job: Job
    stored: MapFile | None = None
    _known: list[RowWeights] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        """The memory that the kept weights take."""
        return sum(found.weights.nbytes for found in self._known)

    def weights(self, source: Grid, method: str) -> Weights:
        """Weights on the whole source. Refuses those that would leave every cell missing."""
        weights: Weights
        if self.stored and method == self.stored.method:
            weights = stored_weights(self.stored, source, self.target)
        else:
            size = self.nbytes + making_bytes(source, self.target, method)
            self.job.require(size, f"making {method} weights onto {self.target}")
            weights = make_weights(source, self.target, method, self.job.threads)
        self._check_reach(weights, source)
        return weights

    def on_rows(self, source: Grid, method: str) -> RowWeights:
        """The weights from a grid by a method, and the rows that they use."""
        for found in self._known:
            if found.method == method and are_identical(found.source, source):
                return found
        found = RowWeights(source, method, *_narrowed(self.weights(source, method), source))
        self._known = [found, *self._known[: _KEPT - 1]]
        return found

    def _check_reach(self, weights: Weights, source: Grid) -> None:
        parts = weights[:2] if isinstance(weights, Separable) else [weights]
        best = float(np.prod([part.sums().max() for part in parts]))
        if not best:
            raise InputError(
                f"the data, on {source}, reach no cell of the target, {self.target}. "
                "Check --grid and --region, or try the conservative method with --min-coverage 0"
            )
        if best < least_coverage(self.min_coverage):
            raise InputError(
                f"the cells of the data, {source}, cover at most {100 * best:.2g}% of any cell of "
                f"the target; expected --min-coverage {self.min_coverage:g} or more. "
                + _coverage_remedy(source)
            )


def _coverage_remedy(source: Grid) -> str:
    if source.has_rows and min(source.shape) > 1:
        unbounded = replace(source, lat_bounds=None, lon_bounds=None)
        if cell_areas(source).sum() < _THINNED * cell_areas(unbounded).sum():
            return (
                "Their bounds leave gaps between them, as if every n-th cell had been kept. Use "
                "--method bilinear, or remove the bounds so that the cells meet"
            )
    return "Choose a finer --grid, or pass --min-coverage 0 to keep cells that are partly covered"


def _narrowed(weights: Weights, source: Grid) -> tuple[Weights, slice]:
    if isinstance(weights, Separable):
        used = weights.rows.indices
        first, last = int(used.min()), int(used.max())
        narrow = weights.rows._replace(indices=used - first)
        return weights._replace(rows=narrow), slice(first, last + 1)
    first, last = int(weights.indices.min()) // source.row, int(weights.indices.max()) // source.row
    return weights._replace(indices=weights.indices - first * source.row), slice(first, last + 1)
