"""The checker's pairs around data with other noise than uniform: normal, or one change of the whole image."""

from itertools import product
from math import ceil, inf

import numpy as np
from numpy.random import Generator

from frontends.ir import Array
from verifier.checker.laws import Around, Closeness
from verifier.checker.outcomes import Poll, UndecidedError
from verifier.checker.rounding import gamma


class _Unlimited(Around):
    """Pairs around data in which x' is clipped to the bounds, and may be any distance from x."""

    stretch = inf

    def __init__(self, rows: Array, low: Array, high: Array, closeness: Closeness, words: str) -> None:
        super().__init__(rows, low, high, closeness, words)
        self.lower, self.upper = np.where(self.moving, low, rows), np.where(self.moving, high, rows)

    def is_close(self, x: Array, x_prime: Array) -> bool:
        return not any((x_prime - x)[~self.moving])

    def is_blurred(self, x: Array, x_prime: Array) -> Array:
        """A clipped input equals its row's by right. So a pair is blurred only if rounding could hide all of delta."""
        return np.asarray((self.reach <= 2.0**-46 * np.abs(x))[:, self.moving].any(axis=1))


class Noisy(_Unlimited):
    """Each input of x' is normal about its row, with the deviation delta, before it is clipped."""

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        x = self.rows[rng.choice(roots, count)]
        return x, rng.normal(x, self.reach).clip(*self.bounds)


class Changed(_Unlimited):
    """x' is its row after a change of brightness or contrast, or a shift, by uniform *amounts* of at most delta."""

    def __init__(
        self, rows: Array, low: Array, high: Array, closeness: Closeness, words: str, kind: str, places: Array
    ) -> None:
        """`places` has the index of each pixel among the inputs, with shape (height, width, channel)."""
        super().__init__(rows, low, high, closeness, words)
        self._kind, self._places, self.dimension = kind, places, 2 if kind == "shift" else 1
        if closeness.delta > {"brightness": inf, "contrast": 1, "shift": min(places.shape[:2])}[kind]:
            raise ValueError(f"delta is too large for a change of {kind}")

    def draw(self, roots: Array, count: int, rng: Generator, poll: Poll) -> tuple[Array, Array]:
        x, most = self.rows[rng.choice(roots, count)], self.closeness.delta
        changed = [self.unclipped(row, rng.uniform(-most, most, self.dimension)) for row in x]
        return x, np.array(changed).clip(*self.bounds)

    def admits(self, x: Array, x_prime: Array) -> bool:
        """Whether some amounts change the row x into x', to within rounding. Raises UndecidedError if none is found."""
        if not super().admits(x, x_prime):
            return False
        row, changed, most = x.astype(float), x_prime.astype(float), self.closeness.delta
        is_free = self.moving & (self.bounds[0] < changed) & (changed < self.bounds[1])
        guesses = [np.full(self.dimension, end) for end in (-most, most)]
        # On each cell between whole amounts, the change is a weighted sum of the changes at the cell's corners.
        cells = product(range(-ceil(most), ceil(most)), repeat=2) if self.dimension == 2 else [(0,)]
        corners = np.array(list(product((0, 1), repeat=self.dimension)))
        for cell in cells:
            first, *others = (self.unclipped(row, cell + corner)[is_free] for corner in corners)
            weights = np.linalg.lstsq((others - first).T, changed[is_free] - first)[0]
            guesses.append((cell + weights @ corners[1:]).clip(-most, most))
        errors = (np.abs(self.unclipped(row, each).clip(*self.bounds) - changed).max() for each in guesses)
        if min(errors) > 256 * (self.error(row).max() + gamma(0) * self.closeness.units.max()):
            raise UndecidedError(f"The checker finds no {self._kind} that gives the counterexample.")
        return True

    def unclipped(self, row: Array, amounts: Array) -> Array:
        """Returns the changed row before clipping. Between whole amounts, it is linear in each of them."""
        image, changed = row[self._places], row.copy()
        if self._kind == "brightness":
            changed += amounts[0] * self.closeness.units
        elif self._kind == "contrast":
            changed[self._places] = image + amounts[0] * (image - image.mean(axis=(0, 1)))
        else:
            for axis, amount in enumerate(amounts):
                sources, share = np.arange(image.shape[axis]) - int(amount // 1), amount - amount // 1
                near, far = (image.take(sources - extra, axis, mode="clip") for extra in (0, 1))
                image = (1 - share) * near + share * far
            changed[self._places] = image
        return np.where(self.moving, changed, row)

    def error(self, row: Array) -> Array:
        """Bounds the rounding error of `unclipped`, for any amounts."""
        terms = len(row) if self._kind == "contrast" else 0
        return np.asarray(gamma(16 + terms) * (4 * np.abs(row).max() + self.reach))
