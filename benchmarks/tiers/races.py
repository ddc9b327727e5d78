"""The tiers in which the verifier races Monte Carlo in float32."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks import questions, tables
from benchmarks.images import NETWORKS, around_rows, around_windows
from benchmarks.options import Options
from benchmarks.questions import ACAS
from benchmarks.race import line, race, slowest_target
from benchmarks.solving import Record
from benchmarks.tables import Target

_WIDE = ("1_1", "3_5", "5_9")  # the first, the middle and the last, since each takes minutes


def billion(options: Options) -> Iterator[Record]:
    for network in options.some(options.acas(), 2):
        yield race(questions.group("billion")[network], 60, options)


def tight(options: Options) -> Iterator[Record]:
    for network in options.some(options.acas()):
        for side in ("holds", "violated"):
            yield race(questions.tight(network, side), 15, options)


def tight_line(row: Record) -> dict[str, str]:
    return {"Case": row["name"], "p": tables.number(row["monte_carlo"]["p"])} | line(row)


def wide(options: Options) -> Iterator[Record]:
    for network in options.some(options.acas(_WIDE)):
        yield race(questions.wide(network), 1500, options)


def images(options: Options) -> Iterator[Record]:
    for question in (*map(around_rows, options.some(list(NETWORKS), 2)), around_windows()):
        for eps in options.some((1e-4, 1e-5, 1e-6)):
            yield race(replace(question, eps=eps), 60, options)


def image_targets(rows: Sequence[Record]) -> list[Target]:
    runs = [row["ours"] for row in rows]
    decided = sum(run["verdict"] != "unknown" and run["seconds"] <= 60 for run in runs)
    measured = f"{decided} of {len(runs)}; longest {tables.duration(max(run['seconds'] for run in runs))}"
    targets = [Target("all decided within 60 s", measured, decided == len(runs))]
    for kind, is_lstm in (("image networks", False), ("the LSTM", True)):
        if own := [row for row in rows if (row["name"] == "LSTM") == is_lstm]:
            slowest = slowest_target(own, 1)
            targets.append(slowest._replace(claim=f"{kind}: {slowest.claim}"))
    return targets


def falling_eps(options: Options) -> Iterator[Record]:
    """Race Monte Carlo at decreasing eps, on the `billion` and `wide` questions of one ACAS Xu network."""
    middle = ACAS[len(ACAS) // 2]
    subjects = {"billion": questions.group("billion")[middle], "wide": questions.wide(middle)}
    for tier, question in subjects.items():
        for power in options.some(range(3, 10 if tier == "billion" else 8), 2):
            yield race(replace(question, name=f"{tier} {middle}", eps=float(f"1e-{power}")), 90, options)
