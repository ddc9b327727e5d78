"""The operators of the domain ai.onnx.ml to which scikit-learn's scalers and linear models are exported."""

from collections.abc import Sequence

import numpy as np

from frontends.onnx.algebra import matrix_product, max_last, multiply, require_defined, shift
from frontends.onnx.branches import greater
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.activations import sigmoid
from frontends.onnx.operators.arithmetic import add, over
from frontends.onnx.operators.conditions import is_equal, where
from frontends.onnx.operators.normalization import lp_normalization
from frontends.onnx.operators.probabilities import are_probabilities
from frontends.onnx.operators.reductions import reduced
from frontends.onnx.operators.softmax import softmax
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import REAL, Tensor, Variable, constant, move


@operator("ai.onnx.ml.Scaler", takes_integers=True)
def scaler(x: Variable, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)) -> Variable:
    return multiply(shift(x, np.negative(offset)), scale).typed(REAL)


@operator("ai.onnx.ml.Imputer", takes_integers=True)
def imputer(
    x: Variable,
    *,
    imputed_value_floats: Sequence[float] = (),
    replaced_value_float: float = 0.0,
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_int64: int = 0,
) -> Tensor:
    """An imputer of NaN, the usual kind, leaves every real number as it is."""
    if x.dtype != REAL:
        return where(is_equal(x, np.array(replaced_value_int64)), np.array(imputed_value_int64s), x)
    if np.isnan(replaced_value_float):
        require_defined(x, "its input may be undefined")
        return x
    return where(is_equal(x, np.array(replaced_value_float)), np.array(imputed_value_floats), x)


@operator("ai.onnx.ml.Binarizer")
def binarizer(x: Variable, *, threshold: float = 0.0) -> Tensor:
    return where(greater(x, np.array(threshold)), np.ones(()), np.zeros(()))


@operator("ai.onnx.ml.ArrayFeatureExtractor", takes_constants=True)
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    chosen = constant(indices, "index").ravel()
    return move(x, lambda entries: np.atleast_2d(entries)[..., chosen])


@operator("ai.onnx.ml.LinearRegressor", takes_integers=True)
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


@operator("ai.onnx.ml.LinearClassifier", takes_integers=True)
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
    """A row whose norm is 0 stays as it is. So do probabilities, whose L1 norm is 1."""
    require("norm", norm, "L1", "L2", "MAX")
    if norm == "L1" and are_probabilities(x):
        return x
    if norm != "MAX":
        return lp_normalization(x, p=int(norm[1]))
    largest = reduced(x, max_last, [-1])
    return over(x, add(largest, is_equal(largest, np.zeros(()))))
