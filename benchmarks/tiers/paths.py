"""Repeats the black-box testing paper's experiment: how many decision paths the cases cover, and fail on."""

import tempfile
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import verifier
from benchmarks.classifiers import MODELS, PROTECTED, Bench, Split
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target

_MOST_CASES, _MOST_PATHS = 1000, 100
_AIMS = (
    ("covered", "paths covered than random data", 0.5),
    ("discrimination", "paths with discrimination than the test split", 0.16),
    ("robustness", "paths with robustness failures than the test split", 0.45),
)


def measure(options: Options) -> Iterator[Record]:
    for name, protected in options.some(list(PROTECTED.items())):
        split = Split.of(name)
        for kind, make in options.some(list(MODELS.items())):
            model = split.encoded(make()).fit(split.train, split.labels)
            with tempfile.TemporaryDirectory() as folder:
                yield {"name": name, "model": kind, **_compared(split, model, protected, folder)}


def _compared(split: Split, model: Any, protected: str | None, folder: str) -> Record:
    """Count the decision paths that our cases and a baseline with as many rows reach, as (ours, baseline) pairs."""
    bench, count = Bench(split, model, folder), min(len(split.test), _MOST_CASES)
    tree = DecisionTreeClassifier(max_leaf_nodes=_MOST_PATHS, random_state=0)
    other = split.encoded(tree).fit(split.train, model.predict(split.train))

    def paths(made: tuple[verifier.Run, Sequence[Any]], metric: str) -> tuple[float | None, int]:
        run, cases = made
        rows = [c["samples"][0] for c in cases if metric == "paths_covered" or c["outcome"] == "failed"]
        leaves = set(other[-1].apply(other[0].transform(pd.DataFrame(rows)))) if rows else set()
        return run.metrics[metric], len(leaves)

    def against(made: Any, baseline: Any, metric: str) -> Record:
        own, independent = zip(paths(made, metric), paths(baseline, metric), strict=True)
        return {"own": own, "independent": independent}

    ours, tested, random = (
        bench.run("adversarial_robustness", {"cases": count}, rows=rows)
        for rows in (None, split.test, split.at_random(count, np.random.default_rng(0)))
    )
    record: Record = {
        "cases": count,
        "paths": ours[0].metrics["paths"],
        "fidelity": ours[0].metrics["fidelity"],
        "discrimination": None,
        "covered": against(ours, random, "paths_covered"),
        "robustness": against(ours, tested, "paths_failed"),
    }
    if protected:
        ours, tested = (
            bench.run("individual_discrimination", {"cases": count, "protected": protected}, rows=rows)
            for rows in (None, split.test)
        )
        record["discrimination"] = against(ours, tested, "paths_failed")
    return record


def line(row: Record) -> dict[str, str]:
    def counts(key: str) -> str:
        return row[key] and "{:.0f} : {:.0f} ({} : {})".format(*row[key]["own"], *row[key]["independent"])

    return {
        "Table": row["name"],
        "Model": row["model"],
        "Cases": f"{row['cases']:,}",
        "Paths": f"{row['paths']:.0f}",
        "Fidelity": f"{row['fidelity']:.0%}",
        "Covered, against random": counts("covered"),
        "Discrimination, against the split": counts("discrimination") or "",
        "Robustness, against the split": counts("robustness"),
    }


def _gain(rows: Sequence[Record], key: str, tree: str) -> float:
    """Return the mean relative gain in paths over the baseline, dividing by 1 where the baseline found none."""
    pairs = (row[key][tree] for row in rows if row[key])
    return fmean((ours - theirs) / max(theirs, 1) for ours, theirs in pairs)


def targets(rows: Sequence[Record]) -> list[Target]:
    found, is_partial = [], len(rows) < len(PROTECTED) * len(MODELS)
    for key, words, least in _AIMS:
        gain = _gain(rows, key, "own")
        measured = f"{gain:+.0%}; on an independent tree {_gain(rows, key, 'independent'):+.0%}"
        found.append(Target(f"over {least:.0%} more {words}", measured, gain > least, is_partial))
    return found
