"""`verifier.verify` as a program uses it."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from scipy import stats

import verifier
from tests.models import chain, ramp, random_model, spike

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "pendulum.onnx"
SUM = chain(([[1.0, 10.0]], [0.0]))


def without_time(result):
    return replace(result, work=replace(result.work, seconds=0))


@pytest.mark.parametrize(
    ("inputs", "eps"), [(verifier.Uniform(-1, 1), 1e-4), (verifier.Normal(3, 0.5), 1e-12)]
)
def test_a_seed_fixes_the_result_on_any_number_of_workers_and_from_any_thread(inputs, eps):
    def run(workers, seed=5):
        question = {"eps": eps, "k": 2.5, "delta": 0.01, "inputs": inputs}
        return without_time(verifier.verify(EXAMPLE, **question, seed=seed, workers=workers))

    with ThreadPoolExecutor(2) as pool:
        results = [run(1), *pool.map(run, (2, 5))]
    assert results[0].stopped == "settled"
    assert results[0] == results[1] == results[2]
    assert run(1, seed=6).probability != results[0].probability


def test_the_library_prints_nothing_and_leaves_the_process_as_it_found_it(capfd):
    handler, tiny = signal.getsignal(signal.SIGINT), np.float64(1e-30)
    for method in ("auto", "paper", "smt"):
        assert verifier.verify(ramp(0.5), eps=0, k=2, delta=0.1, method=method).evidence == "proof"
    assert signal.getsignal(signal.SIGINT) is handler
    assert 1 + tiny == 1 == 1 - tiny
    assert capfd.readouterr() == ("", "")


def test_importing_the_package_loads_nothing_heavy():
    script = (
        "import sys, verifier.cli.app; print(*{'numpy', 'onnx', 'scipy', 'numba', 'z3'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def hopeless(**options):
    return verifier.verify(ramp(0.5), eps=1e-15, k=3, delta=0.1, method="sampling", **options)


def test_the_time_limit_returns_the_bounds_so_far_and_what_would_settle_them():
    result = hopeless(timeout=0.5)
    assert (result.verdict, result.evidence, result.stopped) == ("unknown", None, "timeout")
    assert 1e-15 < result.probability.upper < 0.1
    assert "an eps of" in result.notes[1]


def test_progress_comes_on_the_calling_thread_and_cancelling_keeps_the_bounds():
    cancel, seen = threading.Event(), []

    def progress(report):
        seen.append((threading.get_ident(), report.probability.upper))
        if len(seen) == 3:
            cancel.set()

    result = hopeless(progress=progress, cancel=cancel)
    assert (result.verdict, result.stopped) == ("unknown", "interrupted")
    assert {thread for thread, _ in seen} == {threading.get_ident()}
    assert result.probability.upper <= seen[-1][1] <= seen[0][1]


def test_a_required_proof_is_not_replaced_by_statistics():
    result = verifier.verify(ramp(0.5), eps=0.1, k=1, delta=0.1, require="proof")
    assert (result.verdict, result.evidence) == ("unknown", None)
    assert "a proof was required" in result.notes[0]


def test_a_proof_can_bound_a_p_that_is_not_0():
    result = verifier.verify(ramp(0.999), eps=2e-3, k=1, delta=1e-4, require="proof")
    assert (result.verdict, result.evidence, result.confidence) == ("holds", "proof", 1)
    assert 0.97e-3 < result.probability.upper <= 2e-3


@pytest.mark.slow_except("options0-11")
@pytest.mark.parametrize(
    ("options", "slope"),
    [
        ({}, 11),
        ({"norm": 2}, 101**0.5),
        ({"norm": "1"}, 10),
        ({"fixed": [1]}, 1),
        ({"input_units": [4, 0.1]}, 5),
        ({"output_units": 2}, 5.5),
        ({"input_units": "range", "inputs": verifier.Uniform([0, 0], [10, 2])}, 30),
        ({"input_units": "std", "inputs": verifier.Normal(0, [3, 0.5])}, 8),
        ({"inputs": verifier.Uniform([0, 7], [1, 7])}, 1),
        ({"inputs": verifier.Data([[0.5, 0.5], [0, 1]], bounds=(0, 1))}, 11),
    ],
)
def test_norms_units_and_fixed_inputs_set_the_slope(options, slope):
    for factor, verdict in ((1.001, "holds"), (0.999, "violated")):
        result = verifier.verify(SUM, eps=0, k=factor * slope, delta=0.01, **options)
        assert (result.verdict, result.evidence) == (verdict, "proof")


def two_bumps(count, rng):
    return rng.normal(rng.choice([-1, 1], (count, 1), p=[0.75, 0.25]), 0.1)


@pytest.mark.slow_except("inputs0-0.25")
@pytest.mark.parametrize(
    ("inputs", "p"),
    [
        (verifier.Uniform(-3, 1), 0.25),
        (verifier.Normal(-0.5, 1), stats.norm.sf(0.5 * 2**0.5)),
        (verifier.Normal([-0.5], cov=[[1.0]]), stats.norm.sf(0.5 * 2**0.5)),
        (verifier.Mixture([3, 1], [verifier.Normal(-1, 0.1), verifier.Normal(1, 0.1)]), 0.1),
        (two_bumps, 0.1),
        (stats.expon(-1), np.exp(-2)),
        (verifier.Data([[-1], [-2], [-3], [1]]), 0.25),
    ],
)
def test_p_is_the_share_of_close_pairs_that_lie_past_the_knee(inputs, p):
    for factor, verdict in ((1.15, "holds"), (0.85, "violated")):
        result = verifier.verify(ramp(0), eps=factor * p, k=1, delta=1e-3, inputs=inputs, confidence=1 - 1e-6)
        assert result.verdict == verdict
        assert result.probability.lower <= p <= result.probability.upper


def test_a_needle_that_sampling_would_miss_is_found():
    result = verifier.verify(spike([0.3, 0.6, 0.7, 0.2], 1e-3, 100), eps=0, k=50, delta=1e-4)
    assert (result.verdict, result.evidence) == ("violated", "proof")


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_a_counterexample_replays_on_the_users_own_file(activation):
    model = random_model(np.random.default_rng(0), [3, 8, 2], activation)
    pair = verifier.verify(model, eps=1e-3, k=1, delta=0.05).counterexample
    inputs = np.array([pair.x, pair.x_prime], dtype=np.float32)
    assert inputs.tolist() == [list(pair.x), list(pair.x_prime)]
    [outputs] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": inputs})
    step, jump = (np.abs(np.diff(rows.astype(float), axis=0)).max() for rows in (inputs, outputs))
    assert 0 < step <= 0.05
    assert jump / step == pytest.approx(pair.ratio_runtime)
    assert pair.ratio == pytest.approx(pair.ratio_runtime, rel=1e-3)
    assert pair.confirmed
    assert pair.ratio > 1


def test_a_result_is_frozen_and_is_strict_json():
    result = verifier.verify(SUM, eps=0.1, k=1, delta=0.1, timeout=float("inf"))
    with pytest.raises(FrozenInstanceError):
        result.verdict = "holds"
    record = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert (record["schema"], record["verdict"], record["question"]["k"]) == (1, "violated", 1)
    assert "assumed uniform" in record["notes"][-1]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"eps": float("nan")}, "eps is nan"),
        ({"eps": "0.1"}, "eps is '0.1'"),
        ({"k": -1}, "k is -1"),
        ({"delta": 0}, "delta is 0"),
        ({"confidence": 99}, "such as 0.99"),
        ({"norm": 3}, "norm is '3'"),
        ({"method": "fast"}, "'auto'"),
        ({"seed": -1}, "seed is -1"),
        ({"cancel": 3}, "cancel is 3"),
        ({"progress": 3}, "progress is 3"),
        ({"inputs": stats.cauchy(), "input_units": "std"}, "no finite std to take as its unit; give"),
        ({"workers": 0}, "workers is 0"),
        ({"fixed": [2]}, "from 0 to 1"),
        ({"fixed": ["age"]}, "no names"),
        ({"input_units": [1, 2, 3]}, "3 input units"),
        ({"output_units": 0}, "must be positive"),
        ({"inputs": verifier.Uniform([0, 0, 0], 1)}, "3"),
        ({"inputs": "normal"}, "does not describe the inputs"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(options, says):
    with pytest.raises(verifier.InputError, match=says):
        verifier.verify(SUM, **{"eps": 0.1, "k": 1, "delta": 0.1} | options)


def test_every_function_that_takes_data_takes_its_path_and_names_it(tmp_path):
    same = (np.eye(2), [0, 0])
    model, rows, labels = chain(same, "Relu", same), tmp_path / "rows.csv", tmp_path / "labels.csv"
    rows.write_text("a;b\n0,5;0,25\n0,5;0,51\n")
    labels.write_text("0\n1\n")
    local = verifier.verify_local(model, rows, delta=0.1)
    assert [row.verdict for row in local.rows] == ["holds", "violated"]
    generated = verifier.generate_tests(model, rows, labels=labels, max_change=0.1, steps=2)
    assert generated.data == verifier.measure_coverage(model, rows).data
    assert local.question["distribution"]["source"]["name"] == generated.data[0].name == str(rows)
    assert generated.settings["labels"]["name"] == str(labels)
