"""An answer is true only where its command exits with 0, so that `assert answer` is a gate."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import verifier
from tests.models import chain, random_model

MODEL = chain(([[2.0]], [0.0]))
ASKED = {"delta": 0.1, "inputs": verifier.Uniform(0, 1)}


@pytest.mark.parametrize(("k", "holds"), [(3, True), (1, False)])
def test_a_result_and_its_check(k, holds):
    result = verifier.verify(MODEL, eps=0.01, k=k, **ASKED, certificate=True)
    found = verifier.check(result.certificate, MODEL)
    assert found.outcome == "confirmed"
    assert bool(result) is bool(found) is bool(found.claims[0]) is holds
    assert not replace(result, verdict="unknown")
    assert not replace(found, outcome="inconclusive")
    assert not replace(found.claims[0], outcome="refuted")


def test_rows():
    result = verifier.verify_local(MODEL, [[1.0], [0.05]], delta=0.1, decision="threshold:0")
    assert list(map(bool, (result, *result.rows))) == [False, True, False]


def test_a_profile_needs_a_k_for_every_eps():
    found = verifier.profile(MODEL, **ASKED, eps=[0.1, 0.01], timeout=1)
    (curve,) = found.curves
    open_ = replace(curve, thresholds=(curve.thresholds[0], replace(curve.thresholds[1], k=None)))
    assert found
    assert not replace(found, curves=(curve, open_))


@pytest.mark.parametrize("status", ["violated", "unknown", "refused", "error", "pending"])
def test_a_batch_needs_every_job_to_hold(status):
    job = verifier.JobResult(1, "job", (), "holds", None, "", 0.0, reused=False)
    assert verifier.BatchResult((job, job))
    assert not verifier.BatchResult((job, replace(job, status=status)))


def test_coverage_and_generation():
    rng = np.random.default_rng(0)
    model, rows = random_model(rng, [2, 4, 4, 2]), rng.random((4, 2))
    assert verifier.measure_coverage(model, rows)
    assert not verifier.measure_coverage(model, rows[:1], min=1)
    generated = verifier.generate_tests(model, rows, steps=1)
    assert generated
    assert not replace(generated, stopped="interrupted")


@pytest.mark.slow
def test_a_suite_and_its_runs(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    (suite := tmp_path / "suite.toml").write_text(
        '[subject]\ntype = "network"\n[model]\nonnx = "model.onnx"\n'
        "[properties.probabilistic_robustness]\neps = 0.01\nk = 3\ndelta = 0.1\nuniform = [0, 1]\n"
    )
    found = verifier.run_suite(suite, store=f"sqlite:///{tmp_path}/store.sqlite")
    assert found
    assert found.runs[0]
    assert not replace(found, state="interrupted")
    for status in ("failed", "inconclusive", "error"):
        assert not (run := replace(found.runs[0], status=status))
        assert not replace(found, runs=(*found.runs, run))
