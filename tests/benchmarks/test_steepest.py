"""The optimiser finds steep regions that sampling misses, and the stored slopes are real."""

import numpy as np
import pytest

from benchmarks import networks, questions
from benchmarks import steepest as optimiser
from benchmarks.steepest import steepest


@pytest.fixture(autouse=True)
def _uncompiled(monkeypatch):
    """These searches take far less time than compiling would."""
    for name in ("_slope", "_first_facet", "_climb"):
        monkeypatch.setattr(optimiser, name, getattr(optimiser, name).py_func)


def test_it_finds_a_sliver():
    # Slope 1 + 2 everywhere, and 70 + 70 more on a slab a millionth thick.
    first = (np.ones((2, 3)), np.array([-1.3, -1.3 - 1e-6, 1.0]))
    first[0][1, 2] = 2
    layers = [first, (np.array([[70.0], [-70.0], [1.0]]), np.zeros(1))]
    slope, point = steepest(layers, questions.Box.cube(0, 1, 2), starts=16)
    assert slope == pytest.approx(143)
    assert 1.3 <= point.sum() <= 1.3 + 1e-6


def test_it_keeps_to_the_box():
    layers = [(np.ones((1, 2)), np.array([0.0, -1.001])), (np.array([[1.0], [9.0]]), np.zeros(1))]
    assert steepest(layers, questions.Box.cube(0, 1, 1), starts=16)[0] == 1


@pytest.mark.usefixtures("shared")
def test_the_stored_points_have_the_stored_slopes():
    for name, entries in questions.stored("steepest").items():
        for entry in entries.values():
            value, jacobian = np.array(entry["point"]), np.eye(5)
            *hidden, last = networks.layers_of(questions.acas(name))
            for weights, bias in hidden:
                value = np.maximum(value @ weights + bias, 0)
                jacobian = jacobian @ weights * (value > 0)
            assert np.abs(jacobian @ last[0]).sum(axis=0).max() == pytest.approx(entry["slope"])
