"""All that the likelihood needs of the series: the Gram matrix of their lags."""

import math
from dataclasses import dataclass

import numpy as np

from climens.dbn.design import RowNumbers
from climens.dbn.settings import Model
from climens.kernels.dbn_score import Child, Floats
from climens.runtime.job import spans

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Moments:
    """Products of the lagged series over `rows` rows, with the intercept integrated out.

    Candidate `parent * max_lag + lag - 1` is that index at that lag.
    """

    model: Model
    rows: int
    gram: Floats  # (candidate, candidate), with the prior's 1 / v on the diagonal
    cross: Floats  # (child, candidate)
    squares: Floats  # (child,)
    means: Floats  # (candidate + child,)

    @property
    def slots(self) -> int:
        """The most parents that a child can have."""
        return min(self.model.max_parents, len(self.gram))

    def child(self, index: int) -> Child:
        """One child's share, as the kernels take it."""
        model = self.model
        total = float(self.squares[index] + 2 / model.prior_scale)
        shape = self.rows / 2 + model.prior_shape
        return Child(self.gram, self.cross[index], total, shape, float(model.prior_variance))

    def empty_score(self, index: int) -> float:
        """Log marginal likelihood of a child with no parents. Kernels score relative to this."""
        child, scale = self.child(index), self.model.prior_scale
        return (
            math.lgamma(child.shape)
            - math.lgamma(self.model.prior_shape)
            + self.rows / 2 * math.log(scale / (2 * math.pi))
            - math.log1p(child.variance * self.rows) / 2
            - child.shape * math.log(scale * child.total / 2)
        )

    def intercept(self, index: int, coefficients: Floats) -> float:
        """The intercept's posterior mean, given a child's coefficients (candidate,)."""
        excess = self.means[len(self.gram) + index] - self.means[: len(self.gram)] @ coefficients
        return float(excess * self.rows / (self.rows + 1 / self.model.prior_variance))


def working_bytes(indices: int, model: Model) -> int:
    """The most memory that `moments` takes."""
    width = indices * (model.max_lag + 1)
    return 8 * width * (3 * width + 4 * _ROWS_AT_ONCE)


def moments(values: Floats, rows: RowNumbers, model: Model) -> Moments:
    """Accumulate over `rows` of `values` (step, index). Those rows and their lags must be valid."""
    lags, indices = np.arange(1, model.max_lag + 1), values.shape[1]
    count = indices * model.max_lag
    # Centred first, so that series far from zero lose no digits.
    centre = values[rows].mean(axis=0)
    products, sums = np.zeros((count + indices,) * 2), np.zeros(count + indices)
    shift = np.concatenate([np.repeat(centre, model.max_lag), centre])
    for span in spans(len(rows), _ROWS_AT_ONCE):
        past = values[rows[span, None] - lags].transpose(0, 2, 1).reshape(-1, count)
        block = np.hstack([past, values[rows[span]]]) - shift
        products += block.T @ block
        sums += block.sum(axis=0)
    means = shift + sums / len(rows)
    products -= np.outer(sums, sums / len(rows))
    products += np.outer(means, means * len(rows) / (1 + len(rows) * model.prior_variance))
    gram = products[:count, :count].copy()
    gram[np.diag_indices(count)] += 1 / model.prior_variance
    cross, squares = products[count:, :count].copy(), products.diagonal()[count:].copy()
    return Moments(model, len(rows), gram, cross, squares, means)
