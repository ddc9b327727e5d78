"""Accuracy, precision, recall and F-score, from pairs of a true and a predicted label."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from frontends.data.messages import counted, listed
from verifier.blackbox.intervals import Estimate, share
from verifier.blackbox.parameters import Parameter
from verifier.blackbox.tester import Finding, Measured, Metric, Task

METRICS = (
    Metric("accuracy", "The share of the cases that get their true label."),
    Metric(
        "precision",
        "Of the cases that get a label, the share that have it. The mean over labels, unless one is positive.",
    ),
    Metric("recall", "Of the cases that have a label, the share that get it. Likewise."),
    Metric("f_score", "The harmonic mean of the two. Likewise."),
)

OVERLAP = Metric("training_overlap", "The number of cases that are also in the training data.")
POSITIVE = Parameter("positive", "value", "The one label that precision, recall and F-score are about.")
_RESAMPLES = 2000
_SHOWN = 10


def scored(task: Task, confusion: Mapping[tuple[str, str], int], positive: str | None) -> Measured:
    total, right = (
        sum(confusion.values()),
        sum(count for (true, got), count in confusion.items() if true == got),
    )
    metrics = {"accuracy": share(right, total, task.confidence)} | {
        each.name: Estimate(None) for each in METRICS[1:]
    }
    if not total:
        return Measured(metrics=metrics)
    trues, gots = (dict.fromkeys(side) for side in zip(*sorted(confusion), strict=True))
    labels, counts = sorted(trues | gots), np.array(list(confusion.values()))
    resamples = task.rng().multinomial(
        total, counts / total, _RESAMPLES if len(counts) < 5000 else _RESAMPLES // 10
    )
    scores = _by_label(list(confusion), np.vstack([counts, resamples]), labels)
    notes = []
    for metric, values in zip(METRICS[1:], scores, strict=True):
        if positive is None:
            metrics[metric.name] = _estimate(np.nan_to_num(values).mean(axis=1), task.confidence)
        elif positive in labels:
            metrics[metric.name] = _estimate(values[:, labels.index(positive)], task.confidence)
    if strange := [label for label in gots if label not in trues]:
        notes.append(f"The model gives labels that no case has: {listed(strange)}.")
    if not trues.keys() & gots.keys():
        notes.append(
            f"The cases have {listed(list(trues))}. If the model only spells them otherwise, set classes or relabel."
        )
    elif unused := [label for label in trues if label not in gots]:
        notes.append(
            f"The model never gives {listed(unused)}"
            + (", whose precision counts as 0." if positive is None else ".")
        )
    spellings = Counter(label.casefold() for label in labels)
    if alike := [label for label in labels if spellings[label.casefold()] > 1]:
        notes.append(f"These labels differ only in letter case, and count as different: {listed(alike)}.")
    mistakes = sorted(
        ((count, *pair) for pair, count in confusion.items() if pair[0] != pair[1]), reverse=True
    )[:_SHOWN]
    findings = [
        Finding(
            "The commonest mistakes",
            ["true", "given", "cases"],
            [[true, got, n] for n, true, got in mistakes],
        )
    ]
    return Measured(metrics=metrics, findings=findings * bool(mistakes), notes=notes)


def with_overlap(measured: Measured, seen: int, noun: str) -> Measured:
    note = f"{counted(seen, noun)} of those tested {'is' if seen == 1 else 'are'} also in the training data."
    metrics = {**measured.metrics, OVERLAP.name: Estimate(seen)}
    return replace(measured, metrics=metrics, notes=[*measured.notes, *[note] * bool(seen)])


def _by_label(
    pairs: list[tuple[str, str]], counts: NDArray[np.int64], labels: list[str]
) -> list[NDArray[np.float64]]:
    """Precision, recall and F-score for each row of counts and each label. NaN where undefined."""
    places = {label: place for place, label in enumerate(labels)}
    right, having, getting = np.zeros((3, len(labels), len(counts)))
    for (true, got), count in zip(pairs, counts.T, strict=True):
        having[places[true]] += count
        getting[places[got]] += count
        right[places[true]] += count * (true == got)
    with np.errstate(invalid="ignore"):
        return [(right / getting).T, (right / having).T, (2 * right / (having + getting)).T]


def _estimate(values: NDArray[np.float64], confidence: float) -> Estimate:
    """The first value is the measured one, and the others are its bootstrap."""
    if np.isnan(values[0]):
        return Estimate(None)
    lower, upper = np.nanquantile(values, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()
    return Estimate(float(values[0]), min(lower, float(values[0])), max(upper, float(values[0])))
