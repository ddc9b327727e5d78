"""Compares the verifier with Marabou at eps = 0, on the `sharp` cases and on small ones that Marabou can decide."""

from collections.abc import Iterator, Sequence

from benchmarks import questions, solving, tables
from benchmarks.baselines import marabou
from benchmarks.options import Options
from benchmarks.small import small_questions
from benchmarks.solving import Record
from benchmarks.tables import Target


def measure(options: Options) -> Iterator[Record]:
    version = marabou.version()
    if version:
        marabou.check_encoding()
    for group, members in (("sharp", list(questions.group("sharp").values())), ("small", small_questions())):
        for question in options.some(members, 2):
            ours = solving.solve(question, options.limit(60))
            limit = options.marabou_limit(ours["seconds"])
            theirs = marabou.solve(question, limit) | {"version": version} if version else None
            yield {"name": question.name, "group": group, "k": question.k, "ours": ours, "marabou": theirs}


def line(row: Record) -> dict[str, str]:
    theirs = row["marabou"]
    return {
        "Query": row["name"],
        "k": f"{row['k']:g}",
        "Verdict": tables.verdict(row["ours"]),
        **tables.against_marabou(row),
        "Ahead": _leader(row) if theirs else "",
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    found = []
    for group in ("sharp", "small"):
        claim = f"ahead of Marabou on every {group} query that either decides"
        members = [row for row in rows if row["group"] == group]
        if not all(row["marabou"] for row in members):
            found.append(Target(claim, "Marabou is not installed", None))
            continue
        leaders = [leader for leader in map(_leader, members) if leader != "neither"]
        theirs = sum(row["marabou"]["verdict"] != "unknown" for row in members)
        within = tables.span((row["marabou"]["limit"] for row in members), tables.duration)
        ahead = leaders.count("probverify")
        measured = f"{ahead} of {len(leaders)}; Marabou decides {theirs} within {within}"
        found.append(Target(claim, measured, set(leaders) == {"probverify"}))
    return found


def _leader(row: Record) -> str:
    runs = {"probverify": row["ours"], "Marabou": row["marabou"]}
    times = {name: run["seconds"] for name, run in runs.items() if run["verdict"] != "unknown"}
    return min(times, key=times.__getitem__, default="neither")
