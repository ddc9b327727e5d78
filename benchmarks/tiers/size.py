"""Measures the cost of one sampled pair as the network grows by factors of ten."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
from onnx import ModelProto

from benchmarks import networks, solving, tables
from benchmarks.baselines import monte_carlo
from benchmarks.options import Options
from benchmarks.questions import Box, Question
from benchmarks.solving import Record
from benchmarks.tables import Target

_WIDTHS = (46, 171, 565, 1814)  # 1e4 to 1e7 multiply-adds
_CHANNELS = (8, 28, 92, 294)  # 1e5 to 1e8
_ABOUT_TEN = 15


def measure(options: Options) -> Iterator[Record]:
    for family, sizes in (("dense", _WIDTHS), ("convolutional", _CHANNELS)):
        before = None
        for size in options.some(sizes, 2):
            if family == "dense":
                model = networks.random_dense([64, *[size] * 4, 10])
            else:
                model = networks.random_convolutional(size)
            row = {"name": family, "operations": _multiply_adds(model), **_costs(model, options)}
            # The sizes are only nearly a factor of ten apart.
            unit_cost = row["cost"] / row["operations"]
            yield row | {"growth": before and 10 * unit_cost / before}
            before = unit_cost


def _multiply_adds(model: ModelProto) -> int:
    pixels = prod(networks.IMAGE[1:]) // 4
    return sum(prod(one.dims) * {1: 0, 2: 1, 4: pixels}[len(one.dims)] for one in model.graph.initializer)


def _costs(model: ModelProto, options: Options) -> Record:
    question = Question("", model, Box.cube(0, 1, prod(networks.example_shape(model))), 0.0, 0.01, 1e-12)
    question = replace(question, k=monte_carlo.twice_the_largest_ratio(question, 256))
    # On a large network, the replay in onnxruntime could take all the time before the first sample.
    limit = options.limit(0.5 if options.quick else 3)
    ours = solving.solve(question, limit, method="sampling", arithmetic="real")
    theirs = (
        monte_carlo.measure(question, 0, dtype, effort=options.effort / 2, patience=0)
        for dtype in (np.float32, np.float64)
    )
    costs = {run["arithmetic"]: 1 / run["rate"] for run in theirs}
    return {"ours": ours, "cost": ours["seconds_a_sample"], **costs}


def line(row: Record) -> dict[str, str]:
    return {
        "Network": row["name"],
        "Multiply-adds": f"{row['operations']:,}",
        "µs a pair": tables.number(1e6 * row["cost"]),
        "Growth": tables.number(row["growth"]) if row["growth"] else "",
        "Monte Carlo, float64": tables.number(1e6 * row["float64"]),
        "Monte Carlo, float32": tables.number(1e6 * row["float32"]),
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    growths = [row["growth"] for row in rows if row["growth"]]
    claim = f"a network ten times larger costs about ten times as much a sample (at most {_ABOUT_TEN})"
    measured = f"{tables.number(min(growths))} to {tables.number(max(growths))}"
    return [Target(claim, measured, max(growths) <= _ABOUT_TEN)]
