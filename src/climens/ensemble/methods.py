"""The methods by name."""

from functools import partial

from climens.ensemble.cnn import CNN
from climens.ensemble.covariances import Covariance, Network, Stationary
from climens.ensemble.default.predictor import NNGP
from climens.ensemble.method import Method, Setup
from climens.ensemble.pointwise import CLIMATOLOGY, DELTA, EA, LM, WEA
from climens.ensemble.whole_field import whole_field_method
from climens.runtime.errors import UsageError


def _network(setup: Setup) -> Covariance:
    return Network(setup.depth)


def _stationary(power: int, _: Setup) -> Covariance:
    return Stationary(power)


METHODS = {
    "nngp": NNGP,
    "nngp-published": whole_field_method(_network),
    "ea": EA,
    "wea": WEA,
    "lm": LM,
    "delta": DELTA,
    "gpse": whole_field_method(partial(_stationary, 2)),
    "gpex": whole_field_method(partial(_stationary, 1)),
    "cnn": CNN,
    "climatology": CLIMATOLOGY,
}


def method_named(name: str) -> Method:
    """The method, or a refusal that lists those there are."""
    if name not in METHODS:
        raise UsageError(f"there is no method {name!r}; expected one of {', '.join(METHODS)}")
    return METHODS[name]
