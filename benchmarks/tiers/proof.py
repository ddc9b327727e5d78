"""The smallest k that is proved at eps = 0 in a minute, as a multiple of the steepest slope found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import questions, solving, tables
from benchmarks.baselines.evaluators import replayed_ratio
from benchmarks.networks import layers_of
from benchmarks.options import Options
from benchmarks.questions import Question
from benchmarks.solving import Record
from benchmarks.steepest import climb

LADDER = (1.001, 1.01, 1.1, 1.5, 2.0, 4.0, 10.0)


def measure(options: Options) -> Iterator[Record]:
    for network in options.some(options.acas()):
        question = replace(questions.group("billion")[network], eps=0.0, expect=None)
        stored = slope = questions.stored("steepest")[network]["property_1"]["slope"]
        ladder, refuted = list(options.some(LADDER, 2)), 0
        while True:
            run = solving.solve(replace(question, k=ladder[0] * slope), options.limit(60))
            if run["verdict"] == "violated":
                # The stored slope was not the steepest. Retry the same multiple of the steeper one.
                ratio = replayed_ratio(question.model, np.array(run["pair"]))
                run["wrong"] = ratio < ladder[0] * slope * (1 - 1e-6)
                if not run["wrong"]:
                    slope, refuted = max(ratio, _steepest_near(question, run["pair"])), refuted + 1
                    continue
            if run["verdict"] != "unknown" or len(ladder) == 1:
                break
            del ladder[0]
        slopes = {"optimiser": stored, "slope": slope, "refuted": refuted}
        yield {"name": network, **slopes, "multiple": ladder[0], "ours": run}


def _steepest_near(question: Question, pair: list[list[float]]) -> float:
    """Search for the steepest slope near a violating pair, whose segment must cross a region steeper than k."""
    segment, rng = np.linspace(pair[0], pair[1], 4096), np.random.default_rng(0)
    return climb(layers_of(question.model), questions.property_box(), segment, 64, rng)[0]


def line(row: Record) -> dict[str, str]:
    proved = row["ours"]["verdict"] == "holds"
    return {
        "Network": row["name"],
        "Optimiser's slope": f"{row['optimiser']:.5g}",
        "After counterexamples": f"{row['slope']:.5g}",
        "Multiple proved": f"{row['multiple']:g}" if proved else f"none up to {row['multiple']:g}",
        "Verdict": tables.verdict(row["ours"]),
        "Time": tables.solving_time(row["ours"]),
    }


def summary(rows: Sequence[Record]) -> str:
    multiples = tables.span((row["multiple"] for row in rows), "{:g}".format)
    times = tables.span((row["ours"]["seconds"] for row in rows), tables.duration)
    return f"{tables.decided(rows)} in {times}, at {multiples} times the steepest slope"
