"""Inputs that a few thousand draws are likely to miss, and at which a file is likely to break."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from domains.rounding import Array
from frontends.vnnlib.points import points_in
from verifier.probability.distributions.parameters import blocks
from verifier.probability.distributions.points import Anywhere
from verifier.probability.distributions.region import RegionPoints
from verifier.search.question import Question
from verifier.search.targets import region
from verifier.search.targets.clauses import Clause, Row
from verifier.search.targets.questions import Unsafe

_REGIONS = 16
_SLACK = Fraction(1, 2**30)


def at_edges(question: Question, count: int, rng: np.random.Generator) -> Array:
    """Where overflow starts: draws moved from their mean to faces and corners, or on an open side twice as far."""
    law = question.law
    pairs = law.draw_anywhere(count, rng)
    if not len(x := pairs.x_prime[pairs.accepted]) or law.around_rows:
        return x[:0]
    centre, bounded = x.mean(axis=0), np.isfinite(law.support.magnitude)
    stretch = np.where(bounded, np.resize([2.0, 4.0, 1e9], (len(x), 1)), 2.0)
    return np.asarray((centre + stretch * (x - centre)).clip(law.support.lower, law.support.upper))


def at_rows(question: Question, most: float, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Around data, a pair at each row, or at so many of them. One sentinel value can be enough to violate."""
    law = question.law
    if not law.around_rows or law.parts == 1:
        return
    parts = rng.permutation(law.parts)[: int(min(most, law.parts))]
    for block in blocks(len(parts), 16 * len(question.units)):
        rows, pairs = law.pinned(parts[block]), law.draw_anywhere(len(parts[block]), rng)
        assert rows is not None
        steps = np.where(pairs.accepted[:, None], pairs.x_prime - pairs.x, 0)
        yield rows, (rows + steps).clip(law.support.lower, law.support.upper)


def in_region(question: Question, count: int, rng: np.random.Generator) -> Array:
    """Points of a specification's region, unless the law's own draws fill it."""
    law, size = question.law, len(question.units)
    found = [np.zeros((0, size))]
    if isinstance(question, Unsafe):
        boxes, cuts = region.parts_of(question.clauses, size, question.network.output_size)
        if not isinstance(law, RegionPoints | Anywhere) or any(cuts):
            boxes = boxes.meet(law.support)
            parts = rng.permutation(np.flatnonzero((boxes.lower <= boxes.upper).all(axis=1)))[:_REGIONS]
            found += [
                points_in(boxes.lower[i], boxes.upper[i], cuts[i], 1 + count // len(parts), rng)
                for i in parts
            ]
    return np.concatenate(found)


def loosened(question: Question, points: Array) -> Question:
    """Points that are within rounding of a specification's region count as in it. It may hold no float at all."""
    assert isinstance(question, Unsafe)
    outputs, slack = question.network.output_size, _SLACK * Fraction(max(np.abs(points).max(), 1.0))

    def wider(row: Row) -> Row:
        if min(row.coefficients) < outputs:
            return row
        most = row.most + slack * sum(map(abs, row.coefficients.values()))
        return row._replace(least=most, most=most)

    return replace(
        question, clauses=[Clause(each.box, tuple(map(wider, each.rows))) for each in question.clauses]
    )
