"""What every analysis assumes of a smooth activation, held against arithmetic with 50 digits."""

import numpy as np
import pytest
from mpmath import mp

from frontends.ir.smooth import ALLOWANCE, FUNCTIONS

DEFINITIONS = {
    "sigmoid": lambda t: 1 / (1 + mp.exp(-t)),
    "tanh": mp.tanh,
    "softplus": lambda t: mp.log1p(mp.exp(t)),
    "elu": lambda t: mp.expm1(t) if t < 0 else t,
    "silu": lambda t: t / (1 + mp.exp(-t)),
    "gelu": lambda t: t * mp.ncdf(t),
    "gelu_tanh": lambda t: t * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (t + mp.mpf("0.044715") * t**3))) / 2,
}
SIZES = np.concatenate([np.geomspace(1e-12, 1e4, 33), np.linspace(0.1, 9, 40)])

pytestmark = pytest.mark.parametrize("name", FUNCTIONS)


@pytest.fixture(autouse=True)
def digits():
    with mp.workdps(50):
        yield


def test_values_and_slopes_are_within_the_allowance(name):
    points = np.concatenate([-SIZES, [0], SIZES])
    for order, function in enumerate([FUNCTIONS[name].value, FUNCTIONS[name].slope]):
        for point, result in zip(points.tolist(), function(points).tolist(), strict=True):
            assert abs(result - mp.diff(DEFINITIONS[name], point, order)) <= ALLOWANCE * (1 + abs(result))


def test_the_limits_at_infinity(name):
    for function in (FUNCTIONS[name].value, FUNCTIONS[name].slope):
        far = function(np.array([-1e300, 1e300]))
        assert np.array_equal(function(np.array([-np.inf, np.inf])), np.where(far > 1e299, np.inf, far))


def test_the_turns_are_exactly_the_extrema(name):
    smooth, grid = FUNCTIONS[name], np.linspace(-6, 6, 1201)
    for order, function, turns in [(1, smooth.value, smooth.turns), (2, smooth.slope, smooth.slope_turns)]:
        direction = np.sign(np.diff(function(grid)))
        found = grid[1:-1][direction[:-1] * direction[1:] < 0]
        np.testing.assert_allclose(sorted(turns), found, atol=0.01)
        assert all(abs(mp.diff(DEFINITIONS[name], turn, order)) < 1e-9 for turn in turns)
