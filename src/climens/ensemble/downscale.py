"""`downscale`: a fit and a projection in one step."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

from climens.ensemble.fit import FitSettings, make_fit, open_fields
from climens.ensemble.given_members import wanted_steps
from climens.ensemble.methods import DEFAULT_METHOD
from climens.ensemble.project import ProjectSettings, make_projection, probabilities
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.outputs.destination import plan_output
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.options import Options


def downscale(
    models: Inputs,
    obs: Inputs | None = None,
    *,
    output: PathLike,
    fit: Input | None = None,
    train: str | None = None,
    method: str | None = None,
    region: str | None = None,
    period: str | None = None,
    family: Mapping[str, str | Sequence[str]] | None = None,
    samples: int = 0,
    quantiles: Sequence[float] | str = (),
    seed: int = 0,
    var: str | None = None,
    obs_var: str | None = None,
    units: str | None = None,
    obs_units: str | None = None,
    select: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> Path:
    """Project coarse members onto the grid of fine observations, over `region` (`"W,E,S,N"`).

    Give either `obs`, to fit now, or an existing `fit`. The other arguments are
    those of `fit_nngp` and `project`. Returns the output's path.
    """
    if (obs is None) == (fit is None):
        raise UsageError("give either --obs, to fit now, or --fit with an existing fit")
    if fit is not None and (train or method or family or obs_var or obs_units):
        raise UsageError(
            "--train, --method, --family, --obs-var and --obs-units go with --obs, not with --fit"
        )
    shared: dict[str, Any] = {"region": region, "seed": seed, "var": var, "units": units}
    shared["select"] = select or {}
    method = method or DEFAULT_METHOD
    fitting = FitSettings(train, method, obs_var=obs_var, obs_units=obs_units, **shared)
    fitting = replace(fitting, family=family or {})
    projecting = ProjectSettings(period, samples, probabilities(quantiles), **shared)
    with Job(options, output) as job:
        inputs = {"models": resolve(models)}
        inputs |= {"obs": resolve(obs)} if obs is not None else {}
        inputs |= {"fit": [resolve_one(fit, job, "fit")]} if fit is not None else {}
        settings = (asdict(fitting) if obs is not None else {}) | asdict(projecting)
        destination = plan_output(output, job, "downscale", inputs, settings)
        if not destination.is_current:
            if obs is not None:
                passing = destination.in_scratch("fit.nc")
                fields = open_fields(inputs["models"], inputs["obs"], fitting)
                if period:  # is refused before the work of fitting
                    wanted_steps(
                        fields.members, period, fitting.method_named(method).needs_every_member
                    )
                make_fit(fields, fitting, passing, job)
                inputs["fit"] = [passing.path]
            make_projection(inputs["fit"][0], inputs["models"], projecting, destination, job)
    return destination.path
