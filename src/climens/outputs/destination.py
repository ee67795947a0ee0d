"""The output path: whether it may be written, whether it is current, and its creation."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from climens import __version__
from climens.fields.inputs import PathLike
from climens.outputs import discovery, freshness
from climens.outputs.attributes import user_attributes
from climens.outputs.freshness import FINGERPRINT, TRAINING_FINGERPRINT
from climens.outputs.freshness import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from climens.outputs.layout import Layout
from climens.outputs.output import Output
from climens.outputs.publishing import drafting, publish, writing_back
from climens.runtime.errors import ClimensError, InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import current_log, listing, notice
from climens.storage.sources import Source, file_of
from climens.storage.stored import FORMATS
from climens.storage.writers import is_zarr, open_writer
from climens.storage.zarr_writer import foreign_entries

_OTHER_FORMATS = (".csv", ".json", ".txt", ".xlsx", ".tif", ".tiff", ".grib", ".grb", ".grib2")

_EXACT_KINDS = ("fit", "weights")
"""They are read back to compute from, so `--digits` and `--chunks` leave them alone."""
_DESCRIPTIVE = ("title", "summary", "keywords", "references", "comment", "source", "institution")


@dataclass(frozen=True)
class Destination:
    """An output that may be written. If `is_current`, `--update` found nothing to do."""

    path: Path
    is_current: bool
    may_replace: bool
    layout: Layout
    history: str
    provenance: dict[str, str]
    given: dict[str, Any]
    """The user's global attributes."""
    inputs: Sequence[Source]
    job: Job

    @property
    def stamp(self) -> str:
        """What an image carries in its metadata, for `--update` to find."""
        return f"{FINGERPRINT}={self.provenance[FINGERPRINT]}"

    def in_scratch(self, name: str) -> Destination:
        """A plain file for a stage on the way to this output."""
        path = self.job.scratch / name
        return replace(self, path=path, layout=Layout(), history="", given={})

    @contextmanager
    def create(
        self, kind: str, title: str, inherited: Mapping[str, Any] | None = None
    ) -> Iterator[Output]:
        """Write beside the path, and rename when the block ends without an error.

        `inherited` are an input's global attributes to keep; its history goes under ours.
        """
        layout = self.layout
        if kind in _EXACT_KINDS:
            layout = replace(layout, chunks=None, digits=None)
        if layout.zarr_format and not is_zarr(self.path) and kind != "weights":
            raise UsageError(f"--zarr-format is given, but {self.path} does not end in .zarr")
        kept = {k: v for k, v in (inherited or {}).items() if not _is_of_old_file(k)}
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        attrs: dict[str, Any] = {"title": title, **kept, "Conventions": "CF-1.11, ACDD-1.3"}
        attrs |= self.provenance
        attrs["history"] = f"{now}: {self.history}\n{attrs.get('history', '')}".strip()
        attrs |= {"date_created": now, "climens_kind": kind, "climens_format": FORMATS[kind]}
        current_log().check()
        with drafting(self.path) as draft:
            writer = open_writer(draft, self.path, layout.level, layout.zarr_format or 3)
            output = Output(draft, writer, layout, self.job, discovery.product_of(kind).content)
            output.summary = partial(self._last_attributes, kind, output, attrs)
            try:
                with writing_back(draft):
                    output.set_attributes(**attrs)
                    yield output
                    output.finish_fields()
                    written = output.summarise()
            except BaseException:
                with suppress(Exception):
                    writer.close()
                raise
            writer.close()
            self._publish(draft, written)

    def _last_attributes(self, kind: str, output: Output, first: dict[str, Any]) -> dict[str, Any]:
        """Those that follow from what was written, and over them the user's."""
        results = output.attrs.keys() - first.keys() - set(_DESCRIPTIVE)
        if taken := results & self.given.keys():
            raise UsageError(f"{listing(taken)} is part of the result; --attr cannot replace it")
        known = output.coverage | output.attrs
        ends = (known.get(f"time_coverage_{end}", "") for end in ("start", "end"))
        years = " to ".join(dict.fromkeys(stamp.partition("-")[0] for stamp in ends))
        found = discovery.description(kind, output.attrs | self.given, output.standard_names, years)
        lines = discovery.credits(self.inputs)
        own = (" ".join(text.split()) for text in current_log().warnings())
        lines["climens_warnings"] = list(dict.fromkeys([*lines["climens_warnings"], *own]))
        found |= output.coverage | {name: "\n".join(texts) for name, texts in lines.items()}
        return {k: v for k, v in found.items() if k not in output.attrs} | self.given

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A private path, whose file becomes the output when the block ends without an error."""
        with drafting(self.path) as draft:
            yield draft
            self._publish(draft)

    def _publish(self, draft: Path, written: int | None = None) -> None:
        current_log().check()
        final = self.path.resolve()
        if final.exists() and not self.may_replace:
            raise _exists(self.path)
        if final.is_dir():
            _check_folder(final)
        publish(draft, final, self.job, written)


def _is_of_old_file(name: str) -> bool:
    return name.startswith(("climens_", "time_coverage_", "input_licenses", "input_dois"))


def plan_output(
    output: PathLike,
    job: Job,
    command: str,
    inputs: Mapping[str, Sequence[Source]],
    settings: Mapping[str, object],
) -> Destination:
    """Check the output path before any work is done.

    `inputs` are the files by role, and `settings` everything else that the result depends on.
    Of the role `obs`, only the steps in the setting `train` count, if there is one.
    """
    path, options = Path(output), job.options
    layout, given = Layout.of(options), user_attributes(options)
    sources = [source for group in inputs.values() for source in group]
    may_replace = bool(options.get("overwrite") or options.get("update"))
    _check_path(path, list(filter(None, map(file_of, sources))), may_replace)
    stated = json.dumps(settings, default=str, sort_keys=True)
    recipe = [command, __version__, layout, given, stated]
    provenance = {
        "climens_version": __version__,
        "climens_inputs": json.dumps({role: list(map(str, one)) for role, one in inputs.items()}),
        "climens_settings": stated,
        FINGERPRINT: freshness.fingerprint(recipe, inputs),
    }
    is_current = False
    if options.get("update"):
        old = _replaceable(path, bool(options.get("overwrite"))) if path.exists() else {}
        if old.get(FINGERPRINT) != provenance[FINGERPRINT] or not _may_keep(path, old):
            provenance |= _training_fingerprint(recipe, inputs, settings, job)
        keys = provenance.keys() & {FINGERPRINT, TRAINING_FINGERPRINT}
        is_current = any(old.get(key) == provenance[key] for key in keys) and _may_keep(path, old)
    if is_current:
        notice(f"{path} is up to date")
    elif not os.access(path.resolve().parent, os.W_OK | os.X_OK):
        raise ClimensError(f"cannot write in {path.resolve().parent}. Choose another output path")
    call = ", ".join(f"{name}={value!r}" for name, value in settings.items() if value is not None)
    history = options.get("history") or f"climens.{command.replace('-', '_')}({call})"
    credited = [source for role, group in inputs.items() if role != "grid" for source in group]
    return Destination(
        path, is_current, may_replace, layout, history, provenance, given, credited, job
    )


def _check_path(path: Path, inputs: Sequence[Path], may_replace: bool) -> None:
    if path.exists() and any(map(path.samefile, inputs)):
        raise InputError(f"the output {path} is also an input. Choose another output path")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(
            f"the output {path} is named as a format that climens does not write. Name it .nc or "
            ".zarr; tables go to stdout with --format csv or json"
        )
    if not path.resolve().parent.is_dir():
        raise UsageError(f"the output's directory {path.parent} does not exist. Create it first")
    if not path.exists():
        return
    if not (path.is_file() or (path.is_dir() and is_zarr(path))):
        raise UsageError(f"the output {path} is not a regular file")
    if path.is_dir():
        _check_folder(path)
    if not may_replace:
        raise _exists(path)


def _check_folder(path: Path) -> None:
    """Refuse to replace a folder that holds anything but a store that climens wrote."""
    is_ours = bool(freshness.own_attributes(path))
    if foreign := foreign_entries(path) if is_ours else list(path.iterdir()):
        held = listing((entry.relative_to(path) for entry in sorted(foreign)), 3)
        raise UsageError(
            f"the folder {path} holds files that climens did not write ({held}), so it is never "
            "replaced. Remove it yourself, or choose another output path"
        )


def _exists(path: Path) -> UsageError:
    return UsageError(f"{path} exists. Replace it with -O, or only when out of date with --update")


def _replaceable(path: Path, may_overwrite: bool) -> dict[str, Any]:
    """The attributes of an output that `--update` may rebuild."""
    old = freshness.own_attributes(path)
    if not (old or may_overwrite or path.is_dir() or not path.stat().st_size):
        raise UsageError(
            f"climens did not write {path}, so --update leaves it alone. Replace it with -O, or "
            "choose another output path"
        )
    return old


def _may_keep(path: Path, old: Mapping[str, Any]) -> bool:
    """Under `--strict`, an output that was written with warnings is tried again."""
    is_doubtful = current_log().is_strict and "climens_warnings" in old
    return not is_doubtful and freshness.is_unedited(path, old)


def _training_fingerprint(
    recipe: object, inputs: Mapping[str, Sequence[Source]], settings: Mapping[str, Any], job: Job
) -> dict[str, str]:
    """As the fingerprint, with the observed values that are used in place of their files."""
    if not (inputs.get("obs") and settings.get("train")):
        return {}
    from climens.outputs.observed import observed_digest

    digest = observed_digest(inputs["obs"], settings, job)
    others = {role: group for role, group in inputs.items() if role != "obs"}
    return {TRAINING_FINGERPRINT: freshness.fingerprint([recipe, digest], others)} if digest else {}
