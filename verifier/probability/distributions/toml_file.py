"""Reads a distribution from a TOML file. docs/distributions.md gives the format."""

import math
import os
from typing import Any

from frontends.data.model_columns import ModelColumns
from frontends.data.source import Source, read_source
from frontends.data.toml import read_toml
from frontends.errors import InputError, inside
from frontends.spelling import check_keys, nearest
from verifier.probability.distributions.independent import Independent
from verifier.probability.distributions.law import Distribution
from verifier.probability.distributions.marginals import marginal
from verifier.probability.distributions.mixture import Mixture
from verifier.probability.distributions.normal import Normal
from verifier.probability.distributions.parameters import numbers, ordered
from verifier.probability.distributions.scipy_laws import ScipyLaw, parameter_names, scipy_laws
from verifier.probability.distributions.source import checked_names, is_name, named, with_source

_LARGEST_FILE = 32 * 2**20
_USUAL_NAMES = {"normal": "norm", "gaussian": "norm", "exponential": "expon", "binomial": "binom"}


def read_distribution(path: str | os.PathLike[str]) -> Distribution:
    """Read the distribution in a TOML file, with its inputs' names if the file gives them."""
    return _distribution(read_source(path, _LARGEST_FILE), None)


def read_sourced_distribution(path: str | os.PathLike[str], model: ModelColumns) -> Distribution:
    """Read the distribution in a TOML file or a pipe, and attach the file's name and hash for results to report."""
    source = read_source(path, _LARGEST_FILE)
    return with_source(_distribution(source, model), path=source.name, sha256=source.sha256)


def _distribution(source: Source, model: ModelColumns | None) -> Distribution:
    document = read_toml(source)
    with inside(source.name):
        version = document.get("version", 1)
        if type(version) is not int or version != 1:
            raise InputError(f"version {version!r} of the format is unknown; write version = 1, or upgrade")
        check_keys(document, [], ["version", "input", "joint"])
        if ("input" in document) == ("joint" in document):
            raise InputError("it needs either [[input]] tables or one [joint] table; give one of the two")
        found = _joint(document["joint"]) if "joint" in document else _inputs(document["input"])
        found = found if model is None else found._for_model(model)
        return found._simplest() if isinstance(found, Independent) else found


def _tables(value: Any, header: str) -> list[dict[str, Any]]:
    if not (isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value)):
        raise InputError(
            f"{header} is not a list of tables; start each with [[{header}]], in double brackets"
        )
    return value


def _numeric(value: Any, key: str) -> Any:
    """Refuse anything but numbers and lists of them. TOML's true and false would otherwise pass for 1 and 0."""
    if isinstance(value, list):
        for entry in value:
            _numeric(entry, key)
    elif type(value) not in (int, float):
        raise InputError(f"{key} holds {value!r}, which is not a number; write numbers bare, as in 0.5")
    return value


def _number(value: Any, key: str) -> float:
    if isinstance(value, list):
        raise InputError(f"{key} is a list; give one number")
    return float(numbers(_numeric(value, key), key, infinite=True))


def _inputs(value: Any) -> Independent:
    tables, laws, ends = _tables(value, "input"), [], []
    frozen: dict[str, Any] = {}
    for place, table in enumerate(tables, 1):
        name = table.get("name")
        with inside(f"input {name!r}" if is_name(name) else f"[[input]] number {place}"):
            family, parameters = (
                (None, _shares(table)) if table.get("law") == "categorical" else _family(table)
            )
            if not is_name(name):
                raise InputError(f'the name is {name!r}; give a word in quotes, as in name = "speed"')
            ends.append(_bounds(table.get("bounds", [-math.inf, math.inf])))
            if family is None:
                laws.append(parameters)
                continue
            key = repr((family.name, parameters, ends[-1]))
            if key not in frozen:  # identical inputs share one object, and so share its cached tables
                frozen[key] = _frozen(family, parameters, *ends[-1])
            laws.append(frozen[key])
    low, high = zip(*ends, strict=True)
    return Independent(laws, bounds=(low, high), names=[table["name"] for table in tables])


def _shares(table: dict[str, Any]) -> dict[str, float]:
    check_keys(table, ["name", "law", "shares"], [])
    if not (isinstance(shares := table["shares"], dict) and shares):
        raise InputError("shares is not a table; write it as in shares = { female = 0.4, male = 0.6 }")
    return {key: _number(value, f"the share of {key}") for key, value in shares.items()}


def _family(table: dict[str, Any]) -> tuple[Any, dict[str, float]]:
    from scipy import stats

    if "law" not in table:
        check_keys({key: 0 for key in table if nearest(key, ["law"])}, ["law"], [])
    name, kinds = str(table["law"]), (stats.rv_continuous, stats.rv_discrete)
    families = {key: entry for key, entry in vars(stats).items() if isinstance(entry, kinds)}
    if name not in families:
        near = _USUAL_NAMES.get(name.lower()) or nearest(name, list(families))
        remedy = (
            f"did you mean {near!r}?"
            if near
            else "use a name such as uniform, norm, beta, bernoulli or categorical"
        )
        raise InputError(f"{name!r} is not a scipy.stats distribution of one input; {remedy}")
    required, optional = parameter_names(families[name])
    check_keys(table, ["name", "law", *required], [*optional, "bounds"])
    return families[name], {key: _number(table[key], key) for key in required + optional if key in table}


def _bounds(value: Any) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError("bounds is not a pair; write bounds = [low, high], with -inf or inf for an open end")
    low, high = (_number(end, "bounds") for end in value)
    ordered(low, high, "the bounds", infinite=True)
    return low, high


def _frozen(family: Any, parameters: dict[str, float], low: float, high: float) -> Any:
    """Return `family(**parameters)`, or a constant if the scale is 0. Validate the bounds `low` and `high` too."""
    if family.name == "uniform" and not parameters and math.isfinite(high - low) and (low < 0 or high > 1):
        raise InputError(
            f"uniform without loc and scale lies in [0, 1], which bounds only cut; "
            f"write loc = {low:g} and scale = {high - low:g} for the whole range"
        )
    if parameters.get("scale") == 0:
        constant = float(numbers(parameters.get("loc", 0.0), "loc"))
        marginal(constant, low, high)
        return constant
    law = family(**parameters)
    read = scipy_laws(law)
    if isinstance(read, ScipyLaw) and (math.isfinite(low) or math.isfinite(high)):
        marginal(read, low, high)
    return law


def _joint(table: Any) -> Distribution:
    if not isinstance(table, dict):
        raise InputError("joint is not one table; start it with [joint], in single brackets")
    with inside("[joint]"):
        check_keys(table, ["law"], ["names", "mean", "std", "cov", "component"])
        joint: Normal | Mixture
        if table["law"] == "mixture":
            check_keys(table, ["law", "component"], ["names"])
            joint = _mixture(_tables(table["component"], "joint.component"))
        elif table["law"] in ("normal", "norm", "multivariate_normal"):
            joint = _normal(table, ["law"], ["names"])
        else:
            raise InputError(f'the law {table["law"]!r} is unknown; write law = "normal" or law = "mixture"')
        names = checked_names(table.get("names"))
        for part in joint.components if isinstance(joint, Mixture) else [joint]:
            if names is not None and (not part.mean.ndim or part.mean.size != len(names)):
                raise InputError(
                    f"there are {len(names)} names; give a list with as many means, one an input"
                )
        return named(joint, names)


def _normal(table: dict[str, Any], required: list[str], optional: list[str]) -> Normal:
    check_keys(table, [*required, "mean"], ["std", "cov", *optional])
    return Normal(**{key: _numeric(table[key], key) for key in ("mean", "std", "cov") if key in table})


def _mixture(tables: list[dict[str, Any]]) -> Mixture:
    weights, components = [], []
    for place, table in enumerate(tables, 1):
        with inside(f"component {place}"):
            components.append(_normal(table, ["weight"], []))
            weights.append(_number(table["weight"], "weight"))
    return Mixture(weights, components)
