"""The benchmark's image networks, and robustness questions about the neighbourhoods of their data rows."""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.ndimage import gaussian_filter

from benchmarks.baselines.monte_carlo import twice_the_largest_ratio
from benchmarks.questions import SHARED, Question, Rows, shared_model

NETWORKS = {
    "mnistfc 256x2": "nets/mnistfc/mnist-net_256x2.onnx",
    "LeNet-1": "mnist/lenet1.onnx",
    "mnistfc 256x4": "nets/mnistfc/mnist-net_256x4.onnx",
    "LeNet-4": "mnist/lenet4.onnx",
    "LeNet-5": "mnist/lenet5.onnx",
    "resnet_2b": "nets/cifar10_resnet/resnet_2b.onnx",
}
_ROWS = 100


@cache
def around_rows(network: str) -> Question:
    """Return the question for an image network around its data, at eps = 1e-4 and delta = 1% of the pixel range."""
    rows = _pictures() if network == "resnet_2b" else digits()
    return _asked(network, NETWORKS[network], rows)


@cache
def around_windows() -> Question:
    """Return the same question for an LSTM, around random walks of 20 readings from three sensors."""
    walks = np.random.default_rng(0).normal(0, 0.2, (_ROWS, 20, 3)).cumsum(axis=1)
    return _asked("LSTM", "exports/lstm.onnx", Rows(walks.clip(-2, 2).reshape(_ROWS, -1), -2.0, 2.0))


def _asked(name: str, path: str, rows: Rows) -> Question:
    question = Question(name, shared_model(path), rows, 0.0, (rows.high - rows.low) / 100, 1e-4)
    return replace(question, k=twice_the_largest_ratio(question))


def resnet_18() -> onnx.ModelProto:
    """Build ResNet-18 for 224 by 224 pixels, with He-initialised random weights in place of trained ones."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"t{len(nodes)}"], **attributes))
        return f"t{len(nodes) - 1}"

    def weights(*shape: int) -> str:
        values = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        constants.append(numpy_helper.from_array(values, f"w{len(constants)}"))
        return f"w{len(constants) - 1}"

    def convolution(source: str, before: int, after: int, side: int, stride: int) -> str:
        kernel = weights(after, before, side, side)
        return node("Conv", source, kernel, strides=[stride] * 2, pads=[side // 2] * 4)

    stem = node("Relu", convolution("x", 3, 64, 7, 2))
    x = node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for before, after in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)):
        hidden = node("Relu", convolution(x, before, after, 3, after // before))
        path = convolution(hidden, after, after, 3, 1)
        x = node("Relu", node("Add", path, x if before == after else convolution(x, before, after, 1, 2)))
    y = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), weights(1000, 512), transB=1)
    first = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, 224, 224])]
    last = [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [1, 1000])]
    graph = helper.make_graph(nodes, "resnet_18", first, last, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def digits() -> Rows:
    with np.load(SHARED / "data/mnist/mnist_test.npz") as arrays:
        return Rows(arrays["images"][:_ROWS].reshape(_ROWS, -1) / 255, 0.0, 1.0)


def _pictures() -> Rows:
    """Return synthetic images of blurred, mostly grey noise, on the scale of standardised CIFAR-10 images."""
    noise = np.random.default_rng(0).normal(size=(_ROWS, 4, 32, 32))
    fields = gaussian_filter(noise[:, :1] + noise[:, 1:] / 2, (0, 0, 2, 2))
    return Rows(np.clip(fields / fields.std(), -2, 2).reshape(_ROWS, -1), -2.0, 2.0)
