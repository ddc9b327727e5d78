"""Computes how often each group gets the favourable label, and the disparity between those rates."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, log
from typing import Any

from frontends.errors import InputError
from verifier.testing.blackbox.intervals import Estimate, spanning
from verifier.testing.blackbox.labels import MISSING, key
from verifier.testing.blackbox.parameters import is_value, shown
from verifier.testing.blackbox.sufficiency import FEWEST
from verifier.testing.blackbox.tabular import gaps
from verifier.testing.blackbox.tester import Executed, Task

_USUALLY_GOOD = ({"1", "0"}, "1"), ({"good", "bad"}, "good"), ({"yes", "no"}, "yes")
_PRIVILEGED, _OTHERS = "privileged", "the others"


@dataclass(frozen=True)
class Comparison:
    """A comparison of groups on one label. `rates` maps each group to (rows with that label, all its rows)."""

    column: str
    label: str
    rates: Mapping[str, tuple[int, int]]
    pair: Sequence[str]
    impact: Estimate
    parity: Estimate

    def in_words(self) -> str:
        if self.impact.value is None:
            cause = (
                "there are not two groups" if len(self.rates) < 2 else f"no row got the label {self.label}"
            )
            return f"Disparate impact is undefined for {self.column}: {cause}."
        low, high = (f"{name}: {self.rates[name][0] / self.rates[name][1]:.1%}" for name in self.pair)
        shares = f"the share that gets {self.label} is ({low}) against ({high})"
        return f"By {self.column}, {shares}, a ratio of {self.impact.value:.3g}."


def values_of(given: Any) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if not values or not all(map(is_value, values)):
        raise InputError(f"{shown(given)} is neither a value nor a list of values; correct it")
    return values


def _favourable(task: Task, given: Iterable[str]) -> list[list[str]]:
    """Return the candidate sets of favourable labels: the user's, else a conventional one, else each label alone."""
    if task.parameters["favourable"] is not None:
        return [list(map(key, values_of(task.parameters["favourable"])))]
    labels = {label.lower(): label for label in sorted({*given, *task.facts["classes"]})}
    usual = [[labels[good]] for pair, good in _USUALLY_GOOD if set(labels) == pair]
    return usual or [[label] for label in labels.values()] or [[MISSING]]


def _group(reference: Mapping[str, Any], cell: Any) -> str:
    if "range" in reference:
        low, high = reference["range"]
        return _PRIVILEGED if cell is not None and low <= cell <= high else _OTHERS
    if "values" in reference:
        return _PRIVILEGED if key(cell) in reference["values"] else _OTHERS
    return MISSING if cell is None else str(cell)


def compare(task: Task, case: Executed) -> Comparison:
    place = list(task.layout.kinds).index(case.reference["column"])
    pairs = zip(case.samples, case.predictions, strict=True)
    answers = ((row[place], each) for row, each in pairs if "label" in each)
    counts = Counter((_group(case.reference, cell), key(each["label"])) for cell, each in answers)
    missing = [pair for pair in counts if pair[0] == MISSING]
    if sum(map(counts.__getitem__, missing)) < min(FEWEST, counts.total() / 100):
        # A few missing values do not make a group of people.
        counts -= Counter({pair: counts[pair] for pair in missing})
    comparisons = []
    for favourable in _favourable(task, (label for _, label in counts)):
        rates = dict.fromkeys(sorted(group for group, _ in counts), (0, 0))
        for (group, label), count in counts.items():
            rates[group] = rates[group][0] + count * (label in favourable), rates[group][1] + count
        comparisons.append(_comparison(task, case.reference, " or ".join(favourable), rates))
    worst = max(comparisons, key=lambda each: badness(task, each.impact))
    impact = spanning(worst.impact, [each.impact for each in comparisons])
    parity = spanning(worst.parity, [each.parity for each in comparisons])
    return replace(worst, impact=impact, parity=parity)


def _comparison(
    task: Task, reference: Mapping[str, Any], label: str, rates: Mapping[str, tuple[int, int]]
) -> Comparison:
    if len(rates) < 2:
        return Comparison(reference["column"], label, rates, (), Estimate(None), Estimate(None))
    # Synthetic rows carry no more evidence than the real rows behind them, so the counts are scaled down.
    worth = min(task.facts.get("real_rows", inf) / sum(count for _, count in rates.values()), 1)
    known = {group: (hits * worth, count * worth) for group, (hits, count) in rates.items()}
    if len(reference) > 1:
        pair = _OTHERS, _PRIVILEGED
        impact = gaps.ratio(known[_OTHERS], known[_PRIVILEGED], task.confidence)
    else:
        values = {group: hits / count for group, (hits, count) in rates.items()}
        pair = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
        impact = gaps.least_ratio(list(known.values()), task.confidence)
    parity = gaps.largest_difference(list(known.values()), task.confidence)
    return Comparison(reference["column"], label, rates, pair, impact, parity)


def badness(task: Task, impact: Estimate) -> tuple[bool, float]:
    """Return a sort key for a disparate impact: whether it is outside the allowed range, then its distance from 1."""
    if impact.value is None:
        return False, -1
    low, high = task.parameters["range"]
    return not low <= impact.value <= high, abs(log(impact.value)) if impact.value else inf
