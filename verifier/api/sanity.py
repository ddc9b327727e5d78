"""Sanity checks that refuse a question that would hold for nearly any model, such as a delta of 0.01 on raw pixels."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from math import isfinite

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.data.messages import listed
from frontends.errors import InputError
from verifier.engine.clock import Clock
from verifier.probability.distributions.columns import Columns
from verifier.probability.distributions.law import Closeness, Distribution, PairLaw
from verifier.probability.distributions.parameters import blocks, require_width
from verifier.probability.distributions.points import PointLaw
from verifier.properties.specification import region
from verifier.search.targets.clauses import Clause
from verifier.search.targets.target import Target

_DISPARITY = 100
"""If one column's range is at least this many times another's, one delta cannot suit both."""
_NEGLIGIBLE = 1e-3
"""A delta of at most this share of a column's range hardly tests that column."""
_NORMALISED = 10
"""Data with no wider column counts as normalised and needs no units, if it has few rows or many unnamed columns."""
_FEW_ROWS = 10
_SCALE = "--data-scale {} (in Python, `scale` of Data or `data_scale` of verify_local)"


def flags_of(distribution: Distribution, size: int) -> list[int]:
    """Return the indices of the data's 0/1 and one-hot columns, which by default are equal in both inputs of a pair."""
    if (columns := distribution._columns()) is None:
        return []
    require_width(len(columns.hull), size, "each row of the data")
    return sorted([*columns.flags, *columns.one_hot])


def check_steps(distribution: Distribution, closeness: Closeness, *, units_are_stated: bool) -> None:
    """Refuse a delta that is far too small for the scale of the data, or data in which no input may change."""
    if (columns := distribution._columns()) is None:
        return
    if columns.flags and closeness.fixed.all():
        names = listed([_name(distribution, flag) for flag in columns.flags])
        raise InputError(
            f"no input can differ within a pair, since a column of 0 and 1 is a flag and stays fixed ({names}), "
            "and no other is free; free another input, or if a flag is really a quantity, name it in --numeric "
            "(in Python, `numeric` of Data). To flip a flag, give it a bernoulli law in --dist"
        )
    reach = closeness.delta * closeness.units[~closeness.fixed].max(initial=0)
    # The delta of these two is not in the pixels' units, so it says nothing of their scale.
    is_relative = (
        distribution._record().get("noise") in ("contrast", "shift") if columns.are_pixels else False
    )
    if columns.are_pixels and not columns.scale_is_stated and (is_relative or 0 < reach < 1):
        small = "" if is_relative else f", and delta moves each by {reach:g}, less than one shade"
        white = 2 ** max(int(columns.hull.upper.max()).bit_length(), 8) - 1
        raise InputError(
            f"the data looks like raw pixels, whole numbers from {columns.hull.lower.min():g} to "
            f"{columns.hull.upper.max():g}{small}; give "
            f"{_SCALE.format(f'1/{white}')}, or a scale of 1 if the model takes them as they are"
        )
    if not units_are_stated and (unequal := _unequal_columns(columns, closeness)) is not None:
        wide, narrow = (
            f"{_name(distribution, i)}, which spans {columns.hull.upper[i] - columns.hull.lower[i]:.3g}"
            for i in unequal
        )
        raise InputError(
            f"one delta cannot suit both {narrow}, and {wide}: beside that, {closeness.delta:g} is negligible; give "
            "--input-units std, range or a list (in Python, `input_units`), or units of 1 to "
            "measure the columns as they are"
        )


def point_law(
    distribution: Distribution, clauses: Sequence[Clause], sizes: tuple[int, int], name: str, clock: Clock
) -> PairLaw:
    """Return the distribution of single inputs. Raise if it misses the VNN-LIB input region: any model would pass."""
    law, outputs = distribution._point_law(sizes[0]), sizes[1]
    assert isinstance(law, PointLaw)
    on_inputs = [Clause(c.box, tuple(r for r in c.rows if min(r.coefficients) >= outputs)) for c in clauses]
    target, columns = Target(on_inputs, *sizes, generous=True), distribution._columns()
    if columns is None:
        if not _has_mass(law, on_inputs, target, sizes, clock):
            raise InputError(
                f"the distribution gives the input region of {name} no mass that float64 can hold, so any model "
                "would pass; give one that reaches the region, or leave it out for the uniform law on the region"
            )
        return law
    if (rows := law.atoms()) is None:  # a fitted law fills the gaps between its rows
        found = bool(len(target.meeting(columns.hull[None], target.members)[0]))
    else:
        found = any(_meets(target, rows[block], outputs, clock) for block in blocks(len(rows), sum(sizes)))
    if not found:
        raise InputError(
            f"no row of the data lies in the input region of {name}, so any model would hold"
            f"{_miss(distribution, columns.hull, target)}; give rows in the model's units, as with "
            f"{_SCALE.format('F')}, or leave the data out for the uniform law on the region"
        )
    return law


def _name(distribution: Distribution, place: int) -> str:
    return f"input {place}" if distribution._names is None else distribution._names[place]


def _unequal_columns(columns: Columns, closeness: Closeness) -> tuple[int, int] | None:
    """Return the non-fixed columns of widest and narrowest range, if one delta cannot suit both. Otherwise None."""
    hull = columns.hull
    ranges = hull.upper - hull.lower
    free = np.flatnonzero(~closeness.fixed & (ranges > 0))
    shades = columns.are_pixels or (columns.are_image and hull.magnitude.max() <= 255)
    if shades or not len(free):
        return None
    wide, narrow = int(free[ranges[free].argmax()]), int(free[ranges[free].argmin()])
    if (columns.are_alike or columns.count < _FEW_ROWS) and ranges[wide] <= _NORMALISED:
        return None
    differ = ranges[wide] >= _DISPARITY * ranges[narrow] and closeness.delta <= _NEGLIGIBLE * ranges[wide]
    return (wide, narrow) if differ else None


def _meets(target: Target, rows: Array, outputs: int, clock: Clock) -> bool:
    """Return whether any row lies in the input region. A row within rounding error of the region counts as inside."""
    clock.check()
    return bool(target.holds(rows.astype(np.float64), Interval.point(np.zeros((len(rows), outputs)))).any())


def _miss(distribution: Distribution, hull: Interval, target: Target) -> str:
    """Return a phrase that names an input on which the data and the region do not overlap, or "" if there is none."""
    low, high = target.members.lower.min(axis=0) + 0.0, target.members.upper.max(axis=0)
    for i in np.flatnonzero((hull.upper < low) | (hull.lower > high)).tolist():
        return (
            f": {_name(distribution, i)} runs from {hull.lower[i]:g} to {hull.upper[i]:g} in the data, and from "
            f"{low[i]:g} to {high[i]:g} in the region"
        )
    return ""


def _has_mass(
    law: PointLaw, clauses: Sequence[Clause], target: Target, sizes: tuple[int, int], clock: Clock
) -> bool:
    """Return False only if the input region surely has probability 0, such as x = 0.5 for a continuous input x."""
    smooth, boxes = law.continuous, target.members.meet(law.support)
    # The region's boxes reach one float past each closed end, and that margin must not count as an overlap.
    inner = Interval(np.nextafter(boxes.lower, np.inf), np.nextafter(boxes.upper, -np.inf))
    reached = law.reaches(inner.where(smooth & np.isfinite(boxes.magnitude), boxes))
    for clause, group in zip(clauses, target.group, strict=True):
        if not reached[group]:
            continue
        if not clause.rows:
            return True
        box = {
            (axis, sign): (Fraction(end), not smooth[axis])
            for sign, ends in ((1, boxes.upper[group]), (-1, -boxes.lower[group]))
            for axis, end in enumerate(ends.tolist())
            if isfinite(end)
        }
        rows = tuple(
            row._replace(strict=row.strict or any(smooth[place - sizes[1]] for place in row.coefficients))
            for row in clause.rows
        )
        with suppress(InputError):  # it is raised if no point of the box meets the inequalities
            return bool(region.boxed([Clause(box, rows)], *sizes, "", clock))
    return False
