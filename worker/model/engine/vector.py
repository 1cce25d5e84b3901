"""A logarithm and a dot product that compile to SIMD and give identical results on every CPU."""

import math

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import subroutine

Floats = NDArray[np.float32]

_f = np.float32
_SQRT_HALF_BITS = int(_f(math.sqrt(0.5)).view(np.int32))
_MANTISSA_BITS = 23


@subroutine
def log(x: np.float32) -> np.float32:
    """Return the natural logarithm, to float32's precision.

    The C library's `log` is not used because it needs one call per value, which stops the compiler
    from vectorising a loop.
    """
    bits = _f(x).view(np.int32)
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    near_one = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    s = (near_one - _f(1)) / (near_one + _f(1))
    # The logarithm is computed from the series log((1 + s) / (1 - s)) = 2s + 2s³/3 + 2s⁵/5 + ...
    t = s * s
    series = s * (_f(2) + t * (_f(2 / 3) + t * (_f(2 / 5) + t * _f(2 / 7))))
    return _f(series + _f(np.int32(exponent)) * _f(math.log(2)))


@subroutine
def dot(a: Floats, b: Floats, size: int) -> float:
    """Return the dot product of the first `size` values, added up as four partial sums.

    The order of additions is fixed, because the order a compiler chooses varies by processor.
    """
    s0 = s1 = s2 = s3 = _f(0)
    for quad in range(size >> 2):
        i = 4 * quad
        s0 += a[i] * b[i]
        s1 += a[i + 1] * b[i + 1]
        s2 += a[i + 2] * b[i + 2]
        s3 += a[i + 3] * b[i + 3]
    for i in range(size & ~3, size):
        s0 += a[i] * b[i]
    return float((s0 + s1) + (s2 + s3))
