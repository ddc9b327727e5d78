"""Compares the question in a certificate with the question that the caller of `check` expects."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib import read_vnnlib
from verifier.api import asking, measures, records, sanity
from verifier.api.inputs import distribution_of
from verifier.api.requests.shared import Distance
from verifier.properties.labels.decision import Decision


class _Kind(NamedTuple):
    """Describes which parts of a certificate's question are compared with the user's, for one kind of property."""

    fields: tuple[str, ...]
    """The parameters of this property, apart from eps and the input distribution."""
    implied_by: str | None = None
    """An argument, such as `k`, that only this property takes, so that a user who gives it means this property."""
    needs_eps: bool = False
    """Whether the property's command requires eps. If not, a missing eps means 0."""
    defaults: Callable[[Mapping[str, Any], Mapping[str, Any]], dict[str, Any]] = lambda question, expected: {}
    """Returns the default values that the property's command gives to any other missing arguments."""


_NEAR = ("delta", "norm", "input_units")
_KINDS = {
    "lipschitz": _Kind(("k", *_NEAR, "output_units", "fixed"), implied_by="k", needs_eps=True),
    "label": _Kind(("decision", *_NEAR, "fixed"), needs_eps=True),
    "global": _Kind(("decision", *_NEAR, "fixed")),
    "local": _Kind(
        ("decision", *_NEAR, "fixed", "rows"),
        defaults=lambda question, _: {"rows": question["distribution"].get("rows")},
    ),
    "spec": _Kind(
        ("specification",),
        implied_by="specification",
        defaults=lambda _, expected: {"distribution": {"kind": "region"}} if expected.get("eps") else {},
    ),
}
_STATED = ("property", "eps", "k", "delta", "norm", "rows")
_DEFAULTS: dict[str, Any] = {"norm": "inf", "input_units": None, "output_units": None}


def understood(stated: Mapping[str, Any]) -> dict[str, Any]:
    """Return a certificate's question without the names and descriptions in it, which the checker does not verify."""
    question = {name: stated[name] for name in ("property", "eps", *_KINDS[stated["property"]].fields)}
    if "specification" in question:
        question["specification"] = {"sha256": stated["specification"]["sha256"]}
    measured = "delta" in question or stated["eps"]  # a worst case over single inputs needs no distribution
    return question | {"distribution": _parameters(stated["distribution"]) if measured else None}


def is_whole(given: Mapping[str, Any]) -> bool:
    """Return whether the arguments of `check` state a complete verification question, and not just parts of one."""
    named = {name for name, value in given.items() if value is not None}
    return "specification" in named or ("delta" in named and bool({"eps", "property", "inputs"} & named))


def expectation(question: Mapping[str, Any], given: Mapping[str, Any], network: Network) -> dict[str, Any]:
    """Return the values that the user expects in the certificate's `question`. `given` has the arguments of `check`."""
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
    kind = _KINDS[question["property"]]
    # A missing eps means 0, unless the user's arguments name a property whose command requires an eps.
    if not (kind.needs_eps and (kind.implied_by or given["property"])):
        defaults["eps"] = 0.0
    defaults |= kind.defaults(question, expected)
    return expected | {n: value for n, value in defaults.items() if n in question and n not in expected}


def unmatched(question: Mapping[str, Any], expected: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the fields of a certificate's question for which the user stated or implied no expected value."""
    implied = {"property"} if _KINDS[question["property"]].implied_by in expected else set()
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
    nearness = asking.Nearness(Distance(input_units=units), distribution, network, 1.0, fixed)
    output_units = measures.units("output", given["output_units"], network.output_size)
    found = records.of_measures(nearness.measured(), output_units)
    names = ("input_units", "output_units", "fixed")
    compared = {name: found[name] for name in names if given[name] is not None}
    return compared | ({} if inputs is None else {"distribution": _parameters(distribution._record())})


def _same(own: Any, wanted: Any, name: str) -> bool:
    """Return whether two values of the field `name` agree. For `low`, `high`, `mean` and `std`, x equals [x, x, x]."""
    if name == "decision":
        own, wanted = _decided(own), _decided(wanted)
    if isinstance(own, dict) and isinstance(wanted, dict):
        return own.keys() == wanted.keys() and all(_same(own[key], wanted[key], key) for key in own)
    if name in ("low", "high", "mean", "std") and isinstance(own, list) != isinstance(wanted, list):
        many, one = (own, wanted) if isinstance(own, list) else (wanted, own)
        return all(each == one for each in many)
    return bool(own == wanted)


def _decided(text: Any) -> Any:
    """Return a labelling rule such as a threshold in canonical form, so that two spellings of it compare equal."""
    with suppress(InputError):
        return Decision.parse(text, 1).most
    return text
