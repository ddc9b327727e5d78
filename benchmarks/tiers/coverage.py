"""Triplet coverage: the paper's LeNets, very wide layers, and proofs that combinations are unreachable."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

import verifier
from benchmarks import networks, peaks, tables
from benchmarks.networks import Array
from benchmarks.options import Options
from benchmarks.questions import ROOT, SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target
from benchmarks.tiers.memory import megabytes
from verifier.coverage import scores
from verifier.coverage.neurons import Definition, Neurons
from verifier.coverage.tables import Tables
from verifier.coverage.wiring import Wiring

LENETS = {f"LeNet-{number}": SHARED / f"data/mnist/lenet{number}.onnx" for number in (1, 4, 5)}
DIGITS = SHARED / "data/mnist/mnist_test.npz"
SCALE: Any = Fraction(1, 255)

_KNOWN = {"LeNet-1": (1998, 0, 0.0), "LeNet-4": (47640, 23873, 0.6207), "LeNet-5": (651720, 501134, 0.8640)}
_ACAS = "data/nets/acasxu/ACASXU_run2a_{}_batch_2000.onnx"
_WHOLE_RANGE = ([-0.3284, -0.5, -0.5, -0.5, -0.5], [0.6799, 0.5, 0.5, 0.5, 0.5])
_PROPERTY_1 = ([0.6, -0.5, -0.5, 0.45, -0.5], [0.6799, 0.5, 0.5, 0.5, -0.45])


def digits(options: Options) -> Iterator[Record]:
    with np.load(DIGITS) as arrays:
        images = arrays["images"]
    for name, model in options.some(list(LENETS.items())):
        network = verifier.load(model)
        runs = [verifier.measure_coverage(network, images, data_scale=SCALE) for _ in options.some(range(3))]
        neurons = Neurons(network, Definition())
        states = neurons.states(neurons.read(images.reshape(len(images), -1) / 255))
        generator = np.random.default_rng(0)
        draws = [Tables.of(neurons.wiring, generator.choice(states, 10, replace=False)) for _ in range(1000)]
        command = [sys.executable, "-m", "verifier", "coverage", str(model), "--data", str(DIGITS)]
        fields = ("triplets", "covered", "coverage", "neuron_coverage")
        subset = verifier.measure_coverage(network, images, data_scale=SCALE, subset=True).subset
        yield {
            "name": name,
            **{field: getattr(runs[0], field) for field in fields},
            "seconds": median(run.seconds for run in runs),
            "command_seconds": median(_timed([*command, "--data-scale", "1/255"]) for _ in runs),
            "listing_seconds": len(images) * _update_by_listing(neurons.wiring, states[:20]),
            "ten": fmean(map(scores.coverage, draws)),
            "ten_neurons": fmean(map(scores.neuron_coverage, draws)),
            "subset": len(subset or ()),
        }


def _timed(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def _update_by_listing(wiring: Wiring, states: Array) -> float:
    """Return the seconds per input of a naive baseline that keeps twelve bits for every triplet, in NumPy."""
    pairs = {link: np.triu_indices(wiring.widths[link[0]], 1) for link in wiring.links}
    seen = {link: np.zeros((len(pairs[link][0]), wiring.widths[link[1]]), np.uint16) for link in wiring.links}
    start, one = time.perf_counter(), np.uint16(1)
    for row in states.astype(np.uint16):
        for link, bits in seen.items():
            i, j = (row[wiring.spans[link[0]]][each, None] for each in pairs[link])
            q = row[wiring.spans[link[1]]]
            bits |= one << (2 * i + j) | one << (4 + 2 * i + q) | one << (8 + 2 * j + q)
    return (time.perf_counter() - start) / len(states)


def digits_line(row: Record) -> dict[str, str]:
    return {
        "Model": row["name"],
        "Triplets": f"{row['triplets']:,}",
        "Covered": f"{row['covered']:,}",
        "Coverage": f"{row['coverage']:.2%}",
        "Of ten digits": f"{row['ten']:.2%}",
        "Their neuron coverage": f"{row['ten_neurons']:.1%}",
        "Subset": f"{row['subset']:,}",
        "Time": tables.duration(row["seconds"]),
        "As a command": tables.duration(row["command_seconds"]),
        "Listing triplets": tables.duration(row["listing_seconds"], True),
    }


def digits_summary(rows: Sequence[Record]) -> str:
    template = "{Model}: {Coverage} of {Triplets} triplets"
    return "; ".join(template.format_map(digits_line(row)) for row in rows)


def digits_targets(rows: Sequence[Record]) -> list[Target]:
    right = sum((r["triplets"], r["covered"], round(r["coverage"], 4)) == _KNOWN[r["name"]] for r in rows)
    claim = "the known counts and scores of the LeNets"
    found = [Target(claim, f"{right} of {len(rows)}", right == len(rows))]
    if len(rows) == len(LENETS):
        ten, last = fmean(row["ten"] for row in rows), rows[-1]
        times = f"{tables.duration(last['seconds'])}; {tables.duration(last['command_seconds'])} as a command"
        is_close, is_fast = abs(ten - 0.089) <= 0.002, last["command_seconds"] <= 2.5
        found.append(Target("ten random digits cover the paper's 8.9%, within 0.2", f"{ten:.2%}", is_close))
        found.append(Target("LeNet-5 on 10,000 digits in about 2 s (at most 2.5)", times, is_fast))
    return found


def wide_layers(options: Options) -> Iterator[Record]:
    for width in options.some((1024, 4096)):
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            path = Path(folder, "wide.onnx")
            path.write_bytes(networks.random_dense((64, width, width, 10)).SerializeToString())
            shape = 500 if options.quick else 10_000, 64
            yield {"name": str(width), **process.submit(peaks.of_coverage, path, shape).result()}


def wide_line(row: Record) -> dict[str, str]:
    return {
        "Two layers of": f"{int(row['name']):,}",
        "Triplets": f"{row['triplets']:,}",
        "Inputs": f"{row['rows']:,}",
        "Time": tables.duration(row["seconds"]),
        "Peak once the model is read": megabytes(row["loaded"]),
        "Peak at the end": megabytes(row["peak"]),
    }


def wide_targets(rows: Sequence[Record]) -> list[Target]:
    claim = "two adjacent layers of 4,096 neurons in under 1 GB"
    return [Target(claim, megabytes(row["peak"]), row["peak"] < 1e9) for row in rows if row["name"] == "4096"]


def reachable(options: Options) -> Iterator[Record]:
    questions: list[tuple[str, Any, Any]] = [
        ("the example, on [-1, 1]", ROOT / "examples/pendulum.onnx", ([-1] * 2, [1] * 2)),
        ("ACAS Xu 1_1, property 1", SHARED / _ACAS.format("1_1"), _PROPERTY_1),
        ("ACAS Xu 1_1, whole range", SHARED / _ACAS.format("1_1"), _WHOLE_RANGE),
        ("cartpole, on [-1, 1]", SHARED / "data/nets/rl_benchmarks/cartpole.onnx", ([-1] * 4, [1] * 4)),
        ("LeNet-5, on [0, 1]", LENETS["LeNet-5"], None),
    ]
    for name, model, bounds in options.some(questions):
        data: dict[str, Any] = {"data": DIGITS, "data_scale": SCALE}
        if bounds is not None:
            rows = np.random.default_rng(0).uniform(bounds[0], bounds[1], (10_000, len(bounds[0])))
            data = {"data": rows, "bounds": bounds}
        result = verifier.measure_coverage(model, **data, prove=True, timeout=options.limit(30))
        figures = {key: value for key, value in vars(result.reachable).items() if key not in ("low", "high")}
        yield {"name": name, "seen": result.coverage, "seconds": result.seconds, **figures}


def reachable_line(row: Record) -> dict[str, str]:
    counts = {"Ruled out": "ruled_out", "Witnessed": "witnessed", "Ties": "ties", "Undecided": "undecided"}
    return {
        "Network": row["name"],
        "Coverage": f"{row['seen']:.2%}",
        "Of what is not ruled out": f"{row['coverage']:.2%}",
        **{title: f"{row[key]:,}" for title, key in counts.items()},
        "Time": tables.duration(row["seconds"]),
    }


def reachable_summary(rows: Sequence[Record]) -> str:
    seen, of_rest = (tables.span((row[key] for row in rows), "{:.0%}".format) for key in ("seen", "coverage"))
    undecided = tables.span((row["undecided"] for row in rows), "{:,}".format)
    return f"coverage of {seen}, and {of_rest} of what is not ruled out; {undecided} undecided"
