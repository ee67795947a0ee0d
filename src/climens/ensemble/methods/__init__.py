"""The projection methods by name. To add one, write its module and list it in `METHODS`.

A method's module is imported only when it is used, so the command line can list them for free.
"""

from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

from climens.runtime.errors import UsageError

if TYPE_CHECKING:
    from climens.ensemble.methods.contract import AnyMethod

METHODS = {
    "nngp": "default.method.DefaultMethod",
    "nngp-published": "whole_field.PublishedNNGP",
    "ea": "pointwise.EnsembleAverage",
    "wea": "pointwise.WeightedAverage",
    "lm": "pointwise.LinearModel",
    "delta": "pointwise.DeltaChange",
    "gpse": "whole_field.SquaredExponentialGP",
    "gpex": "whole_field.ExponentialGP",
    "cnn": "cnn.ConvolutionalNetwork",
    "climatology": "climatology.Climatology",
}
DEFAULT_METHOD = next(iter(METHODS))


def method_named(name: str, **options: Any) -> AnyMethod:
    """The method, with those of the `options` that it has."""
    if name not in METHODS:
        raise UsageError(f"there is no method {name!r}; expected one of {', '.join(METHODS)}")
    module, _, class_name = METHODS[name].rpartition(".")
    kind = getattr(import_module(f"{__name__}.{module}"), class_name)
    own = {field.name for field in fields(kind)}
    method: AnyMethod = kind(**{key: value for key, value in options.items() if key in own})
    return method
