"""Logarithm and exponential as plain arithmetic, so that loops over them use vector instructions.

Calls into the C library cannot be vectorised, and would take most of a Gibbs step. Both functions
are good to 1e-13 relative, and neither handles zero, infinity or NaN.
"""

import numpy as np

from climens.kernels.jit import kernel

_LOG_2 = 0.6931471805599453
_BITS_OF_SQRT_HALF = 0x3FE6A09E667F3BCD
_MANTISSA_BITS = 52


@kernel(fast=True, inline=True)
def log(x: float) -> float:
    """Natural logarithm of a positive, normal number."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_SQRT_HALF) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    tail = 1 / 9 + z * (1 / 11 + z * (1 / 13 + z * (1 / 15)))
    atanh = s * (1.0 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * tail))))
    return float(np.int32(exponent) * _LOG_2 + 2.0 * atanh)


@kernel(fast=True, inline=True)
def exp(x: float) -> float:
    """Exponential of a number between -700 and 700."""
    power = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - power * _LOG_2
    tail = 1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800))))
    middle = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * tail)))
    scale = np.int64((np.int32(power) + 1023) << _MANTISSA_BITS).view(np.float64)
    return float(scale * (1.0 + r * (1.0 + r * (0.5 + r * middle))))
