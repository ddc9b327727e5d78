"""Measures the time that replaying samples in onnxruntime adds to the `billion` questions."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean, median

from benchmarks import questions, solving, tables
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target

_RUNS = 5


def measure(options: Options) -> Iterator[Record]:
    for network in options.some(options.acas(), 2):
        question, limit = questions.group("billion")[network], options.limit(60)
        ours = solving.solve(question, limit)  # which also loads the kernels
        runs = [
            [solving.run(question, limit, arithmetic=arithmetic) for arithmetic in ("auto", "real")]
            for _ in options.some(range(_RUNS))
        ]
        auto, real = (median(run.work.seconds for run in side) for side in zip(*runs, strict=True))
        draws = replay.draws if (replay := runs[0][0].replay) else 0
        yield {"name": question.name, "ours": ours, "auto": auto, "real": real, "draws": draws}


def line(row: Record) -> dict[str, str]:
    return {
        "Case": row["name"],
        "Verdict": tables.verdict(row["ours"]),
        "Pairs replayed": f"{row['draws']:,}",
        "Time": tables.duration(row["auto"]),
        "Without the replay": tables.duration(row["real"]),
        "Added": f"{row['auto'] / row['real'] - 1:.0%}",
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    added = geometric_mean(row["auto"] / row["real"] for row in rows) - 1
    claim = "the replay adds at most 10% to `billion`, by geometric mean"
    return [Target(claim, f"{added:.1%}", added <= 0.1)]
