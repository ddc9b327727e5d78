"""Describes each distribution as a few random inputs with light tails: one for each data row, box or normal part."""

from collections.abc import Callable
from math import exp, lgamma, log, pi, sqrt

import numpy as np
from scipy.special import ndtr

from frontends.ir import Array
from verifier.checker.clauses import OnRegions
from verifier.checker.laws import Around, Law, Uniform
from verifier.checker.noises import Noisy
from verifier.checker.normals import Mixture, Normal
from verifier.checker.outcomes import RefusedError
from verifier.checker.rounding import above, gamma
from verifier.checker.tails import MARGIN, Component

_FAR = 6.0  # deviations


def count_of(law: Law) -> int:
    return len(law.weights) if isinstance(law, Mixture) else len(law.lower)


def component(law: Law, number: int) -> Component:
    """Returns one of the distribution's `count_of` components. Raises RefusedError if it has no tail bounds."""
    # A pair of two random inputs leaves a set at most twice as often as one of them does.
    ends = log(2) if law.closeness.delta else 0.0
    if isinstance(law, Noisy):
        return _clipped_normal(law, number)
    if type(law) is Around and (law.closeness.norm == "inf" or law.moving.sum() == 1):
        return _on_box(law, number, -log(len(law.rows)), _shortest_in_cube(law, number))
    if type(law) is Around and law.closeness.norm == "2":
        return _in_ball(law, number)
    # Being close to a second input only draws a uniform or normal one toward its centre (Harris; Hargé).
    if isinstance(law, Uniform) or (isinstance(law, OnRegions) and not law.is_cut):
        return _on_box(law, number, ends, lambda _: 0.0)
    if isinstance(law, Normal):
        box = law.lower[0], law.upper[0]
        return Component(ends, *box, law.mean, 0 * law.mean, law.std, is_normal=True, is_independent=not ends)
    if isinstance(law, Mixture):
        return _of_mixture(law, number, ends)
    raise RefusedError("it gives tail bounds for a distribution that has none")


def _on_box(law: Law, number: int, log_weight: float, shortest: Callable[[float], float]) -> Component:
    lower, upper = law.lower[number], law.upper[number]
    drift = gamma(8) * np.maximum(-lower, upper)
    radius = above(upper / 2 - lower / 2 + drift)
    centre, is_alone = lower / 2 + upper / 2, law.rows is not None or not law.closeness.delta
    return Component(
        log_weight, lower, upper, centre, drift, radius, shortest=shortest, is_independent=is_alone
    )


def _room(law: Around, number: int) -> tuple[Array, Array]:
    """Returns the distances from a row to its lower and upper bounds, in units of delta, on the inputs that move."""
    row = law.rows[number]
    below, over = (
        (gap / law.reach)[law.moving].clip(max=40) for gap in (row - law.bounds[0], law.bounds[1] - row)
    )
    return below, over


def _shortest_in_cube(law: Around, number: int) -> Callable[[float], float]:
    """Each end of an input's range that is a whole delta away holds a share (1 - s) / width of it beyond s delta."""
    below, over = (room.clip(max=1) for room in _room(law, number))
    rate = ((1.0 * (below == 1) + (over == 1)) / (below + over)).sum() * (1 - MARGIN)
    return lambda level: max(1 - MARGIN - level / rate, 0.0) * law.closeness.delta if rate else 0.0


def _in_ball(law: Around, number: int) -> Component:
    """A 1-Lipschitz function of a uniform point of the unit n-ball is sub-Gaussian, with variance 1 / (n + 1).

    An input on a bound is the magnitude of such a point's entry. Any other input near a bound stays inside for at least
    half of the signs, unless its magnitude reaches the far bound. The weight makes up for the points that are cut off.
    """
    (below, over), row, size = _room(law, number), law.rows[number], int(law.moving.sum())
    near, far = np.minimum(below, over), np.maximum(below, over)
    is_near = near * sqrt(size + 2) < _FAR
    limits = np.where(is_near, far, near)
    leaving = (2 * np.exp(-(size + 2) * limits**2 / 2))[limits < 1 + MARGIN].sum() * (1 + MARGIN)
    leaving *= bool((near < 1 + MARGIN).any())
    is_inside = (law.bounds[0] < row) & (row < law.bounds[1])  # `near` may have underflowed to 0
    halvings = (is_near & is_inside[law.moving] & (near < 1 + MARGIN)).sum()
    log_weight = halvings * log(2) - np.log(max(1 - leaving, 0.0)) - log(len(law.rows))
    mean = exp(lgamma(size / 2 + 1) - lgamma(size / 2 + 1.5)) / sqrt(pi)
    shift = mean * law.reach * (1.0 * (row == law.bounds[0]) - (row == law.bounds[1]))
    drift, scales = MARGIN * size * np.abs(shift) + gamma(0) * np.abs(row), above(law.reach / sqrt(size + 1))

    def shortest(level: float) -> float:
        return exp(-level / size) * law.closeness.delta * (1 - MARGIN)

    ends = law.lower[number], law.upper[number]
    return Component(log_weight, *ends, row + shift, drift, scales, is_normal=True, shortest=shortest)


def _clipped_normal(law: Noisy, number: int) -> Component:
    """Clipping stretches no distance, so the normal tail bound holds about the mean of the clipped input."""
    (below, over), row = _room(law, number), law.rows[number]
    shift, norm = np.zeros(len(row)), law.closeness.norm
    for sign, room in ((1, below), (-1, over)):
        shift[law.moving] += sign * (np.exp(-room * room / 2) / sqrt(2 * pi) - room * ndtr(-room))

    def shortest(level: float) -> float:
        lengths, rooms = np.arange(769) / 128, np.sort(np.append(below, over)) * (1 - MARGIN)
        reaching = (len(rooms) - np.searchsorted(rooms, lengths)) * ndtr(-lengths) * (1 - MARGIN)
        if norm == "inf" or len(below) == 1:  # none of the inputs goes so far with chance <= exp(-reaching)
            return float(lengths[reaching >= level].max(initial=0) * law.closeness.delta * (1 - MARGIN))
        # Maurer's inequality for the sum of |step|^p, whose terms have second moments of at most 1 or 3.
        total = reaching[1:] @ np.diff(lengths ** int(norm)) - sqrt(
            2 * level * len(below) * (2 * int(norm) - 1)
        )
        return float(max(total, 0.0) ** (1 / int(norm)) * law.closeness.delta * (1 - MARGIN))

    ends, drift = (law.lower[number], law.upper[number]), MARGIN * law.reach + gamma(0) * np.abs(row)
    centre, log_weight = row + shift * law.reach, -log(len(law.rows))
    return Component(
        log_weight,
        *ends,
        centre,
        drift,
        above(law.reach),
        is_normal=True,
        shortest=shortest,
        is_independent=True,
    )


def _of_mixture(law: Mixture, number: int, ends: float) -> Component:
    """For pairs from several normal parts, x or x' is likely within the bulk of the square of its own part's density.

    That follows from the Cauchy-Schwarz inequality, with a weight of exp(E[d' S^-1 d] / 4) for d uniform within delta,
    which by Jensen's inequality bounds how much less often inputs of covariance S are d apart than 0 apart.
    """
    mean, cov = law.moments[number]
    log_weight, step = ends + float(np.log(law.weights[number])) + MARGIN, None
    if law.closeness.delta and len(law.weights) > 1:
        size, norm = int(law.moving.sum()), law.closeness.norm
        squares = law.reach**2 / {"inf": 3, "2": size + 2, "1": (size + 1) * (size + 2) / 2}[norm]
        traces = [_trace_of_inverse(each, squares) for _, each in law.moments]
        log_weight, cov, step = float(np.max(traces)) / 4 * (1 + MARGIN), cov / 2, (law.reach, norm)
    scales = above(np.sqrt(np.diag(cov)))
    is_diagonal = np.count_nonzero(cov) == np.count_nonzero(np.diag(cov))
    box, is_independent = (law.lower[0], law.upper[0]), is_diagonal and not law.closeness.delta
    return Component(log_weight, *box, mean, 0 * mean, scales, True, cov, step, is_independent=is_independent)


def _trace_of_inverse(cov: Array, weights: Array) -> float:
    """Bounds the weighted sum of the diagonal of a matrix's inverse, from a computed inverse and its residual."""
    varies = np.diag(cov) > 0
    scales = np.ldexp(1.0, -np.frexp(np.sqrt(np.diag(cov)[varies]))[1])
    matrix = cov[varies][:, varies] * np.outer(scales, scales)
    inverse = np.linalg.inv(matrix)
    size = np.linalg.norm(inverse)
    residual = np.linalg.norm(inverse @ matrix - np.eye(len(matrix)))
    residual += gamma(len(matrix)) * size * np.linalg.norm(matrix)
    error = 2 * size * residual if residual < 0.4 else np.inf
    return float((weights[varies] * scales**2) @ (np.diag(inverse) + error))
