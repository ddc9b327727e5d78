"""Tracks what is known about the reachability of each on/off combination of neurons that the data did not produce."""

import numpy as np

from frontends.ir import Array
from frontends.layers import Traced
from verifier.costs import priced
from verifier.coverage.neurons import Neurons
from verifier.coverage.space import Space
from verifier.coverage.subset import cover
from verifier.coverage.tables import Tables

_TRIAL_POINTS, _COMPARED_POINTS = 1024, 64


class Statuses:
    """Sorts each missing on/off combination into `open` (undecided), `ruled_out`, `witnessed` or `ties`.

    A tie is reachable in exact arithmetic, but by no floating-point input that was found.
    """

    def __init__(self, neurons: Neurons, seen: Tables, space: Space) -> None:
        self._neurons, self._space, self.box = neurons, space, space.box
        self._room = space.inward(space.ends)
        self.open = ~seen
        self.ruled_out, self.witnessed, self.ties = (Tables.empty(neurons.wiring) for _ in range(3))
        self.points = np.zeros((0, len(self.box)))
        """Inputs, in the data's units, that together produce all the on/off combinations in `witnessed`."""
        self._states = np.zeros((0, neurons.wiring.neurons), bool)
        self.spent = 0.0
        """The cost of the trial runs so far, in estimated seconds."""

    def witnesses(self, wanted: Tables) -> Array:
        """Return a few inputs, in the data's units, that cover each `wanted` on/off combination with a witness."""
        return np.asarray(self.points[cover(self._states, wanted & self.witnessed)])

    def try_at_random(self, seed: int) -> None:
        self.try_points(self._scattered(_TRIAL_POINTS, seed))

    def misreading(self, traced: Traced, seed: int) -> str | None:
        """Compare the analysed graph with onnxruntime at random inputs. Describe a mismatch, or return None."""
        runtime = self._neurons.network._runtime
        points = runtime.rounded(self._scattered(_COMPARED_POINTS, seed))
        return runtime.misreading(points, traced.graph(points), runtime.run(points))

    def _scattered(self, most: int, seed: int) -> Array:
        """Return random points from the box's interior, its faces and its corners."""
        count = min(most, 2 * self._neurons.batch_rows)
        centre, reach = self.box.centred()
        stretch = np.resize([1.0, 1.0, 2.0, 1e9], (count, 1))
        shares = stretch * np.random.default_rng(seed).uniform(-1, 1, (count, len(centre)))
        return np.asarray(centre + reach * shares.clip(-1, 1))

    def try_points(self, points: Array) -> None:
        """Run inputs in onnxruntime, and mark their on/off combinations as reached, even those due to rounding."""
        if (self._room.lower > self._room.upper).any():  # the data's type has no value in the range
            return
        space, wiring = self._space, self._neurons.wiring
        points = space.snapped(space.units.to_data(np.nan_to_num(points)), self._room)
        reading = self._neurons.read(space.units.to_model(points))
        points, states = points[reading.finite], self._neurons.states(reading)[reading.finite]
        entries = sum(channels.size for channels in self._neurons.channels)
        self.spent += priced(
            calls=100,
            entries=20 * wiring.cells + 10 * len(points) * entries,
            multiply_adds=len(points) * wiring.cells,
        )
        if new := Tables.of(wiring, states) & (self.open | self.ruled_out | self.ties):
            kept = cover(states, new)
            self.points = np.vstack([self.points, points[kept]])
            self._states = np.vstack([self._states, states[kept]])
            self.witnessed |= new
            self.open, self.ruled_out, self.ties = self.open - new, self.ruled_out - new, self.ties - new

    def rule_out(self, combinations: Array) -> None:
        proved = self._listed(combinations) & (self.open | self.ties)
        self.ruled_out, self.open, self.ties = self.ruled_out | proved, self.open - proved, self.ties - proved

    def set_aside(self, combinations: Array) -> None:
        """Mark on/off combinations as ties: reachable in exact arithmetic, but by no floating-point input found.

        If the tie is the state of a single neuron, the pairs that include that state stay undecided.
        """
        alone = combinations[:, 0] == combinations[:, 1]
        tied = self._listed(combinations[~alone])
        tied.singles[combinations[alone, 0]] = True
        self.ties, self.open = self.ties | (tied & self.open), self.open - tied

    def _listed(self, combinations: Array) -> Tables:
        tables = Tables.empty(self._neurons.wiring)
        tables.insert(combinations)
        return tables
