"""The output path: whether it may be written, whether it is current, and its atomic creation."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from climens import __version__
from climens.fields.inputs import PathLike
from climens.outputs.output import Output
from climens.runtime.errors import ClimensError, InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import notice, size_text
from climens.runtime.options import deflate_level
from climens.runtime.workspace import private_directory
from climens.storage.dataset import text_attribute
from climens.storage.files import open_file
from climens.storage.sources import Source, file_of, source_state
from climens.storage.stored import FORMATS

IMAGE_SUFFIXES = (".png", ".pdf", ".svg")
_STAMP = "climens_fingerprint="


@dataclass(frozen=True)
class Destination:
    """An output that may be written. If `is_current`, `--update` found nothing to do."""

    path: Path
    is_current: bool
    may_replace: bool
    level: int
    history: str
    provenance: dict[str, str]

    @property
    def stamp(self) -> str:
        """What an image carries in its metadata, for `--update` to find."""
        return _STAMP + self.provenance["climens_fingerprint"]

    @contextmanager
    def create(
        self, kind: str, title: str, inherited: Mapping[str, Any] | None = None
    ) -> Iterator[Output]:
        """Write beside the path, and rename when the block ends without an error.

        `inherited` are an input's global attributes to keep; its history goes under ours.
        """
        attrs = {"title": title, **(inherited or {}), "Conventions": "CF-1.11", **self.provenance}
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        attrs["history"] = f"{now}: {self.history}\n{attrs.get('history', '')}".strip()
        with self.draft() as path:
            output = Output(path, self.level)
            try:
                output.set_attributes(
                    **attrs | {"climens_kind": kind, "climens_format": FORMATS[kind]}
                )
                yield output
            except BaseException:
                with suppress(Exception):
                    output.close()
                raise
            output.close()

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A private path, whose file becomes the output when the block ends without an error."""
        final = self.path.resolve()
        with private_directory(final.parent) as directory:
            draft = directory / f"{final.stem[:100]}.part"
            try:
                yield draft
            except (OSError, RuntimeError) as error:
                if not isinstance(error, OSError) and not _is_from_hdf5(error):
                    raise
                free = size_text(shutil.disk_usage(directory).free)
                raise ClimensError(
                    f"{self.path} was not written: {_cause(error)} ({free} is free there; check "
                    "any quota)"
                ) from error
            if not self.may_replace and final.exists():
                raise _exists(self.path)
            draft.replace(final)


def _is_from_hdf5(error: Exception) -> bool:
    return any(word in str(error) for word in ("NetCDF", "errno", "HDF"))


def _cause(error: Exception) -> str:
    """The system's words for a failure, which HDF5 buries in a dump of its buffers."""
    buried = re.search(r"errno = (\d+)", str(error))
    number = int(buried[1]) if buried else getattr(error, "errno", None) or 0
    return os.strerror(number) if number > 0 else str(error)


def _exists(path: Path) -> UsageError:
    return UsageError(f"{path} exists. Replace it with -O, or only when out of date with --update")


def plan_output(
    output: PathLike,
    job: Job,
    command: str,
    inputs: Mapping[str, Sequence[Source]],
    settings: Mapping[str, object],
) -> Destination:
    """Check the output path before any work is done.

    `inputs` are the files by role, and `settings` everything else that the result depends on.
    """
    path = Path(output)
    options = job.options
    level = deflate_level(options.get("compress"))
    files = [file for group in inputs.values() for file in group]
    if path.exists() and any(map(path.samefile, filter(None, map(file_of, files)))):
        raise InputError(f"the output {path} is also an input. Choose another output path")
    if path.exists() and not path.is_file():
        raise UsageError(f"the output {path} is not a regular file")
    if not path.resolve().parent.is_dir():
        raise UsageError(f"the output's directory {path.parent} does not exist. Create it first")
    may_replace = bool(options.get("overwrite") or options.get("update"))
    if path.exists() and not may_replace:
        raise _exists(path)
    stated = json.dumps(settings, default=str, sort_keys=True)
    states = {role: list(map(source_state, group)) for role, group in inputs.items()}
    identity = json.dumps([command, __version__, level, stated, states])
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()
    is_current = bool(options.get("update")) and _fingerprint_of(path) == fingerprint
    if is_current:
        notice(f"{path} is up to date")
    elif not os.access(path.resolve().parent, os.W_OK | os.X_OK):
        raise ClimensError(f"cannot write in {path.resolve().parent}. Choose another output path")
    provenance = {
        "climens_version": __version__,
        "climens_inputs": json.dumps(
            {role: list(map(str, group)) for role, group in inputs.items()}
        ),
        "climens_settings": stated,
        "climens_fingerprint": fingerprint,
    }
    call = ", ".join(f"{name}={value!r}" for name, value in settings.items() if value is not None)
    history = options.get("history") or f"climens.{command.replace('-', '_')}({call})"
    return Destination(path, is_current, may_replace, level, history, provenance)


def _fingerprint_of(path: Path) -> str:
    if path.suffix.lower() in IMAGE_SUFFIXES and path.exists():
        return path.read_bytes().partition(_STAMP.encode())[2][:64].decode(errors="replace")
    with suppress(InputError), open_file(path) as dataset:
        return text_attribute(dataset, "climens_fingerprint")
    return ""
