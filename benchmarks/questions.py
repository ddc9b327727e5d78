"""What a question is, and the ACAS Xu questions, which are read in place from the folder `shared`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.networks import Array
from frontends.vnnlib import input_box, read_vnnlib

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
STORED = ROOT / "benchmarks" / "stored"

ACAS = tuple(f"{a}_{b}" for a in range(1, 6) for b in (1, 5, 9))
ACAS_DELTA = 0.001
TIGHT_EPS = 1e-7
TIGHT_P = {"holds": TIGHT_EPS / 3, "violated": 3 * TIGHT_EPS}


@dataclass(frozen=True, eq=False)
class Box:
    """x and x' are uniform on a box."""

    low: Array
    high: Array

    @staticmethod
    def cube(low: float, high: float, size: int) -> "Box":
        return Box(np.full(size, float(low)), np.full(size, float(high)))


@dataclass(frozen=True, eq=False)
class Rows:
    """x is a row, and x' is uniform on the part of its ball that lies in [low, high]."""

    rows: Array
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Question:
    """In the max norm. `expect` is the right verdict and `p` the chance of a violation, where they are known."""

    name: str
    model: onnx.ModelProto
    inputs: Box | Rows
    k: float
    delta: float
    eps: float
    expect: str | None = None
    p: float | None = None


WHOLE_RANGE = Box(np.array([-0.3284, -0.5, -0.5, -0.5, -0.5]), np.array([0.6799, 0.5, 0.5, 0.5, 0.5]))


@cache
def shared_model(path: str) -> onnx.ModelProto:
    return onnx.load(SHARED / "data" / path)


def acas(network: str) -> onnx.ModelProto:
    return shared_model(f"nets/acasxu/ACASXU_run2a_{network}_batch_2000.onnx")


@cache
def property_box() -> Box:
    """The input box of ACAS Xu's property 1."""
    return Box(*map(np.array, input_box(read_vnnlib(SHARED / "data/nets/acasxu/prop_1.vnnlib"), 5)))


def cases(group: str) -> Iterator[dict[str, Any]]:
    """The cases with known answers. `args` is for the `verify` command."""
    places = {"here": SHARED / "cases", "data": SHARED / "data"}
    for case in map(json.loads, (SHARED / "cases/cases.jsonl").read_text().splitlines()):
        if case["group"] == group:
            yield case | {"args": [argument.format_map(places) for argument in case["args"]]}


def group(name: str) -> dict[str, Question]:
    """The cases of `billion` or `sharp`, by names such as "1_5" and "1_5/holds"."""
    found = {}
    for case in cases(name):
        label, flags = case["name"].removeprefix("acas-"), case["args"]
        k, delta, eps = (float(flags[flags.index(flag) + 1]) for flag in ("--k", "--delta", "--eps"))
        p = 0.0 if case["expect"] == "holds" else None
        found[label] = Question(label, acas(label[:3]), property_box(), k, delta, eps, case["expect"], p)
    return found


def stored(name: str) -> dict[str, Any]:
    """What `python -m benchmarks.calibrate NAME` found, by network."""
    found: dict[str, Any] = json.loads((STORED / f"{name}.json").read_text())
    return found


def wide(network: str) -> Question:
    k = 2 * stored("steepest")[network]["whole"]["slope"]
    return Question(network, acas(network), WHOLE_RANGE, k, ACAS_DELTA, 1e-9)


def is_vague(estimate: dict[str, float]) -> bool:
    """Whether it rests on under ten hits or so, and says less than the p that k was chosen for."""
    return estimate["upper"] > 10 * estimate["lower"]


def tight(network: str, side: str) -> Question:
    """`side` is "holds" or "violated". It is taken as known only if the stored interval leaves eps out."""
    entry = stored("tight")[network][side]
    expect = None if entry["lower"] <= TIGHT_EPS < entry["upper"] else side
    p = TIGHT_P[side] if is_vague(entry) else entry["p"]
    return Question(
        f"{network}/{side}", acas(network), property_box(), entry["k"], ACAS_DELTA, TIGHT_EPS, expect, p
    )
