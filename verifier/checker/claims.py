"""Checks one claim of a certificate: that the probability p of a violation is at most eps, or that it is more."""

from dataclasses import dataclass, field
from math import inf, nextafter
from typing import Literal, NamedTuple

import numpy as np

from verifier.checker.branches import check_branched
from verifier.checker.document import Record, unpacked
from verifier.checker.likely import Excused, by_amounts, by_tails
from verifier.checker.outcomes import Poll, RefusedError, UndecidedError
from verifier.checker.pieces import BOUNDED, BRANCHED, OPEN, SOLVED, Pieces, decoded
from verifier.checker.question import Question, Reader
from verifier.checker.replay import replay
from verifier.checker.safety import Map, check_bounded, check_solved, fraction, measured
from verifier.checker.sampling import Strata, Tally, counted, tallies
from verifier.checker.semidefinite import check_slope

Outcome = Literal["confirmed", "refuted", "inconclusive"]


class Means(NamedTuple):
    alpha: float
    """The error probability allowed to each side of the sequential test. At 0, only a proof confirms a claim."""
    file_alpha: float
    """The error probability for testing the ONNX file in onnxruntime. At 0, only real arithmetic is checked."""
    seed: list[int]
    each: Map
    poll: Poll


@dataclass
class Finding:
    """The outcome of checking one claim, with counts of the boxes and samples used. The check fills it in."""

    outcome: Outcome = "inconclusive"
    evidence: Literal["proof", "statistical"] | None = None
    function: Literal["real", "file"] = "real"
    reason: str = ""
    bounded: int = 0
    solved: int = 0
    open: int = 0
    mass: float | None = None
    """An upper bound on the probability of the unproved boxes, set once all other boxes are shown to be safe."""
    measured: tuple[float, float] | None = None
    """Bounds on the probability of the violations in those boxes, from their shares or from judging every row."""
    excused: float = 0.0
    """An upper bound on the probability of the violations in the data rows or regions that are not sampled."""
    tally: Tally = field(default_factory=Tally)
    replayed: int = 0


def check_claim(reader: Reader, number: int, claim: Record, means: Means) -> Finding:
    finding = Finding()
    try:
        if claim["verdict"] == "unknown":
            raise UndecidedError("The search did not decide, so there is no claim to check.")
        holds = {"holds": True, "violated": False}[claim["verdict"]]
        if not {"real": False, "file": True}[claim.get("function", "real")]:
            question, seen = reader.question(number), _replay(reader, number, holds, means, finding)
            _check(question, claim, holds, means, finding)
            if holds and seen and finding.outcome == "confirmed":
                _test_file(reader.on_file(number), means, finding)
        elif means.file_alpha:
            finding.function = "file"
            _check(reader.on_file(number), claim, holds, means, finding)
        else:
            raise UndecidedError(
                "The claim is about the file as it runs, and the real function was asked about."
            )
    except UndecidedError as reason:
        finding.outcome, finding.evidence, finding.reason = "inconclusive", None, str(reason)
    return finding


def _check(question: Question, claim: Record, holds: bool, means: Means, finding: Finding) -> None:
    if not holds:
        check_counterexample(question, claim["counterexample"])
    if not holds and question.eps == 0:
        finding.evidence, finding.outcome = "proof", "confirmed"
    elif question.property.is_settled:
        finding.bounded, finding.mass = 1, 0.0
        finding.evidence, finding.outcome = "proof", "confirmed" if holds else "refuted"
    elif "slope" in claim:
        finding.bounded, finding.mass = check_slope(question.property, claim["slope"]), 0.0
        finding.evidence, finding.outcome = "proof", "confirmed" if holds else "refuted"
    else:
        strata = _check_pieces(question, claim, means, finding)
        at_most_eps = _compare(question, strata, means, finding)
        if at_most_eps and question.property.incomplete:
            raise UndecidedError(question.property.incomplete)
        finding.outcome = "confirmed" if at_most_eps == holds else "refuted"


def _replay(reader: Reader, number: int, holds: bool, means: Means, finding: Finding) -> bool:
    """Runs the ONNX file on a few fresh samples, and returns whether its violation rate needs a full statistical test.

    Raises UndecidedError if onnxruntime computes a different function from the graph that the checker bounds.
    """
    found = replay(question := reader.on_file(number), [*means.seed, 0, 1], means.poll)
    if found.misreading:
        raise UndecidedError(f"onnxruntime computes another function than the IR: {found.misreading}.")
    counts = bool(means.file_alpha) and reader.runs_as_shipped
    finding.replayed = found.draws * counts
    if counts and holds and found.is_suspect and not found.violates and question.eps == 0:
        raise UndecidedError(
            "The file violates as it runs, on inputs that are within rounding of the region."
        )
    # If the inputs are just the rows of data, the full test runs every row, which a few draws could miss.
    return counts and (found.violates or found.is_suspect or reader.law.is_finite)


def _test_file(question: Question, means: Means, finding: Finding) -> None:
    """Marks the finding as refuted if the ONNX file, run in onnxruntime, violates with probability above eps."""
    law, test = question.property.law, Finding(open=1, evidence="proof")
    if question.eps > 0 or law.is_finite:
        fresh = means._replace(alpha=means.file_alpha, seed=[*means.seed, 0, 2])
        try:
            if _compare(question, Strata(law, Pieces.roots(law)), fresh, test):
                return
        except UndecidedError as why:
            raise UndecidedError(
                f"The file violates as it runs, and how often is not settled. {why}"
            ) from None
        finally:
            finding.replayed += test.tally.draws
    finding.outcome, finding.evidence, finding.function = "refuted", test.evidence, "file"
    finding.reason = (
        "The claim is true of the real function, but rounding or overflow makes the file violate it. "
        "`--arithmetic real` checks the real function alone."
    )


def check_counterexample(question: Question, record: Record) -> None:
    """Raises unless the counterexample's two inputs are in the support, are close, and violate the property."""
    prop, law = question.property, question.property.law
    x, x_prime = (np.array(list(map(fraction, record[end])), object) for end in ("x", "x_prime"))
    if not (len(x) == len(x_prime) == len(law.moving) and max(map(abs, (*x, *x_prime))) < 1e308):
        raise RefusedError("its counterexample does not fit the model")
    # A specification at eps = 0 has no law: its own boxes say which inputs count.
    has_law = law.closeness.delta or not question.exhaustive
    if not (law.gives(x) if prop.of_inputs else not has_law or law.admits(x, x_prime)):
        raise RefusedError("its counterexample cannot be drawn from the distribution")
    if not (prop.of_inputs or law.is_close(x, x_prime)):
        raise RefusedError("the two inputs of its counterexample are not close")
    if (violates := (prop.is_shown_by if prop.of_inputs else prop.violates)(x, x_prime)) is False:
        raise RefusedError("its counterexample does not violate the property")
    if question.eps == 0 and not (violates and (question.exhaustive or prop.stays_violated(x, x_prime))):
        raise UndecidedError("The counterexample is a tie, or too nearly one for any bound on rounding.")


def _check_pieces(question: Question, claim: Record, means: Means, finding: Finding) -> Strata:
    prop, law = question.property, question.property.law
    if claim["partition"] is None:
        raise UndecidedError("The certificate's maker was stopped before it had gathered any evidence.")
    marks = {int(axis): np.frombuffer(unpacked(own), "<f8") for axis, own in claim.get("marks", {}).items()}
    pieces, kinds = decoded(np.frombuffer(unpacked(claim["partition"]), "<i4"), law, marks, means.poll)
    # If any piece is open, a pair may reach into it from a safe one. So safe pieces are widened to hold both ends.
    hulls = pieces.hulls(law) if law.has_cells and (kinds == OPEN).any() else pieces
    solved, branched, trees = (
        hulls.take(kinds == SOLVED),
        hulls.take(kinds == BRANCHED),
        claim.get("neurons", []),
    )
    for name, given, some in (("cases", claim["cases"], solved), ("trees of neurons", trees, branched)):
        if some.size != len(given):
            raise RefusedError(f"it has {name} for {len(given):,} pieces, and {some.size:,} that need them")
    leaves = sum(
        check_branched(prop, branched.take(slice(number, number + 1)), proof, means.each)
        for number, proof in enumerate(trees)
    )
    for number, cases in enumerate(claim["cases"]):
        check_solved(prop, solved.take(slice(number, number + 1)), cases, means.poll)
    check_bounded(prop, hulls.take(kinds == BOUNDED), means.each, means.poll)
    excused = (
        by_tails(question.pooled, claim["tails"], means.each) if claim.get("tails") else Excused([], 0.0)
    )
    if claim.get("amounts"):
        excused = by_amounts(question.pooled, question.eps, means.each, means.poll)
    if excused.probability > question.eps:
        raise RefusedError("its tail bounds add up to more than eps")
    kinds = np.where((kinds == OPEN) & np.isin(pieces.root, excused.roots), BOUNDED, kinds)
    strata, finding.excused = Strata(law, pieces.take(kinds == OPEN)), excused.probability
    finding.bounded, finding.solved = int((kinds == BOUNDED).sum()) + leaves, solved.size
    finding.open, finding.mass = int((kinds == OPEN).sum()), strata.mass
    if claim.get("shares") and finding.open and not excused.roots:
        finding.measured = measured(prop, pieces.take(kinds == OPEN), means.each)
    return strata


def _compare(question: Question, strata: Strata, means: Means, finding: Finding) -> bool:
    """Decides whether the violation probability is at most eps, from the unproved boxes' mass or by sampling them."""
    left = nextafter(question.eps - finding.excused, 0) if finding.excused else question.eps
    if not finding.open or strata.mass <= left > 0:
        finding.evidence = "proof"
        return True
    prop = question.property
    if prop.law.is_finite and (rows := prop.law.rows) is not None:  # judging each row gives p
        least, most = (count / len(rows) for count in counted(prop, rows, means.each))
        if least <= question.eps < most:
            raise UndecidedError("Too many rows are tied, or too nearly so for any bound on rounding.")
    else:
        least, most = finding.measured or (0.0, inf)
    if least > question.eps or most <= question.eps:
        finding.evidence, finding.measured = "proof", (least, most)
        return most <= question.eps
    if question.eps == 0:
        raise UndecidedError("Some pieces are not shown to be safe, and sampling cannot show that p is 0.")
    if not means.alpha:
        raise UndecidedError("A proof is required, and the pieces do not give one.")
    for finding.tally in tallies(question.property, strata, means.seed, means.each, means.poll):
        below = finding.tally.shows_below(left / strata.mass, means.alpha)
        if below or finding.tally.shows_above(question.eps / strata.mass, means.alpha):
            break
        if finding.tally.doubtful > max(1000, finding.tally.draws / 2):
            raise UndecidedError("Most fresh pairs are lost in rounding or overflow, so they decide nothing.")
    finding.evidence = "statistical"
    return below
