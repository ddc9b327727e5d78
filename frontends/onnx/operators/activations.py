"""Activation functions. ONNX stores float attributes as float32, so the defaults here are float32 values too."""

from math import inf, prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frontends.ir import Softmax
from frontends.onnx.algebra import at_least, at_most, divide, hinge, multiply, shift, smooth
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, Variable, constant, finite


@operator("Relu")
def relu(x: Variable) -> Variable:
    return hinge(x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Variable, *, alpha: float = 0.009999999776482582) -> Variable:
    return hinge(x, alpha)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Variable:
    if not isinstance(x, Variable) or isinstance(slope, Variable):
        raise UnsupportedError("its slope depends on the input")
    return hinge(x, finite(slope))


@operator("Abs")
def absolute(x: Variable) -> Variable:
    return hinge(x, -1)


@operator("Clip")
def clip_by_attributes(x: Variable, *, min: float = -inf, max: float = inf) -> Variable:
    return at_most(at_least(x, min), max)


@operator("Clip", since=11)
def clip(x: Variable, low: Tensor | None = None, high: Tensor | None = None) -> Variable:
    lower = -inf if low is None else constant(low, "bound").item()
    upper = inf if high is None else constant(high, "bound").item()
    return clip_by_attributes(x, min=lower, max=upper)


@operator("HardSigmoid")
def hard_sigmoid(x: Variable, *, alpha: float = 0.20000000298023224, beta: float = 0.5) -> Variable:
    return clip_by_attributes(shift(multiply(x, alpha), beta), min=0, max=1)


@operator("Sigmoid")
def sigmoid(x: Variable) -> Variable:
    return smooth(x, "sigmoid")


@operator("Tanh")
def tanh(x: Variable) -> Variable:
    return smooth(x, "tanh")


@operator("Softplus")
def softplus(x: Variable) -> Variable:
    return smooth(x, "softplus")


@operator("Elu")
def elu(x: Variable, *, alpha: float = 1.0) -> Variable:
    unit = smooth(x, "elu")  # negative exactly where x is
    return unit if alpha == 1 else hinge(unit, alpha)


@operator("Selu")
def selu(x: Variable, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Variable:
    return hinge(smooth(x, "elu"), alpha * gamma, gamma)  # float64 holds this product of float32s exactly


@operator("Celu")
def celu(x: Variable, *, alpha: float = 1.0) -> Variable:
    if alpha <= 0:
        raise UnsupportedError(f"alpha = {alpha}")
    return multiply(smooth(divide(x, alpha), "elu"), alpha)


@operator("Gelu")
def gelu(x: Variable, *, approximate: str = "none") -> Variable:
    require("approximate", approximate, "none", "tanh")
    return smooth(x, "gelu" if approximate == "none" else "gelu_tanh")


@operator("Swish")
def swish(x: Variable, *, alpha: float = 1.0) -> Variable:
    return divide(smooth(multiply(x, alpha), "silu"), alpha) if alpha else multiply(x, 0.5)


@operator("Softmax", since=13)
def softmax(x: Variable, *, axis: int = -1) -> Variable:
    return _along(x, axis, log=False)


@operator("LogSoftmax", since=13)
def log_softmax(x: Variable, *, axis: int = -1) -> Variable:
    return _along(x, axis, log=True)


@operator("Softmax")
def flattened_softmax(x: Variable, *, axis: int = 1) -> Variable:
    return _from(x, axis, log=False)


@operator("LogSoftmax")
def flattened_log_softmax(x: Variable, *, axis: int = 1) -> Variable:
    return _from(x, axis, log=True)


def _along(x: Variable, axis: int, *, log: bool) -> Variable:
    result = _from(x.view(np.moveaxis(x.places, axis, -1)), -1, log=log)
    return result.view(np.moveaxis(result.places, -1, axis))


def _from(x: Variable, axis: int, *, log: bool) -> Variable:
    """Apply one Softmax over `axis` and all later axes together."""
    width = prod(x.shape[normalize_axis_index(axis, x.ndim) :])
    return x.flat.then(Softmax(x.size, width, log), x.shape)
