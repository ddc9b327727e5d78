"""One interface to both kinds of scipy.stats object: classic frozen distributions, and the newer random variables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from domains.rounding import Array
from frontends.data.model_columns import code_of
from frontends.data.numbers import read_number
from frontends.errors import InputError
from verifier.probability.distributions.parameters import numbers, recorded
from verifier.probability.distributions.quantiles import inverses
from verifier.probability.distributions.quiet import guarded, quietly

Curve = Callable[[Any], Array]


@dataclass(frozen=True, eq=False)
class ScipyLaw:
    """One input's scipy.stats distribution. A discrete one has values `offset` + n, with n an integer or in `listed`.

    In that case `cdf`, `low` and the rest describe n, since a rounded `offset` + n could miss the discrete values.
    """

    name: str
    parameters: dict[str, float]
    low: float
    high: float
    density: Curve
    cdf: Curve
    sf: Curve
    ppf: Curve
    isf: Curve
    std: Callable[[], float]
    discrete: bool
    offset: float = 0.0
    listed: Array | None = None
    slow: bool = False
    """Whether quantiles are found by bisection, for lack of a formula."""
    knots: tuple[float, ...] = ()
    """The edges of a histogram, where its density jumps."""
    texts: tuple[str, ...] = ()
    """If the values are codes, the category that each code stands for."""

    def record(self) -> dict[str, Any]:
        if self.name == "categorical" and self.listed is not None:
            return {
                "law": self.name,
                "values": self.listed.tolist(),
                "shares": self.density(self.listed).tolist(),
            }
        parameters = {key: recorded(np.array(value)) for key, value in self.parameters.items()}
        return {"law": self.name, **parameters}

    def __str__(self) -> str:
        given = ", ".join(f"{key}={value:g}" for key, value in self.parameters.items())
        return f"{self.name}({given})" if given else self.name


def categorical(shares: Mapping[Any, Any], categories: Sequence[str] | None) -> ScipyLaw:
    """Returns the law that takes each key with its share. A key is one of a model's `categories`, or else a number."""
    from scipy import stats

    chances = numbers(list(shares.values()), "the shares")
    if not (chances.ndim == 1 and (chances >= 0).all() and abs(chances.sum() - 1) < 1e-6):
        raise InputError(
            f"the shares of {', '.join(map(str, shares))} add up to {chances.sum():.7g}; they must add up to 1, "
            "and none may be negative"
        )
    values = [code_of(str(key), categories) if categories else read_number(str(key), ".") for key in shares]
    for key, value in zip(shares, values, strict=True):
        if value is None or not np.isfinite(value) or values.count(value) > 1:
            wanted = (
                f"one of {', '.join(map(repr, categories))}" if categories else "a number, as the model takes"
            )
            raise InputError(f"the category {key!r} is unknown or repeated; each must be {wanted}")
    points = np.array(values, float)
    order = np.argsort(points)
    family = stats.rv_discrete(values=(points[order], chances[order] / chances.sum()))
    return replace(_from_family(family, {}), name="categorical", texts=tuple(categories or ()))


def is_scipy(candidate: Any) -> bool:
    """Whether an object's class comes from scipy.stats. It avoids importing SciPy, which is slow."""
    return any(kind.__module__.startswith("scipy.stats") for kind in type(candidate).__mro__)


def parameter_names(family: Any) -> tuple[list[str], list[str]]:
    """Returns the required and the optional parameter names of a scipy.stats family such as `stats.norm`."""
    required = (family.shapes or "").replace(",", " ").split()
    return required, ["loc"] if hasattr(family, "pmf") else ["loc", "scale"]


def scipy_laws(candidate: Any) -> ScipyLaw | list[ScipyLaw]:
    """Converts a scipy.stats object to a ScipyLaw, or to a list of them if its parameters are arrays."""
    if is_scipy(candidate):
        if hasattr(candidate, "icdf"):
            return _from_variable(candidate)
        family = getattr(candidate, "dist", candidate)
        if hasattr(family, "shapes"):
            required, optional = parameter_names(family)
            given = dict(zip(required + optional, getattr(candidate, "args", ()), strict=False))
            given |= getattr(candidate, "kwds", {})
            if not set(required) <= set(given):
                raise InputError(f"{family.name} is not frozen; call it with {', '.join(required)}")
            return _each(family, given)
    raise InputError(
        f"{type(candidate).__name__} is not a scipy.stats law of one input; give one such as gamma(2)"
    )


def _each(family: Any, given: dict[str, Any]) -> ScipyLaw | list[ScipyLaw]:
    arrays = [numbers(value, f"{key} of {family.name}", infinite=True) for key, value in given.items()]
    try:
        columns = np.broadcast_arrays(*arrays)
    except ValueError:
        raise InputError(
            f"the parameters of {family.name} differ in shape; give one value an input"
        ) from None
    if not columns or not columns[0].ndim:
        return _from_family(family, dict(zip(given, map(float, columns), strict=True)))
    rows = zip(*(column.ravel().tolist() for column in columns), strict=True)
    return [_from_family(family, dict(zip(given, row, strict=True))) for row in rows]


def _from_family(family: Any, parameters: dict[str, float]) -> ScipyLaw:
    from scipy import stats

    if type(family) is type(stats.vonmises):  # periodic along the whole line, though its draws are one turn
        family = stats.vonmises_line
    discrete = hasattr(family, "pmf")
    given: dict[str, float] = dict(parameters)
    offset = given.pop("loc", 0.0) if discrete else 0.0
    if discrete:
        given = {key: int(value) if value.is_integer() else value for key, value in given.items()}
    # A subclass may reuse a family's name, and must not pass for it.
    genuine = type(family) is type(getattr(stats, str(family.name), None))
    name = family.name if genuine else f"custom {type(family).__name__}"
    try:
        with quietly():
            low, high = map(float, family.support(**given))
    except (TypeError, ValueError):
        low = high = np.nan
    methods = "pmf" if discrete else "pdf", "cdf", "sf", "ppf", "isf", "std"
    curves: list[Any] = [partial(getattr(family, method), **given) for method in methods]
    (density, cdf, sf, ppf, isf), std = map(guarded, curves[:-1]), curves[-1]
    slow = not discrete and low < high and type(family)._ppf is stats.rv_continuous._ppf
    if slow and type(family)._cdf is stats.rv_continuous._cdf:
        raise InputError(
            f"{name} has no formula for its cdf, and integrating for each draw would take hours; "
            "define _cdf, or wrap the law in a Sampler"
        )
    if slow:
        with quietly():
            ppf, isf = inverses(cdf, sf, low, high)
    listed = getattr(family, "xk", None)
    knots = given.get("loc", 0.0) + given.get("scale", 1.0) * np.asarray(getattr(family, "_hbins", ()))
    law = ScipyLaw(
        name, parameters, low, high, density, cdf, sf, ppf, isf, std, discrete, offset, listed, slow
    )
    return _valid(replace(law, knots=tuple(knots.tolist())))


def _from_variable(variable: Any) -> ScipyLaw | list[ScipyLaw]:
    from scipy import stats

    kinds = {kind.__name__ for kind in type(variable).__mro__}
    if type(variable) is getattr(stats, "Normal", None) or "StandardNormal" in kinds:
        return _each(stats.norm, {"loc": variable.mu, "scale": variable.sigma})
    low, high = variable.support()
    if type(variable) is getattr(stats, "Uniform", None):
        return _each(stats.uniform, {"loc": low, "scale": high - low})
    name, discrete = " ".join(str(variable).split()), "DiscreteDistribution" in kinds
    if np.ndim(low):
        raise InputError(f"{type(variable).__name__} has array parameters; give a list with one law an input")
    density = variable.pmf if discrete else variable.pdf
    curves = guarded(density), guarded(variable.cdf), guarded(variable.ccdf)
    quantiles = guarded(variable.icdf), guarded(variable.iccdf)
    std = variable.standard_deviation
    return _valid(ScipyLaw(name, {}, float(low), float(high), *curves, *quantiles, std, discrete))


def _valid(law: ScipyLaw) -> ScipyLaw:
    if not (law.low <= law.high and law.low < np.inf and law.high > -np.inf):
        raise InputError(f"scipy.stats does not allow {law}; check the range of each parameter")
    return law
