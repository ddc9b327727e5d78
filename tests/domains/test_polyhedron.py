from contextlib import closing

import numpy as np
import pytest
import z3
from gmpy2 import mpq

from domains.interval import Interval
from domains.linear_programs import OverBudgetError, PPLSolver, SimplexSolver
from domains.polyhedron import Polyhedron, Row
from domains.powerset import Powerset


@pytest.fixture(scope="module", params=[SimplexSolver, pytest.param(PPLSolver, marks=pytest.mark.ppl)])
def solver(request):
    with closing(request.param()) as running:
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


@pytest.mark.ppl
@pytest.mark.parametrize(("dimension", "rows"), [(1, 2), (2, 4), (5, 9), (9, 18)])
def test_the_two_solvers_find_the_same_maxima(dimension, rows):
    rng, maxima = np.random.default_rng(dimension), []
    with closing(PPLSolver()) as ppl:
        for _ in range(150):
            objective, *forms = map(tuple, rng.integers(-3, 4, (1 + rows, 1 + dimension)).tolist())
            found = (solver.maximise(forms, objective) for solver in (ppl, SimplexSolver()))
            by_ppl, by_simplex = (best and best.value for best in found)
            assert by_ppl == by_simplex
            maxima.append(by_ppl)
    assert {None, np.inf} < set(maxima)


def test_a_program_on_which_the_textbook_simplex_cycles(solver):
    """Beale's, scaled to integers."""
    signs = [tuple(row) for row in np.eye(5, dtype=int)[1:].tolist()]
    rows = [(0, -1, 32, 4, -36), (0, -1, 24, 1, -6), (1, 0, 0, -1, 0), *signs]
    assert solver.maximise(rows, (0, 3, -80, 2, -24)).value == 5


def test_a_long_solve_ends_when_the_poll_raises():
    rng, polls = np.random.default_rng(0), iter(range(3))
    objective, *forms = ((2**60, *row) for row in rng.integers(-(2**60), 2**60, (400, 64)).tolist())
    with pytest.raises(StopIteration):
        SimplexSolver(lambda: next(polls)).maximise(forms, objective)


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


@pytest.mark.ppl
def test_a_solver_that_dies_raises_and_never_says_empty():
    with closing(PPLSolver()) as doomed:
        polyhedron = Polyhedron.of(1, [Row.of([0, 1])])
        polyhedron.is_empty(doomed)
        doomed._worker.kill()
        with pytest.raises(RuntimeError, match="PPL process ended"):
            polyhedron.is_empty(doomed)
