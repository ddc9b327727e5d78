"""The public function `verify_equivalence`, which compares two models on the same input."""

from typing import Any

from frontends.classes import are_comparable
from frontends.errors import InputError
from frontends.network import Network
from frontends.product import Copy, product_of
from verifier.api import measures, provenance
from verifier.api.models import Classifier, as_classifier, as_network
from verifier.api.other_model import read_other, reads_of
from verifier.api.rates import Inputs, Rate
from verifier.api.requests.base import answers
from verifier.api.requests.relations import EquivalenceRequest
from verifier.properties.relations.agreement import Agreement
from verifier.properties.relations.tolerance import Tolerance
from verifier.results import Result
from verifier.search.question import Question


@answers(EquivalenceRequest)
def verify_equivalence(request: EquivalenceRequest) -> Result:
    """Decide whether two models give outputs within `tolerance` of each other, on all but a share eps of the inputs.

    With `property="label"` they must give the same label instead. The input is drawn from `inputs`, or without that
    from Uniform(0, 1). If `inputs` is Data, it is one of the rows or, with `delta`, near one.
    """
    rate, eps, data, own = Rate(request), request.eps, request.inputs, request.uses_own_decision()
    other = read_other(request.other, request.other_output, None, data, for_decision=own)
    asked: dict[str, Any]
    if request.tolerance is None:
        first, second = (as_classifier(each, request.decision, data) for each in (request.network, other))
        _check_labels(first, second)
        network, other, asked, of_other = first.network, second.network, dict(first.record), second.record
    else:
        network, of_other = as_network(request.network, data), {}
        _check_outputs(network, other)
        units = measures.units("output", request.output_units, network.output_size)
        asked = {"tolerance": request.tolerance, "norm": request.norm}
        asked["output_units"] = None if (units == 1).all() else units.tolist()
    inputs = Inputs(request, network)
    reads = reads_of(other, network, inputs.names)
    asked["other"] = provenance.of_model(other) | of_other
    asked["other"]["reads"] = None if list(reads) == list(range(network.input_size)) else reads.tolist()

    def ask() -> Question:
        both = product_of([Copy.of(network), Copy.of(other, reads)]), inputs.law(), eps
        if request.tolerance is None:
            return Agreement(*both, [first.decision, second.decision], exhaustive=eps == 0)
        return Tolerance(*both, request.tolerance, units, asked["norm"], exhaustive=eps == 0)

    outcome = rate.outcome(inputs, ask, other)
    return rate.certified(rate.result(inputs, outcome, asked), outcome)


def _check_outputs(first: Network, second: Network) -> None:
    if first.output_size != second.output_size:
        raise InputError(
            f"{first.name} has {first.output_size:,} outputs and {second.name} has {second.output_size:,}; choose as "
            "many of each with --output and --other-output, or compare labels with --property label"
        )


def _check_labels(first: Classifier, second: Classifier) -> None:
    if not are_comparable(first.network, second.network):
        raise InputError(
            f"{first.network.name} has {_labels_in_words(first)} and {second.network.name} has "
            f"{_labels_in_words(second)}, so their labels cannot be compared; export both with the same classes in "
            "the same order, or compare their scores with --decision"
        )


def _labels_in_words(model: Classifier) -> str:
    if model.decision.kind == "own":
        return f"its own {'texts' if model.classes else 'numbers'} as labels"
    return (
        f"the classes {list(model.classes)}"
        if model.classes
        else f"{model.decision.label_count:,} labels from 0"
    )
