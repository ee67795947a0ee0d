from functools import cache

import numpy as np
import pytest
from support.commands import job


@pytest.fixture(scope="session")
def assert_as_clean(tmp_path_factory):
    """Require that a command gives on a job what it gives on the clean files."""

    @cache
    def expected(command, name):
        result = command(job(tmp_path_factory.mktemp("clean"), name))
        assert np.isfinite(result).mean() >= 0.75
        return result

    def check(command, found, name="tas"):
        np.testing.assert_allclose(command(found), expected(command, name), rtol=1e-4, atol=5e-4)

    return check
