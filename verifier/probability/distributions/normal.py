"""Normal inputs, independent or correlated."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from domains.rounding import Array
from frontends.errors import InputError
from verifier.probability.distributions.law import Closeness, Distribution, PairLaw
from verifier.probability.distributions.parameters import (
    LARGEST,
    as_units,
    common,
    matched,
    numbers,
    per_input,
    recorded,
    widened,
)

_NAME = "the normal distribution"
_SINGULAR = 1e-10


@dataclass(frozen=True, eq=False, init=False)
class Normal(Distribution):
    """Normal inputs: independent with deviations `std`, or correlated with the covariance matrix `cov`.

    An input whose deviation is 0 is a constant.
    """

    mean: Array
    std: Array
    cov: Array | None

    def __init__(
        self, mean: ArrayLike, std: ArrayLike | None = None, *, cov: ArrayLike | None = None
    ) -> None:
        if (std is None) == (cov is None):
            raise InputError(f"{_NAME} needs exactly one of std and cov; give std for independent inputs")
        matrix = None if cov is None else _covariance(cov)
        deviations = per_input(std if matrix is None else np.sqrt(np.diag(matrix)), f"the std of {_NAME}")
        wrong = (deviations != 0) & (deviations < 1 / LARGEST)
        if wrong.any():
            raise InputError(
                f"{_NAME} has a std of {deviations[wrong][0]:g}; give 0 or a number over {1 / LARGEST:g}"
            )
        names = f"the mean and {'std' if matrix is None else 'cov'} of {_NAME}"
        centre, deviations = matched(per_input(mean, f"the mean of {_NAME}"), deviations, names)
        vars(self).update(mean=centre, std=deviations, cov=matrix)

    def _moments(self, size: int) -> tuple[Array, Array]:
        """The mean, and the covariance matrix or a vector of variances."""
        mean = widened(self.mean, size, _NAME)
        return mean, widened(self.std, size, _NAME) ** 2 if self.cov is None else self.cov

    def _pair_law(self, closeness: Closeness) -> PairLaw:
        from verifier.probability.distributions.normal_law import NormalLaw  # SciPy is slow to import

        return NormalLaw(closeness, *self._moments(closeness.size))

    def _point_law(self, size: int) -> PairLaw:
        from verifier.probability.distributions.normal_points import NormalPoints

        return NormalPoints(*self._moments(size))

    def _spread(self, kind: Literal["range", "std"], size: int) -> Array:
        std = widened(self.std, size, _NAME)
        return as_units(std if kind == "std" else np.where(std > 0, np.inf, 0.0), kind)

    def _record(self) -> dict[str, Any]:
        mean, std = common(self.mean), common(self.std)
        if self.cov is not None:
            description = f"normal with {self.mean.size} correlated inputs"
        elif mean is None or std is None:
            description = f"normal with {self.mean.size} independent inputs"
        else:
            description = f"normal with mean {mean:g} and standard deviation {std:g}"
        spread = {"std": recorded(self.std)} if self.cov is None else {"cov": recorded(self.cov)}
        return {"kind": "normal", "description": description, "mean": recorded(self.mean), **spread}


def _covariance(cov: ArrayLike) -> Array:
    name = f"the cov of {_NAME}"
    matrix = numbers(cov, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} has shape {matrix.shape}; give a square matrix with a row for each input")
    std = np.sqrt(np.abs(np.diag(matrix)))
    scale = np.outer(std, std)
    # The tolerance admits a matrix that was computed in float32.
    if (np.abs(matrix - matrix.T) > 1e-6 * scale).any():
        raise InputError(f"{name} is not symmetric; give the covariance matrix, not a factor of it")
    matrix = numbers((matrix + matrix.T) / 2, name)
    varying = np.ix_(std > 0, std > 0)
    least = np.linalg.eigvalsh(matrix[varying] / scale[varying]).min(initial=1.0)
    if least < -1e-6 or matrix[std == 0].any():
        raise InputError(f"{name} gives some combination of inputs a negative variance; check its entries")
    if least < _SINGULAR:
        raise InputError(
            f"{name} is singular, so some inputs determine others; add a small variance to its diagonal"
        )
    return matrix
