"""A uniformly random subset of the violating pairs that were drawn."""

from typing import NamedTuple

import numpy as np

from domains.rounding import Array
from verifier.engine.input_splits import MOST_COORDINATES

_FOR_DIAGNOSIS = 1024


class Sample(NamedTuple):
    x: Array
    x_prime: Array
    part: Array
    """The number of the data row that each pair was drawn around. Without data it does not matter."""
    log_weight: Array
    """The log importance weight, which is 0 for pairs that were drawn from the distribution itself."""

    @classmethod
    def of(cls, x: Array, x_prime: Array, part: Array | None) -> "Sample":
        return cls(x, x_prime, np.zeros(len(x), int) if part is None else part, np.zeros(len(x)))

    def take(self, places: Array | slice) -> "Sample":
        return Sample(*(field[places] for field in self))


class Violations:
    """A reservoir sample of violating pairs: each gets a random key, and those with the smallest keys stay."""

    def __init__(self, inputs: int, wanted: int, seed: int) -> None:
        self.capacity = max(wanted, min(_FOR_DIAGNOSIS, 1 + MOST_COORDINATES // 4 // inputs))
        self._rng = np.random.default_rng([seed, 4])
        self._batches = [(np.zeros(0), *Sample.of(np.zeros((0, inputs)), np.zeros((0, inputs)), None))]
        self._count = 0
        self.is_complete = False
        """Whether these were chosen from all the violations that there are, so that drawing finds no others."""

    def __len__(self) -> int:
        return min(self._count, self.capacity)

    def add(self, sample: Sample) -> None:
        self._batches.append((self._rng.random(len(sample.x)), *sample))
        self._count += len(sample.x)
        if self._count > 2 * self.capacity:
            self.sample()

    def sample(self) -> Sample:
        """Return the pairs that are kept, in random order."""
        keys, *fields = map(np.concatenate, zip(*self._batches, strict=True))
        kept = np.argsort(keys, kind="stable")[: self.capacity]
        sample = Sample(*fields).take(kept)
        self._batches, self._count = [(keys[kept], *sample)], len(kept)
        return sample
