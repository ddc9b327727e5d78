"""A model with an open image size, through the commands that record or read its shape."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import verifier
from tests.frontends.onnx.models import build

QUESTION = "--uniform 0,1 --k 2 --delta 0.01 --eps 0 --timeout 20"
SUITE = """
[subject]
type = "network"
[model]
onnx = "open.onnx"
[properties.probabilistic_robustness]
input_shape = "1,2,3"
uniform = [0, 1]
k = 2
delta = 0.01
eps = 0
"""


@pytest.fixture(autouse=True)
def open_model(models):
    body = "c = Conv(x, w) r = Relu(c) p = GlobalAveragePool(r) y = Flatten(p)"
    onnx.save(build(body, "float[N,1,height,width] x", w=[[[[1.0]]], [[[-1.0]]]]), "open.onnx")
    np.save("images.npy", np.full((2, 2, 3), 128.5))


def test_the_certificate_keeps_the_shape_and_is_refused_for_another(verify):
    status, out, _ = verify(f"open.onnx --input-shape 1,2,3 {QUESTION} --certificate c.json --json")
    assert (status, json.loads(out)["model"]["input_shapes"]) == (0, ["x=1,1,2,3"])
    assert verify("check c.json open.onnx").status == 0
    assert verify(f"check c.json open.onnx --input-shape x=1,2,3 {QUESTION}").status == 0
    assert "about the input shapes ['x=1,1,2,3']" in verify("check c.json open.onnx --input-shape 1,3,2").err
    assert "fix them with --input-shape" in verify(f"check c.json open.onnx {QUESTION}").err


@pytest.mark.parametrize("data", ["images.npy", "both.npz", "folder"])
def test_the_data_fixes_the_shape(verify, data):
    np.savez("both.npz", y=[0, 0], x=np.load("images.npy"))
    Path("folder").mkdir()
    Image.new("L", (3, 2), 128).save("folder/grey.png")
    data += " --data-scale 1/255"
    status, out, _ = verify(f"local open.onnx --data {data} --delta 0.01 --json --certificate c.json")
    assert (status, json.loads(out)["model"]["input_shapes"]) == (0, ["x=1,1,2,3"])
    assert verify(f"check c.json open.onnx --property local --data {data} --delta 0.01").status == 0


def test_from_python():
    images = np.load("images.npy")
    assert verifier.load("open.onnx", input_shape=(1, 2, 3)).input_size == 6
    assert verifier.verify_local("open.onnx", images, delta=0.01).verdict == "holds"
    assert (
        verifier.verify("open.onnx", inputs=verifier.Data(images), k=2, delta=0.01, eps=0).verdict == "holds"
    )
    assert verifier.measure_coverage("open.onnx", "images.npy").model["input_shapes"] == ["x=1,1,2,3"]


@pytest.mark.slow
def test_in_a_batch_and_in_a_suite(verify):
    Path("jobs.csv").write_text('model,input_shape\nopen.onnx,"1,2,3"\nopen.onnx,1x2x2\n')
    assert verify(f"batch jobs.csv {QUESTION}").status == 0
    Path("suite.toml").write_text(SUITE)
    assert verify("test suite.toml").status == 0
