"""Rewrites the marked sections of docs/performance.md from the saved results, or prints the rows of some tiers."""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks import results, tables
from benchmarks.questions import ROOT
from benchmarks.solving import Record
from benchmarks.tiers import TIERS

PAGE = ROOT / "docs" / "performance.md"

_SECTION = re.compile(r"(<!-- (begin|rows) ([a-z ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_STATUS = {True: "met", False: "**missed**", None: "not measured"}


def summaries(measured: Mapping[str, Record]) -> str:
    titles = ("Tier", "Target", "Measured", "Result")
    rows = [(name, *cells) for name, result in measured.items() for cells in _summary(name, result["rows"])]
    return tables.markdown([dict(zip(titles, row, strict=True)) for row in rows]) if rows else "Not measured."


def _summary(name: str, rows: list[Record]) -> Iterator[tuple[str, str, str]]:
    tier = TIERS[name]
    if tier.summary is not None:
        yield "", tier.summary(rows), ""
    for target in tier.targets(rows):
        yield target.claim, target.measured, _result(target)
    if wrong := sum(map(results.is_wrong, rows)):
        yield "no wrong verdict", str(wrong), _STATUS[False]


def _rows(name: str, measured: Mapping[str, Record]) -> str:
    return tables.markdown(list(map(TIERS[name].line, measured[name]["rows"])))


def _result(target: tables.Target) -> str:
    return "**partly measured**, and met there" if target.is_partial and target.met else _STATUS[target.met]


def provenance(measured: Mapping[str, Record]) -> str:
    """Tabulate when and where the tiers were measured, with one row for each date, commit and machine."""
    groups = defaultdict(list)
    for name, result in measured.items():
        options = result["options"]
        hardware = "{processor}, {cores} cores, {memory_gb} GB".format_map(result["hardware"])
        flags = " --quick" * options["quick"] + (f" --cap {options['cap']:g}" if options["cap"] else "")
        groups[result["date"], result["commit"], hardware].append(name + flags)
    titles = ("Tiers", "Date", "Commit", "Hardware")
    rows = [(", ".join(names), *key) for key, names in groups.items()]
    return tables.markdown([dict(zip(titles, row, strict=True)) for row in rows])


def filled(page: str, measured: Mapping[str, Record]) -> str:
    """Fill each marked section with the summaries of the tiers it names, one tier's rows, or the hardware."""

    def section(kind: str, names: list[str]) -> str:
        if kind == "rows" and names[0] in measured:
            return _rows(names[0], measured)
        if names == ["machine"]:
            return provenance(measured)
        return summaries({name: measured[name] for name in names if name in measured})

    return _SECTION.sub(
        lambda found: f"{found[1]}\n{section(found[2], found[3].split())}\n\n{found[4]}", page
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("tiers", nargs="*", metavar="TIER", help="print their rows, and write nothing")
    parser.add_argument("--results", type=Path, default=results.FOLDER, metavar="DIR")
    parser.add_argument("--into", type=Path, default=PAGE.parent, metavar="DIR", help="in place of docs")
    given = parser.parse_args()
    measured = results.load(given.results)
    if (missing := set(given.tiers) - set(measured)) or not measured:
        names = ", ".join(sorted(missing)) or "any tier"
        parser.error(f"{given.results} holds no results of {names}; run python -m benchmarks first")
    for name in given.tiers:
        print(_rows(name, measured), end="\n\n")
    if not given.tiers:
        (given.into / PAGE.name).write_text(filled(PAGE.read_text(), measured))


if __name__ == "__main__":
    main()
