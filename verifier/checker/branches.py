"""Checks a proof by branch and bound on neurons that no input of a box satisfies a clause of the property.

Each clause that plain bounds leave has a binary tree, stored in preorder. An inner node names an argument and a level.
Its first child keeps the argument at or below the level, and its second at or above it. So any list that decodes
with nothing missing has leaves that cover the box, and `leaves.py` shows that the clause fails on each.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from frontends.ir import Array
from verifier.checker.document import Record, unpacked
from verifier.checker.leaves import CUT, Leaves, Root, Tuned
from verifier.checker.outcomes import RefusedError, UndecidedError
from verifier.checker.pieces import Pieces
from verifier.checker.properties import Property
from verifier.checker.safety import Map

LEAF, DEEPEST, FULL_TILT = -1, 1024, 64
PARTS = {"tuned": "<i4", "splits": "<i4", "levels": "<f8", "pulls": "<f4", "tilts": "i1"}
"""The packed arrays of a proof, with their types."""

_BATCH_NUMBERS, _BATCHES = 1 << 20, 32
Path = list[tuple[int, int, float]]


def check_branched(prop: Property, piece: Pieces, proof: Record, each: Map) -> int:
    """Raises unless `proof` shows that one piece is safe. Returns its number of leaves, which is at least 1."""
    if (target := prop.target(piece.lower[0], piece.upper[0], int(piece.root[0]))) is None:
        raise RefusedError("it splits neurons, which does not apply to its question")
    root, clauses = Root(target, piece.lower[0], piece.upper[0]), proof["clauses"]
    if not root.is_finite:
        raise UndecidedError("The checker cannot show that the model is defined and bounded on a piece.")
    if not (all(type(n) is int for n in clauses) and set(root.left) <= set(clauses) <= set(target.numbers)):
        raise RefusedError("its trees of neurons are not for the clauses that need them")
    neurons, splits, levels, pulls, tilts = (
        np.frombuffer(unpacked(proof[n]), kind) for n, kind in PARTS.items()
    )
    if not (np.diff([-1, *neurons.tolist(), root.first_neurons[-1]]) > 0).all():
        raise RefusedError("the neurons that have tilts are not the model's, in rising order")
    tuned, count = list(Tuned.listed(root, neurons)), 0
    nodes, cut_levels = map(int, splits), map(float, levels)
    paths = (path for clause in clauses for path in _paths(root, clause, nodes, cut_levels))

    def check(batch: tuple[Array, Array, Array]) -> None:
        cuts, own_tilts, own_pulls = batch
        if not (Leaves(root, tuned, cuts).most(own_tilts / FULL_TILT, own_pulls)[0] < 0).all():
            raise RefusedError("the hints at a leaf of its neurons' tree do not show the leaf to be safe")

    size = batch_size(root)
    while some := list(islice(paths, size * _BATCHES)):
        cuts = np.zeros((len(some), max(map(len, some))), CUT)
        for row, path in zip(cuts, some, strict=True):
            row[: len(path)] = path
        is_used, every, count = cuts["sign"] != 0, np.zeros(cuts.shape), count + len(some)
        if len(pulls) < is_used.sum() or len(tilts) < len(some) * len(neurons):
            raise RefusedError("a leaf of its neurons' tree has no hints")
        every[is_used], pulls = np.split(pulls, [is_used.sum()])
        own, tilts = np.split(tilts, [len(some) * len(neurons)])
        parts = cuts, own.reshape(len(some), len(neurons)), every
        list(each(check, [tuple(part[n : n + size] for part in parts) for n in range(0, len(some), size)]))
    if next(nodes, None) is not None or next(cut_levels, None) is not None or len(pulls) or len(tilts):
        raise RefusedError("it has more splits of neurons, or more hints, than its trees use")
    return max(count, 1)


def batch_size(root: Root) -> int:
    """Returns how many subproblems to bound at once."""
    return int(np.clip(_BATCH_NUMBERS // (root.graph.input_size + root.graph.entries), 1, 128))


def _paths(root: Root, clause: int, nodes: Iterator[int], levels: Iterator[float]) -> Iterator[Path]:
    """Reads one tree, and yields the cuts of each leaf: the clause's inequalities, then those from the root down."""
    pending = [own := root.cuts_of(clause)]
    while pending:
        path = pending.pop()
        if (argument := next(nodes, None)) == LEAF:
            yield path
            continue
        if argument is None or not np.isfinite(level := next(levels, np.nan)):
            raise RefusedError(
                "the leaves of its neurons' tree do not cover a piece: a split or a level is missing"
            )
        if not 0 <= argument < root.first_arguments[-2] or len(path) - len(own) == DEEPEST:
            raise RefusedError(f"it splits no neuron of the model, or more than {DEEPEST:,} on one path")
        pending += [[*path, (argument, sign, level)] for sign in (1, -1)]
