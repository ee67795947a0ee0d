"""Covariance functions of whole fields, each with two parameters, from inner products alone."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from climens.ensemble.methods.gp.products import Products
from climens.kernels.nngp import relu_covariance
from climens.runtime.errors import UsageError

Matrix = NDArray[np.float64]
MOST_DEPTH = 100


class Similarity(NamedTuple):
    """Mean products between two sets of inputs, and the mean squares of each set."""

    inner: Matrix
    left: Matrix
    right: Matrix

    def among(self, steps: NDArray[np.intp]) -> Similarity:
        """Of some of the steps with themselves."""
        return self_similarity(self.inner[np.ix_(steps, steps)])


def similarity(products: Products) -> Similarity:
    """Products as means over cells."""
    left = products.left_squares / products.count
    return Similarity(
        products.inner / products.count, left, products.right_squares / products.count
    )


def self_similarity(inner: Matrix) -> Similarity:
    """Of a set of inputs with itself."""
    squares = inner.diagonal().copy()
    return Similarity(inner, squares, squares)


class Covariance(Protocol):
    """A family of covariance functions."""

    names: ClassVar[tuple[str, str]]

    @property
    def stiffness(self) -> tuple[float, float]:
        """How strongly the likelihood responds to the log of each parameter, roughly."""

    def matrices(self, inputs: Similarity, first: float, second: float) -> Matrix:
        """K, and its derivatives by the log of each parameter, stacked."""

    def diagonal(self, squares: Matrix, first: float, second: float) -> Matrix:
        """K(x, x)."""

    def search(self, inputs: Similarity, variance: float) -> tuple[Matrix, Matrix]:
        """Starting points (n, 2) and bounds (2, 2), for a target with this variance."""


@dataclass(frozen=True)
class Network:
    """The NNGP kernel: a ReLU network of `depth` infinitely wide layers."""

    depth: int
    names: ClassVar = ("weight_variance", "bias_variance")

    def __post_init__(self) -> None:
        if not 0 <= self.depth <= MOST_DEPTH:
            raise UsageError(f"--depth is {self.depth}; expected 0 to {MOST_DEPTH}")

    @property
    def stiffness(self) -> tuple[float, float]:
        """Each layer multiplies by the weight variance. The bias variance lies along a valley."""
        return self.depth + 1, 0.1

    def matrices(self, inputs: Similarity, first: float, second: float) -> Matrix:
        """K, and its derivatives by the log of each parameter, stacked."""
        return relu_covariance(*inputs, first, second, self.depth, inputs.left is inputs.right)

    def diagonal(self, squares: Matrix, first: float, second: float) -> Matrix:
        """K(x, x)."""
        k = second + first * squares
        for _ in range(self.depth):
            k = second + first / 2 * k
        return k

    def search(self, inputs: Similarity, variance: float) -> tuple[Matrix, Matrix]:
        """Start with a network that is all bend, one that is nearly linear, and one between."""
        varying = max(float(inputs.left.mean() - inputs.inner.mean()), 1e-30)
        # The weight variance at which the inputs' variation becomes the target's.
        matched = 2 * (variance / varying / 2) ** (1 / (self.depth + 1))
        biases = np.array([1e-2, 1e1, 1e4]) * varying * matched
        reach = 10 ** (12 / (self.depth + 1))
        # With a larger bias the network is linear all the same, and K is lost in its rounding.
        bounds = [[matched / reach, matched * reach], [biases[0] * 1e-10, biases[-1] * 1e2]]
        return np.column_stack([np.full(3, matched), biases]), np.array(bounds)


@dataclass(frozen=True)
class Stationary:
    """v exp(-(r / l)^power), where r is the root mean square difference between two inputs."""

    power: int
    names: ClassVar = ("signal_variance", "length_scale")
    stiffness: ClassVar = (0.5, 1.0)

    def matrices(self, inputs: Similarity, first: float, second: float) -> Matrix:
        """K, and its derivatives by the log of each parameter, stacked."""
        squared = inputs.left[:, None] + inputs.right - 2 * inputs.inner
        # What is left of equal inputs is rounding, which a square root would magnify.
        squared[squared < 1e-13 * inputs.right] = 0
        exponent = (squared / second**2) ** (self.power / 2)
        k = first * np.exp(-exponent)
        return np.stack([k, k, self.power * exponent * k])

    def diagonal(self, squares: Matrix, first: float, second: float) -> Matrix:
        """K(x, x)."""
        return np.full(squares.size, first)

    def search(self, inputs: Similarity, variance: float) -> tuple[Matrix, Matrix]:
        """Start with lengths around the usual distance between inputs."""
        usual = np.sqrt(max(2 * float(inputs.left.mean() - inputs.inner.mean()), 1e-30))
        starts = [[variance * longer**self.power, usual * longer] for longer in (0.5, 2, 10)]
        bounds = [[variance * 1e-8, variance * 1e8], [usual * 1e-3, usual * 1e6]]
        return np.array(starts), np.array(bounds)
