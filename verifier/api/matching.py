"""Compares the question in a certificate with the question that the caller of `check` expects."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from operator import index, itemgetter
from typing import Any, NamedTuple

import numpy as np

from frontends.data.selection import select
from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib import read_vnnlib
from verifier.api import asking, attributes, measures, records
from verifier.api.columns import names_of
from verifier.api.other_model import reads_of
from verifier.api.rates import Inputs
from verifier.api.requests.relations import RateRequest
from verifier.api.requests.shared import Distance
from verifier.checker.question import kind_of
from verifier.probability.distributions import Uniform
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
    of_inputs: bool = False
    """Whether it is about single inputs, so that it has a delta and its units only if they are drawn around rows."""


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
    "equivalence": _Kind(("tolerance", "norm", "output_units"), implied_by="tolerance", of_inputs=True),
    "agreement": _Kind(("decision",), of_inputs=True),
    "fairness": _Kind(("decision", "protected"), implied_by="protected", of_inputs=True),
    "monotone": _Kind(("increasing", "decreasing"), implied_by="increasing", of_inputs=True),
}
_STATED = ("property", "eps", "k", "delta", "norm", "rows", "tolerance")
_OF_RELATIONS = ("tolerance", "protected", "increasing", "decreasing")


def understood(stated: Mapping[str, Any]) -> dict[str, Any]:
    """Return a certificate's question without the names and descriptions in it, which the checker does not verify."""
    kind = _KINDS[kind_of(stated)]
    near = (*_NEAR, "fixed") if kind.of_inputs and "delta" in stated else ()
    question = {name: stated[name] for name in ("property", "eps", *kind.fields, *near)}
    if "specification" in question:
        question["specification"] = {"sha256": stated["specification"]["sha256"]}
    if "protected" in question:
        question["protected"] = _attributes(stated["protected"])
    if "increasing" in question:
        question |= {name: sorted(stated[name]) for name in ("increasing", "decreasing")}
    if question["property"] == "equivalence":
        question["reads"] = stated["other"]["reads"]
    measured = "specification" not in question or stated["eps"]  # a specification has a region of its own
    return question | {"distribution": _parameters(stated["distribution"]) if measured else None}


def is_whole(given: Mapping[str, Any]) -> bool:
    """Return whether the arguments of `check` state a complete verification question, and not just parts of one."""
    named = {name for name, value in given.items() if value is not None}
    if named & {*_OF_RELATIONS, "other"} and "specification" not in named:
        return "inputs" in named and (bool(named & {*_OF_RELATIONS}) or given["property"] == "label")
    return "specification" in named or ("delta" in named and bool({"eps", "property", "inputs"} & named))


def expectation(question: Mapping[str, Any], given: Mapping[str, Any], network: Network) -> dict[str, Any]:
    """Return the values that the user expects in the certificate's `question`. `given` has the arguments of `check`."""
    expected = {name: given[name] for name in _STATED if given[name] is not None}
    kind, own = _KINDS[kind_of(question)], network._decision
    decision = "argmax" if own is None else own.rule or "own"
    if given["other"] is not None and given["property"] == "label":
        expected |= {"property": "equivalence", "decision": decision}
    if given["decision"] is not None:
        expected["decision"] = str(given["decision"])
    if given["specification"] is not None:
        expected["specification"] = {"sha256": read_vnnlib(given["specification"]).sha256}
    expected |= _columns(question, given, network)
    measured = _measures(question, given, network)
    expected |= {name: value for name, value in measured.items() if given[name] is not None}
    if given["inputs"] is not None:
        expected["distribution"] = _parameters(given["inputs"]._record())
    if not is_whole(given):
        return expected
    defaults = measured | {"norm": "inf", "decision": decision, "delta": None}
    # A missing eps means 0, unless the user's arguments name a property whose command requires an eps.
    if not (kind.needs_eps and (kind.implied_by or given["property"])):
        defaults["eps"] = 0.0
    defaults |= kind.defaults(question, expected)
    return expected | {n: value for n, value in defaults.items() if n in question and n not in expected}


def unmatched(question: Mapping[str, Any], expected: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the fields of a certificate's question for which the user stated or implied no expected value."""
    implied = {"property"} if _KINDS[kind_of(question)].implied_by in expected else set()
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


def _attributes(listed: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return protected attributes in the order of their inputs, each named after the first of those."""
    found = []
    for each in listed:
        inputs, kept = list(map(index, each["inputs"])), each.keys() & {"values", "range", "allowed"}
        found.append(
            {"name": f"input {inputs[0]}", "inputs": inputs} | {name: each[name] for name in sorted(kept)}
        )
    return sorted(found, key=itemgetter("inputs"))


def _columns(question: Mapping[str, Any], given: Mapping[str, Any], network: Network) -> dict[str, Any]:
    """Return the parts of the question that choose inputs, which the distribution's names and rows may affect."""
    distribution, found = given["inputs"], dict[str, Any]()
    names = names_of(distribution, network)

    def selected(name: str) -> list[int]:
        return sorted({*select(f"--{name}", given[name] or (), names, network.input_size)})

    if given["increasing"] is not None or given["decreasing"] is not None:
        found |= {name: selected(name) for name in ("increasing", "decreasing")}
    if "reads" in question and (names or distribution is not None or not given["other"]._input_names):
        reads = reads_of(given["other"], network, names).tolist()
        found["reads"] = None if reads == list(range(network.input_size)) else reads
    if given["protected"] is not None and distribution is None:
        # The checker compares each input's values with the certificate's own distribution.
        stated = {place: each for each in question.get("protected", ()) for place in each["inputs"]}
        wanted = [stated.get(place, {"inputs": [place]}) for place in selected("protected")]
        found["protected"] = list({each["inputs"][0]: each for each in wanted}.values())
    elif given["protected"] is not None:
        inputs = Inputs(RateRequest(inputs=distribution, delta=given["delta"]), network)
        protected = attributes.attributes_of(inputs, given["protected"], given["linked"] or ())
        found["protected"] = _attributes(map(attributes.record_of, protected))
    return found


def _measures(question: Mapping[str, Any], given: Mapping[str, Any], network: Network) -> dict[str, Any]:
    """Return the units and the fixed inputs that the caller's arguments give, in the form that a result records."""
    inputs, units, fixed = given["inputs"], given["input_units"], given["fixed"]
    if inputs is None and isinstance(units, str):
        raise InputError(f"the input units {units!r} come from the distribution; give that too")
    delta = given["delta"] or question.get("delta")
    nearness = asking.Nearness(
        Distance(input_units=units),
        Uniform(0, 1) if inputs is None else inputs,
        network,
        delta if isinstance(delta, float | int) and delta > 0 else 1.0,
        () if fixed is None else fixed,
        of_slopes="k" in question,
    )
    protected = [place for each in question.get("protected", ()) for place in each["inputs"]]
    nearness.closeness.fixed[np.isin(range(network.input_size), protected)] = True
    found = records.of_measures(
        nearness.measured(), measures.units("output", given["output_units"], network.output_size)
    )
    return {name: found[name] for name in ("input_units", "output_units", "fixed")}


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
