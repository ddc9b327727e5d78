"""Measures coverage in two passes: one over the reference data, and one over the test data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from frontends.data.dataset import Examples
from frontends.errors import InputError
from frontends.ir import Array
from verifier.coverage import streaming
from verifier.coverage.criteria import Reference
from verifier.coverage.neurons import Neurons, Reading
from verifier.coverage.results import Growth, Source
from verifier.coverage.space import Extent, Space, Units
from verifier.coverage.stored import Stored
from verifier.coverage.subset import Subset
from verifier.coverage.tally import Tally
from verifier.engine.clock import StoppedError
from verifier.engine.workers import Workers
from verifier.results import Scale


class Passes:
    """Accumulates one coverage measurement in `tally`. If interrupted, it keeps the result of the rows read so far."""

    def __init__(
        self,
        neurons: Neurons,
        units: Units,
        scale: Scale | None,
        workers: Workers,
        stage: Callable[[str], None],
    ) -> None:
        self._neurons, self._units, self._scale = neurons, units, scale
        self._workers, self._stage = workers, stage
        self.tally = Tally.empty(neurons, None)
        self.growth: tuple[Growth, ...] = ()
        self.notes: list[str] = []
        self.interrupted, self.has_definition = False, False

    def start(
        self, saved: Sequence[Stored], training: Examples | None, examples: Examples | None, most: int | None
    ) -> None:
        """Start the tally from the `saved` measurements. Neuron ranges and means come from `training`, if given."""
        definition = self._neurons.definition
        for each in saved:
            for name, value in asdict(definition).items():
                if each.definition.get(name) != value:
                    raise InputError(
                        f"{each.name} was saved with {name} = {each.definition.get(name)}, not {value}; "
                        "merge only states of one definition"
                    )
        reference = saved[0].tally(self._neurons).reference if saved else None
        try:
            if training is not None:
                reference = self._reference(training, None)
            elif not saved and examples is not None and definition.threshold == "mean":
                reference = self._reference(examples, most)
                self.notes.append(
                    "The data is its own reference. To compare or merge test sets, give --reference."
                )
        except StoppedError:
            self.interrupted = True
            return
        self.tally, self.has_definition = Tally.empty(self._neurons, reference), True
        for each in saved:
            tally = each.tally(self._neurons)
            if (tally.reference and tally.reference.sha256) != (reference and reference.sha256):
                raise InputError(
                    f"{each.name} was saved with another reference; give every run the same --reference"
                )
            self.tally.absorb(tally)
        if reference is not None and definition.threshold == "mean":
            self._neurons.thresholds = reference.mean_level

    def add(
        self, examples: Examples, most: int | None, wants_subset: bool, within: Space | None
    ) -> tuple[int, ...] | None:
        """Add examples to the coverage measurement. An example outside the input range `within` is an error.

        If `wants_subset`, return the indices of a small subset of the examples that gives the same coverage.
        """
        subset = Subset(self._neurons.wiring, self.tally.tables) if wants_subset else None
        tallier = streaming.Tallier(self.tally, None if subset is None else subset.add)
        try:
            for reading in self._readings(examples, most, "row", within) if not self.interrupted else ():
                tallier.add(self._neurons.states(reading), reading.values)
        except StoppedError:
            self.interrupted = True
        self.growth = tallier.finish()
        source = Source(examples.source, examples.sha256(), tallier.rows, self._scale, examples.part or None)
        self.tally.add_source(source)
        if subset is None or self.interrupted:
            return None
        self._stage("choosing a subset")
        try:
            return tuple(subset.rows().tolist())
        except StoppedError:
            self.interrupted = True
            return None

    def _reference(self, examples: Examples, most: int | None) -> Reference:
        part = f", {examples.part}" if examples.part else ""
        part += f", the first {most} rows" if most is not None and most < examples.count else ""
        scale = f", times {self._scale.multiplier / self._scale.divisor:.12g}" if self._scale else ""
        chunks = self._readings(examples, most, "reference row")
        return streaming.reference_of(chunks, lambda: examples.sha256() + part + scale)

    def _readings(
        self, examples: Examples, most: int | None, noun: str, within: Space | None = None
    ) -> Iterator[Reading]:
        total = f" of {min(examples.count, most or examples.count):,}" if examples.count > 0 else ""

        def batches() -> Iterator[Array]:
            done = 0
            for rows in examples.batches(self._neurons.batch_rows, most):
                self._stage(f"{noun} {(done := done + len(rows)):,}{total}")
                if within is not None:
                    within.require_inside(Extent.of([rows]), examples.source)
                yield self._units.to_model(rows)

        return streaming.readings(self._neurons, batches(), examples.source, self._workers)
