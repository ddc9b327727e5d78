"""Exit statuses."""

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from verifier.results import Result


class Status(IntEnum):
    OK = 0
    VIOLATED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    FAILURE = 4
    INTERRUPTED = 130


def of_verdict(result: "Result") -> Status:
    return {"holds": Status.OK, "violated": Status.VIOLATED, "unknown": Status.UNDECIDED}[result.verdict]
