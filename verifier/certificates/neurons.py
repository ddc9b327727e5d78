"""Grows a certificate's trees of neuron splits by branch and bound, with the checker's own bounds.

The search's trees would not do: hints are tuned to the ranges and the lines that the checker will compute.
"""

from collections.abc import Generator, Iterator
from math import inf
from typing import Any, NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.certificates.hints import Hints
from verifier.checker.branches import FULL_TILT, LEAF, PARTS, batch_size
from verifier.checker.document import MOST_BYTES
from verifier.checker.leaves import CUT, Root
from verifier.checker.outcomes import UndecidedError
from verifier.checker.properties import Property
from verifier.checker.safety import Map
from verifier.costs import priced
from verifier.engine.branch_and_bound import Bound, BranchAndBound, DepthFirst, in_tasks

# The steps of gradient descent: from a parent's hints, at a root, and on a subproblem that no cut would help.
_ROUNDS, _FIRST_ROUNDS, _LAST_ROUNDS = 12, 40, 200
_MOST_CUTS, _TASKS = 256, 4


class NeuronProof(NamedTuple):
    """The trees of one piece: the clauses that have one, and the arrays that `PARTS` names."""

    clauses: list[int]
    parts: dict[str, Array]


class NeuronSearch:
    """Seeks a proof for each box of the support."""

    def __init__(self, prop: Property, each: Map) -> None:
        self._prop, self._each, self._spent = prop, each, 0.0
        self._proofs: list[NeuronProof] = []
        self._work = self._steps()

    def until(self, seconds: float) -> list[NeuronProof] | None:
        """Goes on until an estimated `seconds` are spent in all. Returns the proofs if they are complete by then."""
        while self._spent < seconds:
            self._spent += next(self._work, inf)
        return self._proofs if len(self._proofs) == len(self._prop.law.lower) else None

    def _steps(self) -> Iterator[float]:
        prop, graph = self._prop, self._prop.graph
        form_seconds = priced(multiply_adds=graph.operations, entries=10 * graph.entries)
        for number, (lower, upper) in enumerate(zip(prop.law.lower, prop.law.upper, strict=True)):
            if not np.isfinite([lower, upper]).all() or (target := prop.target(lower, upper, number)) is None:
                return
            # This is paid in advance, so that a search with little time does not start it.
            yield priced(calls=50 * len(graph.steps)) + min(graph.entries / 8 * form_seconds, 0.5)
            try:
                root = Root(target, lower, upper)
            except UndecidedError:
                return
            if (
                not root.is_finite
                or (proof := (yield from _Trees(root, self._each).grown(form_seconds))) is None
            ):
                return
            self._proofs.append(proof)


class _Leaf(NamedTuple):
    clause: int
    signs: list[int]
    """The side of each cut from the root down. Sorting by these puts the leaves of a tree in preorder."""
    cuts: Array
    pulls: Array
    tilts: Array


class _Trees:
    def __init__(self, root: Root, each: Map) -> None:
        self._root, self._each, self._hints = root, each, Hints(root)
        self._own = {clause: root.cuts_of(clause) for clause in root.left}
        self._deepest = _MOST_CUTS + max(map(len, self._own.values()), default=0)

    def grown(self, form_seconds: float) -> Generator[float, None, NeuronProof | None]:
        """Yields the estimated seconds of each step. Returns None if the trees cannot be finished."""
        if not all(self._own.values()):  # a clause without an inequality is satisfied throughout its box
            return None
        frontier, leaves = DepthFirst(self._roots(), lambda problems: problems["most"]), list[_Leaf]()
        search = BranchAndBound(frontier, self._children, self._still_open, self._spread)
        while frontier:
            left, found = search.step(max(1, _TASKS * batch_size(self._root) // 2))
            leaves += [leaf for some, _ in found for leaf in some]
            is_stuck = (left["gain"] <= 0) | (left["depth"] == self._deepest)
            if is_stuck.any() or len(leaves) * (len(self._hints.neurons) + 512) + frontier.bytes > MOST_BYTES:
                return None
            calls = 20 * _ROUNDS * len(found) * len(self._root.graph.steps)
            yield priced(calls=calls) + 2 * form_seconds * sum(count for _, count in found)
        return self._listed(sorted(leaves, key=lambda leaf: leaf[:2]))

    def _roots(self) -> Array:
        fields: list[Any] = [
            ("cuts", CUT, (self._deepest,)),
            ("pulls", np.float32, (self._deepest,)),
            ("tilts", np.int8, self._hints.neurons.shape),
            ("starts", float, (2,)),  # the pulls with which the next cut's children start
            *((name, float) for name in ("most", "gain", "level")),
            *((name, int) for name in ("clause", "depth", "argument")),
            ("bounded", bool),
        ]
        roots = np.zeros(len(self._own), np.dtype(fields, align=True))
        roots["clause"], roots["tilts"] = list(self._own), self._hints.first_tilts * FULL_TILT
        for root, own in zip(roots, self._own.values(), strict=True):
            root["cuts"][: len(own)], root["pulls"][: len(own)], root["depth"] = own, 1 / len(own), len(own)
        return roots

    @staticmethod
    def _children(parents: Array) -> Array:
        children = parents.repeat(2)
        at = np.arange(len(children)), children["depth"]
        children["cuts"]["sign"][at] = np.tile([-1, 1], len(parents))
        for name in ("argument", "level"):
            children["cuts"][name][at] = children[name]
        children["pulls"][at] = parents["starts"].ravel()
        children["depth"] += 1
        return children

    def _spread(self, work: Bound[Any], parents: Array) -> Iterator[Any]:
        return self._each(work, in_tasks(parents, batch_size(self._root)))

    def _still_open(self, problems: Array) -> tuple[Array, tuple[list[_Leaf], int]]:
        """Returns the subproblems that are not ruled out, the others as leaves, and the number of bounds computed."""
        has_root = (problems["depth"] == [len(self._own[n]) for n in problems["clause"]]).any()
        count = self._hints.improve(problems, _FIRST_ROUNDS if has_root else _ROUNDS)
        if (is_last := (problems["most"] >= 0) & (problems["gain"] <= 0)).any():
            for each in (last := problems[is_last]):
                self._hints.solve(each)
            count += int(last["depth"].sum()) + self._hints.improve(last, _LAST_ROUNDS)
            problems[is_last] = last
        leaves = []
        for each in problems[problems["most"] < 0]:
            clause, depth = int(each["clause"]), each["depth"]
            cuts = each["cuts"][len(self._own[clause]) : depth].copy()
            leaves.append(
                _Leaf(clause, cuts["sign"].tolist(), cuts, each["pulls"][:depth].copy(), each["tilts"].copy())
            )
        return problems[problems["most"] >= 0], (leaves, count)

    def _listed(self, leaves: list[_Leaf]) -> NeuronProof:
        parts: dict[str, list[Any]] = {name: [[]] for name in PARTS} | {
            "tuned": [self._hints.neurons[: None if leaves else 0]]
        }
        for leaf in leaves:
            # The cuts down to the last turn to the upper side came with an earlier leaf.
            new = leaf.cuts[np.flatnonzero(leaf.cuts["sign"] > 0).max(initial=-1) + 1 :]
            parts["splits"] += [new["argument"], [LEAF]]
            for name, part in (("levels", new["level"]), ("pulls", leaf.pulls), ("tilts", leaf.tilts)):
                parts[name].append(part)
        joined = {
            name: np.concatenate(parts[name], dtype=kind, casting="unsafe") for name, kind in PARTS.items()
        }
        return NeuronProof(sorted(self._own), joined)
