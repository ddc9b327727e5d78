from contextlib import closing

import numpy as np
import pytest
import z3
from gmpy2 import mpq

from domains.interval import Interval
from domains.linear_programs import OverBudgetError, Solver
from domains.polyhedron import Polyhedron, Row
from domains.powerset import Powerset


@pytest.fixture(scope="module")
def solver():
    with closing(Solver()) as running:
        yield running


def random_polyhedron(rng, dimension, rows):
    """With small integers, so that duplicate, opposite and touching rows are common."""
    forms = rng.integers(-2, 3, (rows, dimension + 1)).tolist()
    return Polyhedron.of(dimension, (Row.of(form, strict=bool(rng.integers(2))) for form in forms))


def grid_points(rng, dimension):
    return [[mpq(int(v), 2) for v in point] for point in rng.integers(-4, 5, (60, dimension))]


def empty_according_to_z3(polyhedron):
    variables, solver = z3.Reals(" ".join(f"v{i}" for i in range(polyhedron.dimension))), z3.Solver()
    for form, strict in polyhedron.rows:
        value = form[0] + z3.Sum([c * v for c, v in zip(form[1:], variables, strict=True)])
        solver.add(value > 0 if strict else value >= 0)
    return solver.check() == z3.unsat


@pytest.mark.parametrize(("dimension", "rows", "count"), [(1, 3, 60), (2, 5, 100), (4, 9, 60), (16, 33, 12)])
def test_emptiness_agrees_with_z3(solver, dimension, rows, count):
    rng = np.random.default_rng(dimension)
    polyhedra = [random_polyhedron(rng, dimension, rows) for _ in range(count)]
    answers = [polyhedron.is_empty(solver) for polyhedron in polyhedra]
    assert answers == list(map(empty_according_to_z3, polyhedra))
    assert set(answers) == {True, False}


@pytest.mark.parametrize("dimension", [1, 30])
def test_a_sliver_too_thin_for_floats_is_not_empty(solver, dimension):
    forms = np.eye(dimension + 1, dtype=int).astype(object)
    box = Polyhedron.between(forms[1:], Interval(np.zeros(dimension), np.ones(dimension)))
    for gap, strict, empty in [(mpq(1, 10**40), True, False), (0, False, False), (0, True, True)]:
        corner = Row.of(forms[1:].sum(axis=0) - (dimension - gap) * forms[0], strict=strict)
        assert box.meet(Polyhedron.of(dimension, [corner])).is_empty(solver) == empty


@pytest.mark.parametrize("seed", range(20))
def test_meet_join_and_preimage_point_by_point(seed):
    rng = np.random.default_rng(seed)
    a, b, shared = (random_polyhedron(rng, 3, 2) for _ in range(3))
    a, b = a.meet(shared), b.meet(shared)
    value = [mpq(int(n), 3) for n in rng.integers(-5, 6, 3)]
    for point in grid_points(rng, 3):
        assert a.meet(b).contains(point) == (a.contains(point) and b.contains(point))
        assert shared.contains(point) >= a.join(b).contains(point) >= (a.contains(point) or b.contains(point))
        last = value[0] + value[1] * point[0] + value[2] * point[1]
        assert a.preimage(value).contains(point[:2]) == a.contains([*point[:2], last])


def test_bounds_are_rounded_outward_and_may_be_infinite(solver):
    wedge = Polyhedron.of(2, [Row.of([-1, 3, 0]), Row.of([1, 0, -10], strict=True)])
    bounds = wedge.bounds(np.array([[0, 1, 0], [0, 0, 1]], dtype=object), solver)
    assert bounds.lower[0] < mpq(1, 3) < np.nextafter(bounds.lower[0], 1)
    assert np.nextafter(bounds.upper[1], 0) < mpq(1, 10) < bounds.upper[1]
    assert (bounds.upper[0], bounds.lower[1]) == (np.inf, -np.inf)


@pytest.mark.parametrize("cap", [1, 2, 5, 9])
def test_a_capped_powerset_loses_no_point(cap):
    rng = np.random.default_rng(cap)
    union = Powerset(tuple(random_polyhedron(rng, 2, 3) for _ in range(9)))
    capped = union.capped(cap)
    assert (len(capped), capped.exact) == (cap, cap == 9)
    for point in grid_points(rng, 2):
        assert any(p.contains(point) for p in capped) >= any(p.contains(point) for p in union)


def test_the_powerset_takes_any_base_domain():
    def span(lower, upper):
        return Interval(np.array(lower), np.array(upper))

    union = Powerset((span(0, 1), span(2, 3))).join(Powerset((span(6, 9),))).meet(Powerset((span(0.5, 7),)))
    assert [(piece.lower, piece.upper) for piece in union.capped(2)] == [(0.5, 3), (6, 7)]


def test_a_budget_stops_the_solver_and_leaves_it_usable(solver):
    polyhedron = Polyhedron.of(1, [Row.of([0, 1])])
    with pytest.raises(OverBudgetError), solver.budget(0):
        polyhedron.is_empty(solver)
    assert not polyhedron.is_empty(solver)


def test_a_solver_that_dies_raises_and_never_says_empty():
    with closing(Solver()) as doomed:
        polyhedron = Polyhedron.of(1, [Row.of([0, 1])])
        polyhedron.is_empty(doomed)
        doomed._worker.kill()
        with pytest.raises(RuntimeError, match="PPL process ended"):
            polyhedron.is_empty(doomed)
