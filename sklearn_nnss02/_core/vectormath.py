"""Scalar functions for kernels, written so that a loop over them vectorises.

numba's `exp` is a call into libm, which keeps the loop scalar and is many times slower.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from sklearn_nnss02._core.jit import OPTIONS

# No reassociation: it would undo the rounding trick and the two-part ln 2 below.
_EXACT_ORDER: Any = {**OPTIONS, "fastmath": {"contract"}, "forceinline": True}


def exp(x: float) -> float:
    """Return eˣ in x's precision, to two units in the last place.

    The result saturates near the smallest and largest normal number, so that it is never
    infinite and never denormal.
    """
    return math.exp(min(max(x, -708.0), 709.0))


def _tail_series(n_terms: int) -> np.ndarray:
    """Return a polynomial for (eˣ − 1 − x)/x² on ±ln 2/2 that is nearly the best of its size."""
    taylor = Polynomial([1 / math.factorial(k) for k in range(2, 20)])
    chebyshev = taylor.convert(np.array([-0.5, 0.5]) * math.log(2), Chebyshev)
    return chebyshev.truncate(n_terms).convert(kind=Polynomial).coef


@overload(exp, jit_options=_EXACT_ORDER)
def _exp_kernel(x: Any) -> Callable[[Any], Any]:
    single = x == types.float32
    real: Any = np.float32 if single else np.float64
    integer: Any = np.int32 if single else np.int64
    limits = np.finfo(real)
    lowest, highest = (real(-87), real(88)) if single else (real(-708), real(709))
    # Adding this rounds to an integer and leaves the biased exponent in the low bits.
    shifter = real(1.5 * 2.0**limits.nmant + limits.maxexp - 1)
    mantissa_bits = integer(limits.nmant)
    one, log2_e = real(1), real(1 / math.log(2))
    ln2_high, ln2_low = real(0.693359375), real(-2.121944400546905827679e-4)
    series = _tail_series(5 if single else 10).astype(real)
    even, odd = tuple(series[::2][::-1]), tuple(series[1::2][::-1])

    def kernel(x: Any) -> Any:
        x = lowest if x < lowest else x
        x = highest if x > highest else x
        shifted = real(x * log2_e + shifter)
        power = shifted - shifter
        remainder = x - power * ln2_high - power * ln2_low
        # Two short chains of dependent steps overlap better than one long one.
        square, first, second = remainder * remainder, even[0], odd[0]
        for coefficient in even[1:]:
            first = first * square + coefficient
        for coefficient in odd[1:]:
            second = second * square + coefficient
        excess = remainder + square * (first + remainder * second)
        scale = integer(shifted.view(integer) << mantissa_bits).view(real)
        return scale * (one + excess)

    return kernel
