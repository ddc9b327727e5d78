"""Finds the protected attributes of a request: which inputs change together, and to which values."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from domains.distinct import distinct_rows
from frontends.data.messages import quoted
from frontends.data.selection import loosely
from frontends.errors import InputError
from frontends.ir import Array
from verifier.api.rates import Inputs
from verifier.engine.thresholds import jumps_of
from verifier.properties.relations.protected import Attribute

_MOST_VALUES, _MOST_GROUPS = 256, 16
_ROWS_EACH = 10  # with fewer rows for each value of a column, another may follow from it by chance
_CLEAR = (
    5  # rows that would have a combination if its columns were independent, for its absence to mean something
)
_RARE = 0.02  # a combination with less than this share of those rows counts as absent
_STEM = re.compile(r"(.+?)=(.*)|(.+)_([^_]+)", re.DOTALL)


def attributes_of(inputs: Inputs, protected: Any, linked: Any) -> list[Attribute]:
    places, also = (_selected(inputs, *each) for each in (("--protected", protected), ("--linked", linked)))
    for place in places:
        if place in also:
            raise InputError(f"{quoted(inputs.name(place))} is both protected and linked; keep one")
    if (rows := inputs.points.atoms()) is None:
        if also:
            raise InputError("--linked takes its combinations from rows; give --data, or leave it out")
        return [_alone(inputs, place) for place in places]
    groups = _joined(inputs, rows, places)
    links: list[list[int]] = [[] for _ in groups]
    for link in _joined(
        inputs, rows, [place for place in also if not any(place in group for group in groups)]
    ):
        absent = [(~_occurs(_codes(rows, group), _codes(rows, link))).sum() for group in groups]
        links[int(np.argmax(absent))] += link
    return [_of_rows(inputs, rows, group, link) for group, link in zip(groups, links, strict=True)]


def record_of(attribute: Attribute) -> dict[str, Any]:
    found = {"name": attribute.name, "inputs": list(attribute.inputs)}
    if attribute.is_range:
        return found | {"range": attribute.values.ravel().tolist()}
    allowed = {} if attribute.allowed is None else {"allowed": attribute.allowed.astype(int).tolist()}
    return found | {"values": attribute.values.tolist(), **allowed}


def _selected(inputs: Inputs, flag: str, choices: Sequence[str]) -> list[int]:
    """Select inputs. A name such as `race` stands for all of `race=white` or `race_white` and their like."""
    names, places = inputs.names or (), []
    for word in (word for choice in choices for word in ([choice] if choice in names else choice.split(","))):
        family = [
            place for place, name in enumerate(names) if loosely(_split(name)[0]) == loosely(word.strip())
        ]
        is_own = loosely(word.strip()) in map(loosely, names) or not family
        try:
            places += inputs.selected(flag, [word]) if is_own else family
        except InputError as error:
            unread = (
                ". Only the model's inputs count: a column that it does not read cannot change its decision"
            )
            raise InputError(
                f"{error}{unread * bool(inputs.network._input_names)}".replace("?.", "?")
            ) from None
    return list(dict.fromkeys(places))


def _split(name: str) -> tuple[str, str]:
    """Split the name of a one-hot column into those of its attribute and of its category."""
    match = _STEM.fullmatch(name)
    return (match[1] or match[3], match[4] if match[2] is None else match[2]) if match else (name, name)


def _joined(inputs: Inputs, rows: Array, places: Sequence[int]) -> list[list[int]]:
    """Group the inputs `places` with each other, and with any other columns that the data shows to be tied to them."""
    is_flag = np.asarray(np.isin(rows, (0, 1)).all(axis=0) & rows.any(axis=0))
    groups: list[list[int]] = []
    # A repeated row is no further evidence.
    rows = rows[distinct_rows(rows.astype(np.float64))[0]] if places else rows
    for place in places:
        codes = _codes(rows, [place])
        tied = np.zeros(rows.shape[1], bool)
        if len(rows) >= _ROWS_EACH * (codes.max() + 1) and not (
            is_flag[place] and min(np.bincount(codes)) < _CLEAR
        ):
            first = np.unique(codes, return_index=True)[1]
            tied = (rows == rows[first[codes]]).all(axis=0) & (rows != rows[0]).any(axis=0)
        for other in np.flatnonzero(
            is_flag & is_flag[place] & ~rows[rows[:, place] == 1].any(axis=0)
        ).tolist():
            is_kin = bool(inputs.names) and _split(inputs.name(other))[0] == _split(inputs.name(place))[0]
            expected = rows[:, place].sum(dtype=float) * rows[:, other].mean()
            tied[other] |= is_kin or (other in places and expected >= _CLEAR)
        group = [place, *np.flatnonzero(tied).tolist()]
        met = [each for each in groups if {*each} & {*group}]
        groups = [each for each in groups if each not in met]
        groups.append(list(dict.fromkeys(each for part in (*met, group) for each in part)))
    return groups


def _alone(inputs: Inputs, place: int) -> Attribute:
    name, (values, is_complete) = inputs.name(place), inputs.values(place)
    is_endless = place in inputs.points.values and not np.isfinite(inputs.points.support.magnitude[place])
    if values is not None and len(values) <= _MOST_VALUES and not is_endless:
        return _listed(inputs, [place], values[:, None], is_complete=is_complete)
    ends = np.array([[inputs.points.support.lower[place]], [inputs.points.support.upper[place]]])
    if not np.isfinite(ends).all():
        raise InputError(
            f"the protected column {quoted(name)} has no bounds, so its other values are not limited; give it some"
        )
    graph = inputs.network._graph
    jumps = None if graph is None else jumps_of(graph, inputs.likely(inputs.points.support)).get(place)
    return Attribute(name, (place,), ends, is_range=True, steps=jumps and jumps.steps(*ends[:, 0]))


def _of_rows(inputs: Inputs, rows: Array, group: list[int], link: list[int]) -> Attribute:
    values = np.unique(rows[:, group + link].astype(np.float64), axis=0)
    if len(group + link) == 1 and len(values) > _MOST_VALUES:
        return _alone(inputs, group[0])
    if not link:
        return _listed(inputs, group, values)
    own, linked = _codes(values, range(len(group))), _codes(values, range(len(group), len(group + link)))
    occurs = _occurs(_codes(rows, group), _codes(rows, link))
    # The linked columns keep their values if those go with the other group. If not, they take that group's own.
    same, stays, fits = linked[:, None] == linked, occurs[own[None], linked[:, None]], occurs[own, linked]
    is_theirs = fits & ~occurs[own[:, None], linked[None]]
    has_theirs = is_theirs @ (own[:, None] == own)
    allowed = (own[:, None] != own) & np.where(stays, same, np.where(has_theirs, is_theirs, fits))
    alone = _listed(inputs, group, np.unique(values[:, : len(group)], axis=0))
    groups = tuple(alone.groups[code] for code in own) if alone.groups else ()
    return Attribute(
        alone.name, (*group, *link), values, allowed=allowed | np.eye(len(values), dtype=bool), groups=groups
    )


def _listed(inputs: Inputs, group: list[int], values: Array, *, is_complete: bool = True) -> Attribute:
    stems = {_split(inputs.name(place))[0] for place in group}
    is_one_hot = len(group) > 1 and len(stems) == 1 and bool(inputs.names)
    name = stems.pop() if is_one_hot else inputs.name(group[0])
    if len(values) < 2:
        raise InputError(
            f"the protected column {quoted(name)} has one value only, so any model would pass; "
            "give inputs in which it varies"
        )

    def group_of(row: Array) -> str:
        if is_one_hot:
            return _split(inputs.name(group[int(row.argmax())]))[1] if row.any() else "other"
        categories = inputs.network._categories.get(group[0])
        return categories[int(row[0])] if categories else f"{row[0]:g}"

    groups = tuple(map(group_of, values)) if len(values) <= _MOST_GROUPS else ()
    return Attribute(name, tuple(group), values, is_complete=is_complete, groups=groups)


def _codes(rows: Array, places: Sequence[int]) -> Array:
    """Number the rows by their values at `places`, in rising order."""
    return np.asarray(np.unique(rows[:, list(places)], axis=0, return_inverse=True)[1].ravel())


def _occurs(first: Array, second: Array) -> Array:
    """Return whether each combination of two codes occurs, more often than a few mistakes in the data would make it."""
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), 1)
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / len(first)
    return np.asarray(counts > _RARE * expected)
