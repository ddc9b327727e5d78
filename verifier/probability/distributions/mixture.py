"""A mixture of normal distributions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from domains.rounding import Array
from frontends.errors import InputError
from verifier.probability.distributions.law import Closeness, Distribution, PairLaw
from verifier.probability.distributions.normal import Normal
from verifier.probability.distributions.parameters import as_units, numbers, recorded, widened


@dataclass(frozen=True, eq=False, init=False)
class Mixture(Distribution):
    """A mixture of normals: an input comes from one of the `components`, chosen in proportion to the `weights`."""

    weights: Array
    components: tuple[Normal, ...]

    def __init__(self, weights: ArrayLike, components: Iterable[Normal]) -> None:
        parts = tuple(components) if isinstance(components, Iterable) else ()
        if not parts or not all(isinstance(part, Normal) for part in parts):
            raise InputError("the components of a mixture must be Normal; give a list of one or more")
        shares = numbers(weights, "the list of weights")
        if shares.shape != (len(parts),):
            raise InputError(f"the mixture has {len(parts)} components; give a list of as many weights")
        if (shares < 0).any() or not shares.any():
            raise InputError("the mixture's weights are negative or all 0; give each component its share")
        widths = sorted({part.mean.size for part in parts if part.mean.ndim})
        if len(widths) > 1:
            raise InputError(f"the components describe {widths[0]} and {widths[-1]} inputs; make them agree")
        vars(self).update(weights=numbers(shares / shares.sum(), "the list of weights"), components=parts)
        _, means, stds = self._table(max(widths, default=1))
        atoms = np.flatnonzero((stds == 0).any(axis=0) & (stds.any(axis=0) | (means != means[0]).any(axis=0)))
        if atoms.size:
            raise InputError(
                f"input {atoms[0]} has std 0 in a component, but is not one constant in all; "
                "give it a positive std, or the same constant throughout"
            )

    def _present(self) -> list[Normal]:
        return [part for part, weight in zip(self.components, self.weights, strict=True) if weight > 0]

    def _table(self, size: int) -> tuple[Array, Array, Array]:
        """The weights, means and deviations of the components that have any weight."""
        means = np.array([widened(part.mean, size, "the mixture") for part in self._present()])
        stds = np.array([widened(part.std, size, "the mixture") for part in self._present()])
        return self.weights[self.weights > 0], means, stds

    def _pair_law(self, closeness: Closeness) -> PairLaw:
        from verifier.probability.distributions.mixture_law import MixtureLaw  # SciPy is slow to import

        weights, means, stds = self._table(closeness.size)
        if len(weights) == 1:
            return self._present()[0]._pair_law(closeness)
        covs = [part._moments(closeness.size)[1] for part in self._present()]
        return MixtureLaw(closeness, weights, means, stds, covs)

    def _point_law(self, size: int) -> PairLaw:
        from verifier.probability.distributions.normal_points import MixturePoints, NormalPoints

        weights = self._table(size)[0]
        return MixturePoints(weights, [NormalPoints(*part._moments(size)) for part in self._present()])

    def _spread(self, kind: Literal["range", "std"], size: int) -> Array:
        weights, means, stds = self._table(size)
        variance = weights @ (stds**2 + (means - weights @ means) ** 2)
        return as_units(np.where(stds[0] > 0, np.sqrt(variance) if kind == "std" else np.inf, 0.0), kind)

    def _record(self) -> dict[str, Any]:
        count = len(self.components)
        return {
            "kind": "mixture",
            "description": f"a mixture of {count} normal component{'s' * (count != 1)}",
            "weights": recorded(self.weights),
            "components": [part._record() for part in self.components],
        }
