"""An exponential for kernels, in arithmetic that vectorises.

numba's `exp` is a call into libm, which keeps the loop scalar and is many times slower.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from sklearn_nnss02._core.jit import OPTIONS
from sklearn_nnss02._core.processor import intrinsic
from sklearn_nnss02._core.simd import map_in_place

_LN2_HIGH, _LN2_LOW = 0.693359375, -2.121944400546905827679e-4
# By the number of bits: the arguments whose result is a normal number, and the terms needed.
_RANGE, _N_TERMS = {32: (-87, 88), 64: (-708, 709)}, {32: 5, 64: 10}


def exp(x: float) -> float:
    """Return eˣ in x's precision, to two units in the last place.

    The result saturates near the smallest and largest normal number, so that it is never
    infinite and never denormal.
    """
    return math.exp(min(max(x, _RANGE[64][0]), _RANGE[64][1]))


def decay_in_place(values: np.ndarray) -> None:
    """Replace each x by eˣ, but at most 1, and so far above 0 that no difference is denormal.

    This takes two thirds of the time of a loop over `exp`.
    """
    np.exp(np.clip(values, 0.75 * _RANGE[8 * values.itemsize][0], 0), out=values)


@overload(exp, jit_options={**OPTIONS, "forceinline": True}, strict=False)
def _exp_kernel(x: Any) -> Callable[[Any], Any]:
    return lambda x: _scalar_exp(x)


@overload(decay_in_place, jit_options={**OPTIONS, "forceinline": True}, strict=False)
def _decay_kernel(values: Any) -> Callable[[Any], Any]:
    return lambda values: _vector_decay(values)


@intrinsic
def _scalar_exp(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_exp(x.bitwidth, *_RANGE[x.bitwidth], builder, values[0])

    return x(x), generate


@intrinsic
def _vector_decay(_: Any, values: Any) -> Any:
    bits = values.dtype.bitwidth
    return map_in_place(partial(_emit_exp, bits, 0.75 * _RANGE[bits][0], 0), values)


def _tail_series(n_terms: int) -> np.ndarray:
    """Return a polynomial for (eˣ − 1 − x)/x² on ±ln 2/2 that is nearly the best of its size."""
    taylor = Polynomial([1 / math.factorial(k) for k in range(2, 20)])
    chebyshev = taylor.convert(np.array([-0.5, 0.5]) * math.log(2), Chebyshev)
    return chebyshev.truncate(n_terms).convert(kind=Polynomial).coef


def _emit_exp(bits: int, lowest: float, highest: float, builder: Any, x: Any) -> Any:
    """Emit eˣ of a scalar or a vector, after clipping it."""
    real, limits = x.type, np.finfo(f"float{bits}")
    is_vector = isinstance(real, ir.VectorType)
    integer = ir.VectorType(ir.IntType(bits), real.count) if is_vector else ir.IntType(bits)
    # No reassociation: it would undo the rounding trick and the two-part ln 2 below.
    add, times = (partial(op, flags=["contract"]) for op in (builder.fadd, builder.fmul))

    def number(value: float, kind: Any = real) -> Any:
        return kind([value] * kind.count if is_vector else value)

    def polynomial(coefficients: np.ndarray, at: Any) -> Any:
        total = number(float(coefficients[-1]))
        for coefficient in coefficients[-2::-1].tolist():
            total = add(times(total, at), number(coefficient))
        return total

    for test, bound in ("<", number(float(lowest))), (">", number(float(highest))):
        x = builder.select(builder.fcmp_ordered(test, x, bound), bound, x)
    # Adding this rounds to an integer and leaves the biased exponent in the low bits.
    shifter = 1.5 * 2.0**limits.nmant + limits.maxexp - 1
    shifted = add(times(x, number(1 / math.log(2))), number(shifter))
    power, remainder = add(shifted, number(-shifter)), x
    for part in _LN2_HIGH, _LN2_LOW:
        remainder = add(times(power, number(-part)), remainder)
    # Two short chains of dependent steps overlap better than one long one.
    series, square = _tail_series(_N_TERMS[bits]), times(remainder, remainder)
    tail = add(times(polynomial(series[1::2], square), remainder), polynomial(series[::2], square))
    scale = builder.shl(builder.bitcast(shifted, integer), number(int(limits.nmant), integer))
    excess = add(times(square, tail), remainder)
    return times(builder.bitcast(scale, real), add(excess, number(1.0)))
