"""Equivalence and fairness: rounded and quantized copies of real networks, and proved shares of unfair inputs."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import onnxruntime

import verifier
from benchmarks import tables
from benchmarks.options import Options
from benchmarks.questions import SHARED, acas
from benchmarks.solving import Record
from benchmarks.tables import Target

_EXPORTS = SHARED / "data/exports"
_NETWORKS = [f"{a}_{b}" for a, b in product(range(1, 6), range(1, 10))]
_WANTED = {0.05: 135, 0.01: 125}
_LIMIT, _WIDTH, _NOISE = 60.0, 0.01, 0.03


def rounded(options: Options) -> Iterator[Record]:
    """Compare each ACAS Xu network with its weights rounded to float16."""
    for tolerance, box in options.some(list(product(_WANTED, (3, 4, 1)))):
        region, limit = SHARED / f"data/nets/acasxu/prop_{box}.vnnlib", options.limit(_LIMIT)
        results = [
            verifier.verify_equivalence(
                acas(name),
                _in_float16(acas(name)),
                tolerance=tolerance,
                inputs=region,
                arithmetic="real",
                timeout=limit,
            )
            for name in options.some(options.acas(_NETWORKS), 2)
        ]
        runs = {
            "verdicts": [each.verdict for each in results],
            "seconds": [each.work.seconds for each in results],
        }
        yield {"name": f"property {box}", "tolerance": tolerance, **runs}


def _in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    copy: onnx.ModelProto = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in copy.graph.initializer:
        if (values := onnx.numpy_helper.to_array(tensor)).dtype == np.float32:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(values.astype(np.float16).astype(np.float32), tensor.name)
            )
    return copy


def rounded_line(row: Record) -> dict[str, str]:
    counts = {
        verdict.title(): str(row["verdicts"].count(verdict)) for verdict in ("holds", "violated", "unknown")
    }
    times = {
        "Median": tables.duration(median(row["seconds"])),
        "Longest": tables.duration(max(row["seconds"])),
    }
    return {"Box": row["name"], "Tolerance": f"{row['tolerance']:g}"} | counts | times


def rounded_targets(rows: Sequence[Record]) -> list[Target]:
    found = []
    for tolerance, wanted in _WANTED.items():
        runs = [
            run
            for row in rows
            if row["tolerance"] == tolerance
            for run in zip(row["verdicts"], row["seconds"], strict=True)
        ]
        times = [seconds for verdict, seconds in runs if verdict != "unknown"]
        measured = f"{len(times)} of {len(runs)}; longest {tables.duration(max(times, default=0))}"
        met = len(runs) - len(times) <= 135 - wanted if runs else None
        found.append(
            Target(
                f"at least {wanted} of 135 decided at {tolerance:g} within 60 s",
                measured,
                met,
                len(runs) < 135,
            )
        )
    return found


def quantized(options: Options) -> Iterator[Record]:
    """Compare the labels of an MNIST network with those of its int8 and float16 copies."""
    with np.load(SHARED / "data/mnist/mnist_test.npz") as arrays:
        digits = arrays["images"][: 200 if options.quick else None].reshape(-1, 1, 28, 28) / 255
    model, data = _EXPORTS / "cnn.onnx", verifier.Data(digits, bounds=(0, 1))
    for copy in (_EXPORTS / "cnn_int8.onnx", _EXPORTS / "cnn_fp16.onnx"):
        direct = int((_labels(model, digits) != _labels(copy, digits)).sum())
        rows, noise = (
            verifier.verify_equivalence(model, copy, property="label", inputs=data, eps=0.01, delta=delta)
            for delta in (None, _NOISE)
        )
        counts = [round(end * len(digits)) for end in (rows.probability.lower, rows.probability.upper)]
        yield {
            "name": copy.name,
            "direct": direct,
            "counted": counts[1],
            "seconds": rows.work.seconds,
            "noise": {"verdict": noise.verdict, "seconds": noise.work.seconds},
            "wrong": counts != [direct, direct],
        }


def _labels(path: Path, images: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(path)
    (port,) = session.get_inputs()
    typed = images.astype(np.float16 if "16" in port.type else np.float32)
    return np.array([session.run(None, {port.name: image[None]})[0].argmax() for image in typed])


def quantized_line(row: Record) -> dict[str, str]:
    counted = f"{row['counted']} in {tables.duration(row['seconds'])}"
    noise = f"{row['noise']['verdict']} in {tables.duration(row['noise']['seconds'])}"
    return {
        "Copy": row["name"],
        "Counted": counted,
        "In onnxruntime": str(row["direct"]),
        "Under noise": noise,
    }


def quantized_targets(rows: Sequence[Record]) -> list[Target]:
    cells = list(map(quantized_line, rows))
    counts = "; ".join(
        f"{each['Copy']}: {each['Counted']}, against {each['In onnxruntime']}" for each in cells
    )
    is_quick = all(row["noise"]["verdict"] != "unknown" and row["noise"]["seconds"] < 10 for row in rows)
    return [
        Target(
            "the digits with different labels are those of a direct count",
            counts,
            not any(row["wrong"] for row in rows),
        ),
        Target(
            "a verdict under noise within 10 s", "; ".join(each["Under noise"] for each in cells), is_quick
        ),
    ]


def unfair(options: Options) -> Iterator[Record]:
    """Bound the share of inputs whose label changes with sex, with no appeal to chance."""
    for name in options.some(["coded_logistic_blind", "coded_logistic", "coded_trees"], 2):
        law, limit = _EXPORTS / "coded.toml", options.limit(_LIMIT)
        result = verifier.verify_fairness(
            _EXPORTS / f"{name}.onnx",
            protected="sex",
            inputs=law,
            eps=1,
            require="proof",
            width=_WIDTH,
            timeout=limit,
        )
        bounds = result.probability
        yield {"name": name, "lower": bounds.lower, "upper": bounds.upper, "seconds": result.work.seconds}


def unfair_line(row: Record) -> dict[str, str]:
    bounds = tables.span((row["lower"], row["upper"]))
    return {"Model": row["name"], "Proved bounds": bounds, "Time": tables.duration(row["seconds"])}


def unfair_targets(rows: Sequence[Record]) -> list[Target]:
    measured = "; ".join("{}: {} in {}".format(*unfair_line(row).values()) for row in rows)
    return [
        Target(
            "proved bounds narrower than 0.01 within 60 s",
            measured,
            all(row["upper"] - row["lower"] < _WIDTH for row in rows),
        )
    ]
