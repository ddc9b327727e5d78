"""Proves that no input of a box violates monotonicity, from the signs of the Jacobian."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from domains.interval import Interval
from domains.rounding import up
from domains.zonotope import Zonotope
from frontends.ir import Array, Node
from verifier.costs import priced
from verifier.engine.ibp import enclose
from verifier.engine.signs import slopes_along
from verifier.engine.zonotopes import influence_of
from verifier.search.bounder import Bounder, BoxBounds
from verifier.search.violation_check import ViolationCheck
from verifier.search.witness import Candidate

if TYPE_CHECKING:
    from verifier.properties.monotone.question import Monotone, Trend

_MOST_COMPARED = 64  # values of an input. With more, only slopes are bounded.


class SignBounder(Bounder):
    _question: "Monotone"

    def _relu_graph(self) -> None:
        """The compiled kernels do not keep signs exact."""

    def _load(self) -> None:
        """There is no kernel."""

    def __call__(self, boxes: Interval, parts: Array) -> BoxBounds:
        question, count = self._question, len(boxes)
        safe, wrong, seconds = np.ones(count, bool), np.zeros(count, bool), 0.0
        unstable, influence = np.zeros(count, int), np.zeros(boxes.lower.shape)
        with np.errstate(all="ignore"):
            for chosen, _ in self._batches(boxes):
                for trend, direction in zip(question.trends, question.directions, strict=True):
                    right, falls, bends, pulls = self._of_trend(boxes[chosen], trend, direction)
                    safe[chosen] &= right
                    wrong[chosen] |= falls
                    unstable[chosen] += bends * ~right
                    influence[chosen] += pulls * ~right[:, None]
                    seconds += priced(calls=200 * len(self._graph.steps)) + len(
                        chosen
                    ) * self.zonotope_seconds(self._cap)
            safe |= question.out_of_reach(boxes, parts)
            urgency, candidates, left = np.full(count, -np.inf), [], np.flatnonzero(~safe)
            if len(left):
                centres = question.law.nearest(
                    boxes[left].centred()[0].clip(boxes.lower[left], boxes.upper[left])
                )
                checked = self._check(centres, centres)
                urgency[left], seconds = np.nan_to_num(checked.excess), seconds + checked.seconds
                candidates = [
                    Candidate(int(left[i]), centres[i], np.zeros(0))
                    for i in np.flatnonzero(checked.violates)[:1]
                ]
        share = None
        if question.law.tight and not question.exhaustive:
            share, unstable = Interval(1.0 * wrong, np.ones(count)), unstable * ~wrong
        return BoxBounds(safe, unstable, influence, boxes, candidates, seconds, urgency=urgency, share=share)

    @cached_property
    def _check(self) -> ViolationCheck:
        return self._question.checks()[0]

    def _of_trend(
        self, boxes: Interval, trend: "Trend", direction: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Mark the boxes in which all inputs keep the trend, and those in which none does.

        Also return the number of neurons that are not linear on each box, and each input's influence on them.
        """
        axis, inputs = trend.input, self._graph.input_size
        unstable, influence = np.zeros(len(boxes), int), np.zeros(boxes.lower.shape)

        def observe(_: Node, argument: Zonotope, nonlinear: Array) -> None:
            unstable[:] += nonlinear.sum(axis=1)
            if inputs <= self._cap:
                influence[:] += influence_of(argument, nonlinear, inputs)

        wide = boxes.rearranged(np.copy)
        wide.upper[:, axis] = self._highest(boxes.upper[:, axis], trend)
        slopes = slopes_along(self._graph, wide, np.tile(direction, (len(boxes), 1)), self._cap, observe)
        right = (slopes.lower >= 0).all(axis=1) | (wide.lower == wide.upper)[:, axis]
        # An input at the top of a range cannot rise, but has probability 0.
        can_rise = boxes.lower[:, axis] < trend.top if trend.step else boxes.upper[:, axis] < trend.values[-1]
        wrong = (slopes.upper < 0).any(axis=1) & can_rise
        lists_all = trend.is_discrete or not self._question.covers_region
        if 0 < len(trend.values) <= _MOST_COMPARED and lists_all and len(left := np.flatnonzero(~right)):
            right[left], falls = self._by_values(boxes[left], trend)
            wrong[left] |= falls
            unstable[left] += 1
            influence[left] *= (boxes.lower < boxes.upper)[left]
        return right, wrong, unstable, influence

    def _highest(self, upper: Array, trend: "Trend") -> Array:
        """Return how far up the slope must be right, for the inputs up to `upper`.

        If all of one region is to be proved, then each box need only meet the next.
        """
        is_chain = self._question.covers_region
        if is_chain and (values := self._question.law.values.get(trend.input)) is not None:
            return np.maximum(upper, values.take(np.searchsorted(values, upper, "right"), mode="clip"))
        if is_chain:
            return upper
        return np.maximum(
            upper, np.minimum(up(upper + trend.step), trend.top) if trend.step else trend.values[-1]
        )

    def _by_values(self, boxes: Interval, trend: "Trend") -> tuple[Array, Array]:
        """Compare the outputs' ranges on each box with those at each larger value. Mark right and wrong boxes."""
        owner, places = np.nonzero(trend.values > boxes.lower[:, [trend.input]])
        raised, values = boxes[owner], trend.values[places]
        raised.lower[:, trend.input] = raised.upper[:, trend.input] = values
        falls = enclose(self._graph, boxes)[owner] - enclose(self._graph, raised)
        falls, is_above = falls if trend.sign > 0 else -falls, values > boxes.upper[owner, trend.input]
        right, wrong = np.ones(len(boxes), bool), np.zeros(len(boxes), bool)
        right[owner[~(falls.upper <= 0).all(axis=1)]] = False
        wrong[owner[(falls.lower > 0).any(axis=1) & is_above]] = True
        return right, wrong
