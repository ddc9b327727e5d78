"""Reads a protected attribute from a certificate, and checks its values against the distribution.

Fewer values, or fewer comparisons between them, would make a model look fair. Impossible ones would do the opposite.
"""

from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.checker.document import Record
from verifier.checker.laws import Law

_MOST_VALUES = 256  # an input with more counts as a range
_RARE = 0.02  # a combination with less than this share of the rows that chance would give it counts as absent


class Attribute(NamedTuple):
    """Inputs that change together, with a row of `values` for each way to set them."""

    inputs: list[int]
    values: Array
    is_range: bool = False
    """Whether its one input takes every number between its two `values`."""
    is_complete: bool = True
    allowed: Array | None = None
    """If given, `allowed[i, j]` says whether an input with `values[i]` is compared with `values[j]`."""

    def allowed_for(self, rows: Array) -> Array:
        assert self.allowed is not None
        return np.asarray((rows[:, None, self.inputs] == self.values).all(axis=2) @ self.allowed)


def attribute_of(record: Record, law: Law) -> Attribute:
    """Raises ValueError unless the record says what the distribution does."""
    inputs = record["inputs"]
    if len(inputs) > 1 and law.rows is not None:
        return _of_rows(record, law.rows[:, inputs])
    (place,) = inputs
    listed = law.values(place)
    ends = [law.lower[:, place].min(), law.upper[:, place].max()]
    is_few = listed is not None and len(listed) <= _MOST_VALUES
    if "range" in record:
        if is_few or record["range"] != ends or not np.isfinite(ends).all():
            raise ValueError("the range of a protected input is not that of the distribution")
        return Attribute(inputs, np.array(ends)[:, None], is_range=True)
    values = np.array(record["values"], float).reshape(-1, 1)
    if listed is not None and is_few:
        is_right = np.array_equal(values[:, 0], listed)
    else:
        is_right = len(values) > 0 and bool(((ends[0] <= values) & (values <= ends[1])).all())
        is_right = is_right and (
            listed is not None or np.array_equal(law.either_side(place, values)[0], values)
        )
    if not is_right or "allowed" in record:
        raise ValueError("the values of a protected input are not those of the distribution")
    return Attribute(inputs, values, is_complete=is_few)


def _of_rows(record: Record, columns: Array) -> Attribute:
    values = np.unique(columns, axis=0)
    if not np.array_equal(record["values"], values):
        raise ValueError("the values of some protected inputs are not those of the data")
    if "allowed" not in record:
        return Attribute(record["inputs"], values)
    for count in range(1, columns.shape[1]):  # the record does not say where the linked columns begin
        if np.array_equal(allowed := _allowed(columns, count), record["allowed"]):
            return Attribute(record["inputs"], values, allowed=allowed)
    raise ValueError("the comparisons of linked columns are not those that the data gives")


def _allowed(columns: Array, count: int) -> Array:
    """Says which distinct rows are compared, if the first `count` columns name a group and the others are linked.

    On a change of group, the linked columns keep their values if those occur in the new group. If not, they take the
    values that occur there but not in the old group or, failing that, any that occur there.
    """
    groups, links = (
        np.unique(part, axis=0, return_inverse=True)[1].ravel() for part in np.hsplit(columns, [count])
    )
    counts = np.zeros((groups.max() + 1, links.max() + 1))
    np.add.at(counts, (groups, links), 1)
    occurs = counts > _RARE * (counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / len(columns))
    combinations = np.unique([groups, links], axis=1)
    allowed = np.eye(combinations.shape[1], dtype=bool)
    for row, (group, link) in zip(allowed, combinations.T, strict=True):
        for other in np.delete(np.arange(len(occurs)), group):
            is_new = occurs[other] & ~occurs[group]
            taken = (
                np.arange(len(is_new)) == link
                if occurs[other, link]
                else is_new
                if is_new.any()
                else occurs[other]
            )
            row |= (combinations[0] == other) & taken[combinations[1]]
    return allowed
