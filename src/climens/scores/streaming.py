"""Scoring files in blocks of steps, and in bands of rows where whole steps would not fit."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Distribution, Values
from climens.fields.field import Field
from climens.fields.member_stack import MemberStack, member_stack
from climens.fields.staging import BlockArray, stage
from climens.kernels.ssim import RADIUS
from climens.regridding.weights import Weights, remap
from climens.runtime.job import Job, spans
from climens.scores.alignment import Comparison
from climens.scores.bounds import distribution_for
from climens.scores.climatology import CLIMATOLOGY
from climens.scores.metrics import Sums
from climens.scores.scorer import Prediction, Scorer, data_range, ensemble, extremes, shared_sample

if TYPE_CHECKING:
    from climens.regridding.areas import Areas

_BATCH_VALUES = 262_144  # of one field, scored at once: small enough to stay in cache
_BATCH_STEPS = 2048  # with few cells, it is each step's sums that take the memory
_BATCHES_PER_TASK = 8  # so that making and merging a task's maps costs little beside scoring
_STAGED_BYTES = 100_000_000


class Tally(NamedTuple):
    """What a band of cells adds up to. Without maps, the last two have no cells."""

    cells: slice
    sums: Sums
    """(predictions, steps, columns)"""
    observed: int
    """How many observations are valid, whether or not they are predicted."""
    maps: Values
    """(predictions, terms, cells): unweighted sums over the steps."""
    counts: NDArray[np.int32]
    """(cells): how many steps are in the sample."""
    area_sums: Sums
    """(predictions, areas, pieces of the steps, columns), without the whole domain."""


class _Layer(NamedTuple):
    array: BlockArray
    weights: Weights | None

    def read(self, steps: slice, cells: slice) -> Values:
        if self.weights is None:
            return self.array.read(steps, cells)
        return np.ascontiguousarray(remap(self.weights, self.array.read(steps))[:, cells])


class _Reader(NamedTuple):
    name: str
    form: str
    distribution: Distribution
    layers: tuple[_Layer, ...]
    members: MemberStack | None = None
    """In place of a layer for each, if they can be read at once."""

    def read(self, steps: slice, cells: slice) -> Prediction:
        if self.members is not None:
            return ensemble(self.members.read(steps, cells))
        fields = [layer.read(steps, cells) for layer in self.layers]
        if self.form == "ensemble":
            return ensemble(fields)
        sd = fields[1] if self.form == "distribution" else None
        return Prediction(fields[0], sd, self.distribution, name=self.name)


@dataclass(frozen=True, eq=False)
class ScoringPlan:
    """The inputs, ready to be read in `bands` of cells and batches of steps."""

    obs: BlockArray
    outside: NDArray[np.bool_] | None
    readers: tuple[_Reader, ...]
    bands: list[slice]
    halo: int
    """Cells either side of a band that SSIM's window reaches."""
    batch: int
    task_bytes: int
    with_maps: bool
    polygons: Areas | None
    pieces: list[slice]
    """Stretches of steps that no task crosses if there are polygons."""

    def truth(self, steps: slice, cells: slice) -> Values:
        """The observations inside the region."""
        values = self.obs.read(steps, cells)
        if self.outside is not None:
            values[:, self.outside[cells]] = np.nan
        return values

    def beside_truth(self, row: int, steps: slice) -> tuple[Values, Values]:
        """A prediction's mean and the observations, in the middle band."""
        cells = self.bands[len(self.bands) // 2]
        return self.readers[row].read(steps, cells).mean, self.truth(steps, cells)

    def batches(self, steps: slice) -> list[slice]:
        """The steps of a task, in the pieces that are read at once."""
        starts = range(steps.start, steps.stop, self.batch)
        return [slice(start, min(start + self.batch, steps.stop)) for start in starts]

    @property
    def tasks(self) -> list[slice]:
        """The steps of each task."""
        pieces = [slice(0, self.obs.shape[0])] if self.polygons is None else self.pieces
        return [
            slice(piece.start + part.start, piece.start + part.stop)
            for piece in pieces
            for part in spans(piece.stop - piece.start, self.batch * _BATCHES_PER_TASK)
        ]


@contextmanager
def staged_sparingly(
    fields: Sequence[Field], job: Job, *, whole_steps: bool = False, task_bytes: int = 0
) -> Iterator[list[BlockArray]]:
    """`stage`, for fields that are read only once or twice: large ones go to scratch space."""
    spare = job.memory - max(job.working_bytes + _STAGED_BYTES, 3 * task_bytes)
    with ExitStack() as stack:
        with job.holding(max(0, spare), "staging"):
            arrays = stack.enter_context(stage(fields, job, whole_steps=whole_steps))
        yield arrays


@contextmanager
def plan_scoring(
    comparison: Comparison,
    climatology: Sequence[BlockArray],
    scorer: Scorer,
    pieces: list[slice],
    with_maps: bool,
    job: Job,
) -> Iterator[ScoringPlan]:
    """Plan blocks that fit the budget, and stage the fields whose chunks lie across them.

    `climatology` is the mean and the sd of a last prediction, or empty.
    """
    with_maps |= comparison.polygons is not None
    obs, sources = comparison.obs, comparison.sources
    fields = [obs, *(field for source in sources for field in source.fields)]
    members = max((len(s.fields) for s in sources if s.form == "ensemble"), default=0)
    widest = max(field.grid.size for field in fields)
    batch = max(1, min(_BATCH_VALUES, job.block_bytes // (16 * len(fields))) // widest)
    batch = min(batch, _BATCH_STEPS)
    # For each cell: every field, the copies made to sort an ensemble, and those made in reading.
    map_bytes = (8 * len(comparison.names) * len(scorer.terms) + 4) * with_maps
    cell_bytes = batch * (4 * (len(fields) + len(climatology)) + 9 * members + 24) + map_bytes
    reading_bytes = 12 * batch * widest
    row, halo = obs.grid.row, RADIUS * obs.grid.row * ("ssim" in scorer.metrics)
    held = comparison.held_bytes
    rows = max(1, ((job.memory - held - reading_bytes) // (4 * cell_bytes) - 2 * halo) // row)
    bands = spans(obs.grid.size, rows * row)
    task_bytes = reading_bytes + cell_bytes * min(obs.grid.size, rows * row + 2 * halo)
    with ExitStack() as stack:
        stack.enter_context(job.holding(held, "the cell areas and weights"))
        readers, truth = _readers(comparison, len(bands) == 1, task_bytes, job, stack)
        if climatology:
            usual = tuple(_Layer(array, None) for array in climatology)
            readers += (
                _Reader(CLIMATOLOGY, "distribution", distribution_for(obs.units, obs), usual),
            )
        outside = None if comparison.areas.all() else comparison.areas == 0
        stack.enter_context(job.holding(2 * map_bytes * bands[0].stop, "the maps"))
        yield ScoringPlan(
            truth,
            outside,
            readers,
            bands,
            halo,
            batch,
            task_bytes,
            with_maps,
            comparison.polygons,
            pieces,
        )


def _readers(
    comparison: Comparison, whole_steps: bool, task_bytes: int, job: Job, stack: ExitStack
) -> tuple[tuple[_Reader, ...], BlockArray]:
    """A reader for each prediction, and the observations. What is staged lasts with `stack`."""
    weights, apart, stacks = iter(comparison.weights), [], []
    for source in comparison.sources:
        own = [(field, next(weights)) for field in source.fields]
        part = source.fields[0].parts[0]
        is_direct = (
            source.form == "ensemble" and own[0][1] is None and part.unit(part.time_dim) == 1
        )
        stacks.append(member_stack(source.fields) if is_direct else None)
        apart.append([] if stacks[-1] else own)
    fields = [comparison.obs, *(field for own in apart for field, _ in own)]
    staging = staged_sparingly(fields, job, whole_steps=whole_steps, task_bytes=task_bytes)
    arrays = iter(stack.enter_context(staging))
    truth, readers = next(arrays), []
    for source, own, members in zip(comparison.sources, apart, stacks, strict=True):
        layers = tuple(_Layer(next(arrays), moves) for _, moves in own)
        readers.append(
            _Reader(source.name, source.form, source.working_distribution, layers, members)
        )
    return tuple(readers), truth


def observed_range(plan: ScoringPlan, job: Job) -> float:
    """SSIM's data range, over the steps and the region that are scored."""
    blocks = [(steps, cells) for cells in plan.bands for steps in plan.tasks]
    task = partial(_extremes, replace(plan, readers=()))
    return data_range(np.array(list(job.map(task, blocks, task_bytes=plan.task_bytes))))


def _extremes(plan: ScoringPlan, block: tuple[slice, slice]) -> Values:
    found = [extremes(plan.truth(steps, block[1])) for steps in plan.batches(block[0])]
    return extremes(np.array(found))


def tally_bands(plan: ScoringPlan, scorer: Scorer, job: Job) -> Iterator[Tally]:
    """The tally of each band over all steps."""
    tasks = plan.tasks
    blocks = [(steps, cells) for cells in plan.bands for steps in tasks]
    pieces = np.searchsorted([p.stop for p in plan.pieces], [t.start for t in tasks], "right")
    task = partial(_tally, plan, scorer)
    results = job.map(task, blocks, label="scoring", task_bytes=plan.task_bytes)
    with closing(cast(Generator[Tally], results)) as tallies:
        for _ in plan.bands:
            cells, first, observed, maps, counts, of_areas = next(tallies)
            sums = np.empty((len(first), plan.obs.shape[0], first.shape[2]))
            sums[:, tasks[0]] = first
            area_sums = np.zeros((*of_areas.shape[:2], len(plan.pieces), of_areas.shape[3]))
            area_sums[:, :, :1] = of_areas
            for steps, piece, tally in zip(tasks[1:], pieces[1:], tallies, strict=False):
                sums[:, steps] = tally.sums
                observed += tally.observed
                maps += tally.maps
                counts += tally.counts
                area_sums[:, :, piece] += tally.area_sums[:, :, 0]
                del tally  # before the wait for the next
            yield Tally(cells, sums, observed, maps, counts, area_sums)


def _tally(plan: ScoringPlan, scorer: Scorer, block: tuple[slice, slice]) -> Tally:
    steps, cells = block
    wide = slice(max(0, cells.start - plan.halo), min(plan.obs.shape[1], cells.stop + plan.halo))
    own = slice(cells.start - wide.start, cells.stop - wide.start)
    width = wide.stop - wide.start
    if len(plan.bands) > 1:
        weights = np.zeros(width)
        weights[own] = scorer.weights[cells]
        scorer = replace(scorer, weights=weights)
    maps = np.zeros((len(plan.readers), len(scorer.terms), width * plan.with_maps), scorer.map_type)
    counts, sums, observed = np.zeros(maps.shape[2], np.int32), [], 0
    for batch in plan.batches(steps):
        truth = plan.truth(batch, wide)
        predictions = [reader.read(batch, wide) for reader in plan.readers]
        observed += truth[:, own].size - int(np.count_nonzero(np.isnan(truth[:, own])))
        sample = shared_sample(truth, predictions)
        sums.append(scorer.add(sample, predictions, maps))
        if plan.with_maps:
            counts += (sample == sample).sum(axis=0, dtype=np.int32)
        del truth, predictions, sample  # before the next batch is read
    maps, counts = maps[..., own], counts[own]
    area_sums = _area_sums(plan.polygons, maps, counts, cells)
    return Tally(cells, np.concatenate(sums, axis=1), observed, maps, counts, area_sums)


def _area_sums(
    polygons: Areas | None, maps: Values, counts: NDArray[np.int32], cells: slice
) -> Sums:
    """(predictions, areas, 1, columns) from a task's maps. The weight stands for the count too."""
    if polygons is None:
        return np.zeros((len(maps), 0, 1, maps.shape[1] + 2))
    sizes = np.broadcast_to(counts, (len(maps), 2, len(counts)))
    totals, _ = polygons.sums(np.concatenate([maps, sizes], axis=1), cells)
    return np.asarray(totals[..., 1:].swapaxes(1, 2)[:, :, None])
