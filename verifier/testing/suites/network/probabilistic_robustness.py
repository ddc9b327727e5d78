"""The tester that runs `verify robustness` as a property of a suite."""

from dataclasses import replace

from frontends.errors import InputError
from verifier.api.requests.verdicts import RobustnessRequest
from verifier.testing.blackbox.tester import Task
from verifier.testing.suites.network import verdicts
from verifier.testing.suites.network.subject import NetworkSubject

_OF_THE_VERDICT = verdicts.verdict_tester(
    RobustnessRequest,
    name="probabilistic_robustness",
    description="Close inputs give close outputs, with probability at least 1 - eps.",
    advice=(
        "Look at the counterexample. Retrain the network to be smoother there, or find with `verify profile` which k "
        "holds."
    ),
)


def _check(task: Task, subject: NetworkSubject) -> None:
    if task.parameters["k"] is None and task.parameters["property"] != "label":
        raise InputError("'k' is missing; add it, or set property to label")
    _OF_THE_VERDICT.check(task, subject)


TESTER = replace(_OF_THE_VERDICT, check=_check)
