"""Rewrites the marked sections of docs/performance.md, and its plots, from the saved results."""

import argparse
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from benchmarks import results, tables
from benchmarks.questions import ACAS, ROOT
from benchmarks.solving import Record
from benchmarks.tiers import TIERS

PAGE = ROOT / "docs" / "performance.md"

_SECTION = re.compile(r"(<!-- begin (\S+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)
_STATUS = {True: "met", False: "**missed**", None: "not measured"}


def targets(measured: Mapping[str, Record]) -> str:
    rows = [
        {"Tier": name, "Target": target.claim, "Measured": target.measured, "Result": _result(target)}
        for name, tier in TIERS.items()
        if name in measured
        for target in tier.targets(measured[name]["rows"])
    ]
    wrong = sum(results.is_wrong(row) for result in measured.values() for row in result["rows"])
    rows.append(
        {"Tier": "all", "Target": "no wrong verdict", "Measured": str(wrong), "Result": _STATUS[not wrong]}
    )
    return tables.markdown(rows)


def _result(target: tables.Target) -> str:
    return "**partly measured**, and met there" if target.is_partial and target.met else _STATUS[target.met]


def provenance(measured: Mapping[str, Record]) -> str:
    """One row for the tiers that share their hardware, versions and options."""
    groups = defaultdict(list)
    for name in (name for name in TIERS if name in measured):
        result = measured[name]
        options = result["options"]
        hardware = "{processor}, {cores} cores, {memory_gb} GB, {system}".format_map(result["hardware"])
        versions = ", ".join(f"{package} {version}" for package, version in result["versions"].items())
        flags = " --quick" * options["quick"] + (f" --cap {options['cap']:g}" if options["cap"] else "")
        if tuple(options["networks"]) != ACAS:
            flags += f" --networks {' '.join(options['networks'])}"
        groups[result["date"], result["commit"], hardware, versions].append(name + flags)
    titles = ("Date", "Commit", "Hardware", "Versions")
    return tables.markdown(
        [{"Tiers": ", ".join(names), **dict(zip(titles, key, strict=True))} for key, names in groups.items()]
    )


def filled(page: str, sections: Mapping[str, str]) -> str:
    """The page with these between its markers. Any other marked section becomes empty."""
    return _SECTION.sub(lambda m: m[1] + (f"\n{sections[m[2]]}\n\n" if m[2] in sections else "") + m[3], page)


def main() -> None:
    from benchmarks.plots import draw_all  # only this command needs matplotlib

    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.FOLDER, metavar="DIR")
    parser.add_argument("--into", type=Path, default=PAGE.parent, metavar="DIR", help="in place of docs")
    given = parser.parse_args()
    measured = results.load(given.results)
    if not measured:
        parser.error(f"{given.results} holds no results; run python -m benchmarks first")
    rows = {name: result["rows"] for name, result in measured.items()}
    sections = {name: tables.markdown(TIERS[name].table(rows[name])) for name in rows}
    sections |= {"targets": targets(measured), "machine": provenance(measured), **draw_all(rows, given.into)}
    (given.into / PAGE.name).write_text(filled(PAGE.read_text(), sections))


if __name__ == "__main__":
    main()
