"""The tester that runs `verify coverage` as a property of a suite."""

from collections.abc import Iterable

from verifier.api.requests.neurons import CoverageRequest
from verifier.report.wording import answers
from verifier.report.wording.coverage import percent
from verifier.testing.blackbox.intervals import Estimate
from verifier.testing.blackbox.tester import (
    Case,
    Declaration,
    Executed,
    Finding,
    Judgement,
    Measured,
    Metric,
    Task,
    Tester,
    each,
)
from verifier.testing.suites.keys import as_keys
from verifier.testing.suites.network import extents, keys, questions
from verifier.testing.suites.network.subject import NetworkSubject

_METRICS = (
    Metric("coverage", "The mean share of a triplet's pairs that were seen in all four on/off combinations."),
    Metric("triplets", "The number of triplets."),
    Metric("covered", "Those whose three pairs are all complete."),
    Metric("neuron_coverage", "The share of the neurons that were ever on."),
    Metric("reachable_coverage", "With prove: coverage, counting unreachable combinations as seen."),
    Metric("kmnc", "With reference: the share of the sections of the neurons' ranges that were hit."),
    Metric("nbc", "With reference: the share of the ends of those ranges that were passed."),
    Metric("snac", "With reference: the share of their upper ends that were passed."),
    Metric("tknc", "The share of the neurons that were ever among the leading ones of their layer."),
    Metric("tknp", "The number of different patterns of leading neurons."),
)


def _case(task: Task, subject: NetworkSubject) -> Case:
    needs_bounds = task.parameters["prove"] and not task.parameters["region"]
    inherited = subject.options if needs_bounds else {**subject.options, "bounds": None}
    return questions.case_of(
        CoverageRequest, {"seed": task.seed}, inherited, {"data": subject.test_data}, task.parameters
    )


def measure(task: Task, cases: Iterable[Executed]) -> Measured:
    cases = list(cases)
    if (result := questions.result_of(cases)) is None:
        return Measured(metrics={"coverage": Estimate(None)})
    reachable = result["reachable"] and result["reachable"]["coverage"]
    values = {**result, **result["deepgauge"], "reachable_coverage": reachable}
    layers = []
    for layer in result["layers"]:
        coverage = "" if layer["coverage"] is None else percent(layer["coverage"])
        layers.append((layer["name"], layer["neurons"], layer["triplets"], coverage))
    hashes = [
        *answers.model_hashes(result["model"], result["model"]["name"]),
        *((each["name"], each["sha256"]) for each in result["data"]),
    ]
    facts = [("inputs", f"{result['rows']:,}"), *questions.data_facts(cases[0]), *answers.hash_facts(hashes)]
    by_layer = Finding("By layer", ("layer", "neurons", "triplets", "coverage"), layers)
    names = (metric.name for metric in _METRICS)
    return Measured(
        metrics={name: Estimate(values[name]) for name in names if values.get(name) is not None},
        findings=[by_layer, *questions.findings("What was measured", facts)],
        notes=list(map(as_keys, result["notes"])),
        doubt=extents.doubt(cases[0].predictions[0].get("extent")),
    )


def _judge(_: Task, case: Executed) -> Judgement:
    return Judgement("undecided" if case.predictions[0]["result"]["stopped"] == "interrupted" else "passed")


TESTER = Tester(
    declaration=Declaration(
        name="triplet_coverage",
        subject="network",
        description="The inputs exercise enough of the network. Without a gate it only reports.",
        parameters=keys.parameters_of(CoverageRequest),
        metrics=_METRICS,
        samples=("question",),
        advice="Add inputs of other kinds, or make some with `verify generate`.",
    ),
    check=_case,
    generate=lambda task, subject, _: [_case(task, subject)],
    judge=each(_judge),
    measure=measure,
)
