"""CROWN alone: the time and memory to bound all the neurons and some outputs of image networks on one box."""

import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from statistics import median

import numpy as np

import verifier
from benchmarks import tables
from benchmarks.images import NETWORKS, digits, resnet_18
from benchmarks.options import Options
from benchmarks.peaks import own_peak
from benchmarks.questions import SHARED, shared_model
from benchmarks.solving import Record
from benchmarks.tables import Target
from benchmarks.tiers.memory import megabytes
from domains.interval import Interval
from frontends.ir import Graph
from frontends.ir.rectify import with_relus
from verifier.engine.clock import Clock
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.inputs import Boxes
from verifier.engine.workers import workers

_BOXES, _OBJECTIVES = 10, 10
_LAYER_SECONDS = 5.0  # estimated, for ResNet-18. Bounding each of its unstable neurons would take hours.


def measure(options: Options) -> Iterator[Record]:
    for name in options.some(("resnet_2b", "LeNet-5", "ResNet-18"), 2):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield process.submit(_measured, name, 1 if options.quick else _BOXES).result()


def _measured(name: str, count: int) -> Record:
    if name == "ResNet-18":
        model, rows, radius = resnet_18(), np.random.default_rng(0).random((1, 3 * 224 * 224)), 1 / 255
    elif name == "LeNet-5":
        model, rows, radius = shared_model(NETWORKS[name]), digits().rows[:count], 0.01
    else:  # 2 / 255, on the scale of standardised images
        rows = np.load(SHARED / "data/competition/cifar_rows.npz")[name][:count].astype(float)
        model, radius = shared_model(NETWORKS[name]), 2 / 255 / 0.25
    graph = verifier.load(model)._graph
    assert graph is not None
    graph, boxes = with_relus(graph), Interval.around(rows[:, None], radius)
    limit = _LAYER_SECONDS if name == "ResNet-18" else np.inf
    runs = [_bounded(graph, boxes[box], limit) for box in range(len(boxes))]
    record = {"name": name, "peak": own_peak(), **{key: median(run[key] for run in runs) for key in runs[0]}}
    # Without shapes no form can be a patch.
    flat = Graph((graph.input_size,), tuple(replace(step, shape=(step.node.size,)) for step in graph.steps))
    dense = (_bounded(flat, boxes[box], limit)["seconds"] for box in range(len(boxes)))
    return record | {"dense": None if record["rough"] else median(dense)}


def _bounded(graph: Graph, box: Interval, seconds: float) -> Record:
    with workers(2, Clock(np.inf)) as pool:
        start, crown = time.perf_counter(), Crown(graph, Boxes(box))
        sum(crown.build(seconds, pool.map))
        for objective in np.array_split(
            np.eye(_OBJECTIVES, graph.output_size), 1 + _OBJECTIVES // crown.forms_at_once
        ):
            crown.lower_bounds(objective, np.zeros(len(objective), int))
        return {
            "seconds": time.perf_counter() - start,
            "unstable": crown.unstable_count,
            "rough": crown.is_rough,
        }


def line(row: Record) -> dict[str, str]:
    return {
        "Network": row["name"],
        "Unstable ReLUs": f"{row['unstable']:,.0f}",
        "A box": tables.duration(row["seconds"]) + " (not every neuron tightened)" * bool(row["rough"]),
        "With dense forms": ""
        if row["dense"] is None
        else f"{row['dense'] / row['seconds']:.1f} times as long",
        "Peak memory": megabytes(row["peak"]),
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    return [
        Target(
            f"{row['name']} within 4 GB", "{Peak memory}; {A box}".format_map(line(row)), row["peak"] < 4e9
        )
        if row["name"] == "ResNet-18"
        else Target(
            f"{row['name']} under 0.3 s a box",
            "{A box}; dense forms take {With dense forms}".format_map(line(row)),
            row["seconds"] < 0.3,
        )
        for row in rows
    ]
