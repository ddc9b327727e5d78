"""Questions and laws for the tests of rare events."""

import numpy as np

import verifier
from tests.models import chain
from verifier.probability.distributions.law import Closeness
from verifier.properties.lipschitz import Lipschitz

NORMS = ("inf", "2", "1")


def pair_law(inputs, size, norm, delta, units=None, fixed=()):
    units = np.ones(size) if units is None else units
    return inputs._pair_law(Closeness(delta, norm, units, np.isin(np.arange(size), fixed)))


def question(model, inputs, *, norm="inf", delta=0.01, k=1.0, eps=1e-9, **closeness):
    network = verifier.load(model)
    law = pair_law(inputs, network.input_size, norm, delta, **closeness)
    return Lipschitz(network, law, eps, k, np.ones(network.output_size))


def awkward(kind):
    """A law on 6 inputs of unequal sizes. The last is a constant."""
    sizes, centre = np.array([1, 0.5, 2, 1, 0.3, 0]), np.array([0.3, -1, 0, 2, 0, 5])
    if kind == "uniform":
        return verifier.Uniform(centre - 2 * sizes, centre + 2 * sizes)
    if kind == "normal":
        return verifier.Normal(centre, sizes)
    return verifier.Normal(centre, cov=(0.6 * np.eye(6) + 0.4) * np.outer(sizes, sizes))


def orthonormal(rows, size, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(size, rows)))[0].T


def ramps(normals, knee, slope=1e5):
    """0 until some normal . x passes the knee, and then so steep that nearly every step violates."""
    return chain(
        (normals, [-knee] * len(normals)), "Relu", ([[slope] * len(normals)], [0.0]), dtype=np.float64
    )


def finished(work):
    """The outcome of a computation in pieces."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def assert_same_mean(first, second, *, at_least=1.0):
    """The first has the second's mean, or a share of it that is at least so large, to 4.5 standard errors."""
    error = 4.5 * np.sqrt(first.var() / len(first) + second.var() / len(second))
    assert error < second.mean() / 2, "the samples are too small to tell"
    assert at_least * second.mean() - error <= first.mean() <= second.mean() + error
