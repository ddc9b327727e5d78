"""Compiled loops that draw close pairs in the max norm, and measure them."""

import numpy as np

from benchmarks.compiling import compiled
from benchmarks.networks import Array

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)


@compiled
def _uniforms(counter: np.uint64) -> tuple[float, float]:
    """Return two uniform numbers in (0, 1), from the halves of one output of SplitMix64."""
    z = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return float(np.uint32(z >> _HALF) + 0.5) * 2.0**-32, float(np.uint32(z & _LOW) + 0.5) * 2.0**-32


@compiled
def draw_in_box(low: Array, high: Array, delta: float, counter: np.uint64, x: Array, x_prime: Array) -> None:
    """Fill x and x' with uniform close pairs in a box, redrawing both ends of a coordinate whose step leaves it."""
    for n in range(len(x)):
        for i in range(len(low)):
            width = high[i] - low[i]
            while True:
                counter += _STRIDE
                u, v = _uniforms(counter)
                start = low[i] + width * u
                end = start + min(delta, width) * (2 * v - 1)
                if low[i] <= end <= high[i]:
                    break
            x[n, i], x_prime[n, i] = start, end


@compiled
def draw_in_balls(
    rows: Array, chosen: Array, low: float, high: float, delta: float, noise: Array, x_prime: Array
) -> None:
    """Fill `x_prime` with uniform points within delta of the chosen rows. `noise` has 32 random bits per entry."""
    for n in range(len(chosen)):
        row = rows[chosen[n]]
        for i in range(len(row)):
            start, end = max(row[i] - delta, low), min(row[i] + delta, high)
            x_prime[n, i] = start + (end - start) * (0.5 + (noise[n, i] + 0.5) * 2.0**-32)


@compiled
def ratios(x: Array, y: Array, chosen: Array, x_prime: Array, y_prime: Array) -> Array:
    """Return |y' - y| / |x' - x| in the max norm for each pair n, whose x and y are row `chosen[n]` of those."""
    found = np.empty(len(chosen))
    for n in range(len(chosen)):
        found[n] = _distance(y[chosen[n]], y_prime[n]) / max(_distance(x[chosen[n]], x_prime[n]), 1e-300)
    return found


@compiled
def _distance(a: Array, b: Array) -> float:
    # Four independent running maxima avoid a serial dependency from one entry to the next.
    m0 = m1 = m2 = m3 = abs(a[0] - b[0])
    for i in range(0, len(a) - 3, 4):
        m0, m1 = max(m0, abs(a[i] - b[i])), max(m1, abs(a[i + 1] - b[i + 1]))
        m2, m3 = max(m2, abs(a[i + 2] - b[i + 2])), max(m3, abs(a[i + 3] - b[i + 3]))
    for i in range(len(a) - len(a) % 4, len(a)):
        m0 = max(m0, abs(a[i] - b[i]))
    return float(max(m0, m1, m2, m3))
