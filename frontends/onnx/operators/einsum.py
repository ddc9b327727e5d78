"""Einsum, as a sequence of transposes, sums and matrix products."""

from math import prod
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from frontends.onnx.algebra import matrix_product, sum_last
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, builder_of, lift, move


class _Term(NamedTuple):
    tensor: Tensor
    letters: str
    """A different letter for each axis."""

    def grouped(self, *groups: str) -> Tensor:
        """Return the tensor with one axis for each group of letters. It is summed over any other letter."""
        extents = dict(zip(self.letters, self.tensor.shape, strict=True))
        rest = "".join(letter for letter in self.letters if letter not in "".join(groups))
        order = [self.letters.index(letter) for letter in "".join(groups) + rest]
        shape = [prod(extents[letter] for letter in group) for group in (*groups, *[rest] * bool(rest))]
        arranged = move(self.tensor, lambda entries: entries.transpose(order).reshape(shape))
        if not rest:
            return arranged
        assert isinstance(arranged, Variable)
        return sum_last(arranged)


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    subscripts, result = _parsed(equation, operands)
    extents: dict[str, int] = {}
    for letters, x in zip(subscripts, operands, strict=True):
        for letter, extent in zip(letters, x.shape, strict=True):
            extents[letter] = max(extent, extents.get(letter, 0))
    terms = [_term(x, letters, extents) for letters, x in zip(subscripts, operands, strict=True)]
    # A product of two constants would be rounded, so a tensor that depends on the input comes first.
    total, *others = sorted(terms, key=lambda term: not isinstance(term.tensor, Variable))
    while others:
        term = others.pop(0)
        needed = result + "".join(each.letters for each in others)
        if set(term.letters) - {*needed, *total.letters}:
            term = _Term(lift(builder_of(*operands), term.tensor), term.letters)
        total = _contracted(total, term, needed, extents)
    return total.grouped(*result)


def _parsed(equation: str, operands: tuple[Tensor, ...]) -> tuple[list[str], str]:
    """Return the letters of each operand and of the result, with unused letters in place of an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    given, spare = left.split(","), "".join(letter for letter in ascii_letters if letter not in equation)
    counts = [x.ndim - len(each) + 3 if "..." in each else 0 for each, x in zip(given, operands, strict=True)]
    dots = spare[: max(counts)]
    if not arrow:
        right = "..." + "".join(
            sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        )
    if dots and "..." not in right:
        raise UnsupportedError("an ellipsis that is summed over")
    subscripts = [
        each.replace("...", dots[len(dots) - count :]) for each, count in zip(given, counts, strict=True)
    ]
    return subscripts, right.replace("...", dots)


def _term(x: Tensor, letters: str, extents: dict[str, int]) -> _Term:
    """Broadcast an operand to the full extent of each letter, and take the diagonal where a letter repeats."""
    distinct, shape = "".join(dict.fromkeys(letters)), [extents[letter] for letter in letters]
    check_size(shape)

    def diagonal(entries: Array) -> Array:
        return np.asarray(np.einsum(f"{letters}->{distinct}", np.broadcast_to(entries, shape)))

    return _Term(move(x, diagonal), distinct)


def _contracted(a: _Term, b: _Term, needed: str, extents: dict[str, int]) -> _Term:
    """Multiply two terms, and sum over each letter that is not `needed`."""
    stack = "".join(letter for letter in a.letters if letter in b.letters and letter in needed)
    inner = "".join(letter for letter in a.letters if letter in b.letters and letter not in needed)
    rows = "".join(letter for letter in a.letters if letter not in b.letters and letter in needed)
    columns = "".join(letter for letter in b.letters if letter not in a.letters and letter in needed)
    total = matrix_product(a.grouped(stack, rows, inner), b.grouped(stack, inner, columns))
    letters = stack + rows + columns
    return _Term(total.view(total.places.reshape([extents[letter] for letter in letters])), letters)
