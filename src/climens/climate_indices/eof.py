"""Empirical orthogonal functions, their rotation, and projection on them."""

import numpy as np
from scipy.linalg import eigh

from climens.climate_indices.index import Floats, Mode
from climens.runtime.job import spans

_ROWS_AT_ONCE = 512
_NULL = 1e-8  # of the leading variance: below it, a mode is rounding error
_LEAST_VALID = 0.8
_ROTATIONS = 1000
_LARGEST_GRAM = 1000


def leading_modes(values: Floats, count: int) -> list[Mode]:
    """The first EOFs of weighted anomalies (samples, cells), each of length 1 and of any sign.

    Cells and samples with no data are left out, and other gaps count as no anomaly. There are
    fewer than `count` modes if the data have fewer.
    """
    missing = np.isnan(values)
    cells, samples = ~missing.all(axis=0), ~missing.all(axis=1)
    if not cells.any():
        return []
    data = values.copy()
    data[missing] = 0
    data -= (data.sum(axis=0, dtype=np.float64) / samples.sum()).astype(data.dtype)
    data[~samples] = 0
    total = np.einsum("ij,ij->i", data, data).sum(dtype=np.float64)
    solve = _by_gram if min(data.shape) <= _LARGEST_GRAM else _by_lanczos
    variances, patterns = solve(data, count) if total else (np.empty(0), np.empty(0))
    return [
        Mode(_unit(np.where(cells, patterns[k].astype(float), np.nan)), None, variances[k] / total)
        for k in np.argsort(-variances)
        if variances[k] > _NULL * variances.max()
    ]


def _by_gram(data: Floats, count: int) -> tuple[Floats, Floats]:
    """Squared singular values and right vectors, from the smaller of the two Gram matrices."""
    tall = data if len(data) >= data.shape[1] else data.T
    size = tall.shape[1]
    gram = np.zeros((size, size))
    for rows in spans(len(tall), _ROWS_AT_ONCE):
        block = tall[rows].astype(np.float64)
        gram += block.T @ block
    variances, vectors = eigh(gram, subset_by_index=(max(0, size - count), size - 1))
    return variances, vectors.T if tall is data else vectors.T.astype(data.dtype) @ data


def _by_lanczos(data: Floats, count: int) -> tuple[Floats, Floats]:
    """The same, in a time that grows only as the data do."""
    from scipy.sparse.linalg import svds

    start = np.random.default_rng(0).standard_normal(min(data.shape)).astype(data.dtype)
    _, singular, vectors = svds(data, count, v0=start, return_singular_vectors="vh")
    return singular.astype(np.float64) ** 2, vectors


def eof_bytes(samples: int, cells: int) -> int:
    """The memory that `leading_modes` takes beside its input."""
    return 5 * samples * cells + 24 * min(samples, cells, _LARGEST_GRAM) ** 2


def varimax(modes: list[Mode]) -> list[Mode]:
    """Rotate EOFs, scaled by their standard deviations, to the most local patterns (Kaiser 1958).

    The rotated patterns overlap, so each has a filter that gives its own uncorrelated series.
    """
    patterns = np.array([mode.pattern for mode in modes])
    spreads = np.sqrt([[mode.explained] for mode in modes])
    loadings = (patterns * spreads)[:, ~np.isnan(patterns[0])]
    rotation: Floats = np.eye(len(modes))
    for _ in range(_ROTATIONS):
        rotated = rotation @ loadings
        squares = rotated**2
        slope = (rotated * (squares - squares.mean(axis=1, keepdims=True))) @ loadings.T
        rotation, previous = nearest_rotation(slope), rotation
        if np.abs(rotation - previous).max() < 1e-7:
            break
    return [
        Mode(_unit(loading), _unit(weights), float(np.nansum(loading**2)))
        for loading, weights in zip(
            rotation @ (patterns * spreads), rotation @ (patterns / spreads), strict=True
        )
    ]


def nearest_rotation(matrix: Floats) -> Floats:
    """The orthogonal matrix closest to a square one. It may also reflect."""
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _unit(pattern: Floats) -> Floats:
    return pattern / np.sqrt(np.nansum(pattern**2))


def project(values: Floats, pattern: Floats) -> Floats:
    """The least-squares amplitude of a pattern in each step of (steps, cells), over valid cells.

    NaN for a step that lacks over a fifth of what the best step has of the pattern.
    """
    pattern = np.nan_to_num(pattern).astype(np.float64)
    products, weights = np.empty((2, len(values)))
    for steps in spans(len(values), _ROWS_AT_ONCE // 4):
        is_valid = ~np.isnan(values[steps])
        products[steps] = np.where(is_valid, values[steps], 0) @ pattern
        weights[steps] = is_valid @ pattern**2
    return products / np.where(weights > _LEAST_VALID * weights.max(), weights, np.nan)
