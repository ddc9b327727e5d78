"""Sets of on/off combinations of neuron pairs, from which triplets can be counted without enumerating them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.coverage.wiring import Pair, Wiring

COMPLETE = 0b1111
"""The mask of a neuron pair with all four on/off combinations. Bit 2a + b is for the states (a, b), where 1 is on."""

_BLOCK_CELLS = 1 << 18
_MOST_ROWS = 1 << 24  # float32 counts exactly up to this number


class Counts(NamedTuple):
    """For a block of neuron pairs, how many inputs produce each of the four on/off combinations."""

    table: Pair
    block: tuple[slice, slice]
    of_bit: tuple[Array, Array, Array, Array]


class Tables:
    """A set of on/off combinations of neuron pairs, stored as tables with a 4-bit mask for each pair.

    There is a table for the pairs within a layer (above its diagonal), and one for those between two connected layers.
    A *literal* is one neuron in one state, numbered as in `Wiring`, and a *combination* is a pair of literals.
    """

    def __init__(self, wiring: Wiring, masks: dict[Pair, Array], singles: Array) -> None:
        self.wiring, self.masks = wiring, masks
        self.singles = singles
        """A mask of the single-neuron states in the set. In a list of combinations, the state s is written (s, s)."""

    @classmethod
    def empty(cls, wiring: Wiring) -> "Tables":
        widths = wiring.widths
        masks = {(a, b): np.zeros((widths[a], widths[b]), np.uint8) for a, b in wiring.memberships}
        return cls(wiring, masks, np.zeros(2 * wiring.neurons, bool))

    @classmethod
    def of(cls, wiring: Wiring, states: Array) -> "Tables":
        tables = cls.empty(wiring)
        tables.add(states)
        return tables

    def add(self, states: Array) -> None:
        """Add the on/off combinations that occur in `states`, which is (inputs, neurons) and true for on."""
        self.singles |= literals_of(states).any(axis=0)
        for start in range(0, len(states), _MOST_ROWS):
            for table, block, of_bit in counts_of(self.wiring, states[start : start + _MOST_ROWS]):
                bits = np.zeros(of_bit[0].shape, np.uint8)
                for bit, count in enumerate(of_bit):
                    bits |= (count > 0).view(np.uint8) * np.uint8(1 << bit)
                self.masks[table][block] |= np.triu(bits, 1) if table[0] == table[1] else bits

    def __or__(self, other: "Tables") -> "Tables":
        return self._with(other, np.bitwise_or)

    def __and__(self, other: "Tables") -> "Tables":
        return self._with(other, np.bitwise_and)

    def __sub__(self, other: "Tables") -> "Tables":
        return self._with(other, lambda mine, theirs: mine & ~theirs)

    def __invert__(self) -> "Tables":
        masks = {key: mask ^ COMPLETE for key, mask in self.masks.items()}
        masks = {(a, b): np.triu(mask, 1) if a == b else mask for (a, b), mask in masks.items()}
        return Tables(self.wiring, masks, ~self.singles)

    def __len__(self) -> int:
        """Count the on/off combinations in the set, leaving out the states of single neurons."""
        return sum(int(np.bitwise_count(mask).sum(dtype=np.int64)) for mask in self.masks.values())

    def __bool__(self) -> bool:
        return bool(self.singles.any() or any(mask.any() for mask in self.masks.values()))

    def combinations(self, table: Pair, most: int) -> Array:
        """List one table's on/off combinations as rows of two neuron states, sampling at most `most` neuron pairs."""
        mask = self.masks[table]
        cells = np.flatnonzero(mask)
        cells = cells[:: max(1, -(-len(cells) // most))]
        places, bits = np.nonzero(mask.ravel()[cells, None] >> np.arange(4, dtype=np.uint8) & 1)
        return combinations_at(self.wiring, table, *np.divmod(cells[places], mask.shape[1]), bits)

    def holds(self, combinations: Array) -> Array:
        found: Array = self.singles[combinations[:, 0]] & (combinations[:, 0] == combinations[:, 1])
        for table, chosen, cells, bits in self._located(combinations):
            found[chosen] = self.masks[table][cells] & bits > 0
        return found

    def insert(self, combinations: Array) -> None:
        """Add combinations, as rows of two neuron states. A row (s, s) adds every combination that contains s."""
        alone = np.zeros(len(self.singles), bool)
        alone[combinations[combinations[:, 0] == combinations[:, 1], 0]] = True
        self.singles |= alone
        off, on = alone.reshape(2, -1).astype(np.uint8)
        for (a, b), mask in self.masks.items() if alone.any() else ():
            first, second = self.wiring.spans[a], self.wiring.spans[b]
            bits = (off * 0b0011 | on * 0b1100)[first, None] | (off * 0b0101 | on * 0b1010)[second]
            mask |= np.triu(bits, 1) if a == b else bits
        for table, _, cells, bits in self._located(combinations):
            np.bitwise_or.at(self.masks[table], cells, bits)

    def _located(self, combinations: Array) -> Iterator[tuple[Pair, Array, tuple[Array, Array], Array]]:
        """Group combinations by table. Yield (table, their indices, their rows and columns in it, their mask bits)."""
        states, neurons = np.divmod(combinations, self.wiring.neurons)
        starts = np.array([span.start for span in self.wiring.spans])
        layers = np.searchsorted(starts, neurons, side="right") - 1
        codes = np.where(neurons[:, 0] < neurons[:, 1], layers[:, 0] * len(starts) + layers[:, 1], -1)
        present = np.bincount(codes + 1, minlength=1 + len(starts) ** 2)[1:]
        for table in self.masks:
            if present[code := table[0] * len(starts) + table[1]]:
                chosen = np.flatnonzero(codes == code)
                rows, columns = (neurons[chosen] - starts[list(table)]).T
                yield table, chosen, (rows, columns), (1 << states[chosen] @ [2, 1]).astype(np.uint8)

    def _with(self, other: "Tables", operation: Callable[[Array, Array], Array]) -> "Tables":
        masks = {table: operation(mask, other.masks[table]) for table, mask in self.masks.items()}
        return Tables(self.wiring, masks, operation(self.singles, other.singles))


def literals_of(states: Array) -> Array:
    return np.concatenate([~states, states], axis=1)


def combinations_at(wiring: Wiring, table: Pair, rows: Array, columns: Array, bits: Array | int) -> Array:
    first, second = (wiring.spans[layer].start for layer in table)
    return np.column_stack(
        [first + rows + bits // 2 * wiring.neurons, second + columns + bits % 2 * wiring.neurons]
    )


def counts_of(wiring: Wiring, states: Array) -> Iterator[Counts]:
    """Yield, for blocks of neuron pairs, how many rows of `states` have each of the four on/off combinations.

    Within a layer, blocks start on the diagonal. One matrix product counts the rows with both neurons on, and the other
    three counts follow from it.
    """
    on = states.astype(np.float32)
    totals = on.sum(axis=0)
    for a, b in wiring.memberships:
        for rows in row_blocks(wiring.widths[a], wiring.widths[b]):
            columns = slice(rows.start if a == b else 0, None)
            both = on[:, wiring.spans[a]][:, rows].T @ on[:, wiring.spans[b]][:, columns]
            first, second = totals[wiring.spans[a]][rows, None], totals[wiring.spans[b]][columns]
            only_second = second - both
            neither = len(on) - first - only_second
            yield Counts((a, b), (rows, columns), (neither, only_second, first - both, both))


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(64, _BLOCK_CELLS // columns)
    return (slice(start, start + step) for start in range(0, rows, step))
