"""The operators of the domain ai.onnx.ml to which scikit-learn's scalers and linear models are exported."""

from collections.abc import Sequence

import numpy as np

from frontends.ir import INPUT, Affine, Dense, Diagonal, Smooth, Softmax
from frontends.onnx.algebra import matrix_product, multiply, shift
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.activations import sigmoid, softmax
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, Variable, constant, move


@operator("ai.onnx.ml.Scaler")
def scaler(x: Variable, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)) -> Variable:
    return multiply(shift(x, np.negative(offset)), scale)


@operator("ai.onnx.ml.ArrayFeatureExtractor", takes_constants=True)
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    chosen = constant(indices, "index").ravel()
    return move(x, lambda entries: np.atleast_2d(entries)[..., chosen])


@operator("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    x: Variable,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (0.0,),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Variable:
    require("post_transform", post_transform, "NONE")
    rows = x.view(np.atleast_2d(x.places))
    return shift(matrix_product(rows, np.reshape(coefficients, (targets, -1)).T), intercepts)


@operator("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    x: Variable,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (0.0,),
    post_transform: str = "NONE",
    classlabels_ints: Sequence[int] = (),  # these three concern only the first output, the label
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
) -> list[Variable | None]:
    require("post_transform", post_transform, "NONE", "LOGISTIC", "SOFTMAX")
    classes = len(coefficients) // x.shape[-1]
    if classes < 2:
        raise UnsupportedError("one row of coefficients for two classes")
    scores = linear_regressor(x, coefficients=coefficients, intercepts=intercepts, targets=classes)
    if post_transform != "NONE":
        scores = sigmoid(scores) if post_transform == "LOGISTIC" else softmax(scores)
    return [None, scores]


@operator("ai.onnx.ml.Normalizer")
def normalizer(x: Variable, *, norm: str = "MAX") -> Variable:
    """Translate an L1 Normalizer as the identity if its input is known to sum to 1. Any other is unsupported."""
    require("norm", norm, "L1")
    if not (x.is_flat and x.ndim <= 2 and _sums_to_one(x)):
        raise UnsupportedError("its input is not known to sum to 1")
    return x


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
