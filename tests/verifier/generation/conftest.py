"""Small models of 8 x 8 images that mostly agree, and seeds for them."""

import numpy as np
import pytest

from tests.frontends.onnx.models import build, weights

BODY = """
    c = Conv(x, k, b)  r = Relu(c)  p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)  f = Flatten(p)
    g = Gemm(f, w, d)  h = Relu(g)  z = Gemm(h, v)  y = Softmax(z)"""


def image_model(variant, channels=1):
    shapes = {"k": (4, channels, 3, 3), "b": (4,), "w": (36, 16), "d": (16,), "v": (16, 3)}
    constants = {name: weights(*s) + 0.1 * weights(*s, seed=variant + 1) for name, s in shapes.items()}
    constants["w"] = (constants["w"] - constants["w"].mean(axis=0)) / 6
    return build(BODY, f"float[N,{channels},8,8] x", **constants)


@pytest.fixture(scope="session")
def image_models():
    return [image_model(variant) for variant in range(2)]


@pytest.fixture(scope="session")
def images():
    return np.random.default_rng(0).choice(np.array([0, 0, 90, 255], np.uint8), (12, 8, 8))
