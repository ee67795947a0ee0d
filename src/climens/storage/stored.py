"""Opening what climens wrote, from a file or as the xarray object that it returned."""

from collections.abc import Iterator
from contextlib import contextmanager

from climens.runtime.errors import InputError
from climens.storage.dataset import Dataset, text_attribute
from climens.storage.files import global_attributes, open_file
from climens.storage.sources import Source

FORMATS = {
    "regridded": 1,
    "weights": 1,
    "fit": 3,
    "projection": 1,
    "daily": 1,
    "change": 1,
    "scores": 2,
    "experiment": 1,
    "indices": 1,
    "posterior": 2,
    "ranking": 2,
}
"""The format version of each kind of file. Raising one needs a migration from the old."""


def stored_kind(path: Source) -> str:
    """A file's `climens_kind`; empty if climens did not write it."""
    return str(global_attributes(path).get("climens_kind", "")).strip()


def check_format(path: Source, dataset: Dataset, kind: str) -> None:
    """Refuse an open file of a kind or format that this version does not know."""
    version = text_attribute(dataset, "climens_format")
    if not version.isdigit() or int(version) > FORMATS.get(kind, 0):
        known = f"up to format {FORMATS[kind]}" if kind in FORMATS else "no such files"
        raise InputError(
            f"{path} has {kind} format {version or 'unknown'}, and this climens reads {known}. "
            "Upgrade climens"
        )


@contextmanager
def open_stored(path: Source, kind: str) -> Iterator[Dataset]:
    """Open a file of the given kind; refuse another kind, a newer format, or missing contents."""
    with open_file(path) as dataset:
        found = text_attribute(dataset, "climens_kind")
        if found != kind:
            what = f"a climens {found} file" if found else "not a file that climens wrote"
            raise InputError(f"{path} is {what}; expected a {kind} file. Check the order of files")
        check_format(path, dataset, kind)
        try:
            yield dataset
        except KeyError as error:  # an absent variable or attribute
            raise InputError(
                f"{path} is an incomplete {kind} file (it lacks {error}). Make it again"
            ) from error
