"""Recognises class probabilities, which scikit-learn's exports divide by their sum although that is 1."""

import numpy as np

from frontends.ir import INPUT, Affine, Dense, Diagonal, Gather, Smooth, Softmax, Step
from frontends.onnx.tensors import Variable


def are_probabilities(x: Variable) -> bool:
    """Whether each row of x is plainly positive and sums to 1."""
    return x.is_flat and x.ndim in (1, 2) and _sums_to_one(x)


def is_their_sum(total: Variable, x: Variable) -> bool:
    """Whether x holds probabilities, and `total` the sum of each row of them."""
    if total.value == INPUT or not (
        are_probabilities(x) and total.is_flat and total.shape == (*x.shape[:-1], 1)
    ):
        return False
    match x.builder.steps[total.value - 1]:
        case Step(Affine((Gather(weights, indices),), bias), sources) if sources == (x.value,):
            is_sum = bool(np.all(weights == 1)) and not bias.any()
            return is_sum and np.array_equal(indices, x.places.reshape(-1, x.shape[-1]))
    return False


def _sums_to_one(x: Variable) -> bool:
    if x.value == INPUT:
        return False
    step = x.builder.steps[x.value - 1]
    match step.node:
        case Softmax(width=width, log=False):
            return width == x.shape[-1]
        case Smooth("sigmoid", size=2):  # sigmoid(t) + sigmoid(-t) = 1
            return x.shape[-1] == 2 and _are_opposite(x, step.sources[0])
    return False


def _are_opposite(x: Variable, value: int) -> bool:
    """Whether the IR tensor numbered `value`, which has two entries, always has the form (t, -t)."""
    if value == INPUT:
        return False
    step = x.builder.steps[value - 1]
    match step.node:
        case Affine((Dense(weights, blocks=1),), bias):
            return np.array_equal(weights[0], -weights[1]) and bool(bias[0] == -bias[1])
        case Affine((Diagonal(weights),), bias):
            symmetric = bool(weights[0] == weights[1] and bias[0] == -bias[1])
            return symmetric and _are_opposite(x, step.sources[0])
    return False
