"""The tester that runs `verify robustness` as a property of a suite."""

from collections.abc import Iterable, Mapping
from typing import Any

from frontends.errors import InputError
from verifier.api.requests.sources import DISTRIBUTIONS
from verifier.api.requests.verdicts import RobustnessRequest
from verifier.report.stored import restored
from verifier.report.wording import answers
from verifier.results import Result
from verifier.testing.blackbox.intervals import Estimate
from verifier.testing.blackbox.tester import (
    Case,
    Declaration,
    Executed,
    Judgement,
    Limit,
    Measured,
    Metric,
    Task,
    Tester,
    each,
)
from verifier.testing.suites.network import extents, keys, questions
from verifier.testing.suites.network.subject import NetworkSubject

_METRICS = (
    Metric("violated", "1 if the property is violated, and 0 if it holds."),
    Metric("probability", "The estimated chance of a violation, with its bounds for an interval."),
    Metric("probability_lower", "The lower bound on that chance."),
    Metric("probability_upper", "The upper bound on that chance."),
)


def _case(task: Task, subject: NetworkSubject) -> Case:
    """Build the run's only test case. Inputs come from the property's distribution if set, or else the suite's data."""
    if task.parameters["k"] is None and task.parameters["property"] != "label":
        raise InputError("'k' is missing; add it, or set property to label")
    has_law = any(task.parameters[name] is not None for name in DISTRIBUTIONS if name != "data")
    inherited = {} if has_law else {"data": subject.test_data, **subject.options}
    of_suite = {"seed": task.seed, "confidence": task.confidence}
    return questions.case_of(RobustnessRequest, of_suite, inherited, task.parameters)


def _result(document: Mapping[str, Any]) -> Result:
    result = restored(document)
    assert isinstance(result, Result)
    return result


def judge(task: Task, case: Executed) -> Judgement:
    result = _result(case.predictions[0]["result"])
    explanation = {"text": f"{result.verdict}: {answers.outcome_in_brief(result)}"}
    if result.verdict == "holds":
        return Judgement("passed", explanation)
    return Judgement("failed" if result.verdict == "violated" else "undecided", explanation)


def measure(task: Task, cases: Iterable[Executed]) -> Measured:
    cases = list(cases)
    if (document := questions.result_of(cases)) is None:
        return Measured(metrics={metric.name: Estimate(None) for metric in _METRICS})
    result = _result(document)
    chance = result.probability
    metrics = {
        "violated": Estimate({"holds": 0, "violated": 1}.get(result.verdict)),
        "probability": Estimate(chance.estimate, chance.lower, chance.upper),
        "probability_lower": Estimate(chance.lower),
        "probability_upper": Estimate(chance.upper),
    }
    facts = [
        ("verdict", f"{result.verdict}: {answers.outcome_in_brief(result)}"),
        *answers.all_facts(result),
        *questions.data_facts(cases[0]),
        *answers.hash_facts(answers.hashes(result)),
    ]
    # A delta of one grey level or more shows that raw pixels are intended.
    doubt = extents.doubt(cases[0].predictions[0].get("extent")) if result.question["delta"] < 1 else None
    return Measured(metrics=metrics, findings=questions.findings("The verifier's answer", facts), doubt=doubt)


TESTER = Tester(
    declaration=Declaration(
        name="probabilistic_robustness",
        subject="network",
        description="Close inputs give close outputs, with probability at least 1 - eps.",
        parameters=keys.parameters_of(RobustnessRequest),
        metrics=_METRICS,
        samples=("question",),
        advice=(
            "Look at the counterexample. Retrain the network to be smoother there, or find with `verify "
            "profile` which k holds."
        ),
    ),
    check=_case,
    generate=lambda task, subject, _: [_case(task, subject)],
    judge=each(judge),
    measure=measure,
    limits=lambda _: [Limit("violated", max=0)],
)
