"""Fits a normal distribution, or a mixture of them, to rows of data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from domains.rounding import Array
from frontends.errors import InputError
from frontends.stopping import checkpoint
from verifier.probability.distributions.data import checked_rows
from verifier.probability.distributions.mixture import Mixture
from verifier.probability.distributions.normal import Normal
from verifier.probability.distributions.parameters import blocks

_NORMAL_RIDGE = 1e-6
_MIXTURE_RIDGE = 1e-4
"""The fractions of each column's variance that are added to keep a fitted covariance from being singular."""

_MOST_COMPONENTS = 8
_WIDEST_CORRELATED = 64
_MOST_NUMBERS = 2**20
_MOST_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class _Fit:
    """A fitted mixture of normals for standardised columns. Each covariance is a matrix, or a vector of variances."""

    weights: Array
    means: Array
    covs: list[Array]
    bic: float


def fit(rows: ArrayLike, kind: Literal["normal", "mixture"], seed: int = 0) -> Normal | Mixture:
    """Fits a normal by maximum likelihood, or the mixture of normals with the best BIC. Constant columns stay fixed."""
    if kind not in ("normal", "mixture"):
        raise InputError(f"cannot fit {kind!r}; choose normal or mixture")
    table, hull = checked_rows(rows)
    varying = hull.lower < hull.upper
    if not varying.any():
        raise InputError("the rows are all the same, so no density fits them; give rows that differ")
    centre = table.mean(axis=0, dtype=np.float64)[varying]
    centred = (table[block][:, varying] - centre for block in blocks(*table.shape))
    cov = sum(part.T @ part for part in centred) / np.float64(len(table))
    scale = np.sqrt(np.diag(cov))
    if not scale.all():
        raise InputError("a column varies too little for float64 to hold its variance; scale the data up")

    def restored(mean: Array, spread: Array) -> Normal:
        whole, std = hull.lower.copy(), np.zeros(len(varying))
        whole[varying] = centre + scale * mean
        if spread.ndim == 1 or len(spread) == 1:
            std[varying] = scale * np.sqrt(spread.ravel())
            return Normal(whole, std)
        matrix = np.diag(std)
        matrix[np.ix_(varying, varying)] = spread * np.outer(scale, scale)
        return Normal(whole, cov=matrix)

    if kind == "normal":
        correlation = cov / np.outer(scale, scale)
        if np.linalg.eigvalsh(correlation)[0] < _NORMAL_RIDGE:
            correlation += _NORMAL_RIDGE * np.eye(len(scale))
        return restored(np.zeros(len(scale)), correlation)
    rng = np.random.default_rng(seed)
    count = min(len(table), _MOST_ROWS, max(_MOST_NUMBERS // len(scale), 1000))
    sample = (table[rng.choice(len(table), count, replace=False)][:, varying] - centre) / scale
    best = min(_candidates(sample, rng), key=lambda candidate: candidate.bic)
    return Mixture(best.weights, map(restored, best.means, best.covs))


def _candidates(rows: Array, rng: np.random.Generator) -> Iterator[_Fit]:
    """Yields mixtures with more and more components, until two sizes in a row do not improve the BIC."""
    for correlated in (False, True) if 1 < rows.shape[1] <= _WIDEST_CORRELATED else (False,):
        best, best_count = math.inf, 0
        for count in range(1, _MOST_COMPONENTS + 1):
            for _ in range(1 if count == 1 else 2):
                found = _expectation_maximisation(rows, _first_shares(rows, count, rng), correlated)
                if found is not None:
                    yield found
                    if found.bic < best:
                        best, best_count = found.bic, count
            if count >= best_count + 2:
                break


def _first_shares(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Initialises EM by k-means++: assigns each row to the nearest of `count` seeds drawn far from each other."""
    distances = [np.square(rows - rng.choice(rows)).sum(axis=1)]
    for _ in range(count - 1):
        nearest = np.min(distances, axis=0) + 1e-12
        distances.append(np.square(rows - rng.choice(rows, p=nearest / nearest.sum())).sum(axis=1))
    return np.eye(count)[:, np.argmin(distances, axis=0)]


def _expectation_maximisation(rows: Array, shares: Array, correlated: bool) -> _Fit | None:
    """Fits a mixture by EM from the responsibilities `shares`. Returns None if a component gets too few rows."""
    (count, width), likelihood = rows.shape, -math.inf
    for _ in range(100):
        checkpoint()
        sizes = shares.sum(axis=1)
        if sizes.min() < (width + 2 if correlated else 5 if len(sizes) > 1 else 1):
            return None
        means = shares @ rows / sizes[:, None]
        parts = zip(means, shares / sizes[:, None], strict=True)
        covs, logs = zip(*(_component(rows - mean, share, correlated) for mean, share in parts), strict=True)
        joint = np.array(logs) + np.log(sizes / count)[:, None]
        total = np.logaddexp.reduce(joint, axis=0)
        shares, before, likelihood = np.exp(joint - total), likelihood, float(total.sum())
        if likelihood - before < 1e-4 * count * math.sqrt(width):
            break
    parameters = len(sizes) * (1 + width + (width * (width + 1) // 2 if correlated else width)) - 1
    return _Fit(sizes / count, means, list(covs), parameters * math.log(count) - 2 * likelihood)


def _component(centred: Array, weights: Array, correlated: bool) -> tuple[Array, Array]:
    """Returns one mixture component's weighted covariance, and each row's log density in it, up to a constant."""
    if not correlated:
        squares = centred**2
        variance = weights @ squares + _MIXTURE_RIDGE
        return variance, (squares @ (1 / variance) + np.log(variance).sum()) / -2
    cov = (centred.T * weights) @ centred + _MIXTURE_RIDGE * np.eye(centred.shape[1])
    factor = np.linalg.cholesky(cov)
    return cov, np.square(centred @ np.linalg.inv(factor).T).sum(axis=1) / -2 - np.log(np.diag(factor)).sum()
