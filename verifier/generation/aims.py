"""The coverage terms that gradient ascent can maximise. To add one, subclass `Aim` and add a row to `AIMS`."""

from itertools import product
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.coverage.tables import Tables, literals_of

_WIDTH = 0.25  # the width of the smoothed step from off to on, in standard deviations of the neuron
_DECAY, _LEAST_DISCOUNT = 0.8, 1e-4  # the decay a batch of the weight of an unseen state, and its minimum
_INCOMPLETABLE = 0.02  # the factor on the weight of a pair that can no longer become complete
_DRAWS = 4096


class Wanted(NamedTuple):
    """The on/off neuron combinations not yet produced: `missing` ones to aim for, and `lost` ones out of reach."""

    missing: Tables
    lost: Tables
    """The combinations that are proved unreachable or need an exact tie, so that gradient ascent cannot reach them."""
    batches: int
    """The number of batches of seeds that have been processed so far."""


class Aim:
    """The coverage term of the gradient-ascent objective, for one model and batch. In this base class it is 0."""

    def __init__(self, wanted: Wanted, seeds: int, generator: np.random.Generator) -> None:
        self.is_idle = True

    def weights(self, margins: Array) -> Array:
        """Return the coverage term's gradient with respect to `margins`, each neuron's distance from switching."""
        return np.zeros(margins.shape)

    def gains(self, states: Array) -> Array:
        """Return the unsmoothed value of the coverage term for each input, from its neurons' on/off states."""
        return np.zeros(len(states))


class AllMissing(Aim):
    """A coverage term that smoothly counts the unseen on/off combinations that an input produces.

    Each is weighted by the coverage that it would add. Neuron states that are unreachable stay unseen and would come to
    dominate the gradient, so the weight of an unseen state decays with each batch.
    """

    def __init__(self, wanted: Wanted, seeds: int, generator: np.random.Generator) -> None:
        super().__init__(wanted, seeds, generator)
        missing, wiring, self._tables = wanted.missing, wanted.missing.wiring, []
        discount = max(_DECAY**wanted.batches, _LEAST_DISCOUNT)
        self._discounts = np.where(missing.singles, discount, 1).astype(np.float32)
        literals = np.arange(2 * wiring.neurons).reshape(2, -1)
        for (a, b), mask in missing.masks.items():
            # A pair counts only when it is complete, so its last combination is worth the most.
            share = wiring.memberships[a, b] / wiring.triplets
            worth = (share / np.maximum(np.bitwise_count(mask), 1)).astype(np.float32)
            worth[wanted.lost.masks[a, b] > 0] *= _INCOMPLETABLE
            table = np.block([[worth * (mask >> (2 * s + t) & 1) for t in (0, 1)] for s in (0, 1)])
            rows, columns = table.any(axis=1), table.any(axis=0)
            first, second = (literals[:, wiring.spans[layer]].ravel() for layer in (a, b))
            self._tables += [(first[rows], second[columns], table[rows][:, columns])] * bool(rows.any())
        self.is_idle = not self._tables

    def weights(self, margins: Array) -> Array:
        """Return the coverage term's gradient in `margins`. Heavy-tailed smoothing keeps it from vanishing."""
        root = np.hypot(margins, _WIDTH).astype(np.float32)
        on = (1 + margins.astype(np.float32) / root) / 2
        chances = np.hstack([1 - on, on]) * self._discounts
        pulls = np.zeros(chances.shape, np.float32)
        for first, second, table in self._tables:
            pulls[:, first] += chances[:, second] @ table.T
            pulls[:, second] += chances[:, first] @ table
        off_pull, on_pull = np.hsplit(pulls * self._discounts, 2)
        return np.asarray((on_pull - off_pull) * (_WIDTH / root) ** 3)

    def gains(self, states: Array) -> Array:
        shown = literals_of(states).astype(np.float32)
        each = ((shown[:, a] @ table * shown[:, b]).sum(axis=1) for a, b, table in self._tables)
        return sum(each, np.zeros(len(states)))


class OneTriplet(Aim):
    """A coverage term that pushes one random triplet of neurons for each seed toward on/off states not yet seen."""

    def __init__(self, wanted: Wanted, seeds: int, generator: np.random.Generator) -> None:
        super().__init__(wanted, seeds, generator)
        missing, wiring = wanted.missing, wanted.missing.wiring
        shares = np.array([wiring.triplets_of(link) / wiring.triplets for link in wiring.links])
        links = np.array(wiring.links)[generator.choice(len(shares), _DRAWS, p=shares)]
        starts = np.array([span.start for span in wiring.spans])[links]
        widths = np.array(wiring.widths)[links]
        first = generator.integers(widths[:, 0])
        second = (first + generator.integers(1, widths[:, 0])) % widths[:, 0]
        two = np.sort([first, second], axis=0) + starts[:, 0]
        triplets = np.column_stack([*two, starts[:, 1] + generator.integers(widths[:, 1])])
        states = np.array(list(product((0, 1), repeat=3)))
        literals = triplets[:, None] + wiring.neurons * states
        pairs = literals[:, :, [[0, 1], [0, 2], [1, 2]]].reshape(-1, 2)
        lacking = missing.holds(pairs).reshape(_DRAWS, 8, 3).sum(axis=2)
        chosen = np.flatnonzero(lacking.any(axis=1))[:seeds]
        best = (lacking[chosen] + generator.random((len(chosen), 8))).argmax(axis=1)
        self._signs = np.zeros((seeds, wiring.neurons))
        self._signs[np.arange(len(chosen))[:, None], triplets[chosen]] = 2 * states[best] - 1

    def weights(self, margins: Array) -> Array:
        return self._signs


AIMS = {"all": AllMissing, "triplet": OneTriplet, "none": Aim}
