"""Judges cases that consist of a row and its variants, which must all get the same label."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from frontends.data.messages import listed
from verifier.testing.blackbox.intervals import Estimate, share, weighted_share
from verifier.testing.blackbox.labels import MISSING, key
from verifier.testing.blackbox.subject import Layout, Prediction, Sample
from verifier.testing.blackbox.tabular import clusters
from verifier.testing.blackbox.tabular.subject import TableLayout
from verifier.testing.blackbox.tester import Executed, Judgement, Limit, Measured, Metric, Task, judged

METRICS = (
    Metric("flip_rate", "The share of the cases in which the label changes."),
    Metric(
        "flip_rate_reweighted",
        "The same, with cases weighted as in the data, or as the what-if conditions say.",
        "flip_rate",
    ),
    Metric("fidelity", "The share of fresh rows on which the surrogate tree agrees with the model."),
    Metric("paths", "The paths of that tree."),
    Metric("paths_covered", "Those with a case."),
    Metric("paths_failed", "Those with a failure.", "flip_rate"),
)


def limits(task: Task) -> list[Limit]:
    return [Limit("flip_rate", max=0)]


def judge(task: Task, case: Executed) -> Judgement:
    first = key(case.predictions[0]["label"])
    flipped = [place for place, each in enumerate(case.predictions) if key(each["label"]) != first]
    if not flipped:
        return Judgement("passed")
    least = min(flipped, key=lambda place: _distance(case.samples[0], case.samples[place]))
    lessons = [[place, case.predictions[0]["label"]] for place in (0, *flipped)]
    explanation = explained(task.layout, case, case.samples[least], case.predictions[least])
    return Judgement("failed", {**explanation, "sample": least, "lessons": lessons})


def explained(layout: Layout, case: Executed, variant: Sample, prediction: Prediction) -> dict[str, Any]:
    pairs = zip(layout.kinds, case.samples[0], variant, strict=True)
    changes = [{"column": name, "from": old, "to": new} for name, old, new in pairs if old != new]
    words = [f"{each['column']} from {_cell(each['from'])} to {_cell(each['to'])}" for each in changes]
    labels = [case.predictions[0]["label"], prediction["label"]]
    text = f"Changing {listed(words, 6)} turns {labels[0]} into {labels[1]}."
    return {"text": text, "changes": changes, "labels": labels}


def measure(task: Task, cases: Iterable[Executed], advice: str) -> Measured:
    assert isinstance(task.layout, TableLayout)
    rows: list[Sample] = []
    table = []
    for case in judged(cases):
        rows += [case.samples[0]] * (len(rows) < clusters.MOST_ROWS)
        table.append((case.outcome == "failed", case.reference["path"], case.reference["weight"]))
    flags, paths, weights = np.array(table).reshape(-1, 3).T
    failed = flags.astype(bool)
    found = clusters.clusters(task.layout, rows, failed)
    agreed, held = task.facts["fidelity"]
    metrics = {
        "flip_rate": share(int(failed.sum()), len(failed), task.confidence),
        "flip_rate_reweighted": weighted_share(failed, weights, task.confidence),
        "fidelity": share(agreed, held, task.confidence),
        "paths": Estimate(len(task.facts["paths"])),
        "paths_covered": Estimate(len(set(paths))),
        "paths_failed": Estimate(len(set(paths[failed])), cases=len(failed)),
    }
    return Measured(metrics=metrics, findings=found, advice=clusters.advised(advice, found))


def _cell(value: Any) -> str:
    return MISSING if value is None else str(value)


def _distance(row: Sample, variant: Sample) -> tuple[int, float]:
    """Return a sort key for variants: the number of changed columns, then the relative size of the changes."""
    changed = [(old, new) for old, new in zip(row, variant, strict=True) if old != new]
    numbers = ((old, new) for old, new in changed if {type(old), type(new)} <= {int, float})
    return len(changed), sum(abs(new - old) / (abs(new) + abs(old)) for old, new in numbers)
