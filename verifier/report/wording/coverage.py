"""Describes the result of `verify coverage` in plain words."""

from collections.abc import Mapping, Sequence
from math import floor
from typing import Any

from frontends.data.messages import counted, listed
from verifier.coverage.results import Condition, Coverage, LayerCoverage, Reachability
from verifier.report.wording import figures
from verifier.report.wording.layout import Entry, Table, entries
from verifier.report.wording.verdicts import model_facts

_STOPS = {
    "timeout": "the time ran out",
    "interrupted": "interrupted",
    "exhausted": "the methods can do no more",
}
_COUNTS = ("covered", "tknp")


def percent(share: float) -> str:
    """Format a share as a percentage, which is never rounded up to 100%."""
    return f"{min(share, 0.9999) if share < 1 else share:.2%}"


def describe_coverage(result: Coverage) -> list[str]:
    facts = [*score_facts(result), *definition_facts(result), *(("note", note) for note in result.notes)]
    return [*layer_table(result).lines(), "", headline(result), *entries(facts)]


def headline(result: Coverage) -> str:
    verdict = ("passed: " if result.passed else "failed: ") if result.gate else ""
    if result.stopped == "interrupted":
        verdict = "interrupted: "
    work = f"{counted(result.rows, 'input')}, {result.seconds:.1f} s"
    return f"{verdict}triplet coverage {percent(result.coverage)} ({work})"


def score_facts(result: Coverage) -> list[Entry]:
    share = percent(result.covered / result.triplets)
    facts: list[Entry] = [
        *(("gate", gate_in_words(gate)) for gate in result.gate),
        ("triplets", f"{result.covered:,} of {result.triplets:,} have all three pairs complete ({share})"),
        ("pairs", f"{result.seen:,} of their {result.combinations:,} on/off combinations were seen"),
        *(reachable_facts(result.reachable) if result.reachable else ()),
        ("others", other_scores(result)),
    ]
    if result.subset is not None:
        rows = listed(list(map(str, result.subset)), 12) or "none"
        facts.append(("subset", f"{counted(len(result.subset), 'row')} keep every combination: {rows}"))
    return facts


def gate_in_words(gate: Condition) -> str:
    if gate.metric in _COUNTS:
        value, least = f"{gate.value:,.0f}", figures.exact(gate.min)
    else:
        value = figures.percent(float(figures.against(gate.value, gate.min)))
        least = figures.percent(gate.min)
        if not gate.passed and value == least:
            value = figures.percent(floor(gate.value * 1e12) / 1e12)
    return f"{gate.metric} is {value}, {'at least' if gate.passed else 'below'} the minimum of {least}"


def reachable_facts(found: Reachability) -> list[Entry]:
    counts = {"proved unreachable": found.ruled_out, "shown by a witness": found.witnessed}
    counts |= {"only at ties": found.ties} if found.ties else {}
    parts = [f"{count:,} {what}" for what, count in counts.items()]
    parts += [f"{found.undecided:,} undecided ({_STOPS[found.stopped]})"] if found.undecided else []
    share = f"{percent(found.coverage)} of what is not ruled out, {range_in_words(found.low, found.high)}"
    return [("reachable", share), ("missing", ", ".join(parts))]


def range_in_words(lower: Sequence[float], upper: Sequence[float]) -> str:
    ranges = list(zip(lower, upper, strict=True))
    words = {ends: f"[{', '.join(figures.span(*ends))}]" for ends in set(ranges)}
    sides = [words[ends] for ends in ranges]
    return (
        f"with every input in {sides[0]}" if len(set(sides)) == 1 else f"with the inputs in {listed(sides)}"
    )


def other_scores(result: Coverage) -> Table:
    from verifier.coverage.criteria import CRITERIA

    rows = [["neuron coverage", percent(result.neuron_coverage)]]
    for name, value in result.deepgauge.items():
        if value is not None:
            score = f"{value:,}" if name in _COUNTS else percent(value)
            rows.append([f"{CRITERIA[name].title} ({name})", score])
    absent = ", ".join(name for name, value in result.deepgauge.items() if value is None)
    return Table([], rows, right=(1,), note=f"{absent} need training data as --reference" if absent else "")


def definition_facts(result: Coverage) -> list[Entry]:
    data = [f"{counted(each.rows, 'row')} of {each.name}" for each in result.data]
    neurons = definition_in_words(result.definition)
    return [("neurons", neurons), ("data", listed(data)), *model_facts(result.model)]


def definition_in_words(definition: Mapping[str, Any]) -> str:
    threshold = definition["threshold"]
    neuron = "each entry of a channel" if definition["per_position"] else "a channel's mean"
    above = "its mean on the reference" if threshold == "mean" else figures.exact(threshold)
    scaling = ", with each layer scaled to [0, 1] for each input" if definition["scaled"] else ", unscaled"
    return f"a unit, or {neuron}, is on above {above}{scaling}"


def layer_table(result: Coverage) -> Table:
    rows = [_layer_cells(number, layer, result) for number, layer in enumerate(result.layers)]
    numeric = [n for n, key in enumerate(rows[0]) if key not in ("layer", "kind", "after")]
    return Table(list(rows[0]), [list(row.values()) for row in rows], numeric)


def _layer_cells(number: int, layer: LayerCoverage, result: Coverage) -> dict[str, str]:
    def share(value: float | None) -> str:
        return "" if value is None else percent(value)

    branches = any(each.before != (place - 1,) for place, each in enumerate(result.layers) if place)
    return {
        "": str(number),
        "layer": layer.name if len(layer.name) <= 40 else f"...{layer.name[-37:]}",
        "kind": layer.kind,
        **({"after": listed(list(map(str, layer.before)), 5)} if branches else {}),
        "neurons": f"{layer.neurons:,}",
        "never on": f"{layer.never_on:,}",
        "never off": f"{layer.never_off:,}",
        "triplets": f"{layer.triplets:,}" * bool(layer.triplets),
        "covered": f"{layer.covered:,}" * bool(layer.triplets),
        "coverage": share(layer.coverage),
        **({"reachable": share(layer.reachable_coverage)} if result.reachable else {}),
    }
