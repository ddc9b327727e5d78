"""Decides whether all the *variants* of an input get one label: in two models, or with other protected values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.checker.boxes import Boxes, centres
from verifier.checker.labels import UNKNOWN, Labels
from verifier.checker.properties import Bounded
from verifier.checker.shares import Floors, all_positive

_FEW_LABELS = 4  # with more, only those that are seen are bounded, and no shares


class Variants(NamedTuple):
    """What bounds show on some boxes, each of which is a variant of the box number `owner`."""

    owner: Array
    label: Array
    """The label of the whole box, or UNKNOWN."""
    unstable: Array
    influence: Array
    constants: Array
    spans: Array
    """With `constants`, the `Floors` of each label's leads. The second axis is the label's, and is empty for many."""

    @classmethod
    def of(cls, model: Labels, owner: Array, lower: Array, upper: Array) -> "Variants":
        is_few, boxes = model.count <= _FEW_LABELS, Boxes(lower, upper)
        labels = range(model.count) if is_few else np.unique(model.guessed(centres(lower, upper))).tolist()
        leads, found = model.leads(boxes, labels), np.full(len(owner), UNKNOWN)
        for label, floors in zip(labels, leads, strict=True):
            found[(floors.least > 0).all(axis=1)] = label
        constants, spans = (np.stack(parts, axis=1) for parts in zip(*leads, strict=True))
        sizes = np.nan_to_num(np.abs(spans), posinf=0).sum(axis=(1, 2))
        influence = boxes.influence + np.nan_to_num(sizes / sizes.sum(axis=1, keepdims=True))
        kept = slice(None if is_few else 0)
        return cls(owner, found, boxes.unstable, influence, constants[:, kept], spans[:, kept])

    @classmethod
    def joined(cls, parts: Sequence["Variants"]) -> "Variants":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: Array) -> "Variants":
        return Variants(*(each[places] for each in self))

    def bounded(self, count: int, even: Array | None) -> Bounded:
        """Sums up each of `count` owners. With a mask of the inputs that are uniform, it bounds their shares too."""
        must, may = disagree(self.owner, self.label, count)
        found, is_open = (
            Bounded.plain(~may, np.zeros(count, int), np.zeros((count, self.spans.shape[-1]))),
            self.label == UNKNOWN,
        )
        np.add.at(found.unstable, self.owner, self.unstable)
        np.add.at(found.influence, self.owner[is_open], self.influence[is_open])
        if even is not None and self.constants.shape[1]:
            found.shares[:] = self._shares(count, even)
        found.shares[must] = 1
        return found

    def _shares(self, count: int, even: Array) -> Array:
        """An input is safe if all its variants have one label. It violates if two have different ones."""
        agreeing, best = np.zeros(count), np.zeros((self.constants.shape[1], count))
        for label, likeliest in enumerate(best):
            floors = Floors(self.constants[:, label], self.spans[:, label]).on(even)
            agreeing += all_positive(floors, self.owner)
            np.maximum.at(likeliest, self.owner, all_positive(floors, np.arange(len(self.owner))))
        # Two events with the chances a and b both happen with a chance of at least a + b - 1.
        least = np.sort(best, axis=0)[-2:].sum(axis=0) - 1
        return np.column_stack([least - 2.0**-50, 1 - agreeing + 2.0**-50]).clip(0, 1)


def disagree(owner: Array, labels: Array, count: int) -> tuple[Array, Array]:
    """Marks the owners whose variants certainly have different labels, and those whose variants may."""
    is_known, least, most = labels != UNKNOWN, np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(least, owner[is_known], labels[is_known])
    np.maximum.at(most, owner[is_known], labels[is_known])
    return least < most, (least != most) | (np.bincount(owner, ~is_known, count) > 0)


def verdict(must: Array, may: Array) -> bool | None:
    """Turns the marks of one input into an answer, or None if they differ."""
    return bool(must[0]) if must[0] == may[0] else None
