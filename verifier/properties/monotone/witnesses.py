"""Turns points at which an output seems to move the wrong way into pairs that show it."""

from typing import TYPE_CHECKING

import numpy as np

from frontends.ir import Array
from verifier.properties.monotone.checks import MonotoneCheck
from verifier.results import Counterexample
from verifier.search.witness import Witnesses

if TYPE_CHECKING:
    from verifier.properties.monotone.question import Monotone


class MonotoneWitnesses(Witnesses):
    _question: "Monotone"

    def follow(self, point: Array, jacobian: Array, part: int) -> float:
        if self.found and not self._question.exhaustive:
            return 0.0
        return self.offer(*self._question.drawable(point, part))

    def _refutes(self, x: Array, x_prime: Array) -> Array:
        return np.full(len(x), self._question.exhaustive)

    def _described(self, pair: Array) -> Counterexample:
        """Show the rise that moves an output farthest, since the file's rounding hides a tiny one."""
        question, point = self._question, pair[1:]
        runtime, rise = question.network._runtime, question.steepest(point)[0]
        if isinstance(check := self._check, MonotoneCheck):
            rounded = np.where(
                rise.points == point, point, runtime.rounded(rise.points, (point, rise.points))
            )
            every = question.rises(point)
            options = [
                rise._replace(points=rounded),
                rise,
                *(every.take(np.array([i])) for i in range(len(every.owner))),
            ]
            rise = next((each for each in options if check.of_rises(point, each).violates[0]), rise)
        ends = np.vstack([point, rise.points])
        run = runtime.run(ends)[:, question.watched]
        with np.errstate(all="ignore"):
            replays = not (np.isfinite(run).all() and (question.falls(run[:1], run[1:], rise) <= 0).all())
        x, x_prime, y, y_prime = (tuple(row.tolist()) for row in (*ends, *question.outputs(ends)))
        return Counterexample(
            x=x, x_prime=x_prime, y=y, y_prime=y_prime, confirmed=question.graph is not None, replays=replays
        )
