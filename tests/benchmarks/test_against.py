"""The comparison runs each side's own code, and reports ratios and changed verdicts."""

import onnx
import pytest

from benchmarks import against
from benchmarks.against import Answer, Row
from benchmarks.questions import ROOT, Box, Question

CREDULOUS = """
from types import SimpleNamespace as Result
load = Uniform = lambda *_: None
verify = lambda *_, **__: Result(verdict="holds", work=Result(seconds=1.0))
"""


def requests(*slopes):
    model, box = onnx.load(ROOT / "examples/pendulum.onnx"), Box.cube(-1, 1, 2)
    return against.on_boxes(Question(f"k={k}", model, box, k, 0.01, 0.01) for k in slopes)


def other_checkout(folder, source):
    (folder / "verifier").mkdir()
    (folder / "verifier/__init__.py").write_text(source)
    return against.checkout(str(folder))


def test_each_side_answers_with_its_own_code(tmp_path):
    with against.worker(other_checkout(tmp_path, CREDULOUS)) as before, against.worker(ROOT) as after:
        rows = list(against.compare(requests(3, 0.1), before, after))
    assert [(row.before, row.after.verdict) for row in rows] == [
        (("holds", 1.0), "holds"),
        (("holds", 1.0), "violated"),
    ]


def test_a_side_that_fails_is_named(tmp_path):
    with (
        against.worker(other_checkout(tmp_path, "")) as ask,
        pytest.raises(SystemExit, match="failed on k=3"),
    ):
        ask(*requests(3))


def test_a_reference_that_is_no_commit_is_refused():
    with pytest.raises(SystemExit, match="neither a checkout nor a commit"):
        against.checkout("no-such-commit")


def test_the_summary_has_the_total_the_median_the_worst_and_changed_verdicts():
    rows = [
        Row("a", Answer("holds", 1), Answer("holds", 4)),
        Row("b", Answer("holds", 8), Answer("holds", 4)),
        Row("c", Answer("holds", 1), Answer("unknown", 1)),
    ]
    head, worst, *_, changed = against.summary("tier", rows).splitlines()
    assert head == "tier, 3 questions: in all 10 s to 9 s, ratio 0.90; median ratio 1.00"
    assert (worst, changed) == ("  worst a: 1 s to 4 s, ratio 4.00", "  VERDICT c: holds to unknown")
