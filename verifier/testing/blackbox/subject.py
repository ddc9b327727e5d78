"""The subject of a test: the form of the samples that its model takes, and the data that cases are made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from frontends.data.cell_kinds import Kind
from frontends.data.messages import quoted
from frontends.errors import InputError
from verifier.testing.blackbox.columns import position, positions

Sample = Any
"""One input of the model, in plain JSON values."""

Prediction = dict[str, Any]
"""Has `label` and perhaps `confidence`, or `forecast`, or `error`."""

Placeholders = Mapping[str, Callable[[Sequence[Sample]], Any]]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The form of a subject's samples, which is enough to send and show stored ones without the data.

    Each type of subject has a subclass.
    """

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    """The columns that a property's parameters may name."""

    def record(self, sample: Sample) -> Any:
        """The sample as Python callables, outside testers and people get it."""
        return sample

    def sample(self, record: Any) -> Sample:
        """The reverse, for a record from an outside tester. Raises ValueError if it does not fit."""
        raise ValueError("this type of subject takes no samples")

    def as_sent(self) -> tuple["Layout", Callable[[Sample], Sample]]:
        """The layout of what the model gets, and the part of a sample that it gets."""
        return self, lambda sample: sample

    def placeholders(self) -> Placeholders:
        """For a template. Each makes a JSON value from a batch."""
        return {}

    def takes_one(self, placeholders: Sequence[str]) -> bool:
        """Whether a template with these has room for only one sample."""
        return False

    def gives(self, placeholders: Sequence[str]) -> list[str]:
        """What such a template gives the model, of the things that some testers need."""
        return []

    def lesson(self, sample: Sample, answer: Any) -> list[dict[str, Any]]:
        """Rows in the form of the training data, which teach a model to give that answer."""
        return []

    def with_other_values(self, sample: Sample) -> Sample | None:
        """The sample with another history but the same times. None for a type of subject that has no history."""
        return None

    def known_labels(self) -> set[str]:
        """The answers that the data gives a meaning, each in its one spelling. It is empty without labels."""
        return set()

    def why_no_label(self) -> str:
        """What to say of any other answer, with the remedy."""
        return "which reads like a failure; if it is a label, list it as classes in [model]"


@dataclass(frozen=True)
class DataFile:
    role: str
    """The key of the suite that names it."""
    name: str
    sha256: str
    rows: int | None = None


@dataclass(frozen=True, kw_only=True)
class Subject:
    layout: Layout
    files: tuple[DataFile, ...] = ()
    columns: Sequence[str] = ()
    """All those of the data's file, which is what an index counts in."""
    account: tuple[str, ...] = ()
    """Lines that tell the user how their files were understood."""

    def named(self, name: str, choices: Any) -> list[str]:
        """The columns of the layout that a user's names and indices stand for."""
        names = [self.columns[place] for place in dict.fromkeys(positions(name, choices, self.columns))]
        if foreign := [each for each in names if each not in self.layout.kinds]:
            raise InputError(
                f"{name} names {quoted(foreign[0])}, which is not an input of the model; name another column"
            )
        return names

    def one_named(self, name: str, choice: Any) -> str:
        return self.named(name, position(name, choice, self.columns))[0]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What is stored with a run, so that the model's answers can be weighed when the data is gone."""
        return {}

    def described(self) -> dict[str, Any]:
        """The data, for an outside tester."""
        return {}
