"""What is tested: the form of the samples that a model takes, and the data that tests are made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from frontends.data.frames import Kind
from frontends.data.messages import quoted
from frontends.errors import InputError
from verifier.blackbox.columns import position, positions

Sample = Any
"""One input of the model, in plain JSON values."""

Prediction = dict[str, Any]
"""Has `label` and perhaps `confidence`, or `forecast`, or `error`."""

Placeholders = Mapping[str, Callable[[Sequence[Sample]], Any]]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """All that is needed to send and show stored samples when the data is gone. Each type of subject has a subclass."""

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

    def doubts(self, predictions: Sequence[Prediction]) -> list[str]:
        """Signs that a reply was read in the wrong way."""
        return []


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

    def named(self, key: str, choices: Any) -> list[str]:
        """The columns of the layout that a user's names and indices stand for."""
        names = [self.columns[place] for place in dict.fromkeys(positions(key, choices, self.columns))]
        if foreign := [name for name in names if name not in self.layout.kinds]:
            raise InputError(
                f"{key} names {quoted(foreign[0])}, which is not an input of the model; name another column"
            )
        return names

    def one_named(self, key: str, choice: Any) -> str:
        return self.named(key, position(key, choice, self.columns))[0]

    def described(self) -> dict[str, Any]:
        """The data, for an outside tester."""
        return {}
