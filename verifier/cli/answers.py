"""Chooses the printed text and the exit status for each type of answer."""

from typing import Any

from verifier.api.requests.command import Command
from verifier.api.requests.verdicts import ProfileRequest
from verifier.cli.status import Status
from verifier.coverage.results import Coverage
from verifier.generation.results import Generation
from verifier.report.wording.checks import describe_check
from verifier.report.wording.coverage import describe_coverage
from verifier.report.wording.curves import describe_curves
from verifier.report.wording.generation import describe_generation
from verifier.report.wording.noise import describe_noise
from verifier.report.wording.rows import describe_rows
from verifier.report.wording.summaries import describe_summary
from verifier.report.wording.verdicts import describe
from verifier.results import Check, LocalResult, Profile, Result
from verifier.summary import Summary

_VERDICTS = {"holds": Status.OK, "violated": Status.VIOLATED, "unknown": Status.UNDECIDED}


def described(answer: Any, command: Command) -> list[str]:
    match answer:
        case LocalResult():
            return describe_rows(answer)
        case Profile() if answer.noise_curves:
            return describe_noise(answer, command.texts["models"], _flags_to_repeat(command))
        case Profile():
            return describe_curves(answer, command.texts["models"], _flags_to_repeat(command))
        case Check():
            return describe_check(answer)
        case Coverage():
            return describe_coverage(answer)
        case Generation():
            return describe_generation(answer, command.writes["out"])
        case Summary():
            return describe_summary(answer)
    return describe(answer)


def status_of(answer: Any) -> Status:
    match answer:
        case Result() | Check(outcome="confirmed"):
            return _VERDICTS[answer.verdict]
        case Check(outcome="refuted"):
            return Status.BAD_INPUT
        case Check() | Profile() if not answer:
            return Status.UNDECIDED
        case Coverage(passed=False):
            return Status.VIOLATED
    return Status.OK


def _flags_to_repeat(command: Command) -> list[str]:
    """Return the flags of a `verify profile` command that carry over to the next command, which its output suggests."""
    request = command.request
    names = command.texts.keys() - {"models", "delta", "eps", "workers", *command.writes}
    assert isinstance(request, ProfileRequest)
    if request.timeout <= ProfileRequest.timeout:
        names.discard("timeout")
    if "fit" not in names:  # the seed matters only if the distribution was fitted with it
        names.discard("seed")
    return command.flags(names)
