"""No step is so long or so large that the time limit and Ctrl-C must wait for it. The deadlines only catch overruns."""

import itertools
import json
import os
import threading
import time
import tracemalloc

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import verifier
from domains.distinct import distinct_rows
from domains.exact import rational
from domains.interval import Interval
from frontends.ir import Axis, Convolution, Dense
from frontends.stopping import StoppedError, in_pieces, overtime, polling
from tests.models import chain, ramp, random_model
from verifier.api import asking
from verifier.api.asking import Nearness
from verifier.api.requests.shared import Distance
from verifier.certificates.evidence import Gatherer
from verifier.checker.marginals import Marginal
from verifier.cli import main
from verifier.engine.clock import Clock, charging
from verifier.engine.gradients import Smoothed
from verifier.engine.ibp import enclose
from verifier.properties.lipschitz import Lipschitz
from verifier.search.slopes.violation_check import RatioCheck
from verifier.search.slopes.witness import RatioWitnesses

SIDE, BOX = 64, verifier.Uniform(0, 1)


class Countdown:
    """An event that is set from the time it has been asked so often."""

    def __init__(self, asks):
        self._asks, self._count = asks, itertools.count()
        self.was_set = False

    def is_set(self):
        self.was_set = next(self._count) >= self._asks
        return self.was_set


def stopping_after(asks):
    return polling(Clock(np.inf, Countdown(asks)).check)


@pytest.fixture(scope="module")
def convolutional():
    """It loads quickly, but has 12,288 inputs and half a million values."""
    rng, nodes, constants, name = np.random.default_rng(0), [], [], "x"
    for number, (before, after) in enumerate(itertools.pairwise([3, 32, 32])):
        weights = rng.normal(size=(after, before, 3, 3)) / (3 * before**0.5)
        constants.append(numpy_helper.from_array(weights.astype(np.float32), f"w{number}"))
        nodes.append(helper.make_node("Conv", [name, f"w{number}"], [f"c{number}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{number}"], [name := f"r{number}"]))
    nodes += [helper.make_node("GlobalAveragePool", [name], ["p"]), helper.make_node("Flatten", ["p"], ["y"])]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 3, SIDE, SIDE])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 32])
    graph = helper.make_graph(nodes, "convolutional", [x], [y], constants)
    return verifier.load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8))


@pytest.mark.parametrize(
    "traverse",
    [
        lambda graph, rows: graph(rows),
        lambda graph, rows: enclose(graph, Interval.point(rows)),
        lambda graph, rows: Smoothed(graph, rows[0]),
    ],
)
def test_a_traversal_stops_between_its_steps(traverse, convolutional):
    with stopping_after(2), pytest.raises(StoppedError):
        traverse(convolutional._graph, np.ones((1, convolutional.input_size)))


def test_a_backward_pass_stops_too(convolutional):
    rows = np.ones((1, convolutional.input_size))
    outputs, gradient = Smoothed(convolutional._graph, rows[0])(rows)
    with stopping_after(2), pytest.raises(StoppedError):
        gradient(outputs)


@pytest.mark.parametrize("kind", ["dense", "convolution"])
def test_one_row_in_rationals_is_cut_into_steps_that_change_nothing(kind):
    rng = np.random.default_rng(0)
    windows = (Axis(16, 3, before=1, after=1),) * 2
    operator = Dense(rng.integers(-9, 9, (130, 2048)) * 1.0)
    if kind == "convolution":
        operator = Convolution(rng.integers(-9, 9, (16, 8, 3, 3)) * 1.0, windows)
    row, exact = rng.integers(-9, 9, (1, 2048)) * 1.0, operator.map(rational)
    assert (exact(rational(row)) == operator(row)).all()
    with stopping_after(1), pytest.raises(StoppedError):
        exact(rational(row))


def test_gradients_at_many_points_take_no_more_memory_than_at_some(convolutional):
    rng = np.random.default_rng(0)
    network = Smoothed(convolutional._graph, np.ones(convolutional.input_size))
    network.block = 2
    points, weights, heat = (
        rng.random((8, convolutional.input_size)),
        rng.normal(size=(8, 32)),
        rng.random((8, 1)),
    )

    def measured(rows):
        tracemalloc.start()
        try:
            return network(points[rows], heat[rows]).gradient(weights[rows]), tracemalloc.get_traced_memory()[
                1
            ]
        finally:
            tracemalloc.stop()

    (few, least), (many, most) = measured(slice(5, 7)), measured(slice(8))
    np.testing.assert_allclose(many[5:7], few, atol=1e-15)
    assert most < 1.5 * least


def test_a_steep_direction_among_many_inputs_takes_a_few_passes(convolutional):
    size = convolutional.input_size
    law = BOX._pair_law(Nearness(Distance(), BOX, convolutional, 0.01, ()).closeness)
    question = Lipschitz(convolutional, law, 0.0, 0.3, np.ones(32))
    witnesses = RatioWitnesses(question, RatioCheck(question))
    with stopping_after(3000):  # finite differences take a pass for each input
        witnesses.probe(np.random.default_rng(0).random((1, size)), np.full((1, size), 0.5), np.array([0]))
    assert witnesses.proves


@pytest.mark.slow
def test_a_search_on_a_large_network_ends_near_its_limit(convolutional):
    result = verifier.verify(convolutional, eps=0, k=20, delta=0.01, inputs=BOX, timeout=2)
    assert (result.stopped, result.work.seconds < 12) == ("timeout", True)


@pytest.mark.parametrize("asks", [0, 1, 2, 4, 9, 20, 45, 100, 220, 500])
def test_no_function_fails_or_errs_wherever_it_is_stopped(asks):
    network = verifier.load(random_model(np.random.default_rng(1), [2, 6, 4, 2], "Tanh"))
    rows, common = np.random.default_rng(0).random((3, 2)), {"delta": 0.2, "workers": 1}
    steep = {"eps": 0.01, "k": 1e-3, "inputs": BOX, "counterexamples": 3, "certificate": True}
    found = verifier.verify(network, **common, **steep, cancel=Countdown(asks))
    assert (
        found.verdict == "violated"
        if found.counterexample and found.probability.lower > 0.01
        else ((found.verdict, found.stopped) == ("unknown", "interrupted"))
    )
    checked = verifier.check(found.certificate, network)
    assert checked.outcome == ("confirmed" if found.verdict == "violated" else "inconclusive")
    whole = verifier.verify(network, **common, **steep).certificate
    checked = verifier.check(whole, network, cancel=(cancel := Countdown(asks)))
    assert checked.outcome == "confirmed" or (checked.outcome, cancel.was_set) == ("inconclusive", True)
    local = verifier.verify_local(network, rows, **common, largest_radius=True, cancel=Countdown(asks))
    assert local.rows[0].label == network(rows).argmax(axis=1)[0]
    assert (
        verifier.profile(network, **common, cancel=Countdown(min(asks, 45))).curves[0].stopped
        == "interrupted"
    )
    covered = verifier.measure_coverage(network, rows, prove=True, subset=True, cancel=Countdown(asks))
    plain = verifier.measure_coverage(network, rows)
    seen = (covered.rows, covered.covered, covered.neuron_coverage)
    assert seen == (3, plain.covered, plain.neuron_coverage) or (covered.rows, covered.stopped) == (
        0,
        "interrupted",
    )
    assert covered.passed == (covered.stopped != "interrupted")
    made = verifier.generate_tests(network, rows, steps=2, cancel=Countdown(asks))
    assert [row.answers[0] for row in made.rows] == network(made.inputs).argmax(axis=1).tolist()


def test_a_certificate_that_was_stopped_at_once_is_not_refused():
    network, cancel = verifier.load(random_model(np.random.default_rng(1), [2, 6, 2])), threading.Event()
    question = {"eps": 0.1, "k": 1e3, "delta": 0.1, "inputs": BOX, "certificate": True, "cancel": cancel}
    found = verifier.verify(
        network, **question, progress=lambda now: "certificate" in now.stage and cancel.set()
    )
    assert (found.verdict, verifier.check(found.certificate, network).outcome) == ("holds", "inconclusive")


def test_overtime_finishes_short_work_and_ends_long_work():
    slowly = in_pieces(lambda points: time.sleep(0.01 * np.size(points)) or 2 * points)
    with stopping_after(0):
        with overtime(30):
            assert slowly(np.arange(6).reshape(2, 3)).tolist() == [[0, 2, 4], [6, 8, 10]]
        with overtime(0.05), pytest.raises(StoppedError):
            slowly(np.arange(3000))


def test_the_checker_stops_inside_a_slow_law_of_scipy():
    marginal, clock = Marginal({"law": "levy_stable", "alpha": 1.5, "beta": 0.3}, -5, 5), Clock(0.3)
    with polling(clock.check), pytest.raises(StoppedError):
        marginal.pairs(0.1, 100, np.random.default_rng(0), lambda: None)
    assert clock.elapsed < 15


def test_earlier_work_is_charged_to_a_limit_but_leaves_a_second():
    with charging(30):
        left = [Clock.charged(timeout, None).remaining for timeout in (100, 20, 0.5)]
    assert left == pytest.approx([70, 1, 0.5], abs=0.4)


def test_time_outside_the_limit_is_not_taken_from_the_certificate(monkeypatch):
    """As when the first run of an installation compiles for longer than the limit."""
    now, decide, skipped = time.monotonic, asking.decide, []
    monkeypatch.setattr(time, "monotonic", lambda: now() + sum(skipped))

    def after_a_pause(question, settings, clock):
        with clock.paused():
            skipped.append(3600)
        return decide(question, settings, clock)

    def gather_late(self, each, limit, gather=Gatherer.gather):
        skipped.append(5)
        return gather(self, each, limit)

    monkeypatch.setattr(asking, "decide", after_a_pause)
    monkeypatch.setattr(Gatherer, "gather", gather_late)
    found = verifier.verify(ramp(0.5), eps=0, k=2, delta=0.1, inputs=BOX, certificate=True)
    assert verifier.check(found.certificate, ramp(0.5)).outcome == "confirmed"


@pytest.mark.slow
def test_the_time_that_a_file_takes_to_come_counts(tmp_path, capsys):
    model = chain(([[1.0]], [0.0]), "Asinh", ([[1.0]], [0.0]))
    (tmp_path / "wave.onnx").write_bytes(model.SerializeToString())
    os.mkfifo(pipe := tmp_path / "rows.csv")

    def feed():
        with pipe.open("w") as rows:
            time.sleep(2)
            rows.write("0.1\n0.5\n")

    threading.Thread(target=feed, daemon=True).start()
    question = ["--eps", "1e-15", "--delta", "0.1", "--k", "3", "--timeout", "3", "--json"]
    assert main([str(tmp_path / "wave.onnx"), "--data", str(pipe), *question]) == 3
    assert json.loads(capsys.readouterr().out)["work"]["seconds"] < 3


def test_reading_a_model_can_be_stopped():
    with stopping_after(1), pytest.raises(StoppedError):
        verifier.load(ramp(0.5))


def test_equal_rows_are_found_whatever_the_sign_of_zero():
    rows = np.array([[1.0, 0.0], [2.0, 0.0], [1.0, -0.0], [0.0, 1.0]])
    first, numbers = distinct_rows(rows)
    assert (sorted(first), first[numbers].tolist()) == ([0, 1, 3], [0, 1, 0, 3])


def test_a_long_specification_is_stopped_while_it_is_parsed(tmp_path):
    (path := tmp_path / "long.vnnlib").write_text("(set-info :a b)\n" * 5000 + "what no parser would accept")
    result = verifier.verify_spec(ramp(0.5), path, cancel=Countdown(2))
    assert (result.stopped, result.question["specification"]["name"]) == ("interrupted", str(path))
