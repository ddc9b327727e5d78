"""What the search needs to know about a distribution: the law of its close pairs, cell by cell."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from domains.interval import Interval
from domains.norms import Norm
from domains.rounding import Array

if TYPE_CHECKING:
    from verifier.probability.distributions.columns import Columns
    from verifier.probability.distributions.latent import Latent
    from verifier.probability.distributions.tails import Tails


@dataclass(frozen=True, eq=False)
class Closeness:
    """x and x' are close when they agree on the `fixed` inputs and |(x' - x) / units| <= delta."""

    delta: float
    norm: Norm
    units: Array
    fixed: Array

    @property
    def size(self) -> int:
        return len(self.units)


@dataclass(frozen=True, eq=False)
class Cells:
    """Sets of pairs: cell i holds those from part `part[i]` of the law whose anchor (see `PairLaw`) is in `box[i]`."""

    box: Interval
    part: Array

    def __len__(self) -> int:
        return len(self.part)

    def __getitem__(self, index: Any) -> "Cells":
        return Cells(self.box[index], self.part[index])


@dataclass(frozen=True, eq=False)
class Pairs:
    """Drawn pairs, one to a row. Rows that are not `accepted` count as drawn, but their contents mean nothing."""

    x: Array
    x_prime: Array
    accepted: Array
    part: Array | None = None
    """For a law around data, the index of the row that each x is."""


Draw = Callable[[int, np.random.Generator], Pairs]


class PairLaw(ABC):
    """The law P of (x, x'), drawn independently, given that they are close.

    For any cell C inside a root and any set A of pairs, with Z one constant of the law,

        mass(C) Pr(draw(C) is accepted and lies in A) = Z P(A and C).

    So `mass` belongs to an envelope of P, which `draw` thins by rejection. A law that can be drawn from
    directly accepts everything, and has Z = 1. All methods may be called from several threads at once.
    """

    closeness: Closeness

    support: Interval
    """A box, perhaps unbounded, that holds x and x'."""

    moving: Array
    """The inputs in which x and x' can differ: neither fixed nor constant."""

    stretch: float = 1.0
    """No step is longer than this times delta. It exceeds 1 if values delta apart up to rounding count as close."""

    anchor: float = 0.5
    """Cells are boxes of x + anchor (x' - x). Their faces have no mass on any axis that is `divisible`."""

    divisible: Array
    """The axes along which a cell may be cut."""

    normalised: bool = True
    """Whether the masses need no normalising constant (Z = 1). If not, the search bounds Z by the acceptance rate."""

    certain: bool = True
    """Whether `mass` is a true enclosure, on which a proof may rest."""

    tight: bool = False
    """Whether `mass` encloses a cell's probability itself, and not just an upper bound on it."""

    even: bool = False
    """Whether `mass` is the probability itself and, in addition, the anchor point is uniform on each cell."""

    parts: int = 1
    """The number of parts of the law, such as rows of data. Each part has one root cell."""

    total: float = 1.0
    """The mass of the envelope from which `draw_anywhere` draws, as `mass` is for `draw`."""

    draw_cost: float = 1
    """The work of one draw for each input, counted in uniform random numbers."""

    def roots(self) -> Cells:
        """Returns one cell for each part, which together hold every pair. A law of several parts overrides this."""
        return Cells(self.support.rearranged(lambda end: np.array([end])), np.zeros(1, np.intp))

    @abstractmethod
    def mass(self, cells: Cells) -> Interval:
        """Encloses the mass of each cell's envelope. The upper end is 0 only if the cell's probability is exactly 0."""

    @abstractmethod
    def draw(self, cells: Cells, rng: np.random.Generator) -> Pairs:
        """Draws one pair from each cell, independently. Some may be marked as rejected."""

    @abstractmethod
    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Pairs:
        """Draws independent pairs from the whole law. Some may be marked as rejected."""

    def _accepted_inputs(self, count: int, rng: np.random.Generator) -> Array:
        pairs = self.draw_anywhere(count, rng)
        return pairs.x.compress(pairs.accepted, axis=0)

    def sharpened(self, least: float, most: float) -> tuple[float, float]:
        """Tightens bounds on the probability of an event to the nearest values that it can have under this law."""
        return least, most

    def compiled(self) -> Draw:
        """Returns an equivalent of `draw_anywhere`, in compiled code if the law has any. That may load the compiler."""
        return self.draw_anywhere

    @abstractmethod
    def ends(self, cells: Cells) -> tuple[Interval, Interval]:
        """For each cell, a box that holds x and a box that holds x', rounded outward."""

    @abstractmethod
    def admits(self, x: Array, x_prime: Array) -> Array:
        """For each close pair (a row), True only if all its neighbourhoods certainly have positive mass."""

    @property
    def around_rows(self) -> bool:
        """Whether the law is around data, so that each part has a single x."""
        return self.pinned(np.zeros(1, dtype=int)) is not None

    def pinned(self, part: Array) -> Array | None:
        """For a law around data, returns the row that is x in each of these parts. Returns None for any other law."""
        return None

    def tails(self) -> "Tails | None":
        """Returns the law's bounds and sampler for half-spaces of midpoints, or None if it has none."""
        return None

    def latent(self) -> "Latent | None":
        """Returns the law as a function of standard normal numbers, or None if it has no such form."""
        return None


class Distribution(ABC):
    """The probability distribution of a network's inputs."""

    _names: tuple[str, ...] | None = None
    """The inputs' names, where the distribution's source gave them."""

    @abstractmethod
    def _pair_law(self, closeness: Closeness) -> PairLaw:
        """The law of close pairs. Raises InputError if it does not fit `closeness.size` inputs."""

    @abstractmethod
    def _point_law(self, size: int) -> PairLaw:
        """The law of one input x, as that of the pair (x, x). Raises InputError if it does not fit `size` inputs."""

    def _each_row(self) -> "Iterator[Distribution] | None":
        """For a distribution around data, yields the distribution around each row alone. Otherwise returns None."""
        return None

    def _columns(self) -> "Columns | None":
        """Returns the columns of the data that the distribution lies around or was fitted to, if there are any."""
        return None

    @abstractmethod
    def _spread(self, kind: Literal["range", "std"], size: int) -> Array:
        """Each input's range or standard deviation, for use as its unit. 1 for an input that is constant."""

    @abstractmethod
    def _record(self) -> dict[str, Any]:
        """The distribution as strict JSON: its `kind`, a `description` in plain words, and its parameters."""
