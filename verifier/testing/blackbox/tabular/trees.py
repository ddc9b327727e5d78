"""Fits decision trees to table rows, and describes each leaf as a box: the values allowed in each column."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frontends.data.frames import Column, Frame
from frontends.data.messages import listed
from verifier.testing.blackbox.labels import MISSING

Box = dict[int, NDArray[np.bool_]]
"""Maps a column's index to a mask of its allowed values. A column that is absent is unconstrained."""

_MOST_FLAGS = 32


def meet(one: Box, other: Box) -> Box:
    return one | {place: allowed & one.get(place, True) for place, allowed in other.items()}


class Features:
    """Encodes a frame for a tree: a number as its rank, and a category as one-hot flags for its commonest values."""

    def __init__(self, frame: Frame, is_amount: Callable[[str], bool]) -> None:
        self.frame = frame
        self.meanings: list[tuple[int, int | None]] = []
        for place, column in enumerate(frame.columns):
            counts = np.bincount(column.codes)
            flags = min(np.count_nonzero(counts), _MOST_FLAGS)
            commonest = np.argsort(-counts, kind="stable")[:flags].tolist()
            is_flagged = not is_amount(column.name) and len(column.values) > 2
            self.meanings += [(place, code) for code in commonest] if is_flagged else [(place, None)]

    def of(self, frame: Frame) -> NDArray[np.float32]:
        codes = [_recoded(column, own) for column, own in zip(frame.columns, self.frame.columns, strict=True)]
        features = [codes[place] if code is None else codes[place] == code for place, code in self.meanings]
        return np.array(features, np.float32).T


def _recoded(column: Column, own: Column) -> NDArray[np.intp]:
    """Re-encode a column with the value codes of `own`. Unseen numbers round up, and unseen categories get -1."""
    if column.values is own.values:
        return column.codes
    codes = {value: code for code, value in enumerate(own.values)}
    found = np.array([codes.get(value, -1) for value in column.values])
    if own.kind in ("integer", "number"):
        known, numbers = (np.nan_to_num(each.numbers, nan=-np.inf) for each in (own, column))
        found = np.where(found < 0, np.searchsorted(known, numbers), found)
    return np.asarray(found[column.codes])


class Tree:
    def __init__(
        self,
        features: Features,
        rows: Frame,
        targets: NDArray[Any],
        *,
        leaves: int,
        least: int,
        weights: NDArray[Any] | None = None,
    ) -> None:
        """Fit a tree with at most `leaves` leaves, each of which holds at least `least` rows."""
        from sklearn.tree import DecisionTreeClassifier

        self._features = features
        self._model = DecisionTreeClassifier(
            max_leaf_nodes=max(leaves, 2), min_samples_leaf=least, random_state=0
        )
        nodes = self._model.fit(features.of(rows), targets, weights).tree_
        self.boxes: list[Box] = []
        self._path_of_node = np.zeros(nodes.node_count, np.intp)
        pending: list[tuple[int, Box]] = [(0, {})]
        while pending:
            node, box = pending.pop()
            if nodes.children_left[node] < 0:
                self._path_of_node[node] = len(self.boxes)
                self.boxes.append(box)
                continue
            place, code = features.meanings[nodes.feature[node]]
            codes = np.arange(len(features.frame.columns[place].values))
            left = (codes if code is None else codes == code) <= nodes.threshold[node]
            pending.append((nodes.children_right[node], meet(box, {place: ~left})))
            pending.append((nodes.children_left[node], meet(box, {place: left})))

    def paths_of(self, frame: Frame) -> NDArray[np.intp]:
        return np.asarray(self._path_of_node[self._model.apply(self._features.of(frame))])


def in_words(box: Box, frame: Frame, is_amount: Callable[[str], bool]) -> str:
    parts = [
        (_range if is_amount(frame.names[place]) else _choice)(frame.columns[place], box[place])
        for place in sorted(box)
    ]
    return " and ".join(parts) or "any row"


def _range(column: Column, allowed: NDArray[np.bool_]) -> str:
    codes = [code for code in np.flatnonzero(allowed).tolist() if column.values[code] is not None]
    if not codes:
        return f"{column.name} is missing"
    low, high = column.values[codes[0]], column.values[codes[-1]]
    if low == high:
        words = f"{column.name} = {low}"
    elif (low, high) == (column.present[0], column.present[-1]):
        words = f"{column.name} is not missing"
    elif low == column.present[0] or high == column.present[-1]:
        words = f"{column.name} <= {high}" if low == column.present[0] else f"{column.name} >= {low}"
    else:
        words = f"{low} <= {column.name} <= {high}"
    return f"({words} or missing)" if column.values[0] is None and allowed[0] else words


def _choice(column: Column, allowed: NDArray[np.bool_]) -> str:
    is_short = allowed.sum() <= (~allowed).sum()
    named = column.decoded(np.flatnonzero(allowed == is_short))
    values = [MISSING if value is None else str(value) for value in named]
    which = values[0] if len(values) == 1 else f"one of ({listed(values, 6)})"
    return f"{column.name} {'is' if is_short else 'is not'} {which}"
