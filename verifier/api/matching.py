"""Compares the question in a certificate with the question that the caller of `check` expects."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib import read_vnnlib
from verifier.api import asking, measures, records, sanity
from verifier.api.inputs import distribution_of
from verifier.api.requests.shared import Distance
from verifier.properties.labels.decision import Decision

_FIELDS = {  # what each property's question states, besides eps and the distribution
    "lipschitz": ("k", "delta", "norm", "input_units", "output_units", "fixed"),
    "label": ("decision", "delta", "norm", "input_units", "fixed"),
    "global": ("decision", "delta", "norm", "input_units", "fixed"),
    "local": ("decision", "delta", "norm", "input_units", "fixed", "rows"),
    "spec": ("specification",),
}
_STATED = ("property", "eps", "k", "delta", "norm", "rows")
_DEFAULTS: dict[str, Any] = {"norm": "inf", "input_units": None, "output_units": None}


def understood(stated: Mapping[str, Any]) -> dict[str, Any]:
    """Return only the fields that the checker reads, so that no name or description is reported as checked."""
    question = {name: stated[name] for name in ("property", "eps", *_FIELDS[stated["property"]])}
    if "specification" in question:
        question["specification"] = {"sha256": stated["specification"]["sha256"]}
    measured = "specification" not in question or stated["eps"]
    return question | {"distribution": _parameters(stated["distribution"]) if measured else None}


def is_whole(given: Mapping[str, Any]) -> bool:
    """Return whether the arguments state a complete question. If so, those left out take their usual defaults."""
    named = {name for name, value in given.items() if value is not None}
    return "specification" in named or ("delta" in named and bool({"eps", "property", "inputs"} & named))


def expectation(question: Mapping[str, Any], given: Mapping[str, Any], network: Network) -> dict[str, Any]:
    """Return the fields that the certificate's question must have. `given` has `check`'s arguments, or None."""
    expected = {name: given[name] for name in _STATED if given[name] is not None}
    if given["decision"] is not None:
        expected["decision"] = str(given["decision"])
    if given["specification"] is not None:
        expected["specification"] = {"sha256": read_vnnlib(given["specification"]).sha256}
    expected |= _measures(given, network)
    if not is_whole(given):
        return expected
    own = network._decision
    defaults = _DEFAULTS | {
        "decision": "argmax" if own is None else own.rule or "own",
        "fixed": sanity.flags_of(distribution_of(given["inputs"], network), network.input_size),
    }
    if "k" not in question and given["property"] != "label":
        defaults["eps"] = 0.0
    if "specification" in expected and expected.get("eps"):
        defaults["distribution"] = {"kind": "region"}
    if "rows" in question:
        defaults["rows"] = question["distribution"].get("rows")
    return expected | {n: value for n, value in defaults.items() if n in question and n not in expected}


def unmatched(question: Mapping[str, Any], expected: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the question's fields that had no expected value. A k or a specification implies the property."""
    implied = {"property"} if {"k", "specification"} & expected.keys() else set()
    unused = {"distribution"} if question["distribution"] is None else set()
    return tuple(name for name in question if name not in {*expected, *implied, *unused})


def differences(question: Mapping[str, Any], expected: Mapping[str, Any]) -> Iterator[str]:
    for name, value in expected.items():
        words = name.replace("_", " ")
        if name not in question:
            yield f"it is about the property {question['property']}, which has no {words}"
        elif not _same(question[name], value, name):
            yield f"it has {json.dumps(question[name])[:200]} for its {words}, and not {json.dumps(value)[:200]}"


def _parameters(record: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in record.items() if name not in ("description", "source", "names")}
    return kept | ({"components": list(map(_parameters, kept["components"]))} if "components" in kept else {})


def _measures(given: Mapping[str, Any], network: Network) -> dict[str, Any]:
    """Return the units, fixed inputs and distribution that the caller gave, in the form that a result records."""
    inputs, units, fixed = given["inputs"], given["input_units"], given["fixed"]
    if inputs is None and isinstance(units, str):
        raise InputError(f"the input units {units!r} come from the distribution; give that too")
    distribution = distribution_of(inputs, network)
    fixed = () if fixed is None else fixed
    nearness = asking.Nearness(Distance(input_units=units), distribution, network.input_size, 1.0, fixed)
    output_units = measures.units("output", given["output_units"], network.output_size)
    found = records.of_measures(nearness.measured(), output_units)
    names = ("input_units", "output_units", "fixed")
    compared = {name: found[name] for name in names if given[name] is not None}
    return compared | ({} if inputs is None else {"distribution": _parameters(distribution._record())})


def _same(own: Any, wanted: Any, name: str) -> bool:
    """Compare two values of the field `name`. In a distribution, one number equals a list that repeats it."""
    if name == "decision":
        own, wanted = _decided(own), _decided(wanted)
    if isinstance(own, dict) and isinstance(wanted, dict):
        return own.keys() == wanted.keys() and all(_same(own[key], wanted[key], key) for key in own)
    if name in ("low", "high", "mean", "std") and isinstance(own, list) != isinstance(wanted, list):
        many, one = (own, wanted) if isinstance(own, list) else (wanted, own)
        return all(each == one for each in many)
    return bool(own == wanted)


def _decided(text: Any) -> Any:
    """Return a decision in a canonical form, so that two spellings of one threshold compare equal."""
    with suppress(InputError):
        return Decision.parse(text, 1).most
    return text
