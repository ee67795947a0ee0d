"""What is to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from climens.fields.parts import Reading


@dataclass(frozen=True)
class Request:
    """A climens file, and what the user added. `reading` is for `models` or a regridded file."""

    path: Path
    obs: Sequence[Path] = ()
    models: Sequence[Path] = ()
    compare: Sequence[str] = ()
    reading: Reading = field(default_factory=Reading)
    obs_reading: Reading = field(default_factory=Reading)
