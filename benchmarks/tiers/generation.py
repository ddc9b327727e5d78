"""Runs `verify generate` on the three LeNets, and rechecks its findings from the files that it wrote."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks import tables
from benchmarks.networks import Array
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target
from benchmarks.tiers.coverage import DIGITS, LENETS

_SEEDS = 550
_RUNS = (
    ("noise", "all"),
    ("noise", "triplet"),
    ("noise", "none"),
    ("brightness", "all"),
    ("brightness", "triplet"),
    ("contrast", "all"),
    ("occlusion", "all"),
)


def measure(options: Options) -> Iterator[Record]:
    seeds = 8 if options.quick else _SEEDS
    for constraint, guidance in options.some(_RUNS):
        flags = f"--data-scale 1/255 --rows {seeds} --constraint {constraint} --guidance {guidance} --json".split()
        flags += ["--max-change", "0.25"] * (constraint == "noise")
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "verifier", "generate", *map(str, LENETS.values()), *flags]
            command += ["--data", str(DIGITS), "--out", folder]
            start = time.perf_counter()
            done = subprocess.run(command, check=True, capture_output=True)
            seconds, made = time.perf_counter() - start, json.loads(done.stdout)
            images = np.array([Image.open(path) for path in sorted(Path(folder, "images").iterdir())])
            claimed = np.array([row["find"] for row in made["rows"]])
            is_stored_alike = (images == np.load(Path(folder, "inputs.npy"))).all(axis=(1, 2))
            confirmed = claimed & _disagree(images) & is_stored_alike
        yield {
            "name": constraint,
            "guidance": guidance,
            "seeds": seeds,
            **_brief(made),
            "confirmed": int(confirmed.sum()),
            "faintest": int(np.ptp(images[claimed], axis=(1, 2)).min(initial=255)),
            "seconds": seconds,
            "random": _brief(made["baselines"]["random"]),
            "unchanged": _brief(made["baselines"]["seeds"]),
            "wrong": bool((claimed & ~confirmed).any()),
        }


def _disagree(images: Array) -> Array:
    feed = {"input": (images[:, None] / 255).astype(np.float32)}
    sessions = map(onnxruntime.InferenceSession, LENETS.values())
    labels = [session.run(None, feed)[0].argmax(axis=1) for session in sessions]
    return np.asarray(np.ptp(labels, axis=0) > 0)


def _brief(made: Record) -> Record:
    return {key: made[key] for key in ("finds", "adversarial_ratio", "coverage", "coverages")}


def line(row: Record) -> dict[str, str]:
    def both(made: Record) -> str:
        return f"{made['adversarial_ratio']:.1%}, {made['coverage']:.1%}"

    return {
        "Constraint": row["name"],
        "Guidance": row["guidance"],
        "Finds, read back": f"{row['confirmed']} ({row['confirmed'] / row['seeds']:.1%})",
        "Mean coverage": f"{row['coverage']:.2%}",
        "Of LeNet-1, 4 and 5": ", ".join(f"{each:.1%}" for each in row["coverages"]),
        "Random: finds, coverage": both(row["random"]),
        "Seeds: finds, coverage": both(row["unchanged"]),
        "Faintest find": str(row["faintest"]),
        "Time": tables.duration(row["seconds"]),
    }


def summary(rows: Sequence[Record]) -> str:
    full = [row for row in rows if row["guidance"] == "all"]
    finds = ", ".join(
        f"{row['name']} {row['confirmed'] / row['seeds']:.0%} ({row['random']['adversarial_ratio']:.0%})"
        for row in full
    )
    noise = ", ".join(f"`{row['guidance']}` {row['coverage']:.1%}" for row in rows if row["name"] == "noise")
    return f"finds (and of random changes): {finds}; coverage with noise, by guidance: {noise}"


def targets(rows: Sequence[Record]) -> list[Target]:
    full = {row["name"]: row for row in rows if row["guidance"] == "all" and row["seeds"] == _SEEDS}
    found = []
    if row := full.get("brightness"):
        ratio = row["confirmed"] / _SEEDS
        found.append(Target("brightness: more finds than the paper's 87.8%", f"{ratio:.1%}", ratio > 0.878))
    if row := full.get("noise"):
        ratio = row["confirmed"] / _SEEDS
        found += [
            Target("noise of 0.25: at least 99% finds", f"{ratio:.1%}", ratio >= 0.99),
            Target("those 550 inputs cover at least 54%", f"{row['coverage']:.2%}", row["coverage"] >= 0.54),
            Target("in under a minute", tables.duration(row["seconds"]), row["seconds"] < 60),
        ]
    return found
