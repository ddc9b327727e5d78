"""Two collections side by side."""

from collections.abc import Sequence
from typing import Any

from frontends.errors import InputError
from verifier.blackbox.gates import SIDES
from verifier.blackbox.results import SCHEMA, Collection, Run
from verifier.store import history
from verifier.store.database import Database
from verifier.suites import stored

_SETTING = ("project", "subject", "type", "model", "what_if", "seed", "confidence")


def pair(database: Database, numbers: Sequence[int]) -> tuple[Collection, Collection]:
    """One collection, by default the last, goes with the one that it replays, or else with its subject's one before."""
    if len(numbers) > 2:
        raise InputError(f"{len(numbers)} collections were given; compare two at a time")
    after = stored.chosen(database, numbers[-1] if numbers else None)
    alike = history.numbers(database, project=after.project, subject=after.subject)
    earlier = (
        numbers[0]
        if len(numbers) == 2
        else after.replay_of or max((each for each in alike if each < after.collection), default=None)
    )
    if earlier is None:
        raise InputError(
            f"collection {after.collection} is the first of its subject; name another to compare it with"
        )
    return stored.chosen(database, earlier), after


def comparison(database: Database, before: Collection, after: Collection) -> dict[str, Any]:
    old, new = ({run.property: run for run in each.runs} for each in (before, after))
    differences = [name for name in _SETTING if getattr(before, name) != getattr(after, name)]
    marks = {history.configuration(database, each.collection).mark for each in (before, after)}
    differences += ["model"] * (len(marks) > 1 and "model" not in differences)
    differences += ["data"] * (
        [file["sha256"] for file in before.data] != [file["sha256"] for file in after.data]
    )
    return {
        "schema": SCHEMA,
        "before": before.collection,
        "after": after.collection,
        "differences": differences,
        "runs": [_runs(database, name, old.get(name), new.get(name)) for name in old | new],
    }


def _runs(database: Database, name: str, old: Run | None, new: Run | None) -> dict[str, Any]:
    """`cases` is about those with the same samples in both."""
    metrics = [{} if run is None else dict(run.metrics) for run in (old, new)]
    moves = history.transitions(database, old._id, new._id) if old is not None and new is not None else {}
    return {
        "property": name,
        "status": {
            "before": None if old is None else old.status,
            "after": None if new is None else new.status,
        },
        "metrics": {
            each: _change(metrics[0].get(each), metrics[1].get(each)) for each in metrics[0] | metrics[1]
        },
        "parameters": list(changed_settings(old, new)) if old is not None and new is not None else [],
        "cases": {
            "shared": sum(moves.values()),
            "fixed": moves.get(("failed", "passed"), 0),
            "broken": moves.get(("passed", "failed"), 0),
            "still_failing": moves.get(("failed", "failed"), 0),
        },
    }


def changed_settings(old: Run, new: Run) -> dict[str, tuple[Any, Any]]:
    """The parameters and gates that differ, with both values. Where a certificate is written changes nothing."""
    before, after = ({**run.parameters, "certificate": None} for run in (old, new))
    if old.gate and new.gate:
        for settings, run in ((before, old), (after, new)):
            ends = ((side, each.metric, getattr(each, side)) for each in run.gate for side in SIDES)
            settings |= {f"{side}.{metric}": end for side, metric, end in ends}
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _change(before: float | None, after: float | None) -> dict[str, float | None]:
    return {
        "before": before,
        "after": after,
        "change": None if before is None or after is None else after - before,
    }
