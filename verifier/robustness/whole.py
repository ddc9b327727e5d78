"""The backward interpreter on the whole support at once, as in the paper's Algorithm 1."""

from collections.abc import Iterator

from domains.polyhedron import Polyhedron
from domains.powerset import Powerset
from verifier.robustness.exact import Ends
from verifier.robustness.state import State


def supports(state: State) -> Iterator[tuple[Ends, int]]:
    """Pairs of boxes that together hold every (x, x'), each with its part: one for each data row, or else one."""
    law = state.question.law
    if not law.around_rows:
        yield (law.support, law.support), 0
        return
    roots = law.roots()
    for part in range(law.parts):
        first, second = law.ends(roots[part : part + 1])
        yield (first[0], second[0]), part


def whole_violations(state: State, seconds: float, most_cases: int) -> Powerset[Polyhedron] | None:
    """Polyhedra that hold every violating pair, or None if they cannot be had for this much work."""
    exact = state.exact
    if exact is None:
        return None
    found, limit = Powerset[Polyhedron](()), exact.spent + seconds
    for ends, part in supports(state):
        pieces = exact.violations(ends, None, part, limit - exact.spent, most_cases)
        if pieces is None:
            return None
        found = found.join(pieces)
    return found


def confine_to_violations(state: State, pieces: Powerset[Polyhedron] | None, seconds: float) -> bool:
    """Keep the partition to the bounding boxes of polyhedra that hold every violating pair, if within budget."""
    boxes = None if pieces is None or state.exact is None else state.exact.anchor_boxes(pieces, seconds)
    if boxes is not None:
        state.partition.confine(boxes)
    return boxes is not None
