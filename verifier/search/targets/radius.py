"""Searches for the largest radius around a data row within which the label does not change."""

from collections.abc import Callable
from math import inf

from frontends.errors import InputError
from verifier.engine.clock import Clock, StoppedError

_NEAR = 1.01
_MOST_PROBES, _STRIDE = 32, 4.0

Probe = Callable[[float, Clock], tuple[bool, float]]
"""Tests one radius under a clock. Returns whether it is proved safe, and a counterexample's distance or infinity."""


def bracket(
    probe: Probe, delta: float, first: tuple[bool, float], whole: float, clock: Clock
) -> tuple[float, float]:
    """Bracket the robustness radius by bisection. Return a radius proved safe, and the nearest counterexample's.

    The search ends once the two are within 1%, or time is up. `first` is the result of `probe` at radius `delta`, and a
    ball of radius `whole` contains every allowed input.
    """
    safe, unsafe = delta * first[0], first[1]
    ceiling = inf if first[0] else min(delta, unsafe)  # no radius from here on is worth a try
    for _ in range(_MOST_PROBES):
        if ceiling <= _NEAR * safe or safe >= whole:
            break
        between = (safe * ceiling) ** 0.5 or ceiling / _STRIDE
        radius = min(_STRIDE * safe, whole) if ceiling == inf else between
        radius = float(f"{radius:.4g}") if radius < whole else radius
        try:
            clock.check()
            holds, distance = probe(radius, clock.part(clock.remaining / 3))
        except (StoppedError, InputError):  # the latter, for a radius too small or too large for float64
            break
        safe, unsafe = radius if holds else safe, min(unsafe, distance)
        ceiling = ceiling if holds else min(radius, unsafe)
    return safe, unsafe
