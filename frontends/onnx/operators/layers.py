"""Dense layers and normalisation by stored statistics."""

from functools import partial

import numpy as np

from frontends.ir import Array, Scale
from frontends.onnx.algebra import matrix_product, multiply, shift, transposed
from frontends.onnx.exact import exact_product
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, Variable, finite, lift, move


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Variable:
    return matrix_product(a, b)


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transa: int = 0,
    transb: int = 0,
) -> Variable:
    a, b = move(a, transposed) if transa else a, move(b, transposed) if transb else b
    if isinstance(c, Variable) and not isinstance(b, Variable):
        a = lift(c.builder, a)
    product = multiply(matrix_product(a, b), alpha)
    if c is None or beta == 0:
        return product
    if not isinstance(c, Variable):
        offset = c if beta == 1 else exact_product(finite(c), finite(beta))
        if offset is not None:
            return shift(product, offset)
    return shift(product, multiply(lift(product.builder, c), beta))


@operator("BatchNormalization")
def batch_normalization(
    x: Variable,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 9.999999747378752e-06,
    momentum: float = 0.9,  # matters only in training
    spatial: int = 1,  # 0 means statistics for each entry, which follows from the parameters' shapes anyway
    training_mode: int = 0,
    output_count: int,
) -> Variable:
    require("training_mode", training_mode or int(output_count > 1), 0)

    def by_channel(parameter: Tensor) -> Array:
        weights = finite(parameter)
        return weights.reshape(weights.shape + (1,) * (x.ndim - 1 - weights.ndim))

    if np.any(by_channel(variance) + epsilon <= 0):
        raise UnsupportedError("a variance that is not positive")
    centred = shift(x, -by_channel(mean))
    scaled = centred.entrywise(partial(Scale, epsilon=epsilon), by_channel(scale), 1, by_channel(variance))
    return shift(scaled, by_channel(bias))
