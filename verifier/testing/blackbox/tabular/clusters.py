"""Finds simple rules that describe where the failing rows concentrate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from frontends.data.frames import Frame
from verifier.testing.blackbox.subject import Sample
from verifier.testing.blackbox.tabular.subject import TableLayout
from verifier.testing.blackbox.tabular.trees import Features, Tree, in_words
from verifier.testing.blackbox.tester import Finding

MOST_ROWS = 20_000

_RULES = 3


def clusters(layout: TableLayout, rows: Sequence[Sample], failed: NDArray[np.bool_]) -> list[Finding]:
    """Fit a small decision tree that predicts failure, and report the leaves with many failures and a high rate."""
    failed = failed[: len(rows)]
    if not 3 <= failed.sum() < len(failed):
        return []
    frame = Frame.of(layout.kinds, rows)
    least = max(3, int(failed.sum()) // 20)
    tree = Tree(Features(frame, layout.is_amount), frame, failed, leaves=8, least=least)
    paths = tree.paths_of(frame)
    counts, failures = np.bincount(paths), np.bincount(paths[failed], minlength=len(tree.boxes))
    rest = (failed.sum() - failures) / np.maximum(len(failed) - counts, 1)
    rates = failures / counts
    telling = (failures >= max(3, failed.sum() / 10)) & (rates >= np.minimum(2 * rest, (1 + rest) / 2))
    ranked = np.argsort(-failures * failures / counts, kind="stable")
    table = []
    for path in [path for path in ranked if telling[path] and tree.boxes[path]][:_RULES]:
        rule = in_words(tree.boxes[path], frame, layout.is_amount)
        table.append([rule, int(counts[path]), int(failures[path]), float(rates[path])])
    return [Finding("Where failures cluster", ["rule", "cases", "failed", "rate"], table)] if table else []


def advised(general: str, findings: Sequence[Finding]) -> str:
    return f"{general} Start with the rows where {findings[0].rows[0][0]}." if findings else general
