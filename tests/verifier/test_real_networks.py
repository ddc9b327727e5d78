"""The project's example, and third-party networks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import verifier
from examples import train_pendulum

EXAMPLE = Path(train_pendulum.__file__).with_name("pendulum.onnx")
PROPERTY_1 = verifier.Uniform([0.6, -0.5, -0.5, 0.45, -0.5], [0.679857769, 0.5, 0.5, 0.5, -0.45])


def test_the_example_is_what_its_script_trains():
    states = np.random.default_rng(1).uniform(-1, 1, (1000, 2))
    fresh = train_pendulum.as_onnx(train_pendulum.train(np.random.default_rng(0)))
    for model in (fresh, EXAMPLE):
        assert np.abs(verifier.load(model)(states) - train_pendulum.torque(states)).max() < 0.06


@pytest.mark.parametrize(
    ("k", "verdict", "evidence"), [(3, "holds", "proof"), (2.5, "violated", "statistical")]
)
def test_the_example_gets_the_verdicts_that_the_readme_gives(k, verdict, evidence):
    result = verifier.verify(EXAMPLE, eps=1e-9, k=k, delta=0.01, inputs=verifier.Uniform(-1, 1))
    assert (result.verdict, result.evidence) == (verdict, evidence)


def test_one_hard_cell_does_not_hold_up_the_search(shared):
    """On this network, the first cell with few undecided neurons takes z3 minutes."""
    model = shared / "data/nets/acasxu/ACASXU_run2a_5_1_batch_2000.onnx"
    assert verifier.verify(model, eps=1e-9, k=27, delta=0.001, inputs=PROPERTY_1).verdict == "holds"


@pytest.mark.parametrize("name", ["lenet1", "lenet4", "lenet5"])
@pytest.mark.slow
def test_a_lenet_around_its_data_gets_a_verdict_in_under_a_gigabyte(shared, name):
    folder = shared / "data/mnist"
    script = (
        "import sys; from benchmarks.peaks import own_peak; from verifier.cli import main; "
        "print(main(sys.argv[1:]), own_peak())"
    )
    data = ["--data", folder / "mnist_test.npz", "--data-scale", str(1 / 255), "--bounds", "0,1"]
    question = ["--eps", "1e-3", "--k", "20", "--delta", "0.01"]
    printed = subprocess.check_output(
        [sys.executable, "-c", script, folder / f"{name}.onnx", *data, *question],
        cwd=Path(__file__).parents[2],
    )
    status, peak = map(int, printed.split()[-2:])
    assert status == 0
    assert peak < 1e9
