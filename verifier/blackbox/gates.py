"""From metrics and counts to a status. Nothing passes by default."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

from frontends.data.messages import counted, listed
from frontends.errors import InputError
from frontends.spelling import instead_of
from verifier.blackbox.intervals import Estimate
from verifier.blackbox.parameters import is_number, shown
from verifier.blackbox.results import Condition, Counts, Status
from verifier.blackbox.tester import Declaration, Limit
from verifier.report.wording.figures import against, exact

SIDES = ("min", "max")


def read_limits(given: Mapping[str, Any], declaration: Declaration) -> list[Limit]:
    """From a property's `min` and `max`. A bare number is about its first metric."""
    names = [metric.name for metric in declaration.metrics]
    ends: dict[str, dict[str, float]] = {}
    for side in SIDES:
        for name, value in side_of(given, side, declaration).items():
            if name.partition(".")[0] not in names:
                raise InputError(f"{side}: there is no metric {name!r}; {instead_of(name, names, 'metrics')}")
            if not is_number(value):
                raise InputError(
                    f"{side}: {name} is {shown(value)}; give a number, as in {side} = {{ {name} = 0.9 }}"
                )
            ends.setdefault(name, {})[side] = value
    for name, both in ends.items():
        if len(both) == 2 and both["min"] > both["max"]:
            raise InputError(f"the min of {name} is above its max, so nothing could pass; correct one")
    return [Limit(name, **both) for name, both in ends.items()]


def side_of(given: Mapping[str, Any], side: str, declaration: Declaration) -> dict[str, Any]:
    """By metric. TOML reads `disparate_impact.sex = 0.8` as a table in a table."""
    written = given.get(side, {})
    table = written if isinstance(written, dict) else {declaration.metrics[0].name: written}
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= (
            {f"{name}.{part}": each for part, each in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return flat


def in_force(declaration: Declaration, usual: Sequence[Limit], given: Sequence[Limit]) -> list[Limit]:
    """The suite's limits replace the usual ones if they are about the same thing, and otherwise add to them."""
    gated = {limit.metric for limit in given}
    gated |= {metric.replaces for metric in declaration.metrics if metric.name in gated and metric.replaces}
    return [*([] if any(limit.metric in gated for limit in usual) else usual), *given]


def conditions(limits: Sequence[Limit], metrics: Mapping[str, Estimate]) -> list[Condition]:
    """A limit on a metric is one on each of its parts, such as `disparate_impact.sex`, if it has several."""
    found = []
    for limit in limits:
        parts = [name for name in metrics if name.startswith(f"{limit.metric}.")]
        for name in parts if len(parts) > 1 else [limit.metric]:
            value = metrics[name].value if name in metrics else None
            if value is None or value != value:
                found.append(Condition(name, limit.min, limit.max, None, None))
            else:
                passed = (limit.min is None or value >= limit.min) and (
                    limit.max is None or value <= limit.max
                )
                found.append(
                    Condition(
                        name, limit.min, limit.max, float(value) if isfinite(value) else None, bool(passed)
                    )
                )
    return found


def status_of(gate: Sequence[Condition], counts: Counts, *, is_complete: bool) -> tuple[Status, str]:
    """With the reason."""
    errors = f"{counts.errored:,} of {counted(counts.generated, 'case')} got no usable answer"
    if broken := [each for each in gate if each.passed is False]:
        return "failed", "; ".join([*map(in_words, broken), *[errors] * bool(counts.errored)])
    if counts.errored:
        return "error", errors
    if not counts.generated:
        return "inconclusive", "there was no case to test"
    if undecided := counts.generated - counts.executed:
        return "inconclusive", f"{undecided:,} of {counted(counts.generated, 'case')} could not be decided"
    if undefined := [each.metric for each in gate if each.passed is None]:
        return "inconclusive", f"{listed(undefined)} could not be measured"
    if not gate:
        return "inconclusive", "it has no gate; give a metric a min or a max"
    if not is_complete:
        return "inconclusive", "a part of it could not be tested"
    return "passed", "; ".join(map(in_words, gate))


def in_words(condition: Condition) -> str:
    name, low, high, value = condition.metric, condition.min, condition.max, condition.value
    if value is None:
        return f"{name} is {'undefined' if condition.passed is None else 'infinite'}"
    if low is not None and value < low:
        return f"{name} is {exact(-float(against(-value, -low)))}, below {exact(low)}"
    if high is not None and value > high:
        return f"{name} is {against(value, high)}, above {exact(high)}"
    allowed = " and ".join(
        f"at {word} {exact(end)}" for word, end in (("least", low), ("most", high)) if end is not None
    )
    return f"{name} is {value:.4g}, and must be {allowed}"
