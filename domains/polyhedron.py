"""Convex polyhedra, not necessarily closed, kept as exact integer rows. Linear programs decide emptiness and bounds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import gcd, inf, isfinite, lcm
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from domains.exact import Rational, float_above, identity
from domains.interval import Interval
from domains.linear_programs import Integers, Solver
from domains.rounding import Array


class Row(NamedTuple):
    """The constraint `form[0] + form[1:] . v >= 0` on a point v, or `> 0` if strict.

    `form` is in lowest terms, so that equivalent constraints compare equal.
    """

    form: Integers
    strict: bool

    @classmethod
    def of(cls, form: Iterable[Rational], *, strict: bool = False) -> "Row":
        return cls._reduced(_integers(form)[0], strict)

    @classmethod
    def _reduced(cls, form: Sequence[int], strict: bool) -> "Row":
        common = gcd(*form) or 1
        return cls(tuple(entry // common for entry in form), strict)

    def holds_at(self, point: Sequence[Rational] | Array) -> bool:
        value = self.form[0] + sum(c * v for c, v in zip(self.form[1:], point, strict=True) if c)
        return bool(value > 0 if self.strict else value >= 0)

    @property
    def is_constant(self) -> bool:
        return not any(self.form[1:])


@dataclass(frozen=True)
class Polyhedron:
    """The points in `dimension` variables that satisfy every linear constraint in `rows`."""

    dimension: int
    rows: tuple[Row, ...] = ()

    @classmethod
    def of(cls, dimension: int, rows: Iterable[Row]) -> "Polyhedron":
        """Builds a polyhedron, dropping constraints that are repeated or always true."""
        origin = (0,) * dimension
        kept = (row for row in dict.fromkeys(rows) if not (row.is_constant and row.holds_at(origin)))
        return cls(dimension, tuple(kept))

    @classmethod
    def between(cls, forms: Array, box: Interval, *, strict: bool = False) -> "Polyhedron":
        """Returns the points at which the i-th rational affine form lies in the i-th interval of the box."""
        rows = [
            Row.of([sign * (form[0] - mpq(end)), *(sign * form[1:])], strict=strict)
            for sign, ends in ((1, box.lower), (-1, box.upper))
            for form, end in zip(forms, ends.tolist(), strict=True)
            if isfinite(end)
        ]
        return cls.of(forms.shape[1] - 1, rows)

    @classmethod
    def of_box(cls, box: Interval) -> "Polyhedron":
        return cls.between(identity(1 + len(box))[1:], box)

    def contains(self, point: Sequence[Rational] | Array) -> bool:
        return all(row.holds_at(point) for row in self.rows)

    def meet(self, other: "Polyhedron") -> "Polyhedron":
        """Returns the intersection. If one polyhedron has fewer variables, it leaves the last ones unconstrained."""
        dimension = max(self.dimension, other.dimension)
        rows = (
            Row(row.form + (0,) * (dimension - side.dimension), row.strict)
            for side in (self, other)
            for row in side.rows
        )
        return Polyhedron(dimension, tuple(dict.fromkeys(rows)))

    def join(self, other: "Polyhedron") -> "Polyhedron":
        """Returns a polyhedron containing both, from their shared constraints. A convex hull would cost far more."""
        shared = set(other.rows)
        return Polyhedron(self.dimension, tuple(row for row in self.rows if row in shared))

    @property
    def mentions_last(self) -> bool:
        return any(row.form[-1] for row in self.rows)

    def preimage(self, value: Iterable[Rational]) -> "Polyhedron":
        """Eliminates the last variable, by substituting for it `value`, an affine form of the other variables."""
        form, denominator = _integers(value)

        def substituted(row: Row) -> Row:
            *kept, last = row.form
            if not last:
                return Row(row.form[:-1], row.strict)
            combined = [denominator * a + last * b for a, b in zip(kept, form, strict=True)]
            return Row._reduced(combined, row.strict)

        return Polyhedron.of(self.dimension - 1, map(substituted, self.rows))

    def inner_point(self, solver: Solver) -> Array | None:
        """Returns a point (maybe approximate) well inside the strict constraints. None proves the polyhedron empty."""
        origin = (0,) * self.dimension
        if any(row.is_constant and not row.holds_at(origin) for row in self.rows):
            return None
        return solver.deepest([r.form for r in self.rows], [r.strict for r in self.rows], self.dimension)

    def is_empty(self, solver: Solver) -> bool:
        """Returns True only if an exact linear program shows that the polyhedron is empty."""
        return self.inner_point(solver) is None

    def bounds(self, forms: Array, solver: Solver) -> Interval:
        """Bounds each affine form over the polyhedron's closure, rounding outward. If that is empty, lower > upper."""

        def highest(form: Array) -> float:
            objective, denominator = _integers(form)
            best = solver.maximise([row.form for row in self.rows], objective)
            if best is None:
                return -inf
            return inf if best.value == inf else float_above(mpq(best.value) / denominator)

        return Interval(np.array([-highest(-f) for f in forms]), np.array([highest(f) for f in forms]))


def _integers(form: Iterable[Rational]) -> tuple[Integers, int]:
    """A rational form as integers over one positive denominator."""
    entries = [mpq(entry) for entry in form]
    denominator = lcm(*(int(entry.denominator) for entry in entries))
    return tuple(int(entry * denominator) for entry in entries), denominator
