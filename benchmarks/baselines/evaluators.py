"""Ways to evaluate a network on a batch of flat rows, for Monte Carlo to choose from."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from onnx import ModelProto, numpy_helper

from benchmarks.networks import Array, attributes, constants, dense, dense_layers, example_shape

Evaluator = Callable[[Array], Array]


def evaluators(model: ModelProto, dtype: type) -> dict[str, Callable[[int], Evaluator]]:
    """Return the available back ends by name. Each takes a thread count and builds a thread-safe evaluator."""
    layers = dense_layers(model)
    if layers is not None:
        model = dense(layers, dtype)  # with a batch axis, and in the form that onnxruntime fuses
    found: dict[str, Callable[[int], Evaluator]] = {}
    if layers is not None or dtype is np.float32:  # onnxruntime has no Conv in float64
        found["onnxruntime"] = partial(_by_runtime, model)
    if dtype is np.float64:
        found["NumPy"] = lambda _: _by_numpy(model)
    return found


def replayed_ratio(model: ModelProto, pair: Array) -> float:
    """Recompute |y' - y| / |x' - x| in float64, for a dense network and two different points."""
    y = evaluators(model, np.float64)["NumPy"](1)(pair)
    return float(np.abs(y[1] - y[0]).max() / np.abs(pair[1] - pair[0]).max())


def _by_runtime(original: ModelProto, threads: int) -> Evaluator:
    model = ModelProto()
    model.CopyFrom(original)
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.shape.dim[0].dim_param = "N"
    if any(node.op_type == "LSTM" for node in model.graph.node):
        _open_recurrent_batch(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    name, shape = model.graph.input[0].name, example_shape(model)
    return lambda rows: session.run(None, {name: rows.reshape(-1, *shape)})[0]


def _open_recurrent_batch(model: ModelProto) -> None:
    """Make an LSTM that PyTorch exported for one example take batches. Its initial states must be 0, the default."""
    stored = {one.name: one for one in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "LSTM":
            assert not any(numpy_helper.to_array(stored[name]).any() for name in node.input[5:])
            del node.input[5:]
        elif node.op_type == "Reshape":
            steps, _, width = numpy_helper.to_array(stored[node.input[1]])
            stored[node.input[1]].CopyFrom(
                numpy_helper.from_array(np.array([steps, -1, width]), node.input[1])
            )
    read = {name for node in model.graph.node for name in node.input}
    for name in stored.keys() - read:
        model.graph.initializer.remove(stored[name])
    del model.graph.value_info[:]


def _by_numpy(model: ModelProto) -> Evaluator:
    """Build a NumPy evaluator. It puts the batch axis last, so a convolution is a fast copy and a matrix product."""
    stored, shape = constants(model), example_shape(model)
    steps = [
        (partial(_OPERATORS[node.op_type], **attributes(node)), list(node.input), node.output[0])
        for node in model.graph.node
    ]
    first, last = model.graph.input[0].name, model.graph.output[0].name

    def evaluate(rows: Array) -> Array:
        values = stored | {first: rows.T.reshape(*shape, -1)}
        for operator, sources, target in steps:
            values[target] = operator(*(values[source] for source in sources))
        return np.ascontiguousarray(values[last].T)

    return evaluate


def _conv(x: Array, weights: Array, bias: Array, **options: Any) -> Array:
    top, left, bottom, right = options.get("pads", [0] * 4)
    if options.get("auto_pad", b"NOTSET") != b"NOTSET":
        raise ValueError("the baseline needs the padding of a Conv as numbers")
    down, across = options.get("strides", [1, 1])
    channels, height, width, count = x.shape
    padded = np.zeros((channels, top + height + bottom, left + width + right, count))
    padded[:, top : top + height, left : left + width] = x
    windows = sliding_window_view(padded, weights.shape[2:], axis=(1, 2))[:, ::down, ::across]
    kernel = weights.reshape(len(weights), -1)
    y = np.empty((len(weights), *windows.shape[1:4]))
    lines = max(1, _CACHED_ENTRIES // windows[:, 0].size, 256 // y[0, 0].size)
    for line in range(0, y.shape[1], lines):
        patches = windows[:, line : line + lines].transpose(0, 4, 5, 1, 2, 3).reshape(kernel.shape[1], -1)
        np.matmul(kernel, patches, out=y[:, line : line + lines].reshape(len(y), -1))
    y += bias[:, None, None, None]
    return y


def _max_pool(x: Array, kernel_shape: list[int], strides: list[int]) -> Array:
    rows, columns = (
        [slice(i, size - window + i + 1, stride) for i in range(window)]
        for size, window, stride in zip(x.shape[1:3], kernel_shape, strides, strict=True)
    )
    return reduce(np.maximum, (x[:, row, column] for row, column in product(rows, columns)))


def _gemm(x: Array, weights: Array, bias: Array, **options: Any) -> Array:
    y: Array = (weights if options.get("transB") else weights.T) @ x
    y += bias[:, None]
    return y


def _softmax(x: Array, axis: int) -> Array:
    powers: Array = np.exp(x - x.max(axis=0))
    powers /= powers.sum(axis=0)
    return powers


_CACHED_ENTRIES = 1 << 16
_OPERATORS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Conv": _conv,
    "Flatten": lambda x, axis=1: x.reshape(-1, x.shape[-1]),
    "Gemm": _gemm,
    "MaxPool": _max_pool,
    "Relu": lambda x: np.maximum(x, 0, out=x),  # in place: no network here reads a ReLU's argument twice
    "Softmax": _softmax,
}
