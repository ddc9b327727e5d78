"""Whether the IR computes what onnxruntime computes, up to the rounding that the model itself causes."""

from math import sqrt
from typing import get_args

import numpy as np

from frontends.ir import Affine, Array, Graph, Node, Smooth, Softmax
from frontends.network import Runtime
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.runner import probes

_DRAWS = 3
_NOISE = 4  # in units of the precision's epsilon, times the size of what a node adds up
_FINEST = 2.0**-30  # even in float64, onnxruntime has some constants, such as Gelu's, as float32
_MARGIN = 16  # times the change that the noise made


def confirm(graph: Graph, runtime: Runtime) -> float:
    """The share of the probes on which the two agree. On the rest one of them overflows.

    Raises UnsupportedError if they disagree on any.
    """
    rows = probes(graph.input_size)
    theirs, ours = runtime.run(rows), graph(rows)
    comparable = np.asarray((np.isfinite(theirs) & np.isfinite(ours)).all(axis=1))
    generator = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        gap, size = np.abs(ours - theirs), np.where(comparable[:, None], np.abs(ours), 0)
        typical = np.minimum(size.max(axis=0), size.max(axis=1, keepdims=True))
        wrong = comparable[:, None] & (gap > _MARGIN * _NOISE * _epsilon(runtime.precision) * typical)
        for _ in range(_DRAWS):
            if (doubtful := wrong.any(axis=1)).any():
                noisy, overflows = _with_rounding_noise(graph, rows[doubtful], runtime.precision, generator)
                change = np.abs(noisy - ours[doubtful])
                # A draw can be small by chance, so no output is held to much less than the rest of its row.
                tolerance = _MARGIN * np.maximum(change, change.mean(axis=1, keepdims=True) / 4)
                wrong[doubtful] &= ~(gap[doubtful] <= tolerance) & ~overflows[:, None]
                comparable[doubtful] = ~overflows
    if wrong.any():
        row, entry = np.argwhere(wrong)[0]
        read, run = ours[row, entry], theirs[row, entry]
        raise UnsupportedError(f"output {entry} is read as {read:.9g} where onnxruntime gives {run:.9g}")
    return float(comparable.mean())


def _with_rounding_noise(
    graph: Graph, rows: Array, precision: str, generator: np.random.Generator
) -> tuple[Array, Array]:
    """The outputs with noise of rounding's size at every node, and the rows that overflow the precision.

    A worst-case bound on rounding grows with the product of the layers' norms, and would let any fault pass.
    """
    limits = np.finfo(precision)
    overflows = np.zeros(len(rows), dtype=bool)

    def noisy(node: Node, *sources: Array) -> Array:
        value = node(*sources)
        magnitude = _magnitude(node, value, sources)
        overflows[~(magnitude.max(axis=1) < float(limits.max))] = True
        size = _NOISE * _epsilon(precision) * magnitude + float(limits.smallest_subnormal)
        disturbed: Array = value + size * generator.uniform(-1, 1, value.shape)
        return disturbed

    return graph.interpret(rows, dict.fromkeys(get_args(Node), noisy)), overflows


def _epsilon(precision: str) -> float:
    return max(float(np.finfo(precision).eps), _FINEST)


def _magnitude(node: Node, value: Array, sources: tuple[Array, ...]) -> Array:
    size: Array = np.abs(value)
    if isinstance(node, Affine):
        terms = zip(node.operators, sources, strict=True)
        size = np.abs(node.bias) + sum(operator.map(np.abs)(np.abs(source)) for operator, source in terms)
        size *= max(1, sqrt(node.fan_in) / 8)  # the errors of a long sum of like signs add up
    elif isinstance(node, Smooth | Softmax):
        size += 1  # onnxruntime's approximations have an absolute error
    return size
