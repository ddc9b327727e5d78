"""The compiled evaluator and its error bound, against NumPy and exact arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest

import verifier
from domains.interval import Interval
from tests.models import chain, random_model
from tests.verifier.probability.distributions.subjects import closeness
from verifier.engine.evaluation import Evaluator
from verifier.engine.kernels.assembly import assembled, assembled_steps
from verifier.properties.lipschitz import Lipschitz
from verifier.search.slopes.violation_check import RatioCheck


@pytest.mark.parametrize(
    "path",
    [
        "mnist/lenet5.onnx",
        "nets/cifar10_resnet/resnet_2b.onnx",
        "nets/matlab/Small_ConvNet.onnx",
        "nets/marabou_cifar10/cifar10_small.onnx",
    ],
)
def test_a_program_computes_what_a_real_network_does(shared, path):
    graph = verifier.load(shared / "data" / path)._graph
    rows = np.random.default_rng(0).random((20, graph.input_size))
    outputs = graph.after(assembled_steps(graph))(assembled(graph)(rows))
    np.testing.assert_allclose(outputs, graph(rows), rtol=1e-9, atol=1e-11)


def test_around_data_each_pair_is_judged_with_the_output_of_its_own_row(monkeypatch):
    rng, check, reused = np.random.default_rng(0), RatioCheck.__call__, []
    network, rows = verifier.load(random_model(rng, [4, 9, 2])), verifier.Data(rng.random((50, 4)))

    def checked(self, x, x_prime, y=None, **options):
        if y is not None:
            reused.append(np.allclose(y, network(x)))
        return check(self, x, x_prime, y, **options)

    monkeypatch.setattr(RatioCheck, "__call__", checked)
    assert (
        verifier.verify(network, eps=1e-4, k=1e3, delta=0.1, inputs=rows, method="sampling").verdict
        == "holds"
    )
    assert len(reused) > 2
    assert all(reused)


@pytest.mark.parametrize("units", [1.0, [1, 0.3, 2, 5]])
def test_compiling_changes_no_ruling(units):
    rng = np.random.default_rng(0)
    law = verifier.Uniform(-1, 1)._pair_law(closeness(4, 0.1, units=units))
    check = RatioCheck(Lipschitz(verifier.load(random_model(rng, [4, 9, 2])), law, 0.1, 1.0, np.ones(2)))
    pairs = law.draw_anywhere(2000, rng)
    pairs.x[0] *= 1e9  # outside the support
    before = check(pairs.x, pairs.x_prime)
    check.compile()
    after = check(pairs.x, pairs.x_prime)
    assert 0 < before.violates.mean() < 1
    np.testing.assert_array_equal(after.violates, before.violates)
    np.testing.assert_allclose(after.excess, before.excess, rtol=1e-9, atol=1e-12)
    with pytest.raises(RuntimeError, match="not finite"):
        check(pairs.x, pairs.x_prime * np.nan)


def test_skipping_the_neurons_that_are_off_changes_no_output():
    rng = np.random.default_rng(0)
    graph, rows = verifier.load(random_model(rng, [3, 200, 200, 2]))._graph, 0.05 * rng.random((600, 3))
    np.testing.assert_allclose(
        Evaluator(graph, Interval(np.zeros(3), np.ones(3)))(rows), graph(rows), rtol=1e-10
    )


@pytest.mark.parametrize("filters", [*range(1, 11), 23, 24, 31, 300])
def test_a_program_is_exact_on_whole_numbers_whatever_is_left_over(filters):
    """Of filters, terms, lanes and groups of lanes. Most ReLUs are off in some groups and on in a lane of others."""
    rng = np.random.default_rng(filters)
    first, second, third = (
        rng.integers(-3, 4, shape) for shape in ((257, 200), (filters, 257), (2, filters))
    )
    layers = (first, rng.integers(-120, 20, 257)), "Relu", (second, second[:, 0]), "Relu", (third, [1, -1])
    graph = verifier.load(chain(*layers))._graph
    program = assembled(graph)
    for count in (1, 16, 17, 150):
        rows = rng.integers(-2, 3, (count, 200)).astype(np.float64)
        np.testing.assert_array_equal(program(rows), graph(rows))


@pytest.mark.slow
def test_the_same_holds_on_a_processor_with_narrow_registers():
    test = f"{__file__}::{test_a_program_is_exact_on_whole_numbers_whatever_is_left_over.__name__}"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test], env=plain, check=True
    )
