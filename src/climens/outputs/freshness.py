"""What `--update` compares: what an output was made from, and whether it is as it was written."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from climens.outputs.publishing import entries
from climens.runtime.errors import InputError
from climens.storage.files import first_bytes, open_file
from climens.storage.sources import Source, source_state
from climens.storage.zarr_writer import root_attributes

IMAGE_SUFFIXES = (".png", ".pdf", ".svg")
FINGERPRINT, WRITTEN = "climens_fingerprint", "climens_written"
TRAINING_FINGERPRINT = "climens_training_fingerprint"


def fingerprint(recipe: object, inputs: Mapping[str, Sequence[Source]]) -> str:
    """A digest of the options, and of each input's path, size and time of change."""
    states = {role: list(map(source_state, group)) for role, group in inputs.items()}
    return hashlib.sha256(json.dumps([recipe, states], default=str).encode()).hexdigest()


def own_attributes(path: Path) -> dict[str, Any]:
    """The global attributes of an output that climens wrote; none for anything else."""
    attrs: dict[str, Any]
    if path.is_dir():
        attrs = root_attributes(path)
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        _, found, rest = path.read_bytes().partition(f"{FINGERPRINT}=".encode())
        attrs = {FINGERPRINT: rest[:64].decode(errors="replace")} if found else {}
    else:
        try:
            with open_file(path) as dataset:
                attrs = dataset.attrs
        except InputError:
            attrs = {FINGERPRINT: ""} if _is_our_wreck(path) else {}
    return attrs if FINGERPRINT in attrs else {}


def _is_our_wreck(path: Path) -> bool:
    """Whether a file that cannot be opened began as one of ours. Attributes come early in it."""
    with open(path, "rb") as file:
        return first_bytes(path).startswith(b"\x89HDF") and b"climens_kind" in file.read(1 << 20)


def is_unedited(path: Path, attrs: Mapping[str, Any]) -> bool:
    """Whether an output still has the time of change that it records, as `publish` left it."""
    if path.suffix.lower() in IMAGE_SUFFIXES:  # an editor does not keep the fingerprint
        return True
    written = str(attrs.get(WRITTEN, ""))
    if not written.isdigit():
        return False
    # Some file systems keep whole seconds only.
    allowed = (int(written), int(written) // 10**9 * 10**9)
    return all(entry.stat().st_mtime_ns in allowed for entry in entries(path))
