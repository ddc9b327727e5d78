"""If and Loop, where the path that they take does not depend on the input. Their bodies are written out."""

from collections.abc import Callable
from itertools import count

import numpy as np

from frontends.onnx.limits import MOST_STEPS, UnsupportedError, check_size
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, assemble, constant

Body = Callable[..., list[Tensor]]
"""Translates a subgraph for the given inputs, and returns its outputs."""


@operator("If", takes_constants=True)
def branch(condition: Tensor, *, then_branch: Body, else_branch: Body) -> list[Tensor]:
    return then_branch() if constant(condition, "condition").item() else else_branch()


@operator("Loop", takes_constants=True)
def loop(most: Tensor | None, condition: Tensor | None = None, *carried: Tensor, body: Body) -> list[Tensor]:
    state, passes = list(carried), []
    goes_on = np.array(True) if condition is None else condition
    for number in count() if most is None else range(constant(most, "count").item()):
        if not constant(goes_on, "condition").item():
            if condition is None:  # the standard goes on, and onnxruntime stops
                raise UnsupportedError("a condition that only its body gives")
            break
        if number == MOST_STEPS:
            raise UnsupportedError(f"over {MOST_STEPS:,} passes")
        goes_on, *results = body(np.array(number), goes_on, *state)
        state = results[: len(state)]
        passes.append(results[len(state) :])
    check_size([sum(x.size for each in passes for x in each)])
    return [*state, *(assemble(each, np.array) for each in zip(*passes, strict=True))]
