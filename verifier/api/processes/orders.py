"""The messages between a batch or a suite and the subprocesses that run its commands."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from verifier.api.extents import Extent
from verifier.api.requests.command import Command


@dataclass(frozen=True)
class Order:
    """A command to run, and its limits. Time spent compiling does not count."""

    command: Command
    folder: str
    memory: int
    stop_after: float
    """The seconds after which it is asked for its bounds so far."""
    kill_after: float
    progress: str | None = None
    """A file that is to hold the command's line of progress."""
    wants_extent: bool = False
    """Whether to find the range of the data, which may take another pass over it."""


@dataclass(frozen=True)
class Outcome:
    """A `result`, or else a `message` that says why there is none."""

    result: Mapping[str, Any] | None = None
    message: str = ""
    seconds: float = 0.0
    refused: bool = False
    """Whether the input was at fault."""
    input_shape: tuple[int, ...] | None = None
    """Of the model's input, if it has just one."""
    extent: Extent | None = None
