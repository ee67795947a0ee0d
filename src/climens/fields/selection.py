"""Refusing a `--select` key that would otherwise be passed over in every input."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from climens.fields.inputs import Inputs, resolve
from climens.runtime.errors import InputError
from climens.runtime.messages import listing
from climens.storage.files import is_dataset, open_file


def refuse_unknown_keys(keys: Iterable[str], inputs: Sequence[Inputs]) -> None:
    """Each key must be a dimension or a variable of at least one input.

    The roles take turns, so the first file of each usually settles it. If an input cannot be
    opened, nothing is decided: the command reports that input in its own way.
    """
    unknown = set(keys)
    offered: dict[str, int] = {}
    try:
        turns = zip_longest(*map(resolve, inputs))
        for source in (one for turn in turns for one in turn if one and is_dataset(one)):
            with open_file(source) as dataset:
                unknown -= {*dataset.sizes, *dataset.variables}
                offered |= dataset.sizes
            if not unknown:
                return
    except InputError:
        return
    raise InputError(
        f"--select names {listing(sorted(unknown))}, which no input has; their dimensions are "
        f"{listing(offered, 20) or 'none'}. Correct the name, or leave it out"
    )
