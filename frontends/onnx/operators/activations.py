"""Activation functions. ONNX stores float attributes as float32, so the defaults here are float32 values too."""

from math import inf

import numpy as np

from frontends.onnx.algebra import at_least, at_most, divide, hinge, multiply, power, shift, smooth
from frontends.onnx.branches import greater
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.arithmetic import add, maximum, minimum, times
from frontends.onnx.operators.conditions import where
from frontends.onnx.operators.probabilities import are_probabilities
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Tensor, Variable, builder_of, finite, lift


@operator("Relu")
def relu(x: Variable) -> Variable:
    return hinge(x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Variable, *, alpha: float = 0.009999999776482582) -> Variable:
    return hinge(x, alpha)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Variable:
    x = lift(builder_of(x, slope), x)
    return (
        add(hinge(x, 0), times(hinge(x, 1, 0), slope))
        if isinstance(slope, Variable)
        else hinge(x, finite(slope))
    )


@operator("Abs")
def absolute(x: Variable) -> Variable:
    return x if are_probabilities(x) else hinge(x, -1)


@operator("Clip")
def clip_by_attributes(x: Variable, *, min: float = -inf, max: float = inf) -> Variable:
    return at_most(at_least(x, min), max)


@operator("Clip", since=11)
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Variable:
    x = lift(builder_of(x, low, high), x)
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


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


@operator("HardSwish")
def hard_swish(x: Variable) -> Variable:
    """x * clip(x / 6 + 1 / 2, 0, 1) = c (c + 3) / 6 + relu(x - 3), where c = clip(x, -3, 3). A square bounds well."""
    square = power(shift(clip_by_attributes(x, min=-3, max=3), 1.5), 2)
    return add(divide(shift(square, -2.25), 6), hinge(shift(x, -3), 0))


@operator("Mish")
def mish(x: Variable) -> Variable:
    return smooth(x, "mish")


@operator("Softsign")
def softsign(x: Variable) -> Variable:
    return smooth(x, "softsign")


@operator("ThresholdedRelu")
def thresholded_relu(x: Variable, *, alpha: float = 1.0) -> Tensor:
    return where(greater(x, np.array(alpha)), x, np.zeros(()))


@operator("Shrink")
def shrink(x: Variable, *, bias: float = 0.0, lambd: float = 0.5) -> Variable:
    if lambd < 0:
        raise UnsupportedError(f"lambd = {lambd}")
    high = where(greater(x, np.array(lambd)), shift(x, -bias), np.zeros(()))
    return add(high, where(greater(np.array(-lambd), x), shift(x, bias), np.zeros(())))
