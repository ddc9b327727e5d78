"""The logistic function in SIMD lanes, from which compiled programs make Sigmoid and Tanh."""

from math import factorial, log

from verifier.engine.kernels.compiler import compiled
from verifier.engine.kernels.lanes import (
    Lanes,
    every_double,
    maximum,
    multiply_add,
    nearest_whole,
    power_of_two,
    quotient,
)

_LOG_2 = log(2)
_FLAT = 50.0  # beyond it the function is within 1e-21 of its limit
# Taylor's series of exp(-r), highest power first. For |r| <= log(2) / 2 it is off by under 1e-14 of its value.
_SERIES = tuple((-1) ** n / factorial(n) for n in range(11, -1, -1))


@compiled
def logistic(t: Lanes) -> Lanes:
    """Return 1 / (1 + exp(-t)), to within 4e-15, where `smooth.ALLOWANCE` is 6e-14."""
    zero, minus, least = every_double(0), every_double(-1), every_double(-_FLAT)
    t = multiply_add(minus, maximum(least, multiply_add(minus, maximum(least, t), zero)), zero)
    twos = nearest_whole(multiply_add(t, every_double(-1 / _LOG_2), zero))
    rest, series = multiply_add(twos, every_double(_LOG_2), t), every_double(_SERIES[0])
    for n in range(1, len(_SERIES)):
        series = multiply_add(series, rest, every_double(_SERIES[n]))
    return quotient(every_double(1), multiply_add(series, power_of_two(twos), every_double(1)))
