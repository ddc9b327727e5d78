"""Extreme test inputs, which random sampling is likely to miss and on which a model is likely to overflow."""

from collections.abc import Iterable, Iterator

import numpy as np

from domains.rounding import Array
from verifier.probability.distributions.parameters import blocks
from verifier.search.question import Question


def at_edges(question: Question, count: int, rng: np.random.Generator) -> Array:
    """Return inputs likely to cause overflow: random draws, pushed from their mean toward the edge of the support."""
    law = question.law
    pairs = law.draw_anywhere(count, rng)
    if not len(x := pairs.x_prime[pairs.accepted]) or law.around_rows:
        return x[:0]
    centre, bounded = x.mean(axis=0), np.isfinite(law.support.magnitude)
    stretch = np.where(bounded, np.resize([2.0, 4.0, 1e9], (len(x), 1)), 2.0)
    return np.asarray((centre + stretch * (x - centre)).clip(law.support.lower, law.support.upper))


def at_rows(
    question: Question, most: float, seen: Iterable[int], rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield batches of pairs (data row, perturbed row) for up to `most` rows not `seen`, as a rare one may overflow."""
    law = question.law
    if not law.around_rows or law.parts == 1:
        return
    parts = rng.permutation(np.delete(np.arange(law.parts), list(seen)))[: int(min(most, law.parts))]
    for block in blocks(len(parts), 16 * len(question.units)):
        pairs = law.draw(law.rows_as_cells(parts[block]), rng)
        yield pairs.x, np.where(pairs.accepted[:, None], pairs.x_prime, pairs.x)
