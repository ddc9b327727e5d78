"""Individual fairness: no other value of the protected attributes changes an input's label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from domains.interval import Interval
from frontends.ir import Array
from frontends.ir.dependence import depends_on
from frontends.network import Network
from frontends.product import Copy, product_of
from verifier.probability.distributions.law import PairLaw
from verifier.properties.labels.decision import Decision
from verifier.properties.labels.question import Labels
from verifier.properties.relations.agreement import Agreement
from verifier.properties.relations.fairness_bounder import FairnessBounder
from verifier.properties.relations.fairness_check import FairnessCheck
from verifier.properties.relations.protected import Alternatives
from verifier.properties.relations.witnesses import RelationWitnesses
from verifier.results import Counterexample
from verifier.search.targets.reading import UNKNOWN
from verifier.search.targets.target import Target
from verifier.search.violation_check import ViolationCheck


@dataclass(frozen=True, eq=False)
class Fairness(Agreement):
    """The product has a copy of one model for each combination of protected values, and all must agree."""

    alternatives: Alternatives

    bounder_kind = FairnessBounder

    @classmethod
    def of(
        cls, network: Network, law: PairLaw, eps: float, rule: Decision, alternatives: Alternatives
    ) -> "Fairness":
        copies = [Copy.of(network)] * alternatives.needs_own
        copies += [copy_with(network, alternatives.inputs, values) for values in alternatives.values]
        return cls(product_of(copies), law, eps, [rule] * len(copies), alternatives, exhaustive=eps == 0)

    def checks(self) -> tuple[ViolationCheck, RelationWitnesses]:
        if self.graph is None:
            return super().checks()
        check = FairnessCheck(self)
        return check, RelationWitnesses(self, check)

    @cached_property
    def single(self) -> Labels:
        """The model by itself, which labels any input."""
        network = self.network._copies[0].network
        return Labels(network, self.law, 0.0, self.stated[0], on_file=self.graph is None)

    @cached_property
    def bounded_copies(self) -> Sequence[Copy]:
        """After the copies that are run, one for each cell of the continuous attributes stands for all of it."""
        copies, alternatives = self.network._copies, self.alternatives
        cells = zip(*alternatives.cells.centred(), strict=True) if alternatives.has_ranges else ()
        return [*copies, *(copy_with(copies[0].network, alternatives.inputs, *cell) for cell in cells)]

    @cached_property
    def has_equal_copies(self) -> bool:
        graph = self.network._copies[0].network._graph
        return graph is not None and not depends_on(
            graph, np.isin(range(graph.input_size), self.alternatives.inputs)
        )

    @property
    def dimension(self) -> int:
        cuttable = {*np.flatnonzero(self.law.moving | self.law.divisible).tolist(), *self.law.values}
        return len(cuttable - {*self.alternatives.inputs})

    @property
    def can_sample_file(self) -> bool:
        return not self.alternatives.has_ranges

    def compared_copies(self, points: Array) -> Array | bool:
        if not self.alternatives.needs_own:
            return True
        return np.pad(self.alternatives.compared(points), ((0, 0), (1, 0)), constant_values=True)

    def target_at(self, row: Array) -> Target:
        if (compared := np.asarray(self.compared_copies(row[None]))).all():
            return self.target
        key = (*np.flatnonzero(compared[0])[1:].tolist(), *range(len(compared[0]), len(self.bounded_copies)))
        if key not in self._targets:
            self._targets[key] = self.target_of(key)
        return self._targets[key]

    def targets(self, boxes: Interval, parts: Array) -> Iterator[tuple[Target, Array]]:
        rows = self.law.pinned(parts) if self.alternatives.needs_own and (parts >= 0).all() else None
        if rows is None:
            yield from super().targets(boxes, parts)
            return
        _, first, kinds = np.unique(rows[:, self.alternatives.inputs], True, True, axis=0)
        yield from (
            (self.target_at(rows[at]), np.flatnonzero(kinds == kind)) for kind, at in enumerate(first)
        )

    def labels_at(self, points: Array) -> Array:
        return self.single.certain_labels(self.variants(points)).reshape(len(points), -1)

    def partners(self, points: Array) -> Array:
        """Return for each violating input the one that differs in the fewest protected values and in its label."""
        if not len(points):
            return points
        own, labels = self.single.certain_labels(points), self.labels_at(points)
        variants = self.variants(points).reshape(*labels.shape, -1)
        differs = self.compared_copies(points) & (labels != own[:, None])
        gaps = np.abs(variants - points[:, None])
        costs = np.where(
            differs, (gaps / (1 + gaps) + (gaps > 0)).sum(axis=2) + 1e6 * (labels == UNKNOWN), np.inf
        )
        found = variants[np.arange(len(points)), costs.argmin(axis=1)]
        if self.graph is not None and len(between := np.flatnonzero(~differs.any(axis=1))):
            found[between] = FairnessCheck(self).swept(points[between], own[between])[1]
        return np.asarray(found)

    def labels(self, x: Array, x_prime: Array) -> Array:
        return self.single.labels(x_prime, self.partners(x_prime))

    def arrays(self, x: Array, x_prime: Array) -> dict[str, Array]:
        single, ends = self.single, {"": x_prime, "_prime": self.partners(x_prime)}
        found = {f"x{mark}": end for mark, end in ends.items()}
        found |= {f"y{mark}": single.outputs(end) for mark, end in ends.items()}
        found["label"], found["label_prime"] = single.labels(*ends.values()).T
        return found

    def replays(self, found: Counterexample) -> bool:
        first, second = replace(self.single, on_file=True).certain_labels(np.array([found.x, found.x_prime]))
        return bool(first != second or first == UNKNOWN)

    def variants(self, points: Array) -> Array:
        """Return the input of each copy for each point, point after point."""
        inputs = [copy.inputs(points) for copy in self.network._copies]
        return np.stack(inputs, axis=1).reshape(-1, points.shape[1])

    @cached_property
    def _targets(self) -> dict[tuple[int, ...], Target]:
        return {}


def copy_with(network: Network, inputs: Sequence[int], values: Array, slack: Array | None = None) -> Copy:
    """Return a copy of the network in which these inputs have these values, or any within `slack` of them."""
    reads, (constants, reach) = np.arange(network.input_size), np.zeros((2, network.input_size))
    reads[inputs], constants[inputs], reach[inputs] = -1, values, 0 if slack is None else slack
    return Copy(network, reads, constants, None if slack is None else reach)
