"""Draws synthetic rows that follow the data's joint distribution, optionally within a box of allowed values.

Random trees partition the data into leaves of a few similar rows. A new row picks a leaf, and copies each block of
linked columns from a random row of that leaf. Blocks are thus independent within a leaf, so a box's probability can be
computed exactly, and sampling within a box needs no rejection.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from frontends.data.frames import Codes, Frame
from verifier.testing.blackbox.tabular import links
from verifier.testing.blackbox.tabular.trees import Box, Features

_LEAF = 5
_FITTED, _PLACES = 20_000, 160_000
"""The most rows that one tree is fitted on, and roughly the most rows summed over all trees."""
_WIDEST = 48
_TIGHT = 0.95
"""Two columns whose rank correlation is above this take their values from the same data row."""
_ANYWHERE = 1e-9
"""The weight of an extra leaf that holds all rows, so that values which never occur together can still be drawn."""


class Synthesis:
    def __init__(
        self,
        donors: Frame,
        is_amount: Callable[[str], bool],
        linked: Sequence[Sequence[int]],
        rng: np.random.Generator,
    ) -> None:
        self.donors, self.features = donors, Features(donors, is_amount)
        points = _spread_evenly(self.features)
        self._blocks = links.joined([*linked, *_correlated(self.features, points)], len(donors.columns))
        partitions = [*_partitions(points, rng), np.zeros(len(donors), np.intp)]
        self._members = np.concatenate([np.argsort(leaves, kind="stable") for leaves in partitions])
        self._sizes = np.concatenate([np.unique(leaves, return_counts=True)[1] for leaves in partitions])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._weights = self._sizes / (len(self._members) - len(donors))
        self._weights[-1] = _ANYWHERE

    def mass(self, box: Box) -> float:
        return float(self._within(box)[0].sum())

    def draw(self, box: Box, count: int, rng: np.random.Generator) -> Codes:
        """Draw `count` rows inside a box of positive mass, and return their value codes with shape (columns, count)."""
        weights, fitting = self._within(box)
        leaves = rng.choice(len(weights), count, p=weights / weights.sum())
        codes = np.empty((len(self.donors.columns), count), np.intp)
        for number, block in enumerate(self._blocks):
            if number in fitting:
                fits, counts = fitting[number]
                starts = np.cumsum(counts) - counts
                places = np.flatnonzero(fits)[starts[leaves] + rng.integers(counts[leaves])]
            else:
                places = self._starts[leaves] + rng.integers(self._sizes[leaves])
            for column in block:
                codes[column] = self.donors.columns[column].codes[self._members[places]]
        return codes

    def _within(self, box: Box) -> tuple[NDArray[np.float64], dict[int, tuple[NDArray[np.bool_], Codes]]]:
        """Return each leaf's probability mass inside the box, and the data rows that the box allows.

        The rows are given for each block of columns that the box constrains, as a mask and a count for each leaf.
        """
        weights, fitting = self._weights, {}
        for number, block in enumerate(self._blocks):
            if limited := [
                box[column][self.donors.columns[column].codes] for column in block if column in box
            ]:
                fits = np.logical_and.reduce(limited)[self._members]
                counts = np.add.reduceat(fits, self._starts, dtype=np.intp)
                weights, fitting[number] = weights * counts / self._sizes, (fits, counts)
        return weights, fitting


def _spread_evenly(features: Features) -> NDArray[np.float32]:
    """Return the features with numbers replaced by scaled ranks, so that no unit or outlier dominates."""
    points = features.of(features.frame)
    for feature, (place, code) in enumerate(features.meanings):
        column = features.frame.columns[place]
        if code is None and len(column.values) > 2:
            counts = np.bincount(column.codes)
            points[:, feature] = 1.5 * ((np.cumsum(counts) - counts / 2) / len(points))[column.codes]
    return points


def _correlated(features: Features, points: NDArray[np.float32]) -> list[list[int]]:
    ordered = (feature for feature, (_, code) in enumerate(features.meanings) if code is None)
    amounts = [feature for feature in ordered if np.ptp(points[:, feature])]
    if len(amounts) < 2 or len(points) < 4 * _LEAF:
        return []
    pairs = np.argwhere(np.triu(np.abs(np.corrcoef(points[:, amounts].T)) > _TIGHT, 1))
    return [[features.meanings[amounts[each]][0] for each in pair] for pair in pairs]


def _partitions(points: NDArray[np.float32], rng: np.random.Generator) -> list[Codes]:
    """Cluster similar rows with several random trees. Return, for each tree, the leaf index of every row."""
    from sklearn.tree import ExtraTreeRegressor

    width = points.shape[1]
    partitions = []
    for _ in range(np.clip(_PLACES // len(points), 1, 16)):
        rows = points[rng.permutation(len(points))[:_FITTED]]
        targets = rows if width <= _WIDEST else rows @ rng.standard_normal((width, _WIDEST), np.float32)
        tree = ExtraTreeRegressor(
            min_samples_leaf=_LEAF, max_features=min(width, _WIDEST), random_state=int(rng.integers(2**31))
        )
        partitions.append(tree.fit(rows, targets).apply(points))
    return partitions
