"""What a measurement of coverage returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from verifier.results import Scale, Stop, as_json


@dataclass(frozen=True)
class Source:
    """The first `rows` of some data."""

    name: str
    sha256: str
    rows: int
    scale: Scale | None
    part: str | None
    """Which array, sheet or columns, if the file can hold more."""


@dataclass(frozen=True)
class Growth:
    """The coverage after the first so many rows of the data, on top of any merged states."""

    rows: int
    coverage: float


@dataclass(frozen=True, kw_only=True)
class LayerCoverage:
    """A triplet counts for the layer of its third neuron. The other two are in one of the layers `before`."""

    name: str
    kind: str
    neurons: int
    positions: int
    """The entries that each neuron is the mean of."""
    before: tuple[int, ...]
    triplets: int
    covered: int
    coverage: float | None
    reachable_coverage: float | None
    neuron_coverage: float
    never_on: int
    never_off: int


@dataclass(frozen=True, kw_only=True)
class Reachability:
    """What is known of the missing combinations on a range of inputs. The last four counts add up to them."""

    coverage: float
    """With a pair taken as complete once each of its combinations is seen or ruled out."""
    covered: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    stopped: Stop
    ruled_out: int
    """Proved unreachable, for the real-valued network."""
    witnessed: int
    """Shown by one of the witnesses, in onnxruntime."""
    ties: int
    """Not ruled out even by the exact solver, but too narrow for an input of the model's type to be found."""
    undecided: int


@dataclass(frozen=True)
class Condition:
    metric: str
    min: float
    max: float | None
    value: float
    passed: bool


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """How much of a network some inputs exercise."""

    triplets: int
    covered: int
    """The triplets whose three pairs are all complete."""
    coverage: float
    """The mean, over triplets, of the share of their pairs that are complete."""
    neuron_coverage: float
    deepgauge: Mapping[str, float | None]
    """None for a criterion that needs reference data, if there was none."""
    combinations: int
    seen: int
    reachable: Reachability | None
    layers: tuple[LayerCoverage, ...]
    growth: tuple[Growth, ...]
    subset: tuple[int, ...] | None
    """If asked for, rows of the data that show the same combinations as all of it."""
    gate: tuple[Condition, ...]
    passed: bool
    """Whether the work was finished and the gate is met."""
    rows: int
    data: tuple[Source, ...]
    definition: Mapping[str, Any]
    model: Mapping[str, Any]
    stopped: Stop
    notes: tuple[str, ...]
    seed: int
    seconds: float
    versions: Mapping[str, str]
    state: bytes | None = field(default=None, repr=False, compare=False)
    """If asked for, the content of a file that a later call can merge."""
    witnesses: Any = field(default=None, repr=False, compare=False)
    """With `reachable`, an array of inputs that show missing combinations, in the form of the data."""
    _maps: Mapping[tuple[int, int], Any] = field(default_factory=dict, repr=False, compare=False)
    """For a page: by table, how many combinations each pair lacks."""

    def __bool__(self) -> bool:
        """True only if it `passed`, and was not interrupted."""
        return self.passed and self.stopped != "interrupted"

    def to_json(self) -> str:
        """One JSON object, with everything but `state` and `witnesses`."""
        return as_json(self, "state", "witnesses", "_maps")
