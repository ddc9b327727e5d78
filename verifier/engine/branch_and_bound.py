"""Branch and bound, given a brancher, a bounder, and a frontier that says which subproblems go next.

A batch of subproblems is a structured array. Its field `bounded` is false for one that the bounder has yet to see,
and the other fields are for the brancher and the bounder: a box of inputs, say, or the signs of some ReLUs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Generic, Protocol, TypeVar

import numpy as np

from domains.rounding import Array

Found = TypeVar("Found")

Branch = Callable[[Array], Array]
"""Splits a batch of subproblems into children that together cover them."""

Bound = Callable[[Array], tuple[Array, Found]]
"""Bounds a batch of subproblems. Returns those still open, and other findings, such as candidate counterexamples."""


class Frontier(Protocol):
    """The subproblems that branch and bound has yet to settle, and the order in which it takes them."""

    def select(self, count: int) -> Array:
        """Return up to `count` subproblems to work on next. They stay in the frontier."""

    def replace(self, children: Array) -> None:
        """Replace the subproblems that `select` last returned with `children`."""


def _all_at_once(work: Bound[Found], parents: Array) -> Iterable[tuple[Array, Found]]:
    return [work(parents)]


@dataclass(frozen=True)
class BranchAndBound(Generic[Found]):
    frontier: Frontier
    branch: Branch
    bound: Bound[Found]
    spread: Callable[[Bound[Found], Array], Iterable[tuple[Array, Found]]] = _all_at_once
    """Applies some work to parts of a batch, perhaps on other threads or machines."""

    def step(self, count: int) -> tuple[Array, list[Found]]:
        """Split `count` subproblems and bound the children. Return those still unsolved, and the bounder's findings.

        If this raises, the frontier is unchanged.
        """
        parents = self.frontier.select(count)
        results = list(self.spread(partial(_expanded, self.branch, self.bound), parents))
        children = np.concatenate([still_open for still_open, _ in results])
        self.frontier.replace(children)
        return children, [found for _, found in results]


def in_tasks(parents: Array, size: float) -> list[Array]:
    """Divide subproblems into tasks that each compute about `size` bounds. A subproblem to be split needs two."""
    children = len(parents) + parents["bounded"].sum()
    return np.array_split(parents, min(len(parents), ceil(children / size)))


def _expanded(branch: Branch, bound: Bound[Found], parents: Array) -> tuple[Array, Found]:
    fresh = ~parents["bounded"]
    if fresh.any():
        children = np.concatenate([parents[fresh], *([] if fresh.all() else [branch(parents[~fresh])])])
    else:
        children = branch(parents)
    children["bounded"] = True
    return bound(children)


class BestFirst:
    """A frontier that takes the subproblems of highest priority first, and among equals the newest."""

    def __init__(
        self, roots: Array, priority: Callable[[Array], Array] = lambda open_: np.zeros(len(open_))
    ) -> None:
        self.open, self._priority = roots, priority
        self._selected = np.zeros(0, int)

    def select(self, count: int) -> Array:
        self._selected = np.sort(np.argsort(self._priority(self.open), kind="stable")[::-1][:count])
        return np.asarray(self.open[self._selected])

    def replace(self, children: Array) -> None:
        self.open = np.concatenate([np.delete(self.open, self._selected), children])


class DepthFirst:
    """A frontier that takes the newest subproblems first, to save memory. `priority` orders those added together."""

    def __init__(self, roots: Array, priority: Callable[[Array], Array]) -> None:
        self._stack, self._priority = [roots] if len(roots) else [], priority

    def __bool__(self) -> bool:
        return bool(self._stack)

    @property
    def bytes(self) -> int:
        return sum(batch.nbytes for batch in self._stack)

    def select(self, count: int) -> Array:
        taken = []
        while count and self._stack:
            top = self._stack.pop()
            self._stack += [top[:-count]] if len(top) > count else []
            taken.append(top[-count:])
            count -= len(taken[-1])
        self._stack.append(taken[0] if len(taken) == 1 else np.concatenate(taken))
        return self._stack[-1]

    def replace(self, children: Array) -> None:
        order = np.argsort(self._priority(children), kind="stable")
        self._stack[-1:] = [children[order]] if len(children) else []
