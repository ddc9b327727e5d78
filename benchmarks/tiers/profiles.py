"""Checks each k that `profile` reports by running `verify` on it with another seed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import verifier
from benchmarks import questions, solving, tables
from benchmarks.images import around_rows
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target, number


def measure(options: Options) -> Iterator[Record]:
    billion = questions.group("billion")
    subjects: list[tuple[str, questions.Question, Sequence[float]]] = [
        (f"ACAS Xu {name}", billion[name], (1e-3, 1e-6, 1e-9)) for name in ("1_1", "4_5")
    ]
    subjects.append(("mnistfc 256x2", around_rows("mnistfc 256x2"), (1e-2, 1e-4)))
    for name, question, levels in options.some(subjects):
        inputs = solving.distribution(question)
        asked = {"delta": question.delta, "inputs": inputs, "timeout": options.limit(60)}
        (curve,) = verifier.profile(question.model, eps=levels, **asked).curves
        for found in curve.thresholds:
            ours = None
            if found.k:
                checked = solving.run(replace(question, k=found.k, eps=found.eps), options.limit(60), seed=1)
                ours = solving.brief(checked) | {"wrong": checked.verdict == "violated"}
            yield {
                "name": name,
                **vars(found),
                "steepest": curve.steepest_slope,
                "bound": curve.lipschitz_bound,
                "seconds": curve.work.seconds,
                "ours": ours,
            }


def line(row: Record) -> dict[str, str]:
    run = row["ours"]
    return {
        "Network": row["name"],
        "Profile's time": tables.duration(row["seconds"]),
        "Steepest slope": number(row["steepest"]),
        "Proved bound": number(row["bound"]) if row["bound"] else "none",
        "eps": number(row["eps"]),
        "Violated at": number(row["violated"]) if row["violated"] else "",
        "k": number(row["k"]) if row["k"] else "none",
        "With another seed": f"{tables.verdict(run)}, in {tables.duration(run['seconds'])}" if run else "",
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    confirmed = sum(bool(row["ours"]) and row["ours"]["verdict"] == "holds" for row in rows)
    claim = "`verify` confirms each k with another seed"
    return [Target(claim, f"{confirmed} of {len(rows)}", confirmed == len(rows))]
