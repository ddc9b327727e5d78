"""The distributions that the suite of laws runs on, each with a plain sampler written from its definition."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats

from verifier.probability.distributions import (
    Data,
    Distribution,
    Independent,
    Mixture,
    Normal,
    Sampler,
    Uniform,
)
from verifier.probability.distributions.law import Closeness

LEVEL = 1e-6
NORMS = ("inf", "2", "1")


def closeness(size, delta, norm="inf", units=1.0, fixed=()):
    return Closeness(delta, norm, np.ones(size) * units, np.isin(np.arange(size), fixed))


def distance(x, x_prime, close):
    return np.linalg.norm((x_prime - x) / close.units, float(close.norm), axis=-1)


@dataclass(frozen=True)
class Subject:
    distribution: Distribution
    points: Callable | None
    """Draws single inputs, for rejection of independent pairs."""
    delta: float
    fixed: int = 1
    """The input that is fixed, in the setting that fixes one."""
    slab: float = 0.0
    """How far apart a fixed input may be under brute force: a thin slab stands for the slice."""


COV = np.array([[1.0, 0.7, -0.3], [0.7, 0.8, 0.1], [-0.3, 0.1, 1.5]])
OTHER_COV = np.array([[0.3, -0.2, 0.0], [-0.2, 0.6, 0.3], [0.0, 0.3, 0.4]])
ROWS = np.array([[0.0, 0.5, 1.0], [0.1, 0.95, 0.4], [0.5, 0.5, 0.5], [1.0, 0.0, 0.02]])


def normal_points(normal):
    cov = np.diag(normal.std**2) if normal.cov is None else normal.cov
    return lambda count, rng: rng.multivariate_normal(normal.mean, cov, count)


def mixture(weights, components, delta):
    def points(count, rng):
        sizes = rng.multinomial(count, weights)
        rows = np.vstack([normal_points(c)(n, rng) for c, n in zip(components, sizes, strict=True)])
        return rows[rng.permutation(count)]

    return Subject(Mixture(weights, components), points, delta, slab=0.06)


def normal(law, delta):
    return Subject(law, normal_points(law), delta, slab=0.08)


def skewed_points(count, rng):
    rows = np.column_stack([rng.beta(0.6, 0.8, count), rng.gamma(2, 0.3, count), rng.standard_t(3, count)])
    return rows[rows[:, 2] > -0.5]


def flag_points(count, rng):
    return np.column_stack([rng.poisson(2, count) + 0.5, rng.random(count) < 0.3, rng.exponential(1, count)])


def grouped_points(count, rng):
    """Comes back sorted by its flag, as a careless sampler's rows would."""
    flag = np.sort(rng.random(count) < 0.4)
    return np.column_stack([rng.normal(flag, 0.5), flag, rng.random(count)])


def shuffled_points(count, rng):
    rows = grouped_points(count, rng)[rng.permutation(count)]
    return rows[(rows[:, 0] > -0.5) & (rows[:, 0] < 2)]


SUBJECTS = {
    "uniform": Subject(
        Uniform([0, -1, 2], [1, 0.5, 2.3]),
        lambda n, rng: rng.uniform([0, -1, 2], [1, 0.5, 2.3], (n, 3)),
        0.5,
        slab=0.02,
    ),
    "normal": normal(Normal([0, 1, -2], [1, 0.5, 0.2]), 1.0),
    "correlated": normal(Normal([0, 1, -2], cov=COV), 1.8),
    "mixture": mixture([0.3, 0.7], [Normal([0, 0, 0], [1, 0.5, 0.4]), Normal([1, 0.6, 0], [0.4, 1, 1])], 1.5),
    "correlated mixture": mixture(
        [0.5, 0.3, 0.2],
        [
            Normal([0, 0, 0], cov=COV),
            Normal([1, -1, 0.5], cov=OTHER_COV),
            Normal([-1, 0, 0], [0.5, 0.6, 0.5]),
        ],
        1.6,
    ),
    "skewed": Subject(
        Independent(
            [stats.beta(0.6, 0.8), stats.gamma(2, scale=0.3), stats.t(3)], bounds=([-np.inf, 0, -0.5], np.inf)
        ),
        skewed_points,
        0.6,
        slab=0.02,
    ),
    "discrete": Subject(
        Independent([stats.poisson(2, loc=0.5), stats.bernoulli(0.3), stats.expon()]), flag_points, 2.0
    ),
    "sampler": Subject(Sampler(grouped_points, bounds=(-0.5, 2)), shuffled_points, 1.2),
    "data": Subject(Data(ROWS, bounds=(0, 1)), None, 0.3),
    "unbounded data": Subject(Data(ROWS), None, 0.3),
}


@cache
def setting(name, norm, variant):
    """The subject's pair law, with units, or with units and a fixed input."""
    subject = SUBJECTS[name]
    fixed = [subject.fixed] if variant == "fixed" else []
    return subject.distribution._pair_law(closeness(3, subject.delta, norm, np.array([1, 0.7, 1.3]), fixed))


def brute_force(subject, close, count, rng):
    """Close pairs straight from the definition."""
    found, total = [], 0
    while total < count:
        x, x_prime = _independent(subject, rng) if subject.points else _around(subject, close, rng)
        kept = (np.abs(x - x_prime)[:, close.fixed] <= subject.slab).all(axis=1)
        x, x_prime = x[kept], x_prime[kept]
        x[:, close.fixed] = x_prime[:, close.fixed] = (x + x_prime)[:, close.fixed] / 2
        found.append(np.hstack([x, x_prime])[distance(x, x_prime, close) <= close.delta])
        total += len(found[-1])
    return np.hsplit(np.vstack(found), 2)


def _independent(subject, rng):
    rows = subject.points(100_000, rng)
    half = len(rows) // 2
    return rows[:half], rows[half : 2 * half]


def _around(subject, close, rng):
    """Equally many pairs for each row, however much of its ball the bounds cut off."""
    data, found = subject.distribution, []
    for row in data.rows:
        near = row + rng.uniform(-1, 1, (60_000, 3)) * close.delta * close.units * ~close.fixed
        near = near[(distance(row, near, close) <= close.delta) & data._limits.contains(near).all(axis=1)]
        found.append(near[:1000])
    return np.repeat(data.rows, 1000, axis=0), np.vstack(found)


def accepted(pairs):
    return pairs.x[pairs.accepted], pairs.x_prime[pairs.accepted]


def agreement(first, second, close):
    """A p-value for two samples of pairs having one law: the worst Kolmogorov-Smirnov test of many."""

    def features(x, x_prime):
        step, middle = x_prime - x, (x + x_prime) / 2
        mixes = np.random.default_rng(0).normal(size=(2 * x.shape[1], 4))
        products = [step * middle, step * np.roll(step, 1, axis=1), np.abs(step) * np.roll(middle, 1, axis=1)]
        columns = [x, x_prime, np.abs(step), *products, np.hstack([middle, step]) @ mixes]
        return np.column_stack([*columns, distance(x, x_prime, close)]).round(12).T

    ours, theirs = features(*first), features(*second)
    gap = max(_largest_gap(np.sort(a), np.sort(b)) for a, b in zip(ours, theirs, strict=True))
    return len(ours) * stats.kstwobign.sf(gap / np.sqrt(1 / ours.shape[1] + 1 / theirs.shape[1]))


def _largest_gap(a, b):
    return max(
        np.abs(np.searchsorted(a, at, "right") / len(a) - np.searchsorted(b, at, "right") / len(b)).max()
        for at in (a, b)
    )
