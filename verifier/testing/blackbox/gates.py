"""Decides a run's status from its gates, the min and max limits on its metrics. A run with no gate cannot pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, isfinite
from typing import Any

from frontends.data.messages import counted, listed
from frontends.errors import InputError
from frontends.spelling import instead_of
from verifier.report.wording.figures import above, against, below, exact, percent
from verifier.suite_results import Condition, Counts, Status
from verifier.testing.blackbox import sufficiency
from verifier.testing.blackbox.intervals import Estimate
from verifier.testing.blackbox.parameters import Parameter, is_number, shown
from verifier.testing.blackbox.tester import Declaration, Limit, Measured, Task, Tester

SIDES = ("min", "max")
GATE_ON = Parameter(
    "gate_on",
    "text",
    "What must meet a gate. By default the value and its interval, which takes enough cases.",
    choices=("interval", "value"),
)


def gated(tester: Tester) -> Tester:
    """Return the tester with the `gate_on` parameter added, which every property accepts."""
    declaration = tester.declaration
    return replace(tester, declaration=replace(declaration, parameters=(*declaration.parameters, GATE_ON)))


def read_limits(given: Mapping[str, Any], declaration: Declaration) -> list[Limit]:
    """Parse a property's `min` and `max` into limits. A bare number applies to the tester's first metric."""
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
    """Return a property's `min` or `max` setting as {metric name: bound}. Nested TOML keys become dotted names."""
    written = given.get(side, {})
    table = written if isinstance(written, dict) else {declaration.metrics[0].name: written}
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{part}": each for part, each in value.items()}
        else:
            flat[name] = value
    return flat


def in_force(declaration: Declaration, usual: Sequence[Limit], given: Sequence[Limit]) -> list[Limit]:
    """Return the user's limits (`given`) plus the defaults (`usual`). Overriding any default drops all defaults."""
    gated = {limit.metric for limit in given}
    gated |= {metric.replaces for metric in declaration.metrics if metric.name in gated and metric.replaces}
    return [*([] if any(limit.metric in gated for limit in usual) else usual), *given]


def conditions(limits: Sequence[Limit], metrics: Mapping[str, Estimate], task: Task) -> list[Condition]:
    """Check metrics against limits. A limit also covers sub-metrics, such as `disparate_impact.sex` and `.race`."""
    found = []
    for limit in limits:
        parts = [name for name in metrics if name.startswith(f"{limit.metric}.")]
        for name in parts if len(parts) > 1 else [limit.metric]:
            found.append(_condition(replace(limit, metric=name), metrics.get(name, Estimate(None)), task))
    return found


def _condition(limit: Limit, estimate: Estimate, task: Task) -> Condition:
    value, ends = estimate.value, (limit.metric, limit.min, limit.max)
    if value is None or value != value:
        return Condition(*ends, None, None)
    stored = float(value) if isfinite(value) else None
    if not limit.allows(value):
        return Condition(*ends, stored, False)
    if task.parameters.get(GATE_ON.name) == "value" or sufficiency.is_enough(estimate, limit):
        return Condition(*ends, stored, True)
    return Condition(*ends, stored, None, sufficiency.cases_needed(estimate, limit))


def status_of(
    gate: Sequence[Condition], counts: Counts, measured: Measured, task: Task
) -> tuple[Status, str]:
    """Return a run's status and a message that gives the reason for it."""
    errors = f"{counts.errored:,} of {counted(counts.generated, 'case')} got no usable answer"
    if broken := [each for each in gate if each.passed is False]:
        return "failed", "; ".join([*map(in_words, broken), *[errors] * bool(counts.errored)])
    if counts.errored:
        return "error", errors
    if measured.doubt:
        return "inconclusive", measured.doubt
    if undecided := counts.generated - counts.executed:
        return "inconclusive", f"{undecided:,} of {counted(counts.generated, 'case')} could not be decided"
    unsettled = [each for each in gate if each.passed is None]
    if undefined := [each.metric for each in unsettled if each.value is None and not each.cases_needed]:
        return "inconclusive", f"{listed(undefined)} could not be measured"
    if not gate:
        return "inconclusive", "it has no gate; give a metric a min or a max"
    if task.facts.get("incomplete"):
        return "inconclusive", "a part of it could not be tested"
    if unsettled:
        return "inconclusive", "; ".join(_too_few(each, measured, task) for each in unsettled)
    return "passed", "; ".join(map(in_words, gate))


def _too_few(condition: Condition, measured: Measured, task: Task) -> str:
    estimate, unit = measured.metrics[condition.metric], measured.unit
    limit = Limit(condition.metric, condition.min, condition.max)
    found = f"{limit.metric} is {estimate.value:.4g}"
    found += "" if estimate.cases is None else f" on {counted(estimate.cases, unit)}"
    if sufficiency.rests_on_count(estimate, limit):
        return f"{found}, which is too few; {counted(sufficiency.FEWEST, unit)} would settle it"
    lower, upper = -inf if estimate.lower is None else estimate.lower, estimate.upper
    if limit.min is not None and lower < limit.min:
        reach = f"down to {below(lower)}, below {exact(limit.min)}"
    else:
        assert limit.max is not None
        reach = f"{'infinity' if upper in (None, inf) else f'up to {above(upper or 0)}'}, above {exact(limit.max)}"
    if estimate.cases is None:
        return f"{found}, but its bounds reach {reach}"
    found += f", but its {percent(task.confidence)} interval reaches {reach}"
    if condition.cases_needed is None:
        return f"{found}; at this value, a million {unit}s would not settle it"
    return f"{found}; about {counted(condition.cases_needed, unit)} would settle it"


def in_words(condition: Condition) -> str:
    name, low, high, value = condition.metric, condition.min, condition.max, condition.value
    if value is None:
        return f"{name} is infinite"
    if low is not None and value < low:
        return f"{name} is {exact(-float(against(-value, -low)))}, below {exact(low)}"
    if high is not None and value > high:
        return f"{name} is {against(value, high)}, above {exact(high)}"
    ends = ("least", low), ("most", high)
    allowed = " and ".join(f"at {word} {exact(end)}" for word, end in ends if end is not None)
    return f"{name} is {value:.4g}, and must be {allowed}"
