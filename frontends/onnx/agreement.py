"""Whether the IR computes what onnxruntime computes, up to the rounding that the model itself causes."""

from collections.abc import Callable

import numpy as np

from frontends.ir import Affine, Array, Graph, Hinge, Maximum, Node, Scale, Smooth, Softmax
from frontends.network import Runtime
from frontends.onnx.runner import probes

_DRAWS = 3
_NOISE = 4  # in units of the precision's epsilon, times the size of what a node adds up
_MARGIN = 16  # times the largest change that the noise made


def disagreement(graph: Graph, runtime: Runtime) -> str | None:
    """Why the two cannot be taken for the same function, or None if they can."""
    rows = probes(graph.input_size)
    theirs, ours = runtime.run(rows), graph(rows)
    if theirs.shape != ours.shape:
        return f"{ours.shape[1]} outputs against {theirs.shape[1]}"
    comparable = np.isfinite(theirs).all(axis=1) & np.isfinite(ours).all(axis=1)
    if not comparable.any():
        return "the outputs are not finite on any input tried"
    rows, theirs, ours = rows[comparable], theirs[comparable], ours[comparable]
    with np.errstate(all="ignore"):
        gap = np.abs(ours - theirs)
        if np.all(gap <= _NOISE * float(np.finfo(runtime.precision).eps) * np.abs(ours)):
            return None
        wrong = ~(gap <= _tolerance(graph, rows, ours, runtime.precision))
    if not wrong.any():
        return None
    row, entry = np.argwhere(wrong)[0]
    return f"output {entry} is {ours[row, entry]:.9g} against {theirs[row, entry]:.9g}"


def _tolerance(graph: Graph, rows: Array, outputs: Array, precision: str) -> Array:
    """How far rounding may move each output, found by adding noise of that size at every node.

    A worst-case bound grows with the product of the layers' norms and would let any fault pass.
    """
    generator, limits = np.random.default_rng(0), np.finfo(precision)

    def noisy(node: Node, *sources: Array) -> Array:
        value = node(*sources)
        size = _NOISE * float(limits.eps) * _magnitude(node, value, sources) + float(limits.tiny)
        disturbed: Array = value + size * generator.uniform(-1, 1, value.shape)
        return disturbed

    rules: dict[type, Callable[..., Array]] = dict.fromkeys(
        (Affine, Scale, Hinge, Maximum, Smooth, Softmax), noisy
    )
    change = np.abs([graph.interpret(rows, rules) - outputs for _ in range(_DRAWS)]).max(axis=0)
    # A few draws can all be small by chance, so no output is held to much less than the others of its row.
    floor = change.mean(axis=1, keepdims=True) / 4 + float(limits.eps) * np.abs(outputs)
    tolerance: Array = _MARGIN * np.maximum(change, floor)
    return tolerance


def _magnitude(node: Node, value: Array, sources: tuple[Array, ...]) -> Array:
    size: Array = np.abs(value)
    if isinstance(node, Affine):
        terms = zip(node.operators, sources, strict=True)
        size = np.abs(node.bias) + sum(operator.map(np.abs)(np.abs(source)) for operator, source in terms)
    elif isinstance(node, Smooth | Softmax):
        size += 1  # onnxruntime's approximations have an absolute error
    return size
