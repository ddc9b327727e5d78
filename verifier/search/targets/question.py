"""The kind of question that comes down to whether some input reaches a set of outputs."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from domains.ball import Ball
from domains.interval import Interval
from domains.rounding import Array
from verifier.search.question import Question
from verifier.search.targets.reading import Reader
from verifier.search.targets.target import Target


class Goal(NamedTuple):
    """What to prove about one input box: that none of its inputs satisfies any of these clauses of `target`."""

    target: Target
    clauses: Array
    ball: Ball | None = None
    """If given, only the inputs inside this ball count."""


@dataclass(frozen=True, eq=False)
class Reach(Question):
    """A pair can violate only if one of its inputs reaches a *target*: a union of polyhedra of inputs and outputs."""

    reaching_violates: ClassVar[bool] = False
    """Whether each input that reaches the target violates by itself. Then boxes bound p from below too."""

    @cached_property
    def reader(self) -> Reader:
        return Reader(self)

    @abstractmethod
    def goal(self, part: int) -> Goal | None:
        """Return the unsafe clauses for data row or region `part`, or None if rounding leaves its label undecided."""

    @abstractmethod
    def targets(self, boxes: Interval, parts: Array) -> Iterator[tuple[Target, Array]]:
        """Yield unsafe sets, each with the indices of the boxes that are safe if they miss it. A box may get none."""

    def out_of_reach(self, boxes: Interval, parts: Array) -> Array:
        """Mark the boxes that are safe whatever the network does, such as those beyond delta from their data row."""
        return np.zeros(len(boxes), bool)
