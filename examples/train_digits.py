"""Trains the classifier of 8 by 8 digits that `verify serve --demo` tests, on the digits that scikit-learn ships."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

digits = load_digits()
model = MLPClassifier((24,), max_iter=2000, random_state=0).fit(digits.data / 16, digits.target)
weights = dict(zip(("w0", "w1", "b0", "b1"), (*model.coefs_, *model.intercepts_), strict=True))
graph = helper.make_graph(
    [
        helper.make_node("Flatten", ["image"], ["pixels"]),
        helper.make_node("Gemm", ["pixels", "w0", "b0"], ["sums"]),
        helper.make_node("Relu", ["sums"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "w1", "b1"], ["scores"]),
    ],
    "digits",
    [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 8, 8])],
    [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["batch", 10])],
    [numpy_helper.from_array(each.astype(np.float32), name) for name, each in weights.items()],
)
target = Path(__file__).parents[1] / "verifier/web/demo/digits.onnx"
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), target)
