"""Describes the result of `verify inspect` in plain words."""

from collections.abc import Sequence

from frontends.network import Port, levels_of
from verifier.report.wording.layout import Entry, columns, entries
from verifier.report.wording.verdicts import head_in_words
from verifier.summary import Summary

_MOST_LAYERS, _AT_EACH_END, _MOST_TERMS = 80, 12, 4
_MOST_CATEGORIES = 12


def describe_summary(summary: Summary) -> list[str]:
    operators = ", ".join(f"{count} {name}" for name, count in sorted(summary.operators.items()))
    facts: list[Entry] = [
        ("sha256", summary.sha256),
        *(("weights", f"{name}, sha256 {digest}") for name, digest in summary.external_sha256.items()),
        ("format", f"opset {summary.opset}" + (f", from {summary.producer}" if summary.producer else "")),
        *(("input", _port(port)) for port in summary.inputs),
        *(("output", _port(port)) for port in summary.outputs),
        ("head", head_in_words(summary.head, summary.softmax)),
        ("operators", operators),
    ]
    if summary.unsupported:
        facts.append(("outside IR", "; ".join(summary.unsupported)))
    else:
        facts += [("layers", _layers(summary))]
    return [summary.name, *entries([*facts, *(("note", note) for note in summary.notes)])]


def _port(port: Port) -> str:
    chosen = "" if port.indices is None else f", entries {', '.join(map(str, port.indices))}"
    return f"{port.name}: {port.dtype} {list(port.shape)}{chosen}{_categories(port)}"


def _categories(port: Port) -> str:
    def spelt(values: Sequence[float]) -> str:
        words = [repr(port.categories[int(value)]) if port.categories else f"{value:g}" for value in values]
        rest = len(words) - _MOST_CATEGORIES
        return ", ".join(words[:_MOST_CATEGORIES]) + f" and {rest:,} more" * (rest > 0)

    levels = {} if port.dtype == "bool" else levels_of([port])
    if len(levels) == port.size and len(set(levels.values())) == 1:
        return f", one of {spelt(levels[0])}"
    return "".join(f"; entry {entry} is one of {spelt(values)}" for entry, values in levels.items())


def _layers(summary: Summary) -> list[str]:
    rows = [["", "kind", "reads", "size", "neurons", "parameters", "name"]]
    for number, layer in enumerate(summary.layers, start=1):
        sources = _shortened([str(source or "input") for source in layer.sources], ", ")
        counts = (f"{count:,}" if count else "" for count in (layer.size, layer.neurons, layer.parameters))
        rows.append([str(number), _shortened(layer.kind.split(" + "), " + "), sources, *counts, layer.name])
    if len(summary.layers) > _MOST_LAYERS:
        left_out = len(summary.layers) - 2 * _AT_EACH_END
        rows[1 + _AT_EACH_END : -_AT_EACH_END] = [["", f"{left_out:,} more, in --json", *[""] * 5]]
    rows.append(["", "in all", "", "", f"{summary.neurons:,}", f"{summary.parameters:,}", ""])
    return columns(rows, right={0, 3, 4, 5})


def _shortened(terms: list[str], separator: str) -> str:
    return separator.join(terms if len(terms) <= _MOST_TERMS else [terms[0], "...", terms[-1]])
