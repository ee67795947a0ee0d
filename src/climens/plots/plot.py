"""The figure of any file that climens wrote."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.fields.parts import Reading
from climens.outputs.destination import IMAGE_SUFFIXES, plan_output
from climens.plots.request import Request
from climens.runtime import lists
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.options import Options
from climens.storage.sources import Source
from climens.storage.stored import open_stored, stored_kind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OWN_OPTIONS = {
    "projection": ("obs", "models", "var", "obs_var", "units", "obs_units", "select"),
    "scores": ("compare",),
    "regridded": ("var", "select"),
}


def plot(
    result: Input,
    *,
    output: PathLike | None = None,
    obs: Inputs | None = None,
    models: Inputs | None = None,
    compare: str | Sequence[str] = (),
    var: str | None = None,
    obs_var: str | None = None,
    units: str | None = None,
    obs_units: str | None = None,
    select: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> "Path | Figure":
    """Draw a climens file as the PNG, PDF or SVG that `output` names, and return that path.

    Without `output`, the matplotlib Figure is returned.

    `obs` and `models` are drawn beside a projection, as means over its area. `compare` names the
    one or two predictions of a scores file that are mapped; the default is the first two. `var` and
    `select` choose from the models' files, or from a regridded file.
    """
    if output is not None and Path(output).suffix.lower() not in IMAGE_SUFFIXES:
        raise UsageError(f"the output is {output}; expected a name that ends in .png, .pdf or .svg")
    select, compare = dict(select or {}), lists.names(compare)
    settings = {"compare": list(compare), "var": var, "obs_var": obs_var, "units": units}
    chosen: dict[str, object] = {**settings, "obs_units": obs_units, "select": select}
    with Job(options, output) as job:
        path = resolve_one(result, job, "climens file")
        beside = {
            role: [] if given is None else resolve(given, job)
            for role, given in (("obs", obs), ("models", models))
        }
        _check_options(path, [name for name, value in {**beside, **chosen}.items() if value])
        readings = Reading(var, select, units), Reading(obs_var, select, obs_units)
        request = Request(path, beside["obs"], beside["models"], compare, *readings)
        if output is None:
            return figure_of(request, job)
        destination = plan_output(output, job, "plot", {"result": [path], **beside}, chosen)
        if not destination.is_current:
            from climens.plots.saving import save

            save(figure_of(request, job), destination, job)
    return Path(output)


def _check_options(path: Source, given: Sequence[str]) -> None:
    if not (kind := stored_kind(path)):
        raise InputError(
            f"{path} is not a file that climens wrote. To map any field, pass it through "
            "`climens regrid` first"
        )
    with open_stored(path, kind):
        pass
    if unused := [name for name in given if name not in _OWN_OPTIONS.get(kind, ())]:
        kinds = " or ".join(other for other, names in _OWN_OPTIONS.items() if unused[0] in names)
        raise UsageError(
            f"--{unused[0].replace('_', '-')} is for a {kinds} file, and {path} is a climens "
            f"{kind} file. Leave it out"
        )


def figure_of(request: Request, job: Job) -> "Figure":
    """The finished figure. Each kind of file is drawn by the module named after it."""
    from climens.plots.page import Page
    from climens.plots.style import house_style

    with house_style():
        page = Page()
        import_module(f"climens.plots.kinds.{stored_kind(request.path)}").draw(page, request, job)
        return page.finished()
