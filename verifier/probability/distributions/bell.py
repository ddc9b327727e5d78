"""Probabilities and draws of the standard normal on intervals, accurate in far tails and on very narrow intervals."""

import math

import numpy as np
from scipy import special

from domains.rounding import Array
from verifier.probability.distributions.rejection import coin, retry

LOG_PEAK = -math.log(2 * math.pi) / 2

MASS_ERROR = 2.0**-24
"""The relative error of exp(log_mass) for probabilities over 1e-300, where |z| < 38.

Ends that are right to a few roundings, and log_ndtr's own error, move a log tail by under 32 u (1 + z^2),
which is 6e-12. Subtracting two tails magnifies that by at most 2 / _NARROW / 0.79, to 2e-8.
"""

_NARROW = 1e-3
_FAR = 1e100


def _folded(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """Negates the intervals whose centre is below 0. Returns all lower ends, all upper ends, and which were negated."""
    flip = lower < -upper
    near, far = np.where(flip, -upper, lower), np.where(flip, -lower, upper)
    return near.clip(-_FAR, _FAR), far.clip(-_FAR, _FAR), flip


def log_mass(lower: Array, upper: Array, width: Array) -> Array:
    """Returns log Pr(lower < Z < upper) for Z standard normal. `width` is upper - lower, free of cancellation."""
    near, far, _ = _folded(lower, upper)
    centre = (near + far) / 2
    with np.errstate(all="ignore"):
        tail = special.log_ndtr(-near)
        wide = tail + np.log(-np.expm1(np.minimum(special.log_ndtr(-far) - tail, 0.0)))
        # Taylor's series about the centre; the next term is below _NARROW^4.
        narrow = np.log(width) + LOG_PEAK - centre**2 / 2 + np.log1p((centre**2 - 1) * width**2 / 24)
        result = np.where(width * (1 + centre) < _NARROW, narrow, wide)
    return np.where(width > 0, result, -np.inf)


def largest_log_mass(lower: Array, upper: Array, width: Array, slide: Array) -> Array:
    """Returns the largest log Pr(lower + s < Z < upper + s) over shifts |s| <= `slide`, for Z standard normal."""
    near, far, _ = _folded(lower, upper)
    start = np.maximum(near - slide, -width / 2)
    with np.errstate(invalid="ignore"):
        end = np.where(np.isinf(width), np.inf, np.maximum(far - slide, width / 2))
    return log_mass(start, end, width)


def draw_between(lower: Array, upper: Array, rng: np.random.Generator) -> Array:
    """Draws one value from the standard normal truncated to each interval."""
    values: Array = rng.standard_normal(lower.shape)
    missed = (values < lower) | (values > upper)
    near, far, flip = _folded(lower[missed], upper[missed])
    tail = special.log_ndtr(-near)
    span = np.expm1(np.minimum(special.log_ndtr(-far) - tail, 0.0))
    inverted = (-special.ndtri_exp(tail + np.log1p(rng.random(len(near)) * span))).clip(near, far)
    values[missed] = np.where(flip, -inverted, inverted)
    return values


def log_damped(centre: Array, rate: Array) -> Array:
    """The log of the integral over v > 0 of phi(v - centre) exp(-rate v), for phi the standard normal density."""
    start = rate - centre
    with np.errstate(all="ignore"):
        far = np.log(special.erfcx(start / math.sqrt(2)) / 2) - centre**2 / 2
        logs: Array = np.where(start > 0, far, special.log_ndtr(-start) + rate * (rate / 2 - centre))
    return logs


def draw_excess(start: Array, rng: np.random.Generator) -> Array:
    """Draws Z - start for a standard normal Z conditioned on Z > start, without cancellation far in the tail."""
    excess: Array = np.empty(start.shape)
    far = start > 1.5
    rates, near = start[far], start[~far]

    def attempt(slots: Array | slice) -> tuple[Array, Array]:
        values = rng.standard_exponential(len(rates[slots])) / rates[slots]
        return values, coin(values * values / -2, rng)

    excess[far] = retry(len(rates), attempt)
    excess[~far] = draw_between(near, np.full(len(near), np.inf), rng) - near
    return excess
