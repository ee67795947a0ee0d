"""Named arrays kept beside an output that is not finished, so that a killed run can carry on."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from climens.outputs.target import Target

_STAMP = "climens_fingerprint"


def checkpoint_path(target: Target) -> Path:
    """A hidden file, which no glob of outputs picks up."""
    return target.path.with_name(f".{target.path.name[:200]}.resume")


def save_checkpoint(target: Target, arrays: Mapping[str, Any]) -> None:
    """Replace the checkpoint, atomically."""
    whole = replace(target, path=checkpoint_path(target), may_replace=True)
    with whole.draft() as draft, open(draft, "wb") as file:
        np.savez(file, **{**arrays, _STAMP: target.provenance[_STAMP]})


def load_checkpoint(target: Target) -> dict[str, Any]:
    """The saved arrays; none if the file is absent, damaged, or from other inputs or options."""
    try:
        with open(checkpoint_path(target), "rb") as file, np.load(file) as saved:
            if saved[_STAMP] != target.provenance[_STAMP]:
                return {}
            return {name: saved[name] for name in saved.files if name != _STAMP}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return {}


def remove_checkpoint(target: Target) -> None:
    """Forget the checkpoint, if there is one."""
    checkpoint_path(target).unlink(missing_ok=True)
