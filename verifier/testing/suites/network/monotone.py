"""The tester that runs `verify monotone` as a property of a suite."""

from dataclasses import replace

from frontends.errors import InputError
from verifier.api.requests.relations import MonotoneRequest
from verifier.testing.blackbox.tester import Task
from verifier.testing.suites.network import verdicts
from verifier.testing.suites.network.subject import NetworkSubject

_OF_THE_VERDICT = verdicts.verdict_tester(
    MonotoneRequest,
    name="monotone",
    description="The output only rises, or only falls, with some columns, at every input or at all but a share eps.",
    advice="Look at the counterexample. Train the model with a monotonicity constraint on that column.",
)


def _check(task: Task, subject: NetworkSubject) -> None:
    if not (task.parameters["increasing"] or task.parameters["decreasing"]):
        raise InputError("no column is named; give increasing, decreasing or both")
    _OF_THE_VERDICT.check(task, subject)


TESTER = replace(_OF_THE_VERDICT, check=_check)
