"""What a suite returns."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

SCHEMA = 1

Status = Literal["passed", "failed", "inconclusive", "error"]
WORST_FIRST: tuple[Status, ...] = ("error", "failed", "inconclusive", "passed")


@dataclass(frozen=True)
class Counts:
    """The numbers of a run's cases. `executed` is passed + failed + errored, without unreached or undecided cases."""

    generated: int = 0
    executed: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0


@dataclass(frozen=True)
class Condition:
    """One part of a gate. `value` is None if it is undefined or infinite."""

    metric: str
    min: float | None
    max: float | None
    value: float | None
    passed: bool | None
    """None if the value is undefined, meets the gate on too few cases, or breaks it by answers that are no labels."""
    cases_needed: int | None = None
    """If there were too few, about how many would settle it."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """The test of one property."""

    property: str
    status: Status
    message: str
    """The reason for the status."""
    metrics: Mapping[str, float | None]
    intervals: Mapping[str, tuple[float | None, float | None]]
    """At the collection's confidence, for the metrics that have one. None is an open end."""
    gate: tuple[Condition, ...]
    cases: Counts
    advice: str | None
    """What to do, if it failed."""
    findings: tuple[Mapping[str, Any], ...]
    """Small tables, each with a `title`, a `head` and `rows`."""
    notes: tuple[str, ...]
    examples: tuple[Mapping[str, Any], ...]
    """The first cases that did not pass."""
    description: str
    parameters: Mapping[str, Any]
    finished: bool
    refused: bool
    """Whether the error is in the suite or its files."""
    seconds: float
    _id: int = field(repr=False, compare=False)
    _meanings: Mapping[str, str] = field(repr=False, compare=False)
    """Of the metrics that its tester declared."""

    def __bool__(self) -> bool:
        """True only if it passed."""
        return self.status == "passed"


@dataclass(frozen=True, kw_only=True)
class Collection:
    """One execution of a suite: a run for each property."""

    collection: int
    """Its number in the store."""
    runs: tuple[Run, ...]
    project: str
    subject: str
    type: str
    model: Mapping[str, Any]
    """Its settings, without secrets."""
    data: tuple[Mapping[str, Any], ...]
    """The `role`, `name`, `sha256` and `rows` of each file."""
    what_if: Mapping[str, Any]
    seed: int
    confidence: float
    started: str
    state: Literal["running", "interrupted", "finished"]
    resumed: bool
    replay_of: int | None
    versions: Mapping[str, str]

    def __bool__(self) -> bool:
        """True only if it is finished, and every run passed."""
        return self.state == "finished" and self.status == "passed"

    @property
    def status(self) -> Status:
        """The worst of its runs."""
        return min((run.status for run in self.runs), key=WORST_FIRST.index, default="inconclusive")

    def to_json(self) -> str:
        return json.dumps(document(self), allow_nan=False)


def document(collection: Collection) -> dict[str, Any]:
    fields = asdict(collection)
    for run in fields["runs"]:
        del run["_id"], run["_meanings"]
    return {"schema": SCHEMA, "collection": collection.collection, "status": collection.status, **fields}
