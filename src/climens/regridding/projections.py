"""The spread of a projection on other cells.

Errors partly cancel in a mean over cells, so the mean of their standard deviations is only an
upper bound. Samples show how much cancels. With a = sample - mean, and W the weighted mean over the
source cells, the variance of a target cell is

    W(sd^2) x share,    share = sum of W(a)^2 / sum of W(a^2).

The share is 1 where neighbours agree, or where a target cell takes one source cell. It varies far
less between samples than their variance does, so a few samples are enough.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import NORMAL, Distribution
from climens.fields.contents import Contents
from climens.fields.staging import MemoryArray, ScratchArray, blank_array
from climens.regridding.sparse import Sparse
from climens.regridding.streaming import Transfer
from climens.regridding.weights import Weights
from climens.runtime.job import Job, spans
from climens.runtime.messages import listing, notice, warning
from climens.storage.dataset import Box

type Transfers = dict[str, list[Transfer]]
"""The pieces of each field."""

_SPREADS = ("_sd", "_quantile", "_location", "_scale")
_RANGES = ("_change_low", "_change_high", "_agreement")
_DRAWS = 100  # samples times steps, over which one share is summed
_UPPER_BOUND = "upper bound of the predictive standard deviation"


@dataclass(frozen=True, eq=False)
class _Predictive:
    """One piece of a projected variable, on the target grid."""

    mean: Transfer
    sd: Transfer
    distribution: Distribution
    shares: MemoryArray | ScratchArray | None = None
    """(groups of steps, target cells); None without samples."""
    group: int = 1
    """The number of steps in a group."""

    def moments(self, steps: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        """The mean and the standard deviation, (steps, target cells)."""
        mean, sd = self.mean.apply(self.mean.read((steps,))), self.sd.read((steps,))
        if self.shares is None:
            return self.distribution.clipped(mean, self.sd.apply(sd).clip(0))
        groups = np.r_[steps] // self.group
        shares = self.shares.read(slice(groups[0], groups[-1] + 1))[groups - groups[0]]
        return self.distribution.clipped(mean, np.sqrt(self.sd.apply(sd * sd).clip(0) * shares))

    def field(self, suffix: str, probabilities: NDArray[Any], box: Box) -> NDArray[Any]:
        """A box of one of the `_SPREADS`."""
        mean, sd = self.moments(box[0])
        if suffix == "_sd":
            return sd
        if suffix == "_quantile":
            wanted = probabilities[box[1]]
            return np.stack([self.distribution.quantile(mean, sd, float(p)) for p in wanted], 1)
        location, scale = self.distribution.parameters(mean, sd)
        return location if suffix == "_location" else scale


def _fill_share(predictive: _Predictive, samples: Transfer, steps: slice) -> None:
    """Sum over a group of steps and all samples."""
    assert predictive.shares is not None
    of_mean, within = np.zeros((2, samples.weights.size))
    for part in spans(steps.stop - steps.start, predictive.mean.block[0]):
        some = slice(steps.start + part.start, steps.start + part.stop)
        mean = predictive.mean.read((some,))[:, None]
        for draws in spans(samples.field.shape[1], predictive.mean.block[0] // len(mean)):
            anomalies = samples.read((some, draws)).reshape(len(mean), -1, samples.cells) - mean
            anomalies = anomalies.reshape(-1, samples.cells)
            of_mean += np.nansum(samples.apply(anomalies) ** 2, axis=0)
            within += np.nansum(samples.apply(anomalies**2), axis=0)
    share = np.divide(of_mean, within, out=np.ones_like(within), where=within > 0)
    group = steps.start // predictive.group
    predictive.shares.write(slice(group, group + 1), slice(None), share[None].clip(0, 1))


@contextmanager
def _with_shares(predictive: _Predictive, samples: Transfer, job: Job) -> Iterator[_Predictive]:
    steps, count = samples.field.shape
    group = -(-_DRAWS // count)
    groups, size = spans(steps, group), 5 * predictive.mean.bytes_for(predictive.mean.block)
    with blank_array((len(groups), samples.weights.size), job, size) as shares:
        predictive = replace(predictive, shares=shares, group=group)
        for _ in job.map(partial(_fill_share, predictive, samples), groups, task_bytes=size):
            pass
        yield predictive


def _mixes_cells(weights: Weights) -> bool:
    parts = [weights] if isinstance(weights, Sparse) else [weights.rows, weights.columns]
    return any(np.diff(part.indptr).max() > 1 for part in parts)


@contextmanager
def with_true_spread(
    contents: Contents, transfers: Transfers, job: Job
) -> Iterator[tuple[Transfers, dict[str, str]]]:
    """The transfers of a file that climens projected, and the long names that change."""
    mixed = [name for name, group in transfers.items() if _mixes_cells(group[0].weights)]
    if ranges := [name for name in mixed if name.endswith(_RANGES)]:
        warning(
            f"{listing(ranges)} are means of the old cells' values, and the true range of a "
            "larger area is narrower. Get that from `climens change --areas`"
        )
    spreads = [name for name in mixed if name.endswith(_SPREADS)]
    quantiles = contents.copies.get("quantile")
    probabilities = np.ravel(quantiles.values if quantiles else [])
    transfers, sampled = dict(transfers), []
    with ExitStack() as stack:
        for name in sorted({spread.rpartition("_")[0] for spread in spreads} & transfers.keys()):
            pieces = _predictive(name, transfers, stack, job)
            for suffix in _SPREADS:
                if pieces and (spread := name + suffix) in spreads:
                    transfers[spread] = [
                        replace(transfer, derive=partial(piece.field, suffix, probabilities))
                        for transfer, piece in zip(transfers[spread], pieces, strict=True)
                    ]
                    sampled += [spread] if f"{name}_sample" in transfers else []
        if sampled:
            notice(f"recomputed {listing(sampled)} for the new cells from the samples")
        if bounded := [spread for spread in spreads if spread not in sampled]:
            warning(
                f"the spread in {listing(bounded)} is an upper bound, as if neighbouring cells "
                "always erred together. For the true spread, regrid a projection that was made "
                "with --samples, with all its variables"
            )
        yield transfers, {name: _as_upper_bound(transfers[name][0]) for name in bounded}


def _predictive(name: str, transfers: Transfers, stack: ExitStack, job: Job) -> list[_Predictive]:
    """The pieces of a projected variable; none if its standard deviation is left out."""
    attrs = transfers[name][0].field.variable.attrs
    distribution = Distribution.from_attributes(str(attrs.get("distribution", NORMAL)), attrs)
    moments = zip(transfers[name], transfers.get(f"{name}_sd", []), strict=False)
    pieces = [_Predictive(mean, sd, distribution) for mean, sd in moments]
    sampled = zip(pieces, transfers.get(f"{name}_sample", []), strict=False)
    return [stack.enter_context(_with_shares(*pair, job)) for pair in sampled] or pieces


def _as_upper_bound(transfer: Transfer) -> str:
    variable = transfer.field.variable
    old = str(variable.attrs.get("long_name", variable.name))
    if _UPPER_BOUND in old:
        return old
    if variable.name.endswith("_sd"):
        return old.removesuffix(": predictive standard deviation") + f": {_UPPER_BOUND}"
    return f"{old}, from an {_UPPER_BOUND}"
