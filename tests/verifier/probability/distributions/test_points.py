"""Laws of single inputs keep the contract of PairLaw."""

import numpy as np
import pytest
from scipy import stats

from domains.interval import Interval
from frontends.errors import InputError
from tests.verifier.probability.distributions.subjects import LEVEL, SUBJECTS
from verifier.probability.distributions.law import Cells
from verifier.probability.distributions.region import RegionPoints

COUNT = 8000
DRAWABLE = [name for name, subject in SUBJECTS.items() if subject.points]


def alike(first, second):
    columns = [*first.T, first.sum(axis=1)], [*second.T, second.sum(axis=1)]
    return min(stats.ks_2samp(a.round(9), b.round(9)).pvalue for a, b in zip(*columns, strict=True)) > LEVEL


def kept(pairs):
    assert (pairs.x == pairs.x_prime).all()
    return pairs.x[pairs.accepted]


@pytest.mark.parametrize("name", DRAWABLE)
def test_points_follow_their_distribution_in_each_cell(name):
    subject, rng = SUBJECTS[name], np.random.default_rng(3)
    law, plain = subject.distribution._point_law(3), subject.points(4 * COUNT, rng)
    assert alike(kept(law.draw_anywhere(COUNT, rng)), plain)
    box = Interval(*np.quantile(plain, [0.1, 0.8], axis=0)).where(law.divisible, law.support)
    cell, inside = Cells(box[None], np.zeros(1, int)), box.contains(plain).all(axis=1)
    drawn = kept(law.draw(cell[np.zeros(COUNT, int)], rng))
    assert alike(drawn, plain[inside])
    assert law.mass(cell).upper[0] * len(drawn) / COUNT == pytest.approx(inside.mean(), abs=0.025)
    assert not law.tight or len(drawn) == COUNT


def test_overlapping_and_cut_boxes_are_drawn_from_uniformly():
    rng, boxes = (
        np.random.default_rng(0),
        Interval(np.array([[0.0, 0], [1, 1]]), np.array([[2.0, 2], [4, 3]])),
    )
    law = RegionPoints(boxes, [(np.array([[1.0, 1]]), np.array([3.0])), None])
    plain = rng.uniform(0, 4, (8 * COUNT, 2))
    held = boxes.contains(plain[:, None]).all(axis=2)
    assert not law.normalised
    assert alike(
        kept(law.draw_anywhere(COUNT, rng)), plain[held[:, 0] & (plain.sum(axis=1) <= 3) | held[:, 1]]
    )


def test_disjoint_boxes_have_exact_masses_in_many_inputs():
    lower, upper = np.zeros((2, 900)), np.full((2, 900), 1e-3)
    lower[1, 0], upper[1, 0] = 1e-3, 4e-3
    law = RegionPoints(Interval(lower, upper))
    masses = law.mass(law.roots())
    assert law.even
    assert masses.contains(np.array([0.25, 0.75])).all()
    assert (masses.upper - masses.lower < 1e-9).all()


@pytest.mark.parametrize(
    ("lower", "upper", "cuts", "cause"),
    [
        ([[0, 0]], [[1, np.inf]], (), "unbounded"),
        ([[0, 0], [2, 0]], [[1, 1], [3, 0]], (), "which inputs are constant"),
        ([[0, 0]], [[1, 1]], [(np.array([[1.0, -1], [-1, 1]]), np.zeros(2))], "too little"),
    ],
)
def test_a_region_without_a_uniform_law_is_refused(lower, upper, cuts, cause):
    with pytest.raises(InputError, match=cause):
        RegionPoints(Interval(np.array(lower, float), np.array(upper, float)), cuts)
