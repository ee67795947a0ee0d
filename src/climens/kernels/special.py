"""The standard normal density and tail as plain arithmetic, so that loops over them vectorise."""

from climens.kernels.elementary import exp
from climens.kernels.jit import kernel

INVERSE_ROOT_PI = 0.5641895835477563
_INVERSE_ROOT_2_PI = 0.3989422804014327

# The Chebyshev interpolant of (z + 4) * tail(z) / density(z) in u = (z - 4) / (z + 4), as powers
# of u from the highest down.
_MILLS = (
    -2.419899828964844e-07,
    -7.968211563517496e-06,
    2.68651911028428e-07,
    7.899443017625647e-05,
    -3.7688348628014027e-06,
    -0.0005727338386331364,
    0.0003338616257030579,
    0.004085273761980563,
    -0.008722218589464712,
    -0.018899919707615873,
    0.1513917554000622,
    -0.4675410116146857,
    0.970409555050713,
    -1.5237709095238838,
    1.8932190633084858,
)


@kernel(fast=True, inline=True)
def density(z: float) -> float:
    """The standard normal density; a tiny positive number beyond 26 standard deviations."""
    square = z * z
    return _INVERSE_ROOT_2_PI * exp(-0.5 * (square if square < 676.0 else 676.0))


@kernel(fast=True, inline=True)
def below(z: float, density_at_z: float) -> float:
    """P(Z <= z) for a finite z. The smaller tail is good to 1e-10 of itself."""
    inverse = 1.0 / (abs(z) + 4.0)
    u = 1.0 - 8.0 * inverse
    c = _MILLS
    high = (((c[0] * u + c[1]) * u + c[2]) * u + c[3]) * u + c[4]
    middle = ((((high * u + c[5]) * u + c[6]) * u + c[7]) * u + c[8]) * u + c[9]
    ratio = ((((middle * u + c[10]) * u + c[11]) * u + c[12]) * u + c[13]) * u + c[14]
    tail = density_at_z * ratio * inverse
    return tail if z < 0.0 else 1.0 - tail
