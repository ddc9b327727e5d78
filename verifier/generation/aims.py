"""The coverage term of the objective. A new one is an `Aim` and a row of `AIMS`."""

from itertools import product
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.coverage.tables import Tables, literals_of

_WIDTH = 0.25  # of the step from off to on, in a neuron's spread
_PATIENCE, _LEAST_HOPE = 0.8, 1e-4  # what each batch leaves of the pull to a state that none has shown
_SPOILT = 0.02  # of its worth, for a pair that can no longer be complete
_DRAWS = 4096


class Wanted(NamedTuple):
    """What the inputs so far have not shown."""

    missing: Tables
    lost: Tables
    """The others, which no steps will lead to."""
    batches: int
    """That have been aimed at them."""


class Aim:
    """For one model and one batch of seeds. This one has no coverage term, and leaves the oracle's alone."""

    def __init__(self, wanted: Wanted, seeds: int, generator: np.random.Generator) -> None:
        self.is_idle = True

    def weights(self, margins: Array) -> Array:
        """The gradient of the term with respect to the margins."""
        return np.zeros(margins.shape)

    def gains(self, states: Array) -> Array:
        """How much of the term each input really has."""
        return np.zeros(len(states))


class AllMissing(Aim):
    """A smoothed count of the missing combinations that an input shows, each weighted by its part in the score.

    What is out of reach stays missing, and would in the end take all of the pull. So its weight is cut.
    """

    def __init__(self, wanted: Wanted, seeds: int, generator: np.random.Generator) -> None:
        super().__init__(wanted, seeds, generator)
        missing, wiring, self._tables = wanted.missing, wanted.missing.wiring, []
        self._hopes = np.where(missing.singles, max(_PATIENCE**wanted.batches, _LEAST_HOPE), 1).astype(
            np.float32
        )
        literals = np.arange(2 * wiring.neurons).reshape(2, -1)
        for (a, b), mask in missing.masks.items():
            # A pair counts only when it is complete, so its last combination is worth the most.
            worth = (
                wiring.memberships[a, b] / wiring.triplets / np.maximum(np.bitwise_count(mask), 1)
            ).astype(np.float32)
            worth[wanted.lost.masks[a, b] > 0] *= _SPOILT
            table = np.block([[worth * (mask >> (2 * s + t) & 1) for t in (0, 1)] for s in (0, 1)])
            rows, columns = table.any(axis=1), table.any(axis=0)
            first, second = (literals[:, wiring.spans[layer]].ravel() for layer in (a, b))
            self._tables += [(first[rows], second[columns], table[rows][:, columns])] * bool(rows.any())
        self.is_idle = not self._tables

    def weights(self, margins: Array) -> Array:
        """The step's tails fall slowly, so that a neuron which is far from its other state is still drawn to it."""
        root = np.hypot(margins, _WIDTH).astype(np.float32)
        on = (1 + margins.astype(np.float32) / root) / 2
        chances, pulls = (
            np.hstack([1 - on, on]) * self._hopes,
            np.zeros((len(on), 2 * on.shape[1]), np.float32),
        )
        for first, second, table in self._tables:
            pulls[:, first] += chances[:, second] @ table.T
            pulls[:, second] += chances[:, first] @ table
        off_pull, on_pull = np.hsplit(pulls * self._hopes, 2)
        return np.asarray((on_pull - off_pull) * (_WIDTH / root) ** 3)

    def gains(self, states: Array) -> Array:
        shown = literals_of(states).astype(np.float32)
        each = (
            (shown[:, first] @ table * shown[:, second]).sum(axis=1) for first, second, table in self._tables
        )
        return sum(each, np.zeros(len(states)))


class OneTriplet(Aim):
    """The paper's: each seed gets a random triplet that lacks a combination, and its three neurons are pushed there."""

    def __init__(self, wanted: Wanted, seeds: int, generator: np.random.Generator) -> None:
        super().__init__(wanted, seeds, generator)
        missing, wiring = wanted.missing, wanted.missing.wiring
        shares = np.array([wiring.triplets_of(link) / wiring.triplets for link in wiring.links])
        links = np.array(wiring.links)[generator.choice(len(shares), _DRAWS, p=shares)]
        starts, widths = (
            np.array([span.start for span in wiring.spans])[links],
            np.array(wiring.widths)[links],
        )
        first = generator.integers(widths[:, 0])
        two = (
            np.sort([first, (first + generator.integers(1, widths[:, 0])) % widths[:, 0]], axis=0)
            + starts[:, 0]
        )
        triplets = np.column_stack([*two, starts[:, 1] + generator.integers(widths[:, 1])])
        states = np.array(list(product((0, 1), repeat=3)))
        literals = triplets[:, None] + wiring.neurons * states
        lacking = (
            missing.holds(literals[:, :, [[0, 1], [0, 2], [1, 2]]].reshape(-1, 2))
            .reshape(_DRAWS, 8, 3)
            .sum(axis=2)
        )
        chosen = np.flatnonzero(lacking.any(axis=1))[:seeds]
        best = (lacking[chosen] + generator.random((len(chosen), 8))).argmax(axis=1)
        self._signs = np.zeros((seeds, wiring.neurons))
        self._signs[np.arange(len(chosen))[:, None], triplets[chosen]] = 2 * states[best] - 1

    def weights(self, margins: Array) -> Array:
        return self._signs


AIMS = {"all": AllMissing, "triplet": OneTriplet, "none": Aim}
