"""Saving and merging."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

import verifier
from tests.frontends.onnx.models import weights
from tests.verifier.coverage import plain
from verifier import InputError, measure_coverage

STORED = Path(__file__).with_name("stored")
ROWS, TRAINING = weights(60, 4), weights(40, 4, seed=1)


@pytest.fixture(scope="module")
def network():
    return verifier.load(plain.random_network(np.random.default_rng(0), [4, 12, 9, 3])[0])


def figures(result):
    return result.layers, result.deepgauge, result.seen, result.rows, result.definition


@pytest.mark.parametrize(
    "options", [{}, {"threshold": "mean", "scaled": False, "reference": TRAINING, "sections": 7}]
)
def test_merged_parts_equal_the_whole(network, options):
    whole = measure_coverage(network, ROWS, **options)
    first, second = (
        measure_coverage(network, part, state=True, **options).state for part in (ROWS[:5], ROWS[5:])
    )
    assert figures(measure_coverage(network, merge=[first, second])) == figures(whole)
    assert figures(measure_coverage(network, merge=[second, first, second], **options)) == figures(whole)
    assert figures(measure_coverage(network, ROWS[5:], merge=first)) == figures(whole)


def test_a_subset_on_top_of_a_state_has_only_what_that_lacks(network):
    state = measure_coverage(network, ROWS[:50], state=True).state
    result = measure_coverage(network, ROWS, merge=state, subset=True)
    assert min(result.subset) >= 50
    assert measure_coverage(network, ROWS[list(result.subset)], merge=state).seen == result.seen


def test_states_that_do_not_belong_together_are_refused(network):
    def state(model=network, **options):
        return measure_coverage(model, ROWS, state=True, **options).state

    other = plain.random_network(np.random.default_rng(1), [4, 12, 9, 3])[0]
    headed = verifier.load(other, head="softmax")
    for model, options, cause in [
        (network, {"merge": state(other)}, "another model"),
        (network, {"merge": state(), "rows": 3}, "--rows has no effect"),
        (other, {"merge": state(headed)}, "other layers"),
        (network, {"merge": [state(), state(threshold=0.5)]}, "threshold = 0.5, not 0.0"),
        (network, {"merge": state(), "scaled": False}, "scaled = True, not False"),
        (network, {"merge": [state(), state(reference=TRAINING)]}, "another reference"),
        (network, {"merge": state(reference=ROWS), "reference": TRAINING}, "another reference"),
    ]:
        with pytest.raises(InputError, match=cause):
            measure_coverage(model, **options)


def test_the_arrays_of_one_file_are_different_data(network, tmp_path):
    np.savez(path := tmp_path / "all.npz", train=TRAINING, test=ROWS)
    train, test = f"{path}:train", f"{path}:test"
    state = measure_coverage(network, train, state=True).state
    assert measure_coverage(network, test, merge=state).rows == 100
    assert measure_coverage(network, train, merge=state).rows == 40
    states = [measure_coverage(network, ROWS, reference=each, state=True).state for each in (train, test)]
    with pytest.raises(InputError, match="another reference"):
        measure_coverage(network, merge=states)


def rewritten(state, header=None, **arrays):
    members = dict(np.load(io.BytesIO(state)))
    text = json.dumps(json.loads(members["header"].tobytes()) | (header or {}))
    np.savez(buffer := io.BytesIO(), **members | arrays | {"header": np.frombuffer(text.encode(), np.uint8)})
    return buffer.getvalue()


def test_foreign_and_damaged_files_are_refused(network):
    state = measure_coverage(network, ROWS, state=True).state
    np.savez(data := io.BytesIO(), x=ROWS)
    for content, cause in [
        (b"a,b\n", "not a coverage state"),
        (data.getvalue(), "not a coverage state"),
        (state[:-40], "damaged"),
        (rewritten(state, {"schema": 2}), "version 2"),
        (rewritten(state, {"data": [{}]}), "damaged"),
        (rewritten(state, {"definition": {"threshold": None}}), "threshold"),
        (rewritten(state, pairs_0_1=np.zeros((9, 12), np.uint8)), "wrong shape"),
        (rewritten(state, pairs_0_1=np.full((12, 9), 255, np.uint8)), "unknown combination"),
    ]:
        with pytest.raises(InputError, match=cause):
            measure_coverage(network, merge=content)


def test_a_changed_byte_is_refused_or_changes_nothing(network):
    whole, rng = measure_coverage(network, ROWS, state=True), np.random.default_rng(0)
    outcomes = set()
    for _ in range(150):
        content = bytearray(whole.state)
        content[rng.integers(len(content))] ^= int(rng.integers(1, 256))
        try:
            outcomes.add(figures(measure_coverage(network, merge=bytes(content))) == figures(whole))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_state_of_format_1_opens_whole():
    result = json.loads(measure_coverage(STORED / "model.onnx", merge=STORED / "schema-1.npz").to_json())
    expected = json.loads((STORED / "schema-1.json").read_text())
    assert {name: result[name] for name in expected} == expected
