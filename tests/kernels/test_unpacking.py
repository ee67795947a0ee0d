"""The compiled unpacking of stored values, against plain numpy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from climens.cf.variables import _unpack
from climens.storage.packing import Packing


@pytest.mark.parametrize(("scale", "offset"), [(1.0, 0.0), (0.01, 273.15)])
@pytest.mark.parametrize(("dtype", "middle"), [("f4", 0), ("i2", 0), ("i4", 2**30)])
def test_marks_and_limits_are_applied_exactly(dtype, middle, scale, offset):
    stored = (middle + np.random.default_rng(0).integers(-50, 50, 3000)).astype(dtype)
    # Both limits would round onto a stored value in single precision.
    low, high = middle - 39.9999995, middle + 39.9999995
    packing = Packing(stored.dtype, stored[:2].copy(), low, high, scale, offset)
    exact = stored.astype(float)
    exact[np.isin(stored, stored[:2]) | (exact < low) | (exact > high)] = np.nan
    values = np.empty(stored.size, np.result_type(dtype, "f4"))
    assert _unpack(stored, packing, values) == (np.nanmin(exact), np.nanmax(exact))
    assert_array_equal(values, (exact * scale + offset).astype(values.dtype))
