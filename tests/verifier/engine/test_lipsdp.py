"""The semidefinite bound on the slope is never under the truth, and is as tight as its sectors allow."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from domains.interval import Interval
from frontends.ir import Affine, Dense, Graph, Hinge
from frontends.ir.rectify import with_relus
from tests.reference import WITH_SECTORS, evaluate, length, points_in, precise, random_graph
from verifier.engine.lipsdp.branching import GainProof, falling_bounds
from verifier.engine.lipsdp.inequality import proves
from verifier.engine.lipsdp.sectors import system_on

NORMS = {"inf": np.inf, "2": 2, "1": 1}


def dense(*matrices):
    """ReLUs between the matrices. Without biases, all are unstable around 0."""
    graph = Graph((matrices[0].shape[1],))
    for number, matrix in enumerate(matrices):
        graph = graph.then(Hinge.relu(matrix.shape[1])) if number else graph
        graph = graph.then(Affine((Dense(matrix),), np.zeros(len(matrix))))
    return graph


def on_cube(graph, norm):
    ones = np.ones(graph.input_size)
    return system_on(graph, Interval(-ones, ones), ones, norm)


def is_proved(system, k):
    proof = GainProof(system, k)
    while proof.is_open:
        proof.step(0.1)
    return proof.is_proved


def steepest_pattern(first, second, last, norm):
    """The largest norm of the Jacobian over all patterns of the ReLUs, whether or not an input has them."""
    early, late = (np.array(list(product([0, 1], repeat=len(matrix)))) for matrix in (first, second))
    jacobians = (last * late[:, None, None]) @ (second * early[:, None]) @ first
    return np.linalg.norm(jacobians, NORMS[norm], axis=(2, 3)).max()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("weights", ["dense", "pruned", "badly scaled"])
def test_branching_reaches_the_steepest_pattern_and_no_further(weights, norm):
    rng = np.random.default_rng(1)
    first, second, last = (rng.normal(size=shape) for shape in ((5, 4), (5, 5), (3, 5)))
    if (
        weights == "pruned"
    ):  # an unused input, an unread neuron, a constant output, and two that share no neuron
        first[:, 0] = second[:, 1] = last[0] = last[1, :2] = last[2, 2:] = 0
    if weights == "badly scaled":
        units = 10.0 ** rng.integers(-2, 3, 5)
        first, second, last = 1e20 * first * units[:, None], second / units, 1e-30 * last
    system, steepest = on_cube(dense(first, second, last), norm), steepest_pattern(first, second, last, norm)
    assert is_proved(system, 1.002 * steepest)
    assert is_proved(system, 1e6 * steepest)
    assert not is_proved(system, 0.9999 * steepest)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", WITH_SECTORS)
@pytest.mark.slow_except("relu-1", "hinge-2", "maximum-inf", "root-1", "softmax-inf", "gelu-2")
def test_no_pair_is_steeper_than_the_bound(kind, norm):
    rng = np.random.default_rng([WITH_SECTORS.index(kind), len(norm)])
    for width in (0.02, 1.0, np.inf):
        graph = random_graph(rng, [kind, rng.choice(WITH_SECTORS)][:: 2 if width < 1 else 1])
        centre, scales = rng.normal(size=3), np.array([1.0, 0.3, 0.0])
        box = Interval(centre - width, centre + width)
        *_, bound = falling_bounds(system_on(with_relus(graph), box, scales, norm), np.inf, 0.06)
        x = points_in(rng, box, 2000)
        x_prime = np.clip(
            x + 1e-3 * scales * rng.choice([-1, -0.5, 0, 0.5, 1], x.shape), box.lower, box.upper
        )
        steps = np.linalg.norm((x_prime - x)[:, :2] / scales[:2], NORMS[norm], axis=1)
        best = np.argmax(np.linalg.norm(graph(x_prime) - graph(x), NORMS[norm], axis=1) / (steps + 1e-5))
        step = length((precise(x_prime[best]) - precise(x[best]))[:2] / precise(scales[:2]), norm)
        assert length(evaluate(graph, x_prime[best]) - evaluate(graph, x[best]), norm) <= bound * step


def test_no_multipliers_prove_a_false_bound():
    rng = np.random.default_rng(2)
    matrices = [rng.normal(size=shape) for shape in ((3, 2), (3, 3), (2, 3))]
    system, steepest = on_cube(dense(*matrices), "2"), steepest_pattern(*matrices, "2")
    proof = GainProof(system, 1.5 * steepest)
    ((_, _, found),) = proof.step(1)
    good = np.concatenate([np.ones(2), found, np.ones(2)])
    assert proves(system, system.sectors, good, 1.5 * steepest)
    for k in (0.999 * steepest, 0.0, -2 * steepest, np.nan):
        guesses = good * np.exp(rng.normal(0, 0.2, (20, len(good))))
        odd = [good * factor for factor in (1, -1, 0, np.inf, np.nan, 1e-320, 1e300)]
        assert not any(proves(system, system.sectors, each, k) for each in (*guesses, *odd))


def test_a_slope_that_rounding_hides_is_not_missed():
    graph = Graph((1,))
    for matrix in ([[1e17], [1.0]], [[1.0, 1.0], [1.0, 0.0]], [[1.0, -1.0]]):  # (1e17 x + x) - 1e17 x
        graph = graph.then(Affine((Dense(np.array(matrix)),), np.zeros(len(matrix))))
    system = on_cube(graph, "2")
    assert not system.weights.any()
    assert not is_proved(system, 0.5)
    assert is_proved(replace(system, sizes=np.zeros((2, 2))), 0.5)


def test_weights_that_overflow_prove_nothing():
    assert not list(falling_bounds(on_cube(dense(*[np.full((2, 2), 1e200)] * 3), "inf"), np.inf, 0.05))


def test_the_bounds_fall_to_the_steepest_pattern():
    rng = np.random.default_rng(3)
    matrices = [rng.normal(size=shape) for shape in ((6, 6), (6, 6), (2, 6))]
    bounds = list(falling_bounds(on_cube(dense(*matrices), "inf"), np.inf, 10))
    assert all(later < earlier for earlier, later in pairwise(bounds))
    assert 1 < bounds[-1] / steepest_pattern(*matrices, "inf") < 1.004
