"""What passes between a batch and the processes that do its jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Order:
    """A command line to run, and its limits. Time spent compiling does not count."""

    arguments: tuple[str, ...]
    folder: str
    memory: int
    stop_after: float
    """The seconds after which it is asked for its bounds so far."""
    kill_after: float
    progress: str | None = None
    """A file that is to hold the command's line of progress."""


@dataclass(frozen=True)
class Outcome:
    """A `result`, or else a `message` that says why there is none."""

    result: Mapping[str, Any] | None = None
    message: str = ""
    seconds: float = 0.0
    refused: bool = False
    """Whether the input was at fault."""
