"""The interface of a tester, which tests one property.

A tester makes cases, judges each by the model's predictions, and sums them up. Only making cases may use the data.
The rest works from what is stored, so that a run can be resumed, replayed and measured again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from verifier.testing.blackbox.intervals import Estimate
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.subject import Layout, Prediction, Sample

MOST_CASES = 1_000_000
Outcome = Literal["passed", "failed", "errored", "undecided"]
Predict = Callable[[Sequence[Sample]], list[Prediction]]


class Case(NamedTuple):
    """Samples that are judged together, and the values to judge them by."""

    samples: Sequence[Sample]
    reference: Mapping[str, Any]


class Judgement(NamedTuple):
    outcome: Outcome
    explanation: Mapping[str, Any] | None = None
    """`text` says what happened. `lessons` has pairs of a sample's index and the answer that it should have got."""


class Executed(NamedTuple):
    number: int
    samples: Sequence[Sample]
    reference: Mapping[str, Any]
    predictions: Sequence[Prediction]
    outcome: Outcome = "undecided"
    explanation: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Metric:
    name: str
    description: str
    replaces: str | None = None
    """A gate on this metric replaces the usual gate on that one."""


@dataclass(frozen=True)
class Limit:
    metric: str
    min: float | None = None
    max: float | None = None

    def allows(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)


@dataclass(frozen=True, kw_only=True)
class Task:
    """The settings of one run. The tester may add to `facts` while it makes cases, and they are stored with those."""

    layout: Layout
    parameters: Mapping[str, Any]
    confidence: float
    seed: int
    facts: dict[str, Any] = field(default_factory=dict)
    limits: Sequence[Limit] = ()
    """The suite's own gates, for a tester that can choose its cases to suit them."""

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def note(self, text: str) -> None:
        self.facts.setdefault("notes", []).append(text)


@dataclass(frozen=True)
class Finding:
    """A small table for a run's report. Its cells are text and numbers."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Measured:
    metrics: Mapping[str, Estimate]
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()
    advice: str | None = None
    """If the tester can be more specific than its declaration."""
    doubt: str | None = None
    """Why a pass would mean nothing. The run is then inconclusive instead."""
    unit: str = "case"
    """What the `cases` of its estimates count."""


class NotApplicableError(Exception):
    """There is nothing to test, for the reason in the message. The run is inconclusive."""


class OutsideError(OSError):
    """A model or a tester's service failed. The message is one line, and holds no secret."""


@dataclass(frozen=True, kw_only=True)
class Declaration:
    name: str
    subject: str
    description: str
    parameters: Sequence[Parameter] = ()
    metrics: Sequence[Metric] = ()
    samples: Sequence[str] = ("sample",)
    """What each sample of a case is. The last word serves for all further ones."""
    reference: Mapping[str, str] = field(default_factory=dict)
    """The fields of a case's reference, with their meanings."""
    advice: str = ""
    """What to do if it fails."""


@dataclass(frozen=True, kw_only=True)
class Tester:
    declaration: Declaration
    generate: Callable[[Task, Any, Predict], Iterable[Case]]
    """Gets the Subject of its type."""
    judge: Callable[[Task, Sequence[Executed]], list[Judgement]]
    """Gets only cases with no error among their predictions."""
    measure: Callable[[Task, Iterable[Executed]], Measured]
    limits: Callable[[Task], Sequence[Limit]] = lambda _: ()
    """The gates that apply unless the suite replaces them."""
    check: Callable[[Task, Any], object] = lambda _, __: None
    """Raises InputError, before anything is stored or sent, if the parameters do not fit the Subject."""
    explain: Callable[[Task, Sequence[Executed], Predict], list[Mapping[str, Any]]] | None = None
    """Better explanations of some failures, found by asking the model more."""
    needs: Sequence[str] = ()
    """What the model must be given for the property to apply, such as "times"."""
    judges_answers: bool = True
    """Whether it is about the model's labels or forecasts, which earn a pass only if they depend on the input."""


def each(
    judge: Callable[[Task, Executed], Judgement],
) -> Callable[[Task, Sequence[Executed]], list[Judgement]]:
    return lambda task, cases: [judge(task, case) for case in cases]


def judged(cases: Iterable[Executed]) -> Iterable[Executed]:
    return (case for case in cases if case.outcome != "errored")
