import itertools

import pytest

from climens.regridding.regrid import regrid


@pytest.fixture
def to(tmp_path):
    """Regrid into a new file, and return its path."""
    numbers = itertools.count()

    def run(files, grid="r36x18", **keywords):
        return regrid(files, grid=grid, output=tmp_path / f"out{next(numbers)}.nc", **keywords)[0]

    return run
