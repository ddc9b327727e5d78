"""What a generation of tests returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from verifier.coverage.results import Source
from verifier.results import Stop, as_json

if TYPE_CHECKING:
    from frontends.data.pixels import ImageLayout

Answer = int | tuple[float | None, ...]
"""A label, or with a tolerance the outputs."""


@dataclass(frozen=True)
class Share:
    """The adversarial ratio, counting only finds in which no input changed by more than this share of its range."""

    change: float
    adversarial_ratio: float


@dataclass(frozen=True, kw_only=True)
class Yield:
    """What one input for each seed achieves."""

    finds: int
    adversarial_ratio: float
    coverage: float
    """The mean over the models."""
    coverages: tuple[float, ...]
    invalid: int
    """The inputs that are blank, or on which a model overflows. None of them is a find."""
    curve: tuple[Share, ...]


@dataclass(frozen=True, kw_only=True)
class GeneratedRow:
    """The input that came from the seed of this `row`. Answers are by model."""

    row: int
    find: bool
    answers: tuple[Answer, ...]
    seed_answers: tuple[Answer, ...]
    expected: Answer | None
    change: float
    """The largest in any input, as the model gets it."""
    solved: bool
    """Whether it came from the search for witnesses, and not from gradient steps."""


@dataclass(frozen=True, eq=False)
class Display:
    """What pages and files need. The rows are flat, and all is in the data's units."""

    rows: Any
    seeds: Any
    image: "ImageLayout | None"
    shades: tuple[float, float]
    names: tuple[str, ...] | None
    is_table: bool


@dataclass(frozen=True, kw_only=True)
class Generation(Yield):
    """One new input for each seed, and how it compares with the seeds and with random changes."""

    seeds: int
    baselines: Mapping[str, Yield]
    """Of the "seeds" as they are, and of one "random" change of each."""
    ruled_out: tuple[int, ...]
    """By model, the combinations that were proved unreachable on the range, and so not aimed at."""
    witnessed: int
    rows: tuple[GeneratedRow, ...]
    settings: Mapping[str, Any]
    data: tuple[Source]
    models: tuple[Mapping[str, Any], ...]
    stopped: Stop
    notes: tuple[str, ...]
    seed: int
    seconds: float
    versions: Mapping[str, str]
    inputs: Any = field(repr=False, compare=False)
    """An array in the type, shape and units of the data."""
    witnesses: Any = field(repr=False, compare=False)
    """In the same form, `witnessed` inputs from anywhere in the range, which show what the others miss."""
    _display: Display = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        """True unless it was interrupted. Finds are what was asked for, so they are no failure."""
        return self.stopped != "interrupted"

    def to_json(self) -> str:
        """One JSON object, with everything but `inputs` and `witnesses`."""
        return as_json(self, "inputs", "witnesses", "_display")
