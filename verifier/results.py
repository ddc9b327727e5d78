"""What a verification returns."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

SCHEMA = 1

Verdict = Literal["holds", "violated", "unknown"]
Evidence = Literal["proof", "statistical"]
Stop = Literal["settled", "timeout", "interrupted", "exhausted"]


@dataclass(frozen=True)
class Probability:
    """Bounds on p, the chance that a close pair violates. `estimate` is None until something is measured."""

    lower: float
    estimate: float | None
    upper: float


@dataclass(frozen=True)
class Counterexample:
    """Two close inputs whose outputs are too far apart, flat in the model's order and in its own units."""

    x: tuple[float, ...]
    x_prime: tuple[float, ...]
    y: tuple[float, ...]
    y_prime: tuple[float, ...]
    ratio: float
    """|y' - y| / |x' - x| for the real-valued network, after dividing by the units."""
    ratio_runtime: float | None
    """The same from onnxruntime on the model's own file; None if its precision leaves the ratio undefined."""
    confirmed: bool
    """True if the violation was shown in exact or outward-rounded arithmetic, False if only replayed."""


@dataclass(frozen=True)
class Region:
    """A polyhedron of pairs v = (x, x'), in exact integers: `coefficients[i] . v + constants[i] >= 0`.

    A row is `> 0` instead where `strict[i]`. Each row of `coefficients` is sparse: (position in v, value).
    """

    coefficients: tuple[tuple[tuple[int, int], ...], ...]
    constants: tuple[int, ...]
    strict: tuple[bool, ...]
    exact: bool
    """True if every pair in the region violates; False if the region only encloses violations."""


@dataclass(frozen=True)
class Work:
    """What the search did."""

    seconds: float = 0.0
    samples: int = 0
    violations: int = 0
    doubtful: int = 0
    """Sampled pairs that no arithmetic settled. They count for the upper bound only."""
    cells: int = 0
    polyhedra: int = 0
    solver_calls: int = 0


@dataclass(frozen=True)
class Progress:
    """The state of a running search."""

    probability: Probability
    work: Work
    compiling: bool = False
    """Whether the search is waiting for its kernels, which does not count toward the time limit."""


@dataclass(frozen=True)
class Result:
    """A verdict, the evidence for it, and the question that it answers."""

    verdict: Verdict
    evidence: Evidence | None
    confidence: float
    """The chance that `probability` holds p: 1 for a proof."""
    probability: Probability
    counterexample: Counterexample | None
    stopped: Stop
    notes: tuple[str, ...]
    """Sentences that qualify the verdict. For `unknown`, what was reached and what would settle it."""
    question: Mapping[str, Any]
    model: Mapping[str, Any]
    arithmetic: str
    """How sampled pairs were judged: `enclosed` (with error bounds), or the name of a float type."""
    seed: int
    work: Work
    versions: Mapping[str, str]
    regions: tuple[Region, ...] | None = field(default=None, repr=False)
    """If asked for, polyhedra that together hold every violating pair."""

    def to_json(self) -> str:
        """One JSON object, with everything but the regions."""
        fields = {name: value for name, value in vars(self).items() if name != "regions"}
        return json.dumps({"schema": SCHEMA, **fields}, default=asdict, allow_nan=False)
