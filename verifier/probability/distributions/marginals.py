"""The distribution of one input, truncated to its bounds and divided into bins for rejection sampling."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from domains.interval import Interval
from domains.rounding import UNIT, Array
from frontends.errors import InputError
from verifier.probability.distributions.peaks import Steps, ceiling, with_peaks
from verifier.probability.distributions.quiet import quietly
from verifier.probability.distributions.scipy_laws import ScipyLaw

_MOST_ATOMS = 2**18
_FEW_ATOMS = 256  # so few are all listed, however improbable
_EVEN_BINS = 192
_TAIL_BINS = 80

KNOWN_FAMILIES = {
    *("bernoulli", "binom", "categorical", "geom", "poisson", "randint"),
    *("beta", "expon", "gamma", "laplace", "logistic", "lognorm", "norm", "triang", "uniform", "weibull_min"),
}
"""The families whose probabilities a proof may rest on. Tests compare each with arithmetic of 50 digits."""

# Their cumulative probabilities are taken to err by at most this share of the truth, plus the floor.
_ERROR, _FLOOR = 1e-9, 1e-15
_MILD = 1e4  # the largest shape parameter, or reciprocal of one, for which that is tested
_LEAST_KEPT = 1e-3  # if bounds keep less of a law, the error of that share could swamp a probability


@dataclass(frozen=True, eq=False)
class Spans:
    """Intervals of an input, each given by the cdf at its lower end (`start`) and by its probability (`mass`).

    Where `upper` is set, `start` is cdf - 1 instead, which keeps its precision in the upper tail.
    """

    start: Array
    mass: Array
    upper: Array

    def __getitem__(self, index: Any) -> "Spans":
        return Spans(self.start[index], self.mass[index], self.upper[index])


class Marginal(ABC):
    low: float
    high: float
    bins: Interval
    """The intervals into which the input's range is divided, in increasing order. Their total probability is 1."""
    certain = True
    """Whether `mass` is rigorous."""

    @abstractmethod
    def mass(self, lower: Array, upper: Array) -> Interval:
        """Encloses the probability of each closed interval."""

    @abstractmethod
    def spans(self, lower: Array, upper: Array) -> Spans:
        """Returns the cumulative probability at which each closed interval starts, and the interval's probability."""

    @abstractmethod
    def point(self, spans: Spans, share: Array) -> Array:
        """Returns the point of each interval in `spans` that has the fraction `share` of its probability below it."""

    @abstractmethod
    def sketch(self) -> tuple[Array, Array]:
        """Returns a few points and weights that approximate the distribution."""

    @abstractmethod
    def holds(self, x: Array) -> Array:
        """Whether each value x is in the support: it has positive probability, or positive density on both sides."""

    @abstractmethod
    def std(self) -> float: ...


def marginal(law: ScipyLaw | float, low: float, high: float) -> Marginal:
    """Truncates one input's distribution to [low, high]. A number, or bounds of width 0, gives a constant."""
    if isinstance(law, float):
        if not low <= law <= high:
            raise _no_mass(f"the constant {law:g}", low, high)
        return Atoms(np.array([law]), np.ones(1), law, law)
    with quietly():
        if not law.discrete and low == high and law.low <= low <= law.high:
            return marginal(low, low, high)
        found = _atoms(law, low, high) if law.discrete else Density(law, low, high)
    found.certain &= _is_tested(law)
    return found


def _is_tested(law: ScipyLaw) -> bool:
    shapes = [
        abs(value) for name, value in law.parameters.items() if name not in ("loc", "scale", "low", "high")
    ]
    shapes += [1 - shapes[0]] if law.name == "triang" else []
    return law.name in KNOWN_FAMILIES and all(not each or 1 / _MILD <= each <= _MILD for each in shapes)


def _floor(law: ScipyLaw) -> float:
    """Past the peak c of a triangle, SciPy divides a difference that cancels by 1 - c."""
    return _FLOOR / ((1 - law.parameters["c"]) or 1) if law.name == "triang" else _FLOOR


def support_of(marginals: Sequence[Marginal]) -> Interval:
    return Interval(np.array([m.low for m in marginals]), np.array([m.high for m in marginals]))


def _no_mass(law: object, low: float, high: float) -> InputError:
    return InputError(f"{law} has no mass within the bounds [{low:g}, {high:g}]; widen them")


def _weighted_std(points: Array, weights: Array) -> float:
    return float(np.sqrt(np.average((points - np.average(points, weights=weights)) ** 2, weights=weights)))


class Atoms(Marginal):
    """A discrete distribution of one input, with a bin for each value."""

    def __init__(self, values: Array, chances: Array, low: float, high: float) -> None:
        self.low, self.high, self.bins = low, high, Interval.point(values)
        self.values, self._chances = values, chances / chances.sum()
        self.is_complete = bool(values[0] <= low and high <= values[-1])
        """Whether `values` has them all. If not, it lacks tails that are too improbable to draw."""
        self._levels = np.concatenate([[0.0], self._chances.cumsum()])
        self.gap = float(np.diff(values).min(initial=np.inf if low == high or len(values) > 1 else 1.0))

    def spans(self, lower: Array, upper: Array) -> Spans:
        start = self._levels[np.searchsorted(self.values, lower, "left")]
        end = self._levels[np.searchsorted(self.values, upper, "right")]
        return Spans(start, end - start, np.zeros(start.shape, bool))

    def mass(self, lower: Array, upper: Array) -> Interval:
        first, last = np.searchsorted(self.values, lower), np.searchsorted(self.values, upper, "right")
        is_between = (first == last) & (self.is_complete | ((first > 0) & (first < len(self.values))))
        error = np.where(is_between, 0.0, 4 * _ERROR + len(self.values) * _FLOOR)
        mass = self.spans(lower, upper).mass
        return Interval((mass - error).clip(min=0), (mass + error).clip(max=1))

    def point(self, spans: Spans, share: Array) -> Array:
        places = np.searchsorted(self._levels[1:-1], spans.start + share * spans.mass, "right")
        return np.asarray(self.values[places])

    def sketch(self) -> tuple[Array, Array]:
        heavy = np.flatnonzero(self._chances > 1e-9)
        heavy = heavy[:: 1 + len(heavy) // 1000]
        return self.values[heavy], self._chances[heavy] / self._chances[heavy].sum()

    def holds(self, x: Array) -> Array:
        return np.isin(x, self.values[self._chances > 0])

    def std(self) -> float:
        return _weighted_std(self.values, self._chances)


def _atoms(law: ScipyLaw, low: float, high: float) -> Atoms:
    if law.listed is not None:
        places, ends = np.asarray(law.listed, np.float64), None
    else:
        # The margin keeps the offset's rounding from losing an atom that sits on a bound.
        first = max(law.low, np.ceil(low - law.offset - 1e-9))
        last = min(law.high, np.floor(high - law.offset + 1e-9))
        places, ends = _lattice(law, first, last), (first + law.offset, last + law.offset)
    values, chances = places + law.offset, np.asarray(law.density(places), np.float64)
    # In the known families a chance is 0 only if the law is a constant. Any other 0 has underflowed.
    has_all = ends is not None and len(places) <= _FEW_ATOMS and law.name in KNOWN_FAMILIES and law.std() > 0
    kept = ((chances > 0) | (has_all and chances.any())) & (
        ends is not None or (low <= values) & (values <= high)
    )
    if not kept.any():
        raise _no_mass(law, low, high)
    found = Atoms(values[kept], chances[kept], *(ends or (values[kept][0], values[kept][-1])))
    found.certain = bool(chances[kept].sum() > _LEAST_KEPT)
    return found


def _lattice(law: ScipyLaw, first: float, last: float) -> Array:
    """Returns the integers from `first` to `last`, leaving out tails that are too improbable for float64 to draw."""
    if first > last:
        return np.empty(0)
    if last - first < _FEW_ATOMS:
        return np.arange(first, last + 1)
    centre, radius = float(np.clip(np.round(law.ppf(0.5)), first, last)), 64
    while radius <= _MOST_ATOMS and np.isfinite(centre):
        places: Array = np.arange(max(first, centre - radius), min(last, centre + radius) + 1)
        chances = law.density(places)
        light = 1e-30 * chances.max()
        below = places[0] == first or (chances[0] <= light and law.cdf(places[0]) < 1e-12)
        if below and (places[-1] == last or (chances[-1] <= light and law.sf(places[-1]) < 1e-12)):
            return places
        radius *= 4
    raise InputError(f"{law} spreads over too many values; give it bounds, or use a continuous law")


class Density(Marginal):
    """A continuous distribution of one input, divided into bins for rejection sampling.

    Most bins are equally probable, but they shrink geometrically towards the ends and the median, where the density may
    be infinite. A peak that is narrower than its bin gets bins of its own.
    """

    def __init__(self, law: ScipyLaw, low: float, high: float) -> None:
        self.law, self.low, self.high = law, max(low, law.low), min(high, law.high)
        self._median, self._total = float(law.ppf(0.5)), 1.0
        self._total = float(self.spans(np.array([self.low]), np.array([self.high])).mass[0])
        if not (self.low < self.high and self._total > 1e-280):
            raise _no_mass(law, low, high)
        self.certain = self._total > _LEAST_KEPT and self._has_sharp_ends()
        corners = np.unique([self.low, np.clip(self._median, self.low, self.high), self.high])
        halves = self.spans(corners[:-1], corners[1:])
        fine = 0.5 ** np.arange(1, _TAIL_BINS) / _EVEN_BINS
        shares = np.concatenate([fine, np.arange(1, _EVEN_BINS) / _EVEN_BINS])
        start, mass, upper = (part[:, None] for part in (halves.start, halves.mass, halves.upper))
        levels = np.hstack([start + mass * shares, start + mass - mass * fine])
        inner = self._quantile(levels, np.broadcast_to(upper, levels.shape))
        edges = np.unique(np.concatenate([corners, inner[np.isfinite(inner)]]))
        self.bins = Interval(edges[:-1], edges[1:])
        self._spans = self.spans(edges[:-1], edges[1:])
        if not abs(self._spans.mass.sum() - 1) < 1e-6:
            raise InputError(f"scipy.stats gives inconsistent probabilities for {law}; wrap it in a Sampler")
        edges, self.ceilings = with_peaks(
            Steps(edges, self._ceilings()),
            np.array(law.knots),
            self.density,
            lambda lower, upper: self.spans(lower, upper).mass,
            str(law),
        )
        self.bins, self._spans = Interval(edges[:-1], edges[1:]), self.spans(edges[:-1], edges[1:])

    def spans(self, lower: Array, upper: Array) -> Spans:
        return self._uncut(lower.clip(self.low, self.high), upper.clip(self.low, self.high))

    def mass(self, lower: Array, upper: Array) -> Interval:
        lower, upper = lower.clip(self.low, self.high), upper.clip(self.low, self.high)
        below, above = self._blur(lower), self._blur(upper)
        inner, outer = self.spans(lower + below, upper - above), self._uncut(lower - below, upper + above)
        error = 8 * (_ERROR * (np.abs(outer.start) + outer.mass) + _floor(self.law)) / self._total
        return Interval((inner.mass - error).clip(min=0), (outer.mass + error).clip(max=1))

    def point(self, spans: Spans, share: Array) -> Array:
        return self._quantile(spans.start + share * spans.mass, np.broadcast_to(spans.upper, share.shape))

    def density(self, x: Array) -> Array:
        inside = (self.low <= x) & (x <= self.high) & np.isfinite(x)
        heights = np.zeros(x.shape)
        with np.errstate(all="ignore"):
            heights[inside] = self.law.density(x[inside]) / self._total
        return heights

    def sketch(self) -> tuple[Array, Array]:
        whole = self.spans(np.array([self.low]), np.array([self.high]))
        return self.point(whole, (np.arange(64) + 0.5) / 64), np.full(64, 1 / 64)

    def holds(self, x: Array) -> Array:
        sides = (np.nextafter(x, end) for end in (self.low, self.high))
        held: Array = np.logical_and.reduce([self.density(place) > 0 for place in (x, *sides)])
        return held

    def std(self) -> float:
        with quietly():
            whole = float(self.law.std())
            uncut = (self.low, self.high) == (self.law.low, self.law.high)
            if uncut or (np.isinf(self.high - self.low) and not np.isfinite(whole)):
                return whole
            nodes, weights = np.polynomial.legendre.leggauss(4)
            points = self.point(self._spans, np.tile((nodes[:, None] + 1) / 2, len(self.bins)))
        usable = np.isfinite(points) & (self._spans.mass > 1e-20)
        return _weighted_std(points[usable], (weights[:, None] * self._spans.mass)[usable])

    def _uncut(self, lower: Array, upper: Array) -> Spans:
        side = lower >= self._median
        start = self._level(lower, side)
        return Spans(start, (self._level(upper, side) - start).clip(min=0), side)

    def _blur(self, x: Array) -> Array:
        """Bounds how far SciPy's rounding moves x, as it shifts and scales it."""
        size = np.where(np.isinf(x), 0.0, np.abs(x))
        return np.asarray(8 * UNIT * (size + abs(self.law.parameters.get("loc", 0.0))))

    def _has_sharp_ends(self) -> bool:
        """Whether that rounding leaves the total right. At a pole, one float can hold much of the probability."""
        ends = np.array([[self.low], [self.high]])
        outward = self._blur(ends) * [[-1], [1]]
        is_cut = ends != [[self.law.low], [self.law.high]]
        totals = [self._uncut(*moved).mass for moved in (ends + outward, ends - outward * is_cut)]
        return bool((np.abs(np.subtract(totals, 1)) <= _ERROR).all())

    def _level(self, x: Array, upper: Array) -> Array:
        levels = np.empty(x.shape)
        with np.errstate(all="ignore"):
            levels[~upper], levels[upper] = self.law.cdf(x[~upper]), -self.law.sf(x[upper])
        return levels / self._total

    def _quantile(self, levels: Array, upper: Array) -> Array:
        x, chances = np.empty(levels.shape), np.abs(levels * self._total).clip(max=1)
        with np.errstate(all="ignore"):
            x[~upper], x[upper] = self.law.ppf(chances[~upper]), self.law.isf(chances[upper])
        return x.clip(self.low, self.high)

    def _ceilings(self) -> Array:
        """Estimates an upper bound on the density in each bin. Sampling raises an error if it finds a higher one."""
        inner = self.point(self._spans, np.full(len(self.bins), 0.5)).clip(self.bins.lower, self.bins.upper)
        heights = self.density(np.array([self.bins.lower, inner, self.bins.upper]))
        # In a bin a few floats wide the mean density is mostly rounding.
        width = np.maximum(self.bins.upper - self.bins.lower, 1e-9 * self.bins.least_magnitude)
        mean = (self._spans.mass - 1e-14 * np.abs(self._spans.start)) / width
        return ceiling(np.vstack([heights, np.maximum(heights.max(axis=0), mean)]))
