"""Compiled loops that draw pairs of inputs and measure their distances, which would take NumPy many passes."""

import numpy as np

from domains.rounding import Array
from verifier.engine.kernels.compiler import compiled

STREAMS = 128
"""The number of copies of NumPy's generator SFC64 that run side by side, so that the compiler can vectorise them."""

_MAGNITUDE, _ONE = np.int64(2**63 - 1), np.uint64(0x3FF << 52)
_BLOCK = 2048  # numbers at a time, few enough to stay in the L1 cache


def streams(rng: np.random.Generator) -> Array:
    """Return fresh generator states for `uniforms`. A column holds the four words of one SFC64 generator."""
    return rng.bit_generator.random_raw(4 * STREAMS).reshape(4, STREAMS)


@compiled
def uniforms(state: Array, out: Array) -> None:
    """Fill `out`, whose length is a multiple of STREAMS, with multiples of 2^-52 in [0, 1)."""
    a, b, c, counter = state[0], state[1], state[2], state[3]
    for start in range(0, len(out), STREAMS):
        row = out[start : start + STREAMS]
        for i in range(len(row)):
            word = a[i] + b[i] + counter[i]
            a[i], b[i] = b[i] ^ (b[i] >> np.uint64(11)), c[i] + (c[i] << np.uint64(3))
            c[i] = ((c[i] << np.uint64(24)) | (c[i] >> np.uint64(40))) + word
            counter[i] += np.uint64(1)
            row[i] = np.uint64((word >> np.uint64(12)) | _ONE).view(np.float64) - 1.0


@compiled
def _room_for(rows: int, inputs: int) -> Array:
    return np.empty(-(-rows * inputs // STREAMS) * STREAMS)


@compiled
def draw_close(
    state: Array, low: Array, high: Array, side: Array, reach: Array, x: Array, x_prime: Array
) -> None:
    """Fill `x` and `x_prime` with uniform pairs from the box [low, high] with |x' - x| <= reach on each axis.

    It uses rejection sampling, with x drawn from [low, low + side]. If reach <= side, at least half the draws are kept.
    """
    inputs = len(low)
    rows = 1 + _BLOCK // inputs
    starts, steps, spare, used = _room_for(rows, inputs), _room_for(rows, inputs), np.empty(STREAMS), STREAMS
    for n in range(len(x)):
        if n % rows == 0:
            uniforms(state, starts)
            uniforms(state, steps)
        u, v, first, second = starts[n % rows * inputs :], steps[n % rows * inputs :], x[n], x_prime[n]
        outside = 0
        for i in range(inputs):
            first[i] = low[i] + side[i] * u[i]
            second[i] = first[i] + reach[i] * (2 * v[i] - 1)
            outside += (second[i] < low[i]) | (second[i] > high[i])
        for i in range(inputs if outside else 0):
            while second[i] < low[i] or second[i] > high[i]:
                if used == STREAMS:
                    uniforms(state, spare)
                    used = 0
                first[i] = low[i] + side[i] * spare[used]
                second[i] = first[i] + reach[i] * (2 * spare[used + 1] - 1)
                used += 2


@compiled
def longest_entries(x: Array, x_prime: Array, units: Array, lengths: Array) -> None:
    """Fill `lengths` with the max norm of each (x' - x) / units. Empty `units` means 1. NaN counts as largest."""
    for n in range(len(x)):
        first, second, largest = x[n], x_prime[n], np.int64(0)
        if len(units):
            for i in range(len(first)):
                largest = max(largest, _rank((second[i] - first[i]) / units[i]))
        else:
            for i in range(len(first)):
                largest = max(largest, _rank(second[i] - first[i]))
        lengths[n] = np.int64(largest).view(np.float64)


@compiled
def largest_beyond(rows: Array, limits: Array) -> float:
    """Return the largest magnitude that exceeds its column's limit, or 0 if none does. NaN counts as largest."""
    largest = np.int64(0)
    for n in range(len(rows)):
        row = rows[n]
        for i in range(len(limits)):
            rank = _rank(row[i])
            largest = max(largest, rank if rank > _rank(limits[i]) else np.int64(0))
    return float(np.int64(largest).view(np.float64))


@compiled
def _rank(value: float) -> np.int64:
    """Return the bits of |value| as an integer. Such integers sort as the magnitudes do, and allow a SIMD maximum."""
    return np.float64(value).view(np.int64) & _MAGNITUDE
