"""The list of public functions, and what each gains over the function that the command calls."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator
from functools import cache, wraps
from importlib import import_module
from typing import Any

from climens.runtime.lists import pairs
from climens.runtime.options import Options, shared_defaults

FUNCTIONS = {
    "regrid": "climens.regridding.regrid",
    "fit_nngp": "climens.ensemble.fit",
    "project": "climens.ensemble.project",
    "downscale": "climens.daily.downscale",
    "change": "climens.ensemble.change.command",
    "evaluate": "climens.scores.evaluate",
    "perfect_model": "climens.ensemble.validation.perfect_model",
    "indices": "climens.climate_indices.compute",
    "dbn_sample": "climens.dbn.sample",
    "dbn_compare": "climens.dbn.compare",
    "inspect": "climens.inspection.inspect",
    "plot": "climens.plots.plot",
}
"""The module of each."""
_PAIRS = ("select", "box", "eof", "group", "family")
_FIELD_INPUTS = ("files", "fields", "models", "predictions", "obs", "result")


def call_command(name: str, /, **arguments: Any) -> Any:
    """Do a command's work. Options of the form `NAME=VALUE` reach it as dicts."""
    arguments |= {key: pairs(arguments[key], f"--{key}") for key in _PAIRS if key in arguments}
    if arguments.get("select"):
        from climens.fields.inputs import as_list
        from climens.fields.selection import refuse_unknown_keys

        given = [key for key in _FIELD_INPUTS if arguments.get(key) is not None]
        arguments |= {k: as_list(arguments[k]) for k in given if isinstance(arguments[k], Iterator)}
        refuse_unknown_keys(arguments["select"], [arguments[key] for key in given])
    return getattr(import_module(FUNCTIONS[name]), name)(**arguments)


@cache
def public(name: str) -> Callable[..., Any]:
    """The function `climens.NAME`: the shared keywords spelled out, and `output` optional."""
    command = getattr(import_module(FUNCTIONS[name]), name)
    # An annotation may name a class of a library that is loaded only when it is needed.
    own = inspect.signature(command, annotation_format=Format.FORWARDREF)
    signature = _explicit(own, shared_defaults(name))

    @wraps(command)
    def function(*inputs: Any, **keywords: Any) -> Any:
        if "compression" in keywords:
            keywords["compress"] = keywords.pop("compression")
        try:
            arguments = signature.bind(*inputs, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"climens.{name}() {error}") from None
        if arguments.get("output") is not None or name == "plot":
            return call_command(name, **arguments)
        from climens.api.datasets import in_memory

        return in_memory(name, arguments, "output" in signature.parameters)

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__annotations__ = get_annotations(command, format=Format.FORWARDREF)
    function.__module__ = "climens"
    return function


def _explicit(signature: inspect.Signature, defaults: dict[str, Any]) -> inspect.Signature:
    own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
    own = [one.replace(default=None) if one.name == "output" else one for one in own]
    keyword, kinds = inspect.Parameter.KEYWORD_ONLY, Options.__annotations__
    shared = [
        inspect.Parameter(name, keyword, default=default, annotation=kinds[name])
        for name, default in defaults.items()
    ]
    return inspect.Signature(own + shared)
