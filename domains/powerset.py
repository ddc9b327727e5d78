"""The powerset domain: finite unions of the sets of any base domain."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar


class Lattice(Protocol):
    def meet(self, other: Self) -> Self:
        """Returns a set that contains the intersection."""

    def join(self, other: Self) -> Self:
        """Returns a set that contains the union."""


Piece = TypeVar("Piece", bound=Lattice)


@dataclass(frozen=True)
class Powerset(Generic[Piece]):
    """A union of sets, the `pieces`. `exact` is False if it over-approximates, as after pieces have been merged."""

    pieces: tuple[Piece, ...]
    exact: bool = True

    def __len__(self) -> int:
        return len(self.pieces)

    def __iter__(self) -> Iterator[Piece]:
        return iter(self.pieces)

    def flat_map(self, transform: Callable[[Piece], Iterable[Piece]]) -> "Powerset[Piece]":
        """Replace each piece by any number of others: none drops it, several split it."""
        return Powerset(tuple(new for piece in self.pieces for new in transform(piece)), self.exact)

    def meet(self, other: "Powerset[Piece]") -> "Powerset[Piece]":
        return Powerset(tuple(a.meet(b) for a in self for b in other), self.exact and other.exact)

    def join(self, other: "Powerset[Piece]") -> "Powerset[Piece]":
        return Powerset(self.pieces + other.pieces, self.exact and other.exact)

    def capped(self, most: int) -> "Powerset[Piece]":
        """Returns a superset with at most `most` pieces. It joins neighbours in the list, which tend to be similar."""
        pieces = self.pieces
        while (excess := min(len(pieces) - most, len(pieces) // 2)) > 0:
            merged = (pieces[i].join(pieces[i + 1]) for i in range(0, 2 * excess, 2))
            pieces = (*merged, *pieces[2 * excess :])
        return Powerset(pieces, self.exact and len(pieces) == len(self.pieces))
