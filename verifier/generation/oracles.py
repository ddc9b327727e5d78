"""Test oracles: they decide whether an input is a failure (a *find*), and give the loss that leads to one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from frontends.ir import Array
from frontends.network import Network
from verifier.properties.labels.decision import Decision

_MARGIN = 0.1  # how far past the decision boundary an input is pushed, in standard deviations of the scores
_ROUNDINGS = 32


class Oracle(ABC):
    """Decides which inputs are failures: a model misses the `expected` answer or, if none is given, models disagree."""

    def __init__(self, networks: Sequence[Network], expected: Array | None) -> None:
        self.expected = expected
        self._roundings = [_ROUNDINGS * float(np.finfo(each._runtime.precision).eps) for each in networks]

    @abstractmethod
    def answers(self, outputs: Array) -> Array:
        """Return one model's answer for each row of its outputs."""

    @abstractmethod
    def finds(self, outputs: Sequence[Array], seeds: Array) -> Array:
        """Flag the rows that are failures, given each model's outputs and the number of each row's seed.

        A failure does not count if it is so narrow that different rounding, as with another batch size, could undo it.
        """

    def before_last(self, model: int) -> bool:
        """Whether to differentiate the input of this model's last node, such as the logits, instead of its outputs."""
        return False

    @abstractmethod
    def weights(
        self, scores: Sequence[Array | None], spreads: Sequence[float], outputs: Sequence[Array], seeds: Array
    ) -> list[Array]:
        """Return the gradient of the failure-seeking loss with respect to each model's `scores` (outputs or logits).

        It is 0 in a row that already fails by a clear margin. A model that cannot be differentiated has scores None.
        """

    def _slack(self, outputs: Sequence[Array]) -> Array:
        """Return the allowance for rounding error in the outputs, as (model, row)."""
        return np.array(
            [each * np.abs(y).max(axis=1) for each, y in zip(self._roundings, outputs, strict=True)]
        )


class Labels(Oracle):
    def __init__(self, networks: Sequence[Network], expected: Array | None, decision: Decision) -> None:
        super().__init__(networks, expected)
        self._decision = decision
        graphs = [each._graph for each in networks]
        moved = [(None, decision) if graph is None else decision.moved_back(graph) for graph in graphs]
        self._before_last = [mine is not graph for (mine, _), graph in zip(moved, graphs, strict=True)]
        self._thresholds = [float(each.most) for _, each in moved]

    def answers(self, outputs: Array) -> Array:
        return self._decision.guess(outputs)

    def finds(self, outputs: Sequence[Array], seeds: Array) -> Array:
        labels = np.array([self.answers(each) for each in outputs])
        clear = np.array([self._decision.margin(each) for each in outputs]) > self._slack(outputs)
        if self.expected is not None:
            return np.asarray((clear & (labels != self.expected[seeds])).any(axis=0))
        highest = np.where(clear, labels, -1).max(axis=0)
        return np.asarray(highest > np.where(clear, labels, np.inf).min(axis=0))

    def before_last(self, model: int) -> bool:
        return self._before_last[model]

    def weights(
        self, scores: Sequence[Array | None], spreads: Sequence[float], outputs: Sequence[Array], seeds: Array
    ) -> list[Array]:
        """Return score gradients that push the least confident model away from the expected or majority label.

        If no label is expected, they also hold the most confident model at the majority label, to get a disagreement.
        """
        labels = np.array([self.answers(each) for each in outputs])
        votes = (labels[:, None] == labels).sum(axis=1)
        majority = labels[votes.argmax(axis=0), np.arange(len(seeds))]
        label = majority if self.expected is None else self.expected[seeds]
        guided = [model for model, each in enumerate(scores) if each is not None]
        weights = [np.zeros(each.shape) for each in outputs]
        if not guided:
            return weights
        raw, slopes = zip(*(self._lead(scores[model], label, model) for model in guided), strict=True)
        leads = np.array([lead / spreads[model] for model, lead in zip(guided, raw, strict=True)])
        for place, model in enumerate(guided):
            pushed = (leads.argmin(axis=0) == place) & (leads[place] > -_MARGIN)
            held = (leads.argmax(axis=0) == place) & (leads[place] < _MARGIN) & (self.expected is None)
            weights[model] = slopes[place] * ((held & ~pushed) * 1.0 - pushed)[:, None] / spreads[model]
        return weights

    def _lead(self, scores: Array | None, label: Array, model: int) -> tuple[Array, Array]:
        """Return the margin of the label's score over the best other class, and the gradient of that margin."""
        assert scores is not None
        if self._decision.kind == "threshold":
            signs = 2.0 * label[:, None] - 1
            return (signs * (scores - self._thresholds[model]))[:, 0], signs
        sign, places = 1.0 if self._decision.kind == "argmax" else -1.0, np.arange(scores.shape[1])
        own = places == label[:, None]
        slope = sign * (1.0 * own - (places == np.where(own, -np.inf, sign * scores).argmax(axis=1)[:, None]))
        return (slope * scores).sum(axis=1), slope


class Values(Oracle):
    """The oracle for regression: two answers differ if some output differs by more than the tolerance."""

    def __init__(self, networks: Sequence[Network], expected: Array | None, tolerance: float) -> None:
        super().__init__(networks, expected)
        self._tolerance = tolerance

    def answers(self, outputs: Array) -> Array:
        return outputs

    def finds(self, outputs: Sequence[Array], seeds: Array) -> Array:
        gaps = np.abs(self._gaps(outputs, seeds)).max(axis=(0, 2))
        return np.asarray(gaps > self._tolerance + self._slack(outputs).max(axis=0))

    def weights(
        self, scores: Sequence[Array | None], spreads: Sequence[float], outputs: Sequence[Array], seeds: Array
    ) -> list[Array]:
        """Return gradients that increase the largest error or, if no outputs are expected, the models' disagreement."""
        gaps, rows = self._gaps(outputs, seeds), np.arange(len(seeds))
        entry = np.abs(gaps).max(axis=0).argmax(axis=1)
        widest = gaps[:, rows, entry]
        model, weights = np.abs(widest).argmax(axis=0), np.zeros(gaps.shape)
        narrow = np.abs(widest).max(axis=0) < 1.1 * self._tolerance
        push = np.where(widest[model, rows] < 0, -1.0, 1.0) * narrow
        weights[model, rows, entry] = push
        if self.expected is None:
            weights[widest.argmin(axis=0), rows, entry] -= push
        return list(weights / np.mean(spreads))

    def _gaps(self, outputs: Sequence[Array], seeds: Array) -> Array:
        """Return each output minus its expected value (default: the minimum over models), as (model, row, output)."""
        stacked = np.array(outputs)
        with np.errstate(all="ignore"):
            gaps = stacked - (stacked.min(axis=0) if self.expected is None else self.expected[seeds])
        return np.asarray(np.nan_to_num(gaps))
