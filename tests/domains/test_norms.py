import numpy as np
import pytest
from gmpy2 import mpq

from domains.exact import float_above, float_below, gain_exceeds, longer, rational
from domains.norms import gain_above, length_above, length_below

NORMS = {"inf": np.inf, "2": 2, "1": 1}


@pytest.mark.parametrize("norm", NORMS)
def test_lengths_are_bounded_from_both_sides(norm):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(300, 7)) * 10.0 ** rng.choice([0, -200, 200, -310], (300, 1))
    above, below = (rational(bound(vectors, norm)[:, None]) for bound in (length_above, length_below))
    assert not longer(rational(vectors), above, norm).any()
    assert not longer(below, rational(vectors), norm).any()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("shape", [(1, 4), (3, 3), (5, 2)])
def test_the_gain_is_a_true_and_close_bound(norm, shape):
    rng = np.random.default_rng(1)
    matrices = rng.normal(size=(30, *shape))
    matrices[:10] = matrices[:10, :1]  # of rank 1
    bounds = gain_above(matrices, np.zeros((30, shape[0])), norm)
    np.testing.assert_allclose(bounds, np.linalg.norm(matrices, NORMS[norm], axis=(1, 2)), rtol=1e-12)
    for matrix, bound in zip(matrices, bounds, strict=True):
        assert not gain_exceeds(rational(matrix), rational(bound), norm)
        assert gain_exceeds(rational(matrix), rational(bound * (1 - 1e-11)), norm)


@pytest.mark.parametrize(("norm", "gain"), [("inf", 1), ("2", 2), ("1", 4)])
def test_only_the_max_norm_is_bounded_row_by_row(norm, gain):
    assert gain_above(np.ones((4, 1)), np.zeros(4), norm) == pytest.approx(gain)
    assert gain_above(np.zeros((4, 1)), np.ones(4), norm) == pytest.approx(gain)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e308])
def test_nan_and_overflow_give_no_bound(norm, entry):
    assert gain_above(np.full((2, 2), entry), np.zeros(2), norm) == np.inf


def test_a_gain_equal_to_the_limit_does_not_exceed_it():
    rotation = rational(np.array([[3.0, 4.0], [-4.0, 3.0]]))
    assert not gain_exceeds(rotation, 5, "2")
    assert gain_exceeds(rotation, 5 - mpq(1, 10**40), "2")


@pytest.mark.parametrize(
    "value", [mpq(1, 3), mpq(-1, 10), mpq(1, 10**400), mpq(10**400), mpq(-(10**400)), mpq(2)]
)
def test_rationals_round_outward_to_neighbouring_floats(value):
    below, above = float_below(value), float_above(value)
    assert below <= value <= above
    with np.errstate(over="ignore"):
        assert above in (below, np.nextafter(below, np.inf))
