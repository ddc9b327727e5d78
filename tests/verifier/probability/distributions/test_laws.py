"""The contract of PairLaw, which every distribution passes."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from domains.interval import Interval
from tests.verifier.probability.distributions.subjects import (
    LEVEL,
    NORMS,
    SUBJECTS,
    accepted,
    agreement,
    brute_force,
    closeness,
    distance,
    setting,
)
from verifier.probability.distributions.law import Cells

COUNT = 12_000


@pytest.fixture(
    params=[(name, norm, variant) for name in SUBJECTS for norm in NORMS for variant in ("free", "fixed")],
    ids="-".join,
)
def case(request):
    return SUBJECTS[request.param[0]], setting(*request.param), np.random.default_rng(7)


def anchors(law, x, x_prime):
    return (1 - law.anchor) * x + law.anchor * x_prime


def cell_around(law, x, x_prime, rng, size):
    """A cell that holds the pair, with some sides left open."""
    roots = law.roots()
    rows = law.pinned(roots.part)
    root = roots[[0 if rows is None else np.flatnonzero((rows == x).all(axis=1))[0]]]
    centre = anchors(law, x, x_prime)
    sides = size * rng.uniform(0.3, 1, (2, 3))
    sides[(rng.random((2, 3)) < 0.25) | ~law.divisible] = np.inf
    return Cells(root.box.meet(Interval(centre - sides[0], centre + sides[1])), root.part)


@pytest.mark.slow_except("*-inf-free", "*-1-fixed", "*-2-free")
def test_pairs_agree_with_brute_force(case):
    subject, law, rng = case
    ours = accepted(law.draw_anywhere(2 * COUNT, rng))
    assert len(ours[0]) > COUNT / 4
    assert agreement(ours, brute_force(subject, law.closeness, COUNT, rng), law.closeness) > LEVEL


def test_compiled_draws_have_the_same_law(case):
    _, law, rng = case
    pairs = law.compiled()(COUNT, rng)
    assert agreement(accepted(pairs), accepted(law.draw_anywhere(COUNT, rng)), law.closeness) > LEVEL
    assert all(law.support.contains(end).all() for end in accepted(pairs))
    assert pairs.part is None or (pairs.x == law.pinned(pairs.part)).all()


@pytest.mark.parametrize("name", ["uniform", "normal", "mixture", "skewed"])
def test_a_point_plus_uniform_noise_is_told_apart(name):
    subject, rng = SUBJECTS[name], np.random.default_rng(7)
    law = setting(name, "inf", "free")
    close, x = law.closeness, subject.points(COUNT, rng)
    x_prime = x + rng.uniform(-1, 1, x.shape) * close.delta * close.units
    x_prime = x_prime.clip(law.support.lower, law.support.upper)
    assert agreement((x, x_prime), brute_force(subject, close, COUNT, rng), close) < LEVEL


@pytest.mark.slow_except("*-inf-free", "*-2-fixed")
def test_mass_times_draw_is_the_whole_law_on_the_cell(case):
    _, law, rng = case
    x, x_prime = accepted(law.draw_anywhere(3 * COUNT, rng))
    assert not law.normalised or (len(x), law.total) == (3 * COUNT, 1)
    for pick in range(2):
        cell = cell_around(law, x[pick], x_prime[pick], rng, np.ptp(x_prime[:50], axis=0) / (2 + 2 * pick))
        inside = cell.box.contains(anchors(law, x, x_prime)).all(axis=1)
        if (row := law.pinned(cell.part)) is not None:
            inside &= (x == row).all(axis=1)
        drawn = accepted(law.draw(cell[np.zeros(COUNT, int)], rng))
        mass = law.mass(cell)
        assert mass.upper[0] * 0.999 < mass.lower[0] <= mass.upper[0]
        ours = stats.binomtest(len(drawn[0]), COUNT).proportion_ci(1 - LEVEL)
        whole = stats.binomtest(int(inside.sum()), 3 * COUNT).proportion_ci(1 - LEVEL)
        assert mass.lower[0] * ours.low <= law.total * whole.high
        assert mass.upper[0] * ours.high >= law.total * whole.low
        assert agreement(drawn, (x[inside], x_prime[inside]), law.closeness) > LEVEL


@pytest.mark.parametrize("size", [1.0, 1e-9])
def test_pairs_lie_where_their_cells_say(case, size):
    _, law, rng = case
    close = law.closeness
    each = [
        cell_around(law, *pair, rng, size) for pair in zip(*accepted(law.draw_anywhere(60, rng)), strict=True)
    ]
    box = Interval(np.vstack([c.box.lower for c in each]), np.vstack([c.box.upper for c in each]))
    cells = Cells(box, np.concatenate([c.part for c in each]))
    masses = law.mass(cells).upper
    assert (masses > 0).all()
    np.testing.assert_allclose(masses, [law.mass(cell).upper[0] for cell in each], rtol=1e-6)
    cells = cells[rng.integers(len(cells), size=1000)]
    pairs = law.draw(cells, rng)
    (x, x_prime), cells = accepted(pairs), cells[pairs.accepted]
    assert len(x) > 50
    for point, end in zip((x, x_prime), law.ends(cells), strict=True):
        assert (end.contains(point) & law.support.contains(point)).all()
    anchor = anchors(law, x, x_prime)
    assert ((cells.box.lower - 1e-14 <= anchor) & (anchor <= cells.box.upper + 1e-14)).all()
    assert (distance(x, x_prime, close) <= close.delta * (1 + 1e-12)).all()
    assert (x == x_prime)[:, ~law.moving].all()
    assert not (law.moving & close.fixed).any()


def test_only_possible_pairs_are_admitted(case):
    subject, law, rng = case
    x, x_prime = accepted(law.draw_anywhere(200, rng))
    assert law.admits(x, x_prime).all() == (subject is not SUBJECTS["sampler"])
    assert not law.admits(x, x_prime * np.nan).any()
    if np.isfinite(law.support.lower).any():
        assert not law.admits(x - 1000, x_prime - 1000).any()


def test_empty_batches(case):
    _, law, rng = case
    none = law.roots()[:0]
    assert law.mass(none).upper.shape == (0,)
    assert law.draw(none, rng).x.shape == law.draw_anywhere(0, rng).x.shape == (0, 3)


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_seed_gives_the_same_pairs_from_any_thread(name):
    subject = SUBJECTS[name]
    first, second = (subject.distribution._pair_law(closeness(3, subject.delta, "2")) for _ in range(2))
    with ThreadPoolExecutor(3) as pool:
        together = list(
            pool.map(lambda seed: first.draw_anywhere(300, np.random.default_rng(seed)), range(6))
        )
    for seed, pairs in enumerate(together):
        np.testing.assert_array_equal(
            pairs.x_prime, second.draw_anywhere(300, np.random.default_rng(seed)).x_prime
        )


@pytest.mark.parametrize("name", SUBJECTS)
def test_records_and_spreads(name):
    subject = SUBJECTS[name]
    record = subject.distribution._record()
    assert json.loads(json.dumps(record, allow_nan=False)) == record
    assert record["kind"]
    assert record["description"]
    rows = subject.points(100_000, np.random.default_rng(0)) if subject.points else subject.distribution.rows
    np.testing.assert_allclose(subject.distribution._spread("std", 3), rows.std(axis=0), rtol=0.1)
