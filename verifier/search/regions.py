"""Reports to the user the polyhedra in which violating pairs may lie."""

from collections.abc import Iterator
from contextlib import suppress
from math import isfinite, lcm

import numpy as np
from gmpy2 import mpq

from domains.exact import Rational
from domains.interval import Interval
from domains.polyhedron import Polyhedron
from verifier.engine.clock import StoppedError
from verifier.engine.input_splits import box_of
from verifier.results import Region
from verifier.search.question import Question
from verifier.search.state import State
from verifier.search.strategies import CellBranching, Sampling

_SECONDS = 5.0
_MOST_BOXES = 2048
_MOST_COORDINATES = 8192  # boxes times inputs; each takes up to eight inequalities


def regions(state: State) -> tuple[Region, ...]:
    """Return regions that contain all violations: exact polyhedra for a small network, else the unproved boxes."""
    question, partition = state.question, state.partition
    if partition.is_empty:
        return ()
    if question.graph is None or partition.aside or not (partition.fits_memory and question.law.fills_balls):
        return (_cell(question, question.law.support),)
    most = int(np.clip(_MOST_COORDINATES // len(question.units), 1, _MOST_BOXES))
    with suppress(StoppedError):
        state.clock.check()
        if (pieces := state.violating_polyhedra(_SECONDS)) is not None:
            return tuple(_piece(piece, pieces.exact) for piece in pieces)
        branching, limit = CellBranching(state, Sampling(state, can_settle=False)), state.spent + _SECONDS
        while branching.share() and state.spent < limit and len(partition.records) < most:
            state.clock.check()
            branching.step()
    return tuple(_cell(question, box) for box in _merged(box_of(partition.records), most))


def _merged(boxes: Interval, most: int) -> Iterator[Interval]:
    """Cover `boxes` with at most `most` boxes: group them as a k-d tree does, and yield each group's bounding box."""
    with np.errstate(invalid="ignore"):
        centres = np.nan_to_num(boxes.lower / 2 + boxes.upper / 2, posinf=0, neginf=0)
    if len(boxes) <= most:
        yield from (boxes[i] for i in range(len(boxes)))
        return
    extent = np.ptp(centres, axis=0)
    centres /= np.where(extent > 0, extent, 1)
    groups = [(np.arange(len(boxes)), most)]
    while groups:
        group, allowed = groups.pop()
        if allowed == 1:
            yield Interval(boxes.lower[group].min(axis=0), boxes.upper[group].max(axis=0))
            continue
        ordered = group[np.argsort(centres[group, np.ptp(centres[group], axis=0).argmax()], kind="stable")]
        half = allowed // 2
        cut = len(group) * half // allowed
        groups += [(ordered[:cut], half), (ordered[cut:], allowed - half)]


def _piece(piece: Polyhedron, exact: bool) -> Region:
    return Region(
        coefficients=tuple(tuple((i, c) for i, c in enumerate(row.form[1:]) if c) for row in piece.rows),
        constants=tuple(row.form[0] for row in piece.rows),
        strict=tuple(row.strict for row in piece.rows),
        exact=exact,
    )


def _cell(question: Question, anchors: Interval) -> Region:
    """Return a polyhedron of pairs (x, x') that covers one box of the search, `anchors`.

    A pair is in the box if it is at most delta apart and the point x + `law.anchor` (x' - x) lies in the box.
    """
    inputs, law = len(question.units), question.law
    t = mpq(law.anchor)

    def rows() -> Iterator[tuple[Rational, dict[int, Rational]]]:
        for i in range(inputs):
            if isfinite(question.longest):
                reach = mpq(question.longest) * mpq(float(question.step_scales[i]))
                yield from ((reach, {i: sign, inputs + i: -sign}) for sign in (1, -1))
            ends = ({i: 1}, law.support), ({inputs + i: 1}, law.support)
            for form, box in (*ends, ({i: 1 - t, inputs + i: t}, anchors)):
                for sign, end in ((1, float(box.lower[i])), (-1, float(box.upper[i]))):
                    if isfinite(end):
                        yield -sign * mpq(end), {place: sign * c for place, c in form.items() if c}

    coefficients, constants = [], []
    for constant, form in rows():
        scale = lcm(*(int(mpq(value).denominator) for value in (constant, *form.values())))
        coefficients.append(tuple((place, int(c * scale)) for place, c in form.items()))
        constants.append(int(constant * scale))
    return Region(tuple(coefficients), tuple(constants), (False,) * len(constants), exact=False)
