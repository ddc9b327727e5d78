"""Measures the default method's overhead over float64 Monte Carlo, on questions where bounds cannot help."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import questions, race
from benchmarks.baselines import monte_carlo, stopping
from benchmarks.images import around_rows
from benchmarks.options import Options
from benchmarks.questions import Box
from benchmarks.solving import Record
from benchmarks.tables import Target, number

_SECONDS, _TRIES = 2.0, 3


def measure(options: Options) -> Iterator[Record]:
    dense = around_rows("mnistfc 256x4")
    cube = replace(dense, name=f"{dense.name}, unit cube", inputs=Box.cube(0, 1, 784))
    cube = replace(cube, k=monte_carlo.twice_the_largest_ratio(cube))
    coarse = replace(questions.wide("3_5"), name="ACAS Xu 3_5, whole range, delta = 0.25", delta=0.25)
    others = map(around_rows, ("mnistfc 256x2", "LeNet-5", "resnet_2b"))
    for question in options.some((around_rows("LeNet-1"), cube, *others, coarse), 2):
        rate = monte_carlo.measure(question, 0, np.float64, effort=options.effort, patience=0)["rate"]
        draws = rate * (0.2 if options.quick else _SECONDS)
        sized = replace(question, eps=float(f"{stopping.bounds(draws, 0)[1]:.1g}"))
        tries = [race.race(sized, 20, options, np.float64) for _ in options.some(range(_TRIES))]
        yield sorted(tries, key=race.speed_up)[len(tries) // 2]


def line(row: Record) -> dict[str, str]:
    cells = race.line(row)
    del cells["Times faster"]
    return cells | {"Its evaluator": row["monte_carlo"]["evaluator"], "Times slower": _slower(row)}


def targets(rows: Sequence[Record]) -> list[Target]:
    worst = min(rows, key=race.speed_up)
    met = all(map(race.our_seconds, rows)) and 1 / race.speed_up(worst) <= 1.25
    claim = "where cells cannot help, at most 1.25 times slower than Monte Carlo in float64"
    return [Target(claim, f"{_slower(worst)} ({worst['name']})", met)]


def _slower(row: Record) -> str:
    return "over " * (not race.our_seconds(row)) + number(1 / race.speed_up(row))
