"""Draws normal noise around data rows by the ziggurat of Marsaglia and Tsang (2000).

The area under half of the bell curve is covered by layers of equal area. A point of a random layer nearly always lies
where the layer above is as wide, and so under the curve. That test is vectorised, and the rest are settled one by one.
"""

from math import erfc, exp, log, log1p, pi, sqrt

import numpy as np

from domains.rounding import Array
from verifier.engine.kernels.batches import STREAMS, uniforms
from verifier.engine.kernels.compiler import compiled

_LAYERS = 256
_EDGE = 3.6541528853610088  # with the tail starting here, the top layer ends at the peak


def _widths() -> Array:
    """Return each layer's width, from the bottom up, and then 0. The lowest is widened to stand for the tail too."""
    height = exp(-_EDGE * _EDGE / 2)
    area = _EDGE * height + sqrt(pi / 2) * erfc(_EDGE / sqrt(2))
    widths = [area / height, _EDGE]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(sqrt(-2 * log(height)))
    return np.array([*widths, 0.0])


WIDTHS = _widths()


@compiled
def normals(state: Array, rng: np.random.Generator, spare: Array, out: Array) -> None:
    """Fill `out` with standard normal numbers. `spare` is scratch space, with as many rounded up to STREAMS."""
    uniforms(state, spare)
    for i in range(len(out)):
        layer, out[i] = _in_layer(spare[i])
        spare[i] = layer if abs(out[i]) >= WIDTHS[layer + np.uintp(1)] else -1.0
    for i in range(len(out)):
        if spare[i] >= 0:
            out[i] = _settled(int(spare[i]), out[i], rng)


@compiled
def _in_layer(uniform: float) -> tuple[np.uintp, float]:
    """Take a layer from the leading bits of a uniform number, and a point of either sign in it from the others."""
    layer = np.uintp(np.int32(uniform * _LAYERS))
    return layer, (2 * (uniform * _LAYERS - layer) - 1) * WIDTHS[layer]


@compiled
def _settled(layer: int, point: float, rng: np.random.Generator) -> float:
    """Return the normal number for a point that may lie above the curve. A point that does is drawn afresh."""
    if layer == 0:
        while True:
            beyond = -log1p(-rng.random()) / _EDGE
            if -2 * log1p(-rng.random()) > beyond * beyond:
                return _EDGE + beyond if point > 0 else -_EDGE - beyond
    below, above = exp(-(WIDTHS[layer] ** 2) / 2), exp(-(WIDTHS[layer + 1] ** 2) / 2)
    is_under = below + rng.random() * (above - below) < exp(-point * point / 2)
    return point if is_under else rng.standard_normal()


@compiled
def add_noise(state: Array, rng: np.random.Generator, limits: Array, x: Array, x_prime: Array) -> None:
    """Fill `x_prime` with `x` plus noise. `limits` holds each input's deviation, and the ends that it is clipped to."""
    deviation, low, high = limits[0], limits[1], limits[2]
    spare = np.empty(-(-len(low) // STREAMS) * STREAMS)
    for n in range(len(x)):
        row, noisy = x[n], x_prime[n]
        normals(state, rng, spare, noisy)
        for i in range(len(row)):
            noisy[i] = min(max(row[i] + deviation[i] * noisy[i], low[i]), high[i])
