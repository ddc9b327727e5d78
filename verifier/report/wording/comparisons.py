"""Describes the comparison of two collections (executions of a test suite) in plain words."""

from collections.abc import Mapping
from typing import Any

from frontends.data.messages import listed
from verifier.report.wording.layout import Entry, Table, entries
from verifier.report.wording.suites import amount


def describe_comparison(compared: Mapping[str, Any]) -> list[str]:
    before, after = compared["before"], compared["after"]
    lines = []
    for run in compared["runs"]:
        rows = [
            [
                name,
                amount(each["before"]),
                amount(each["after"]),
                f"{each['change']:+.4g}" if each["change"] else "",
            ]
            for name, each in run["metrics"].items()
        ]
        facts: list[Entry] = [("cases", _moves(run["cases"]))]
        facts += [
            ("metrics", Table(["metric", f"in {before}", f"in {after}", "change"], rows, right=(1, 2, 3)))
        ] * bool(rows)
        facts += [("note", f"The runs differ in {listed(run['parameters'])}.")] * bool(run["parameters"])
        was, now = (run["status"][side] or "not run" for side in ("before", "after"))
        lines += [
            f"{run['property']}: {f'still {now}' if was == now else f'{was}, then {now}'}",
            *entries(facts),
            "",
        ]
    differences = (
        f"differ in {listed(compared['differences']).replace('_', ' ')}"
        if compared["differences"]
        else "have the same settings"
    )
    return [*lines, f"collections {before} and {after} {differences}"]


def _moves(cases: Mapping[str, int]) -> str:
    if not cases["shared"]:
        return "none in common; `verify runs replay` sends the same ones"
    return (
        f"{cases['shared']:,} in common: {cases['fixed']:,} fixed, {cases['broken']:,} newly failing, "
        f"{cases['still_failing']:,} still failing"
    )
