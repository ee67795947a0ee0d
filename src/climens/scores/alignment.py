"""Bringing predictions and observations to the same units, steps and cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from climens.cf.cropping import crop
from climens.cf.geometry import area_weights, eastward
from climens.cf.grids import Cells, Grid, Region, by_label, match, subgrid
from climens.cf.steps import shared_steps
from climens.cf.timeline import Period, Timeline
from climens.fields.field import Field, common_step
from climens.fields.yearly import question_yearly_steps
from climens.regridding.weights import Weights, make_weights, making_bytes
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice, warning
from climens.scores.climatology import CLIMATOLOGY
from climens.scores.sources import PredictionInput

if TYPE_CHECKING:
    from climens.regridding.areas import Areas


@dataclass(frozen=True, eq=False)
class Comparison:
    """Observations, and predictions with the same units and steps."""

    obs: Field
    areas: NDArray[np.float64]
    """Of the observations' cells; 0 for those outside the region."""
    sources: tuple[PredictionInput, ...]
    weights: tuple[Weights | None, ...]
    """For each field of each source in turn: None if it is on the observations' cells."""
    record: Field
    """The observations, with the steps that are not scored too."""
    climatology: Field | None = None
    """The observations that make the climatology, if that is to be scored as a last prediction."""
    polygons: Areas | None = None
    """The areas to score beside the whole domain."""

    @property
    def names(self) -> list[str]:
        """Of the predictions."""
        return [one.name for one in self.sources] + [CLIMATOLOGY] * (self.climatology is not None)

    def covered(self, counts: NDArray[np.integer], cells: slice) -> NDArray[np.float64]:
        """The weight of each polygon that lies in those of `cells` that were scored at all."""
        return np.zeros(()) if self.polygons is None else self.polygons.sums(counts > 0, cells)[0]

    def check_cover(self, covered: NDArray[np.float64]) -> None:
        """Warn of polygons of which little is `covered`, over all the cells."""
        if self.polygons is not None:
            self.polygons.warn_if_mostly_missing(covered)

    def area_sums(self, values: NDArray[np.floating], cells: slice) -> NDArray[np.float64]:
        """The weighted sums of `values` (..., cells), and their weights, as (2, ..., areas)."""
        is_valid = ~np.isnan(values)
        whole = np.array([np.where(is_valid, values, 0), is_valid]) @ self.areas[cells, None]
        if self.polygons is None:
            return np.asarray(whole)
        return np.concatenate([whole, np.array(self.polygons.sums(values, cells))[..., 1:]], -1)

    @property
    def held_bytes(self) -> int:
        """The size of the areas, of the orders of cells and of the weights."""
        fields = [self.obs, *(field for source in self.sources for field in source.fields)]
        held = [self.areas, *self.weights, *(part.cells for f in fields for part in f.parts)]
        return sum({id(one): one.nbytes for one in held if one is not None}.values())


def align(
    obs: Field,
    sources: Sequence[PredictionInput],
    period: Period,
    region: Region | None,
    regrid: str | None,
    job: Job,
) -> Comparison:
    """Refuses inputs whose units, steps or grids cannot be matched."""
    obs, sources, steps = _same_steps(*_same_units(obs, sources), period)
    question_yearly_steps([obs, *(source.fields[0] for source in sources)], job)
    areas = _cell_weights(obs.grid, sources)  # before cropping, which moves inferred edges
    if box := region or (None if regrid else _projected_box(obs.grid, sources)):
        grid, cells, inside = crop(obs.grid, box)
        obs, areas = obs.on(grid, cells), areas[cells] * inside
    if (shared := _shared_places(obs.grid, sources)) is not None:
        obs, areas = obs.on(subgrid(obs.grid, [shared]), shared), areas[shared]
    cell_maps: dict[int, Cells | Weights] = {}
    weights: list[Weights | None] = []

    def cell_map_of(field: Field) -> Cells | Weights:
        if (cells := _cells_of(field.grid, obs.grid, box)) is not None:
            return cells
        if not regrid:
            raise _different_grids(field, obs)
        job.require(making_bytes(field.grid, obs.grid, regrid), f"making {regrid} weights")
        return make_weights(field.grid, obs.grid, regrid, job.threads)

    def placed(field: Field) -> Field:
        if id(field.grid) not in cell_maps:
            cell_maps[id(field.grid)] = cell_map_of(field)
        cell_map = cell_maps[id(field.grid)]
        weights.append(None if isinstance(cell_map, np.ndarray) else cell_map)
        return field.on(obs.grid, cell_map) if isinstance(cell_map, np.ndarray) else field

    placed_sources = _each_field(sources, placed)
    for source in placed_sources:
        if source.form == "distribution" and source.fields[1].grid is not obs.grid:
            warning(f"{source.name}: its sd is regridded like its mean, as if cells erred together")
    return Comparison(obs.during(steps), areas, placed_sources, tuple(weights), obs)


def _cell_weights(grid: Grid, sources: Sequence[PredictionInput]) -> NDArray[np.float64]:
    """The observed cells' areas. Where their file gives none, a prediction's on them may."""
    if not grid.has_cells and grid.areas is None and not grid.labels:
        for other in (source.fields[0].grid for source in sources):
            is_sized = other.has_cells or other.areas is not None
            if is_sized and (cells := match(other, grid)) is not None:
                return area_weights(other)[cells]
    return area_weights(grid)


def _each_field(
    sources: Sequence[PredictionInput], change: Callable[[Field], Field]
) -> tuple[PredictionInput, ...]:
    return tuple(replace(source, fields=tuple(map(change, source.fields))) for source in sources)


def _same_units(
    obs: Field, sources: Sequence[PredictionInput]
) -> tuple[Field, list[PredictionInput]]:
    # One input that is known to be precipitation is enough for all to be scored in mm day-1.
    fields = [obs, *(source.fields[0] for source in sources)]
    known = (field for field in fields if field.units.kind == "precipitation")
    reference = next(known, obs)

    def convert(field: Field) -> Field:
        return field.in_units(reference.units, reference.variable)

    def unshifted(sd: Field) -> Field:
        parts = (replace(p, units=p.units.of_spread()) for p in sd.parts)
        return replace(sd, parts=tuple(parts))

    return convert(obs), [
        replace(s, fields=(s.fields[0], unshifted(s.fields[1]))) if s.form == "distribution" else s
        for s in _each_field(sources, convert)
    ]


def _same_steps(
    obs: Field, sources: Sequence[PredictionInput], period: Period
) -> tuple[Field, tuple[PredictionInput, ...], Timeline]:
    """All the observations, the predictions in the steps to score, and those steps."""
    fields = [obs, *(field for source in sources for field in source.fields)]
    averaged = dict(zip(fields, common_step(fields), strict=True))
    obs, sources = averaged[obs], _each_field(sources, averaged.__getitem__)
    if not obs.is_sampled:
        notice(f"the observations are averaged to the predictions' {obs.timeline.frequency} steps")
    timelines = {f"the observed {obs.variable.name}": obs.timeline}
    for source in sources:
        if source.form == "ensemble":
            timelines |= {field.name: field.timeline for field in source.fields}
        else:
            timelines[source.name] = source.fields[0].timeline
    steps = shared_steps(timelines, period, "--period")
    steps = _out_of_sample(steps, sources, period)
    return obs, _each_field(sources, lambda field: field.during(steps)), steps


def _out_of_sample(steps: Timeline, sources: Sequence[PredictionInput], period: Period) -> Timeline:
    """The steps that no prediction was trained on, unless `period` asks for the others."""
    for source in sources:
        trained = source.training_period
        if trained is None or not (is_seen := trained.holds(steps)).any():
            continue
        if period.first is not None:
            warning(f"{source.name} was trained on {steps[is_seen]}, which flatters its scores")
        elif is_seen.all():
            raise InputError(
                f"{source.name} was trained on all the steps that could be scored ({steps}), which "
                f"would flatter it. Train on fewer years, or ask for these with --period {trained}"
            )
        else:
            notice(f"left out {steps[is_seen]}, on which {source.name} was trained (see --period)")
            steps = steps[~is_seen]
    return steps


def _box_of(grid: Grid) -> Region:
    """The smallest box that holds a grid's centres."""
    lat, lon = (values[~np.isnan(values)] for values in grid.positions())
    edges = (*lon[eastward(lon)[0][[0, -1]]], lat.min(), lat.max())
    return Region(*(round(float(edge), 4) for edge in edges))


def _cropped_to(grid: Grid, box: Region, part: Grid) -> Cells | None:
    """The cells of `grid` that make `part`, if that is what the box cuts out of it."""
    if grid.lat is None or grid.size <= part.size:
        return None
    try:
        cropped, cells, _ = crop(grid, box)
    except InputError:
        return None
    order = match(cropped, part)
    return None if order is None else cells[order]


def _projected_box(grid: Grid, sources: Sequence[PredictionInput]) -> Region | None:
    """The region of a projection that was made for a part of the observations' grid."""
    parts = [s.fields[0].grid for s in sources if s.is_projection]
    part = min(parts, key=lambda part: part.size, default=grid)
    if not part.is_separable or _cropped_to(grid, box := _box_of(part), part) is None:
        return None
    notice(f"scoring only the region that was projected: --region {box}")
    return box


def _shared_places(grid: Grid, sources: Sequence[PredictionInput]) -> Cells | None:
    """The labelled places to keep, if a prediction has only some of those observed."""
    observed = set(grid.labels or ())
    lists = [set(field.grid.labels or ()) for source in sources for field in source.fields]
    shared = reduce(set.intersection, (one for one in lists if one and one < observed), observed)
    if not shared or shared == observed:
        return None
    notice(f"left out observed places that are not predicted: {listing(sorted(observed - shared))}")
    return np.flatnonzero([label in shared for label in grid.labels or ()])


def _cells_of(have: Grid, want: Grid, box: Region | None) -> Cells | None:
    """For each cell of `want`, which may have been cut to `box`, the same cell in `have`."""
    if have.labels and want.labels and set(have.labels) >= set(want.labels):
        return by_label(have, want)
    cells = match(have, want)
    return _cropped_to(have, box, want) if cells is None and box else cells


def _different_grids(field: Field, obs: Field) -> InputError:
    one, other = field.grid, obs.grid
    if one.labels and other.labels:
        return InputError(
            f"{field.variable} lacks places of {obs.variable} "
            f"({listing(sorted(set(other.labels) - set(one.labels)))}), and has others "
            f"({listing(sorted(set(one.labels) - set(other.labels))) or 'none'}). "
            "Give the same places the same labels"
        )
    remedy = "Pass --regrid conservative, bilinear or nearest to score it on the observed grid"
    small, large = sorted((one, other), key=lambda grid: grid.size)
    if small.lat is not None and _cropped_to(large, box := _box_of(small), small) is not None:
        remedy += f", or --region {box} to score the cells that they share"
    return InputError(f"{field.variable} is on {one}, but {obs.variable} is on {other}. {remedy}")
