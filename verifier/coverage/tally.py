"""The accumulated state of a coverage measurement. Its size is fixed, except for the set of top-k patterns seen."""

from dataclasses import dataclass, field

import numpy as np

from frontends.ir import Array
from verifier.coverage import criteria
from verifier.coverage.criteria import CRITERIA, Reference
from verifier.coverage.neurons import Neurons
from verifier.coverage.results import Source
from verifier.coverage.tables import Tables


@dataclass
class Tally:
    neurons: Neurons
    reference: Reference | None
    tables: Tables
    marks: dict[str, Array]
    """What each DeepGauge criterion has covered so far, keyed by its name."""
    sources: list[Source] = field(default_factory=list)

    @classmethod
    def empty(cls, neurons: Neurons, reference: Reference | None) -> "Tally":
        tally = cls(neurons, reference, Tables.empty(neurons.wiring), {})
        tally.marks = tally.marks_of(np.zeros((0, neurons.wiring.neurons)))
        return tally

    @property
    def rows(self) -> int:
        return sum(source.rows for source in self.sources)

    def marks_of(self, values: Array) -> dict[str, Array]:
        reference = self.reference or Reference("", *np.zeros((3, 0)))
        usable = {name: each for name, each in CRITERIA.items() if self.reference or not each.needs_reference}
        return {name: criterion.marks(values, self.neurons, reference) for name, criterion in usable.items()}

    def add_marks(self, marks: dict[str, Array]) -> None:
        self.marks = {name: criteria.joined(mine, marks[name]) for name, mine in self.marks.items()}

    def add_source(self, source: Source) -> None:
        """Record a data set. If it was added before, keep only the record with the most rows."""
        key = source.sha256, source.part, source.scale
        same = [each for each in self.sources if (each.sha256, each.part, each.scale) == key]
        if all(each.rows < source.rows for each in same):
            self.sources = [*(each for each in self.sources if each not in same), source]

    def absorb(self, other: "Tally") -> None:
        self.tables |= other.tables
        self.add_marks(other.marks)
        for source in other.sources:
            self.add_source(source)
