"""What is to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from climens.fields.parts import Reading
from climens.storage.sources import Source


@dataclass(frozen=True)
class Request:
    """A climens file, and what the user added. `reading` is for `models` or a regridded file."""

    path: Source
    obs: Sequence[Source] = ()
    models: Sequence[Source] = ()
    compare: Sequence[str] = ()
    reading: Reading = field(default_factory=Reading)
    obs_reading: Reading = field(default_factory=Reading)
