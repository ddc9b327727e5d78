"""Proves again that the boxes a certificate calls safe are safe, by linear bounds or by exact case analysis."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gmpy2 import mpq

from frontends.ir import Array, Graph
from verifier.checker import exact
from verifier.checker.boxes import can_bound
from verifier.checker.document import Record
from verifier.checker.outcomes import Poll, RefusedError, UndecidedError
from verifier.checker.pieces import Pieces
from verifier.checker.properties import Property
from verifier.checker.rounding import TINY, above, gamma

_FRACTION = re.compile(r"-?\d{1,20000}(/[1-9]\d{0,20000})?", re.ASCII)
_BATCH_NUMBERS = 1 << 17
_DEEPEST = 4

Map = Callable[[Callable[[Any], Any], list[Any]], Iterator[Any]]
"""A function that works like the built-in `map`, and may use several threads."""


def fraction(text: str) -> Any:
    if not _FRACTION.fullmatch(text):
        raise ValueError(f"{text[:20]!r} is not a fraction, or is too long")
    return mpq(text)


def batches(pieces: Pieces, graph: Graph) -> list[Pieces]:
    size = max(1, _BATCH_NUMBERS // ((graph.input_size + 16) * graph.width))
    return [pieces.take(slice(start, start + size)) for start in range(0, pieces.size, size)]


def split_axes(pieces: Pieces, influence: Array) -> Array:
    """Picks the axis on which to halve each box: an unbounded one, else the most influential, else the longest.

    The result is -1 for a box that cannot be halved.
    """
    widths = pieces.upper - pieces.lower
    guided = np.isfinite(widths).all(axis=1) & (influence > 0).any(axis=1)
    # Of several unbounded sides, the one that reaches nearest to 0 has been cut least.
    nearness = np.where(np.isinf(widths), 1 + 1 / (1 + np.abs(pieces.cuts())), widths / (1 + widths))
    scores = np.where(pieces.can_cut(), np.where(guided[:, None], influence, nearness), -1)
    return np.where(scores.max(axis=1) > 0, scores.argmax(axis=1), -1)


def check_bounded(prop: Property, pieces: Pieces, each: Map, poll: Poll) -> None:
    """Raises RefusedError unless linear bounds prove each box safe.

    A box that fails is halved and retried a few times, since rounding varies by processor.
    """
    if pieces.size and not can_bound(prop.graph):
        raise UndecidedError("The model is too large for the checker's bounds.")

    def check(some: Pieces, depth: int = 0) -> None:
        poll()
        found = prop.bound(*some)
        if (left := some.take(~found.safe)).size:
            axes = split_axes(left, found.influence[~found.safe])
            if depth == _DEEPEST or (axes < 0).any():
                raise RefusedError(f"a piece that it calls safe cannot be shown to be: {_named(left)}")
            for part in batches(left.halves(axes, prop.law), prop.graph):
                check(part, depth + 1)

    list(each(check, batches(pieces, prop.graph)))


def measured(prop: Property, pieces: Pieces, each: Map) -> tuple[float, float]:
    """Bounds the probability of the violations in these boxes from both sides, by each one's violating share."""
    if not (prop.law.has_shares and can_bound(prop.graph)):
        raise RefusedError("it measures shares of its pieces, which does not apply to its question")
    found = each(lambda some: prop.bound(*some).shares, batches(pieces, prop.graph))
    least, most = np.concatenate([np.zeros((0, 2)), *found]).T
    low, high = prop.law.least_masses(*pieces[:2]) @ least, prop.law.masses(*pieces[:2]) @ most
    return float(low * (1 - gamma(pieces.size)) - TINY), float(above(high, pieces.size))


def check_solved(prop: Property, piece: Pieces, cases: Record, poll: Poll) -> None:
    """Checks the exact proof that a box is safe. `cases` maps sign patterns of its ReLUs to Farkas multipliers.

    The multipliers must show that the region with those signs is empty, or that it contains no violation.
    """
    if prop.rational is None or not prop.has_cases:
        raise RefusedError("it gives cases for a model that has none in rational numbers")
    box, longest, seen = (piece.lower[0], piece.upper[0]), max(map(len, cases), default=0), 0
    for signs in exact.leaves(lambda signs: signs in cases or len(signs) > longest):
        poll()
        if signs not in cases:
            raise RefusedError(f"the cases of a piece do not cover it: {_named(piece)}")
        rows, outputs = exact.case_of(prop.rational, box, signs, open_=prop.ignores_thin_sets)
        ((kind, proofs),) = cases[signs].items()
        if kind == "empty":
            wanted, proofs = [rows], [proofs]
        elif kind == "linear" and outputs is not None:
            wanted = [rows + more for more in prop.obligations(outputs, box, int(piece.root[0]))]
        else:
            raise RefusedError(f"a case is neither empty nor linear, in the piece {_named(piece)}")
        if len(proofs) != len(wanted) or not all(
            exact.shows_empty(list(map(fraction, proof)), polyhedron, box)
            for proof, polyhedron in zip(proofs, wanted, strict=True)
        ):
            raise RefusedError(
                f"the multipliers of a case do not show it to be safe, in the piece {_named(piece)}"
            )
        seen += 1
    if seen < len(cases):
        raise RefusedError(f"the cases of a piece overlap: {_named(piece)}")


def _named(pieces: Pieces) -> str:
    sides = [f"[{low:.6g}, {high:.6g}]" for low, high in zip(pieces.lower[0], pieces.upper[0], strict=True)]
    return " x ".join(sides[:6] + ["..."] * (len(sides) > 6))
