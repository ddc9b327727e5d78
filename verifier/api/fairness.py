"""The public function `verify_fairness`, which asks whether protected inputs can change a decision."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from frontends.data.messages import listed, quoted
from frontends.errors import InputError
from frontends.stopping import polling
from verifier.api import attributes
from verifier.api.models import Classifier, as_classifier
from verifier.api.rates import Inputs, Rate
from verifier.api.requests.base import answers
from verifier.api.requests.relations import FairnessRequest
from verifier.engine.clock import Clock, StoppedError
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.fairness_results import AttributeRates, FairnessResult
from verifier.properties.relations.fairness import Fairness
from verifier.properties.relations.group_rates import Rates
from verifier.properties.relations.protected import Alternatives, Attribute
from verifier.results import ENCLOSED, Probability
from verifier.search.loop import Outcome
from verifier.search.verdict import CurrentVerdict

_LEAST_SECONDS = 1.0  # for the rates, even if the verdict has used up the time
_SEEN = 512  # inputs, from which to learn a black box's labels
_ON_GRID = (
    "The file was run at only some values of the continuous protected columns, which gives no upper bound."
)


@answers(FairnessRequest)
def verify_fairness(request: FairnessRequest) -> FairnessResult:
    """Decide whether no other value of the `protected` inputs changes the label, for all but a share eps of the inputs.

    The input is drawn from `inputs`, or without that from Uniform(0, 1). If `inputs` is Data, it is one of the rows
    or, with `delta`, near one. The result also has each attribute's own share, and the groups' favourable rates.
    """
    rate, model = Rate(request), as_classifier(request.network, request.decision, request.inputs)
    inputs = Inputs(request, model.network)
    protected = attributes.attributes_of(inputs, request.protected, request.linked)
    alternatives, favourable = Alternatives(protected), _favourable(request.favourable, model, inputs)
    if alternatives.has_ranges and request.method == "smt":
        raise InputError("method smt cannot take a continuous protected column; use the default method")
    asked: dict[str, Any] = {**model.record, "protected": list(map(attributes.record_of, protected))}
    asked |= {"favourable": favourable, "classes": model.classes and list(map(str, model.classes))}
    questions: list[Fairness] = []

    def ask() -> Fairness:
        law = inputs.law(alternatives.inputs)
        questions.append(Fairness.of(model.network, law, request.eps, model.decision, alternatives))
        return questions[0]

    outcome = rate.outcome(inputs, ask)
    if alternatives.has_ranges and outcome.arithmetic != ENCLOSED:
        outcome = _without_upper_bound(outcome)
    result = rate.certified(rate.result(inputs, outcome, asked, _caveats(protected)), outcome)
    found: list[AttributeRates] = []
    clock = Clock.with_left(
        max(request.timeout, _LEAST_SECONDS), request.cancel, max(rate.clock.remaining, _LEAST_SECONDS)
    )
    with suppress(StoppedError), polling(clock.check), SINGLE_THREADED_BLAS:
        for question in questions:
            rates = Rates(
                replace(question, on_file=outcome.arithmetic != ENCLOSED), outcome, rate.settings, clock
            )
            found.extend(rates.of(attribute, favourable) for attribute in protected)
    cut = ("The run ended before the rates of all protected columns were measured.",) * (
        len(found) < len(protected)
    )
    return FairnessResult(**vars(replace(result, notes=result.notes + cut)), attributes=tuple(found))


def _caveats(protected: Sequence[Attribute]) -> list[str]:
    return [
        f"The values of {each.name} are taken to be the {len(each.values)} that its distribution was seen to give."
        for each in protected
        if not each.is_complete
    ]


def _favourable(given: str | int | None, model: Classifier, inputs: Inputs) -> int | None:
    """Return the number of the favourable label. A name of the model's own classes goes before a number."""
    classes = [str(each) for each in model.classes or range(model.decision.label_count)]
    if given is not None and model.decision.kind == "own" and model.classes is None:
        # Its labels are their own numbers.
        labels = model.network._runtime.run(inputs.pilot[:_SEEN])[:, -1]
        classes = [f"{label:.0f}" for label in np.unique(labels)]
        if str(given) in classes:
            return int(given)
    elif given is None:
        return 1 if len(classes) == 2 and model.decision.kind != "own" else None
    else:
        for names in (classes, list(map(str, range(len(classes))))):
            if str(given) in names:
                return names.index(str(given))
    raise InputError(
        f"the favourable label {quoted(str(given))} is none of the model's: {listed(list(map(quoted, classes)))}"
    )


def _without_upper_bound(outcome: Outcome) -> Outcome:
    verdict, evidence, bounds = outcome.reached
    reached = CurrentVerdict(verdict, evidence, Probability(bounds.lower, None, 1.0))
    reached = reached._replace(verdict="unknown", evidence=None) if verdict == "holds" else reached
    stopped = "exhausted" if verdict == "holds" else outcome.stopped
    return replace(outcome, reached=reached, stopped=stopped, notes=(*outcome.notes, _ON_GRID), history=())
