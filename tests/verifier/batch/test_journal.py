"""The file that keeps a batch's answers."""

import shutil
from pathlib import Path

import pytest

from verifier import BatchResult, InputError, JobResult, render, verify_batch
from verifier.batch.journal import Entry, opened

STORED = Path(__file__).with_name("stored") / "schema-1.journal"


class Everything:
    def __contains__(self, _):
        return True


def entry(key, verdict="holds"):
    return Entry(key, ["spec"], {"verdict": verdict}, "", 1.5, {})


def reopened(*entries):
    """What the journal held before these were added."""
    with opened("a.journal") as journal:
        found = journal.read(Everything())
        for each in entries:
            journal.add(each)
    return found


def test_a_journal_of_the_first_schema_still_opens():
    shutil.copyfile(STORED, "a.journal")
    first, second = reopened().values()
    assert (first.arguments[0], first.result["verdict"], first.files) == ("robustness", "holds", {})
    assert (second.result["verdict"], list(second.files)) == ("violated", ["counterexamples"])
    assert Path("a.journal").read_bytes() == STORED.read_bytes()
    rows = (
        JobResult(
            1, "old", tuple(each.arguments), each.result["verdict"], each.result, "", each.seconds, True
        )
        for each in (first, second)
    )
    assert "Violated in 1 of 2 jobs" in render(BatchResult(tuple(rows)))


def test_a_batch_goes_on_in_the_journal_of_an_earlier_release():
    """Its verdicts came from other code, so the job that it has answered runs once more."""
    shutil.copyfile(STORED, "batch.journal")
    shutil.copy(Path(__file__).parents[3] / "examples/pendulum.onnx", ".")
    job = {"model": "pendulum.onnx", "eps": 1e-9, "k": 3, "delta": 0.01, "uniform": (-1, 1)}
    (first,), (second,) = verify_batch(**job).rows, verify_batch(**job).rows
    assert (first.status, first.reused, second.reused) == ("holds", False, True)
    assert Path("batch.journal").read_bytes().startswith(STORED.read_bytes())
    with opened("batch.journal") as journal:
        earlier, _, now = journal.read(Everything()).values()
    assert now.arguments == earlier.arguments


def test_a_write_that_is_torn_anywhere_costs_only_its_own_line():
    reopened(entry("a"), entry("b"))
    whole = Path("a.journal").read_bytes()
    for length in range(len(whole) + 1):
        Path("a.journal").write_bytes(whole[:length])
        kept = ["a", "b"][: max(0, whole[:length].count(b"\n") - 1)]
        assert list(reopened(entry("c"))) == kept
        assert list(reopened()) == [*kept, "c"]


@pytest.mark.parametrize("damage", [b"\0" * 40, b"[]", b'{"key": "a"}', b"\xff{"])
def test_a_damaged_line_is_passed_over_and_the_last_answer_counts(damage):
    reopened(entry("a"))
    with open("a.journal", "ab") as file:
        file.write(damage + b"\n")
    reopened(entry("a", "unknown"), entry("b", "perhaps"))
    assert reopened() == {"a": entry("a", "unknown")}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("model,k\n", "not a batch's journal"),
        ("no newline", "not a batch's journal"),
        ('{"format": "probverify journal", "schema": 2}\n', "from a later probverify"),
    ],
)
def test_another_file_is_refused_and_left_alone(content, cause):
    Path("a.journal").write_text(content)
    with pytest.raises(InputError, match=cause):
        reopened()
    assert Path("a.journal").read_text() == content


def test_a_second_batch_is_refused_and_writes_nothing(plan):
    with opened("jobs.journal"), pytest.raises(InputError, match="another batch is writing jobs"):
        plan("double.onnx,high.vnnlib,5\n", out="rows.jsonl")
    assert not Path("rows.jsonl").exists()
