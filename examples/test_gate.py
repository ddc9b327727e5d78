"""A release gate. Copy it into your own tests, and put in your model and requirement."""

from pathlib import Path

import verifier

MODEL = Path(__file__).with_name("pendulum.onnx")
REQUIREMENT = {"eps": 1e-9, "k": 3, "delta": 0.01, "inputs": verifier.Uniform(-1, 1)}


def test_the_controller_is_robust():
    result = verifier.verify(MODEL, **REQUIREMENT, certificate=True)
    assert result.verdict == "holds", (result.probability, result.counterexample, result.notes)

    checked = verifier.check(result.certificate, MODEL, **REQUIREMENT)
    assert (checked.outcome, checked.verdict) == ("confirmed", "holds"), checked.claims
