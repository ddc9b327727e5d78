"""The exit statuses of the `verify` command."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    VIOLATED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    FAILURE = 4
    INTERRUPTED = 130
