"""An output that ties with its threshold, or with another output, because all the ReLUs that it reads are off."""

import numpy as np
import pytest

import verifier
from tests.models import chain
from verifier.search.targets import methods


@pytest.fixture(autouse=True)
def without_z3(monkeypatch):
    monkeypatch.setattr(methods, "_solve", lambda _: iter(()))


def dead(inputs, biases, sign=1.0):
    """Each output is its bias while the inputs' mean is under 3/4, and moves by `sign` above that."""
    hidden = (np.ones((64, inputs)), np.full(64, -0.75 * inputs))
    return chain(hidden, "Relu", (np.full((len(biases), 64), sign), biases))


@pytest.mark.parametrize("inputs", [2, 400])
@pytest.mark.parametrize(
    ("biases", "decision"),
    [
        ([0.0], "threshold:0"),
        ([0.375], "threshold:0.375"),
        ([0.3, 0.3, 0.1], "argmax"),
        ([0.3] * 2, "argmin"),
    ],
)
def test_a_tied_label_is_proved_on_a_box_and_read_at_sampled_points(inputs, biases, decision):
    ask = {"delta": 0.125, "decision": decision, "arithmetic": "real", "timeout": 20}
    model, rows = dead(inputs, biases), np.full((1, inputs), 0.5)
    worst = verifier.verify_local(model, rows, **ask)
    assert (worst.verdict, worst.evidence, worst.work.solver_calls) == ("holds", "proof", 0)
    sampled = verifier.verify_local(model, rows, eps=0.05, method="sampling", **ask)
    assert (sampled.verdict, sampled.work.doubtful) == ("holds", 0)


@pytest.mark.parametrize("inputs", [2, 400])
@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("(> Y_0 0.375)", "holds"),
        ("(> (+ (* 3 Y_0) (* 0.1 Y_1)) 1.15)", "holds"),
        ("(>= Y_0 0.375)", "violated"),
        ("(> Y_0 0.37499999999999999999999)", "violated"),
    ],
)
def test_outputs_that_only_fall_from_a_limit_never_pass_it(spec, inputs, claim, verdict):
    model = dead(inputs, [0.375, 0.25], sign=-1.0)
    result = verifier.verify_spec(model, spec(inputs, 2, claim), arithmetic="real", timeout=20)
    assert (result.verdict, result.evidence, result.work.solver_calls) == (verdict, "proof", 0)
