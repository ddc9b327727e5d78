"""Turns what a caller gives as the inputs into a Distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from frontends.errors import InputError
from verifier.probability.distributions.independent import Independent
from verifier.probability.distributions.law import Distribution
from verifier.probability.distributions.normal import Normal
from verifier.probability.distributions.sampler import Sampler
from verifier.probability.distributions.scipy_laws import is_scipy


def as_distribution(given: Any) -> Distribution:
    """Convert a scipy.stats distribution, a sequence of those, or a function draw(count, rng) to a Distribution."""
    if isinstance(given, Distribution):
        return given
    if is_scipy(given):
        return _from_scipy(given)
    if isinstance(given, np.ndarray) and given.dtype == object:
        given = given.ravel().tolist()
    if isinstance(given, Sequence) and any(is_scipy(each) or isinstance(each, Mapping) for each in given):
        return Independent(given)._simplest()
    if callable(given) and not isinstance(given, type):
        return Sampler(given)
    is_class = isinstance(given, type)
    what = f"the class {given.__name__}" if is_class else f"a value of type {type(given).__name__}"
    raise InputError(
        f"{what} does not describe the inputs; give Uniform(low, high), Normal(mean, std), Data(rows or path), "
        "scipy.stats laws, a function draw(count, rng), or the path of a .toml or .vnnlib file"
    )


def _from_scipy(law: Any) -> Distribution:
    kinds = {kind.__name__ for kind in type(law).__mro__}
    if "multivariate_normal_frozen" in kinds:
        return Normal(law.mean, cov=law.cov)
    if "multi_rv_generic" in kinds:
        name = type(law).__name__.removesuffix("_gen")
        raise InputError(f"{name} is not frozen; call it with its parameters")
    if "multi_rv_frozen" in kinds:

        def draw(count: int, rng: np.random.Generator) -> Any:
            return law.rvs(size=count, random_state=rng)

        draw.__name__ = type(law).__name__.removesuffix("_frozen")
        return Sampler(draw)
    if "gaussian_kde" in kinds:

        def gaussian_kde(count: int, rng: np.random.Generator) -> Any:
            return law.resample(count, seed=rng).T

        return Sampler(gaussian_kde)
    return Independent(law)._simplest()
