"""The questions about image networks, around data rows."""

from dataclasses import replace
from functools import cache

import numpy as np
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
    """At eps = 1e-4, with delta a hundredth of a pixel's range."""
    rows = _pictures() if network == "resnet_2b" else digits()
    question = Question(
        network, shared_model(NETWORKS[network]), rows, 0.0, (rows.high - rows.low) / 100, 1e-4
    )
    return replace(question, k=twice_the_largest_ratio(question))


def digits() -> Rows:
    with np.load(SHARED / "data/mnist/mnist_test.npz") as arrays:
        return Rows(arrays["images"][:_ROWS].reshape(_ROWS, -1) / 255, 0.0, 1.0)


def _pictures() -> Rows:
    """Blurred noise, mostly common to the colours, on the scale of standardised CIFAR-10 images."""
    noise = np.random.default_rng(0).normal(size=(_ROWS, 4, 32, 32))
    fields = gaussian_filter(noise[:, :1] + noise[:, 1:] / 2, (0, 0, 2, 2))
    return Rows(np.clip(fields / fields.std(), -2, 2).reshape(_ROWS, -1), -2.0, 2.0)
