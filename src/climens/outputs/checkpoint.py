"""Named arrays kept beside an output that is not finished, so that a killed job can carry on."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from climens.outputs.destination import Destination

_STAMP = "climens_fingerprint"


def checkpoint_path(destination: Destination) -> Path:
    """A hidden file, which no glob of outputs picks up."""
    return destination.path.with_name(f".{destination.path.name[:200]}.resume")


def save_checkpoint(destination: Destination, arrays: Mapping[str, Any]) -> None:
    """Replace the checkpoint, atomically."""
    whole = replace(destination, path=checkpoint_path(destination), may_replace=True)
    with whole.draft() as draft, open(draft, "wb") as file:
        np.savez(file, **{**arrays, _STAMP: destination.provenance[_STAMP]})


def load_checkpoint(destination: Destination) -> dict[str, Any]:
    """The saved arrays; none if the file is absent, damaged, or from other inputs or options."""
    try:
        with open(checkpoint_path(destination), "rb") as file, np.load(file) as saved:
            if saved[_STAMP] != destination.provenance[_STAMP]:
                return {}
            return {name: saved[name] for name in saved.files if name != _STAMP}
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        return {}


def remove_checkpoint(destination: Destination) -> None:
    """Forget the checkpoint, if there is one."""
    checkpoint_path(destination).unlink(missing_ok=True)
