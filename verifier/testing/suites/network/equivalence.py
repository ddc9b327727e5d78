"""The tester that runs `verify equivalence` as a property of a suite."""

from dataclasses import replace

from frontends.errors import InputError
from verifier.api.requests.relations import EquivalenceRequest
from verifier.testing.blackbox.tester import Task
from verifier.testing.suites.network import verdicts
from verifier.testing.suites.network.subject import NetworkSubject

_OF_THE_VERDICT = verdicts.verdict_tester(
    EquivalenceRequest,
    name="equivalence",
    description="Another model gives the same outputs or labels, on every input or on all but a share eps.",
    advice=(
        "Look at the counterexample. Convert the model with more precision, or calibrate it on inputs like that one."
    ),
)


def _check(task: Task, subject: NetworkSubject) -> None:
    if task.parameters["tolerance"] is None and task.parameters["property"] != "label":
        raise InputError("'tolerance' is missing; add it, or set property to label")
    _OF_THE_VERDICT.check(task, subject)


TESTER = replace(_OF_THE_VERDICT, check=_check)
