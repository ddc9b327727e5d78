"""The polyhedra that may violate, for the user."""

from collections.abc import Iterator
from contextlib import suppress
from math import isfinite, lcm

import numpy as np
from gmpy2 import mpq

from domains.exact import Rational
from domains.interval import Interval
from domains.polyhedron import Polyhedron
from verifier.results import Region
from verifier.robustness.activities import Sampling, Splitting
from verifier.robustness.clock import StoppedError
from verifier.robustness.question import Question
from verifier.robustness.splitting import box_of
from verifier.robustness.state import State
from verifier.robustness.whole import whole_violations

_SECONDS = 5.0
_MOST_CASES = 12
_MOST_COORDINATES = 50_000


def regions(state: State) -> tuple[Region, ...]:
    """The backward interpreter's polyhedra if the network is small enough, and else the cells that are left."""
    question, partition = state.question, state.partition
    if partition.is_empty:
        return ()
    if not partition.fits_memory:
        return (_cell(question, question.law.support),)
    with suppress(StoppedError):
        if (pieces := whole_violations(state, _SECONDS, _MOST_CASES)) is not None:
            return tuple(_piece(piece, pieces.exact) for piece in pieces)
        splitting, limit = Splitting(state, Sampling(state, can_settle=False)), state.spent + _SECONDS
        while question.graph is not None and splitting.share() and state.spent < limit:
            if partition.records["lower"].size >= _MOST_COORDINATES:
                break
            splitting.step()
    boxes = box_of(partition.records)
    # Neighbouring records mostly share a parent, so merging runs of them loses little.
    order = np.lexsort(boxes.lower.T[::-1])
    runs = np.array_split(order, max(1, min(len(order), 2 * _MOST_COORDINATES // len(question.units))))
    merged = (
        Interval(boxes.lower[run].min(axis=0), boxes.upper[run].max(axis=0)) for run in runs if len(run)
    )
    return tuple(_cell(question, box) for box in merged)


def _piece(piece: Polyhedron, exact: bool) -> Region:
    return Region(
        coefficients=tuple(tuple((i, c) for i, c in enumerate(row.form[1:]) if c) for row in piece.rows),
        constants=tuple(row.form[0] for row in piece.rows),
        strict=tuple(row.strict for row in piece.rows),
        exact=exact,
    )


def _cell(question: Question, anchors: Interval) -> Region:
    """The pairs in the support that are close on each input, with their anchor in a box."""
    inputs, law = len(question.units), question.law
    t = mpq(law.anchor)

    def rows() -> Iterator[tuple[Rational, dict[int, Rational]]]:
        for i in range(inputs):
            reach = mpq(question.longest) * mpq(float(question.step_scales[i]))
            yield from ((reach, {i: sign, inputs + i: -sign}) for sign in (1, -1))
            for form, box in (
                ({i: 1}, law.support),
                ({inputs + i: 1}, law.support),
                ({i: 1 - t, inputs + i: t}, anchors),
            ):
                for sign, end in ((1, float(box.lower[i])), (-1, float(box.upper[i]))):
                    if isfinite(end):
                        yield -sign * mpq(end), {place: sign * c for place, c in form.items() if c}

    coefficients, constants = [], []
    for constant, form in rows():
        scale = lcm(*(int(mpq(value).denominator) for value in (constant, *form.values())))
        coefficients.append(tuple((place, int(c * scale)) for place, c in form.items()))
        constants.append(int(constant * scale))
    return Region(tuple(coefficients), tuple(constants), (False,) * len(constants), exact=False)
