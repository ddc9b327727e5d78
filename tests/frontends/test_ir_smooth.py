"""What every analysis assumes of a smooth activation, held against arithmetic with 50 digits."""

import numpy as np
import pytest
from mpmath import mp

from frontends.ir.smooth import ALLOWANCE, FUNCTIONS, power
from tests.reference import POWERS

DEFINITIONS = {
    "sigmoid": lambda t: 1 / (1 + mp.exp(-t)),
    "tanh": mp.tanh,
    "softplus": lambda t: mp.log1p(mp.exp(t)),
    "elu": lambda t: mp.expm1(t) if t < 0 else t,
    "silu": lambda t: t / (1 + mp.exp(-t)),
    "gelu": lambda t: t * mp.ncdf(t),
    "gelu_tanh": lambda t: t * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (t + mp.mpf("0.044715") * t**3))) / 2,
    "mish": lambda t: t * mp.tanh(mp.log1p(mp.exp(t))),
    "softsign": lambda t: t / (1 + abs(t)),
    "atan": mp.atan,
    "erf": mp.erf,
    "exp": mp.exp,
    "log": mp.log,
    "sin": mp.sin,
    "cos": mp.cos,
    "guard": lambda t: 0 * t,
    **{name: lambda t, to=exponent: t**to for name, exponent in POWERS.items()},
}
TABLE = FUNCTIONS | {name: power(exponent) for name, exponent in POWERS.items()}
SIZES = np.concatenate([np.geomspace(1e-12, 1e4, 33), np.linspace(0.1, 9, 40)])

pytestmark = pytest.mark.parametrize("name", TABLE)


@pytest.fixture(autouse=True)
def digits():
    with mp.workdps(50), np.errstate(all="ignore"):
        yield


def in_domain(smooth, points):
    return points[{"all": np.isfinite(points), "nonzero": points != 0}.get(smooth.domain, points > 0)]


def test_values_and_slopes_are_within_the_allowance(name):
    points = in_domain(TABLE[name], np.concatenate([-SIZES, [0], SIZES]))
    for order, function in enumerate([TABLE[name].value, TABLE[name].slope]):
        for point, result in zip(points.tolist(), function(points).tolist(), strict=True):
            error = abs(result - mp.diff(DEFINITIONS[name], point, order))
            # The numerical derivative has an error of its own.
            assert error <= ALLOWANCE * (TABLE[name].scale + abs(result)) + 1e-90
    assert TABLE[name].is_nonnegative <= (TABLE[name].value(points) >= 0).all()


def test_a_value_is_finite_exactly_in_the_domain(name):
    inside = {"all": [1, 1, 1], "nonnegative": [0, 1, 1], "positive": [0, 0, 1], "nonzero": [1, 0, 1]}
    assert np.isfinite(TABLE[name].value(np.array([-1.0, 0, 1]))).tolist() == inside[TABLE[name].domain]
    assert np.isnan(TABLE[name].value(np.array([np.nan]))).all()


def test_the_limits_at_infinity(name):
    """Nothing may be claimed at infinity that does not hold far out. NaN claims nothing."""
    smooth, ends = TABLE[name], np.array([-np.inf, np.inf])
    for function in (smooth.value, smooth.slope):
        limits, far = function(ends), function(np.array([-1e300, 1e300]))
        if smooth.period:
            assert (abs(limits) <= 1).all()
        elif smooth.has_asymptotes:
            assert np.array_equal(limits, np.where(far > 1e299, np.inf, far))
        else:
            assert (np.isnan(limits) | (abs(limits - far) < 1e-99) | (far * np.sign(limits) > 600)).all()


def test_the_turns_hold_the_extrema(name):
    smooth, grid = TABLE[name], np.linspace(-20, 20, 4000)
    for order, function, turns in [(1, smooth.value, smooth.turns), (2, smooth.slope, smooth.slope_turns)]:
        rises = np.diff(function(grid))
        for found in grid[1:-1][(rises[:-1] * rises[1:] < 0) & (abs(rises[1:]) > 1e-12)]:
            listed = smooth.within(turns, np.array(found - 0.02), np.array(found + 0.02))
            assert min(abs(np.array(listed) - found)) < 0.016
        if name not in POWERS:  # those list 0, whatever happens there
            assert all(abs(mp.diff(DEFINITIONS[name], turn, order)) < 1e-9 for turn in turns)
