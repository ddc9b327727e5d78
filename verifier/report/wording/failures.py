"""Describes a counterexample, and where a property fails, in plain words."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from math import isfinite
from typing import Any

from frontends.data.messages import counted
from verifier.report.wording import figures
from verifier.report.wording.layout import Entry, Table
from verifier.report.wording.properties import input_name
from verifier.report.wording.tensors import tensor_table
from verifier.results import Counterexample, Failures, Hotspot, Range, Share

_SHOWN = 8  # entries of a counterexample's input, and of its output

Question = Mapping[str, Any]


def counterexample_facts(found: Counterexample, question: Question) -> list[Entry]:
    k, replayed = question.get("k"), found.ratio_runtime
    if not found.confirmed:
        ground = "in onnxruntime"
    elif k is not None and replayed is not None:
        ground = f"confirmed; onnxruntime: {figures.against(replayed, k)}"
    elif found.replays:
        ground = "confirmed; onnxruntime agrees"
    else:
        ground = "confirmed for the real function; the file does not show it, as onnxruntime rounds"
    if not all(map(isfinite, (*found.y, *(found.y_prime or ())))):
        claim = "an output is NaN or infinite"
    elif found.distance is not None:
        claim = (
            f"the outputs for this input are {figures.against(found.distance, question['tolerance'])} apart"
        )
    elif question["property"] == "equivalence":
        claim = f"the model gives this input label {found.label}, and the other gives it label {found.label_prime}"
    elif found.x_prime is None:
        claim = "this input is unsafe"
    elif question["property"] == "monotone":
        place = next(i for i, (a, b) in enumerate(zip(found.x, found.x_prime, strict=True)) if a != b)
        way = "falls" if place in question["increasing"] else "rises"
        claim = f"the output {way} as {input_name(question, place)} rises from x to x'"
    elif k is None:
        claim = f"x gets label {found.label}, and x' gets label {found.label_prime}"
    else:
        ratio = figures.against(found.ratio or 0.0, k)
        claim = f"the outputs of this pair are {ratio} times as far apart as its inputs"
    if found.x_prime is None or found.y_prime is None:
        table = tensor_table(found, question, _SHOWN) or _single(found, question)
    else:
        table = _pair((found.x, found.x_prime), (found.y, found.y_prime), question)
    return [("violation", f"{claim} ({ground})"), ("", table)]


def failure_facts(failures: Failures, question: Question) -> list[Entry]:
    spots = enumerate(failures.hotspots)
    facts: list[Entry] = [("" if i else "where", hotspot_in_words(spot, question)) for i, spot in spots]
    if failures.rows:
        facts.append(("where", f"the violations lie around {_shares(failures.rows, 'row {}'.format)}"))
    if failures.labels:
        changes = (
            f"{each.label} to {each.label_prime} ({figures.share(each.share)})" for each in failures.labels
        )
        facts.append(("labels", f"change from {', '.join(changes)}"))
    sides = (failures.outputs, "output {}".format), (failures.inputs, lambda i: input_name(question, i))
    drivers = [_shares(shares, name) for shares, name in sides if shares]
    if drivers:
        basis = f"judged by {counted(failures.sampled, 'violation')}"
        facts.append(("drivers", f"{'; through '.join(drivers)}; {basis}"))
    return facts


def value_in_words(question: Question, position: int, value: float, figure: str) -> str:
    """Return the category that an input's value stands for, or else `figure`, which is the value in digits."""
    categories = question.get("categories", {}).get(str(position))
    return categories[min(max(round(value), 0), len(categories) - 1)] if categories else figure


def end_names(found: Counterexample) -> tuple[str, str]:
    """Return headings for a counterexample's two sets of outputs."""
    return ("x", "x'") if found.x_prime is not None else ("model", "other")


def hotspot_in_words(spot: Hotspot, question: Question) -> str:
    ranges = (
        f"{input_name(question, each.input)} is {_range_in_words(each, question)}" for each in spot.ranges
    )
    mass = f"{figures.share(spot.mass)} of all inputs" if spot.mass else "very few of all inputs"
    return f"{figures.share(spot.share)} of the violations, and {mass}, lie where {' and '.join(ranges)}"


def _range_in_words(span: Range, question: Question) -> str:
    if categories := question.get("categories", {}).get(str(span.input)):
        return " or ".join(categories[round(span.low) : round(span.high) + 1])
    return (
        "{} to {}".format(*figures.span(span.low, span.high))
        if span.low < span.high
        else figures.exact(span.low)
    )


def _shares(shares: Sequence[Share], name: Callable[[int], str]) -> str:
    return ", ".join(f"{name(each.index)} ({figures.share(each.share)})" for each in shares)


def _single(found: Counterexample, question: Question) -> Table:
    inputs = found.x if len(found.x) <= _SHOWN else found.x[: _SHOWN // 2]
    outputs = found.y[: 2 * _SHOWN]
    rows = [
        [input_name(question, i), value_in_words(question, i, x, figures.near(x, 9))]
        for i, x in enumerate(inputs)
    ]
    note = _cut((len(inputs), len(outputs)), (len(found.x), len(found.y)), "come first")
    if found.y_prime is None:
        return Table(
            (), rows + [[f"output {i}", figures.near(y, 9)] for i, y in enumerate(outputs)], note=note
        )
    for i, ends in enumerate(zip_longest(outputs, found.y_prime[: 2 * _SHOWN])):
        shown = (
            ["" if end is None else figures.near(end, 9) for end in ends]
            if None in ends
            else figures.apart(*ends)
        )
        rows.append([f"output {i}", *shown])
    return Table(["", *end_names(found)], [[*row, row[-1]][:3] for row in rows], note=note)


def _pair(
    ends: tuple[Sequence[float], Sequence[float]],
    results: tuple[Sequence[float], Sequence[float]],
    question: Question,
) -> Table:
    inputs = _most_changed(*ends, question.get("input_units"))
    outputs = _most_changed(*results, question.get("output_units"))
    if "decision" in question and len(outputs) < len(results[0]):
        sign = -1 if question["decision"] == "argmin" else 1
        best = (sorted((-sign * value, i) for i, value in enumerate(y))[:2] for y in results)
        outputs = sorted({i for two in best for _, i in two})
    rows = []
    for i in inputs:
        both = ends[0][i], ends[1][i]
        rows.append(
            [input_name(question, i), *map(partial(value_in_words, question, i), both, figures.apart(*both))]
        )
    rows += [[f"output {i}", *figures.apart(results[0][i], results[1][i])] for i in outputs]
    which = "matter most" if "decision" in question else "differ most"
    cut = _cut((len(inputs), len(outputs)), (len(ends[0]), len(results[0])), which)
    return Table(["", "x", "x'"], rows, note=cut)


def _cut(shown: tuple[int, int], sizes: tuple[int, int], which: str) -> str:
    sides = zip(("inputs", "outputs"), shown, sizes, strict=True)
    cut = [f"{count} of {size:,} {side}" for side, count, size in sides if count < size]
    return f"the {' and '.join(cut)} that {which}; --json has all" if cut else ""


def _most_changed(a: Sequence[float], b: Sequence[float], units: Sequence[float] | None) -> list[int]:
    if len(a) <= _SHOWN:
        return list(range(len(a)))
    ranked = sorted(range(len(a)), key=lambda i: -abs(b[i] - a[i]) / (units[i] if units else 1))
    return sorted(ranked[: _SHOWN // 2])
