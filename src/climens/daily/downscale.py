"""`downscale`: monthly projections of the ensemble, or daily series of each member."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from climens.fields.inputs import Input, Inputs, PathLike
from climens.runtime.errors import UsageError
from climens.runtime.options import Options


def downscale(
    models: Inputs,
    obs: Inputs | None = None,
    *,
    output: PathLike,
    step: str | None = None,
    fit: Input | None = None,
    train: str | None = None,
    method: str | None = None,
    region: str | None = None,
    period: str | None = None,
    constrain: Inputs | None = None,
    family: Mapping[str, str | Sequence[str]] | None = None,
    samples: int = 0,
    quantiles: Sequence[float] | str = (),
    seed: int = 0,
    var: str | Sequence[str] | None = None,
    obs_var: str | Sequence[str] | None = None,
    units: str | None = None,
    obs_units: str | None = None,
    select: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> Path | list[Path]:
    """Bring coarse members to the grid of fine observations, over `region` (`"W,E,S,N"`).

    By default this is the ensemble's monthly projection. Give either `obs`, to fit on that region
    alone, or an existing `fit`. The other arguments are those of `fit_nngp` and `project`.

    With `step="day"`, each member becomes a daily series of the variables `var`, by `method`
    `"nngp"` or `"qdm"`. `constrain` are fits, one for each variable that they constrain, whose
    slow change the members take on. Several members need a directory as `output`.

    Returns the output's path, or for a directory the paths of its files.
    """
    shared: dict[str, Any] = {"train": train, "region": region, "period": period, "seed": seed}
    shared |= {"units": units, "obs_units": obs_units, "select": select or {}}
    shared |= {"var": _joined(var), "obs_var": _joined(obs_var)}
    if step == "day":
        if obs is None or fit is not None or samples or quantiles or family:
            raise UsageError(
                "--step day needs --obs, and takes none of --fit, --family, --samples and "
                "--quantiles. "
                "For a fit's change, give --constrain; for other weather, another --seed"
            )
        from climens.daily.inputs import METHODS, DailySettings
        from climens.daily.members import downscale_members

        settings = DailySettings(method or METHODS[0], **shared)
        return downscale_members(models, obs, constrain, output, settings, options)
    if step not in (None, "month"):
        raise UsageError(f"--step is {step!r}; expected day or month")
    if constrain or method == "qdm":
        raise UsageError("--constrain and --method qdm go with --step day")
    from climens.ensemble.downscale import downscale as monthly

    shared |= {"fit": fit, "method": method, "samples": samples, "quantiles": quantiles}
    return monthly(models, obs, output=output, family=family, **shared, **options)


def _joined(names: str | Sequence[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)
