"""What a verification returns."""

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from math import isfinite
from typing import Any, Literal

SCHEMA = 1

ASSUMED = "No distribution was given, so every input was assumed uniform on [0, 1]."
"""The note of an answer to a question that stated none."""

Verdict = Literal["holds", "violated", "unknown"]
Evidence = Literal["proof", "statistical"]
Stop = Literal["settled", "timeout", "interrupted", "exhausted"]
Arithmetic = Literal["auto", "real"]
Function = Literal["real", "file"]
"""What a verdict is about: the real function that the weights define, or the file as onnxruntime runs it."""
CheckOutcome = Literal["confirmed", "refuted", "inconclusive"]

ENCLOSED = "enclosed"
"""The `arithmetic` of a result about the real function."""


@dataclass(frozen=True)
class Probability:
    """Bounds on p, the chance that a close pair violates. `estimate` is None until something is measured."""

    lower: float
    estimate: float | None
    upper: float


NOTHING_KNOWN = Probability(0.0, None, 1.0)


@dataclass(frozen=True)
class Scale:
    """The factor that some data was scaled by.

    It is a fraction, since dividing by 255 differs from multiplying by a rounded 1/255.
    """

    multiplier: float
    divisor: float

    @classmethod
    def of(cls, multiplier: float, divisor: float) -> "Scale | None":
        """None if the values are as they were stored."""
        return None if multiplier == divisor == 1 else cls(multiplier, divisor)


@dataclass(frozen=True, kw_only=True)
class Counterexample:
    """Inputs that violate, and their outputs, flat in the model's order and in its own units.

    A field that the property has no use for is None. For a specification, that is all about x'. The outputs are
    those of the function that the result is about. One that is NaN or infinite is null in JSON.
    """

    x: tuple[float, ...]
    x_prime: tuple[float, ...] | None = None
    y: tuple[float, ...]
    y_prime: tuple[float, ...] | None = None
    ratio: float | None = None
    """|y' - y| / |x' - x|, after dividing by the units."""
    ratio_runtime: float | None = None
    """The same from onnxruntime on the model's own file; None if its precision leaves the ratio undefined."""
    label: int | None = None
    label_prime: int | None = None
    y_runtime: tuple[float, ...] | None = None
    """For a specification, the outputs from onnxruntime, if they are finite."""
    confirmed: bool
    """True if the real function violates, as shown in exact or outward-rounded arithmetic. False for the file."""
    replays: bool
    """Whether onnxruntime shows the violation too, on the model's own file, run on each input alone."""


Counterexamples = Mapping[str, Any]
"""NumPy arrays by name, with an example on the first axis of each."""


@dataclass(frozen=True)
class Share:
    index: int
    share: float


@dataclass(frozen=True)
class LabelChange:
    label: int
    label_prime: int
    share: float


@dataclass(frozen=True)
class Range:
    input: int
    low: float
    high: float


@dataclass(frozen=True)
class Hotspot:
    """A box on a few inputs in which violations concentrate, with its share of the violations and of all inputs."""

    ranges: tuple[Range, ...]
    share: float
    mass: float


@dataclass(frozen=True)
class Failures:
    """Where a property fails, as estimated from `sampled` violations. Each list has its largest shares first."""

    sampled: int
    hotspots: tuple[Hotspot, ...]
    """A later one's shares leave out the earlier ones."""
    rows: tuple[Share, ...]
    """Around data, the rows that carry the violating mass."""
    outputs: tuple[Share, ...]
    inputs: tuple[Share, ...]
    """Each input's part in the change of those outputs."""
    labels: tuple[LabelChange, ...]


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

    def __add__(self, other: "Work") -> "Work":
        return Work(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Replay:
    """The result of asking the question of the file as onnxruntime runs it, beside a verdict in real arithmetic."""

    precision: str
    draws: int
    violations: int

    def __add__(self, other: "Replay") -> "Replay":
        return Replay(self.precision, self.draws + other.draws, self.violations + other.violations)


@dataclass(frozen=True)
class Moment:
    """The bounds on p at some time of a search."""

    seconds: float
    probability: Probability


@dataclass(frozen=True)
class Progress:
    """The state of a running search."""

    probability: Probability
    work: Work
    compiling: bool = False
    """Whether the search is waiting for its kernels, which does not count toward the time limit."""
    stage: str = ""
    """Where a call that makes several searches is, such as "row 3 of 25"."""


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
    """`enclosed` for the real function, and for the file the name of its float type."""
    seed: int
    work: Work
    versions: Mapping[str, str]
    function: Function = "real"
    replay: Replay | None = None
    """None for a verdict about the file, and with the arithmetic "real"."""
    failures: Failures | None = None
    """For a violated property."""
    counterexamples: Counterexamples | None = field(default=None, repr=False, compare=False)
    """If asked for, many of them."""
    regions: tuple[Region, ...] | None = field(default=None, repr=False)
    """If asked for, polyhedra that together hold every violating pair."""
    history: tuple[Moment, ...] = field(default=(), repr=False, compare=False)
    """Up to a few hundred moments, the last of them at the end."""
    certificate: str | None = field(default=None, repr=False, compare=False)
    """If asked for, the text of a file that `check` reads."""

    def __bool__(self) -> bool:
        """True only for `holds`, so that `assert result` is a gate."""
        return self.verdict == "holds"

    def to_json(self) -> str:
        """One JSON object, with everything but `counterexamples`, `regions`, `history` and `certificate`."""
        return as_json(self, "counterexamples", "regions", "history", "certificate")


@dataclass(frozen=True)
class RowResult:
    """The answer for one row of data."""

    row: int
    label: int | None
    """The model's own at the row. None if rounding hides it."""
    verdict: Verdict
    evidence: Evidence | None
    probability: Probability
    counterexample: Counterexample | None
    safe_radius: float | None
    """If the radius was searched for, the largest at which the row is proved to keep its label."""
    unsafe_radius: float | None
    """The distance of the nearest counterexample that this search found."""
    stopped: Stop
    work: Work
    function: Function = "real"

    def __bool__(self) -> bool:
        """True only for `holds`."""
        return self.verdict == "holds"


@dataclass(frozen=True, kw_only=True)
class LocalResult(Result):
    """The result of `verify_local`, which holds if every row does.

    `probability` is that of the worst row, and `confidence` covers all rows at once.
    """

    certified: float
    """The share of the rows that hold."""
    rows: tuple[RowResult, ...]


@dataclass(frozen=True)
class Point:
    k: float
    probability: Probability


@dataclass(frozen=True)
class Threshold:
    """The smallest k that holds at eps lies above `violated`, and at or below `k`. Either is None if not known."""

    eps: float
    k: float | None
    evidence: Evidence | None
    violated: float | None

    def __bool__(self) -> bool:
        """True only if some k was shown to hold."""
        return self.k is not None


@dataclass(frozen=True)
class Curve:
    """p against k, for one model and one delta."""

    model: Mapping[str, Any]
    delta: float
    points: tuple[Point, ...]
    """By rising k. As p never rises with k, they bound it in between too."""
    thresholds: tuple[Threshold, ...]
    steepest_slope: float
    """The steepest that was found: about a lower bound on the Lipschitz constant."""
    lipschitz_bound: float | None
    """A proved upper bound on that constant, on the distribution's support."""
    stopped: Stop
    notes: tuple[str, ...]
    arithmetic: str
    work: Work
    function: Function = "real"
    replayed: int = 0
    """For the real function, how many of the pairs were run on the file too. No k is given that they refute."""

    def __bool__(self) -> bool:
        """True only if a k was shown to hold at every eps."""
        return all(self.thresholds)


@dataclass(frozen=True)
class Profile:
    """A curve for each model and delta, model by model."""

    curves: tuple[Curve, ...]
    confidence: float
    """The chance that all the bounds of one curve, and its thresholds, are right at once."""
    notes: tuple[str, ...]
    question: Mapping[str, Any]
    seed: int
    versions: Mapping[str, str]

    def __bool__(self) -> bool:
        """True only if every curve has a k for every eps."""
        return all(self.curves)

    def to_json(self) -> str:
        """One JSON object."""
        return as_json(self)


@dataclass(frozen=True, kw_only=True)
class CheckedClaim:
    """The checker's result for one claim. A certificate has one claim, or for `verify_local` one for each row."""

    verdict: Verdict
    """As the certificate states it."""
    outcome: CheckOutcome
    evidence: Evidence | None
    function: Function
    """What the outcome is about."""
    reason: str | None
    """Why it is inconclusive, or what the file does that the real function does not."""
    pieces: Mapping[str, int]
    """How many are `bounded`, `solved` by exact cases, and left `open` for sampling."""
    open_mass: float | None
    draws: int
    hits: int
    doubtful: int
    replayed: int
    """The fresh pairs that were run on the file, beside a claim about the real function."""

    def __bool__(self) -> bool:
        """True only for a confirmed `holds`."""
        return self.outcome == "confirmed" and self.verdict == "holds"


@dataclass(frozen=True, kw_only=True)
class Check:
    """What a certificate establishes: its `verdict`, if the `outcome` is "confirmed", and else nothing."""

    outcome: CheckOutcome
    verdict: Verdict
    """As the certificate states it."""
    evidence: Evidence | None
    """The checker's own, for the outcome. It may be weaker or stronger than that of the search."""
    function: Function
    """What the outcome is about."""
    confidence: float | None
    claims: tuple[CheckedClaim, ...]
    question: Mapping[str, Any]
    unmatched: tuple[str, ...]
    """The parts of the question that were taken from the certificate, since no argument said what to expect."""
    model: Mapping[str, Any]
    certificate: Mapping[str, str]
    seed: int
    seconds: float
    versions: Mapping[str, str]

    def __bool__(self) -> bool:
        """True only for a confirmed `holds`."""
        return self.outcome == "confirmed" and self.verdict == "holds"

    def to_json(self) -> str:
        """One JSON object."""
        return as_json(self)


def as_json(result: object, *left_out: str) -> str:
    fields = {name: value for name, value in vars(result).items() if name not in left_out}
    return json.dumps({"schema": SCHEMA, **fields}, default=_plain, allow_nan=False)


def function_of(arithmetic: str) -> Function:
    return "real" if arithmetic == ENCLOSED else "file"


def _plain(value: Any) -> dict[str, Any]:
    if not isinstance(value, Counterexample):
        return dict(vars(value))

    def strict(entry: Any) -> Any:
        if isinstance(entry, tuple):
            return list(map(strict, entry))
        return None if isinstance(entry, float) and not isfinite(entry) else entry

    return {name: strict(entry) for name, entry in vars(value).items()}
