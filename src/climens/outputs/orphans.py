"""Outputs that stay in a directory after their inputs were withdrawn."""

import json
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from climens.fields.inputs import PathLike
from climens.outputs.freshness import own_attributes
from climens.runtime.job import Job
from climens.runtime.messages import listing, warning
from climens.storage.files import has_data_suffix
from climens.storage.sources import Source, file_of


def warn_of_orphans(
    named: PathLike, outputs: Collection[Path], inputs: Sequence[Source], job: Job
) -> None:
    """Name those beside the `outputs` of an `--update`, if what `-o` `named` is their directory.

    The next stage would go on reading them. They are not deleted, since the inputs may have been
    removed only to save space.
    """
    directory = Path(named)
    if not job.options.get("update") or directory in outputs:
        return
    files = [os.path.abspath(file) for file in map(file_of, inputs) if file]
    if len(files) < 2:
        return
    archive = Path(os.path.commonpath(files))
    others = sorted(filter(has_data_suffix, set(directory.iterdir()) - set(outputs)))
    if orphans := [path.name for path in others if _has_lost_an_input(path, archive)]:
        warning(
            f"{directory} still holds {listing(orphans)}, made from files that are no longer in "
            f"{archive}. If those were withdrawn, delete these too, or they will go on being used"
        )


def _has_lost_an_input(output: Path, archive: Path) -> bool:
    """Of those below `archive`.

    A relative name is from an unknown working directory. That is taken for the present one only if
    the output lies in it, and so not in a loop that goes from one model's folder to the next.
    """
    is_at_home = output.resolve().is_relative_to(Path.cwd())
    with suppress(OSError, ValueError):  # it is someone else's, or was edited
        by_role = json.loads(own_attributes(output).get("climens_inputs", "{}"))
        names = [name for own in by_role.values() for name in own]
        inputs = [
            Path(os.path.abspath(name)) for name in names if is_at_home or os.path.isabs(name)
        ]
        return any(path.is_relative_to(archive) and not path.exists() for path in inputs)
    return False
