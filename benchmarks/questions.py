"""Defines the benchmark's robustness questions, and reads those about ACAS Xu from the folder `shared`."""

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
    """An input distribution in which x and x' are uniform on the box [low, high]."""

    low: Array
    high: Array

    @staticmethod
    def cube(low: float, high: float, size: int) -> "Box":
        return Box(np.full(size, float(low)), np.full(size, float(high)))


@dataclass(frozen=True, eq=False)
class Rows:
    """An input distribution in which x is a data row, and x' is uniform on its delta-ball within [low, high]."""

    rows: Array
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Question:
    """A Lipschitz query in the max norm, with its true verdict `expect` and violation probability `p` if known."""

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
    """Return the input box of ACAS Xu's property 1."""
    return Box(*map(np.array, input_box(read_vnnlib(SHARED / "data/nets/acasxu/prop_1.vnnlib"), 5)))


def cases(group: str) -> Iterator[dict[str, Any]]:
    """Yield a group's test cases, which have known answers. Each one's `args` are for the `verify` command."""
    places = {"here": SHARED / "cases", "data": SHARED / "data"}
    for case in map(json.loads, (SHARED / "cases/cases.jsonl").read_text().splitlines()):
        if case["group"] == group:
            yield case | {"args": [argument.format_map(places) for argument in case["args"]]}


def group(name: str) -> dict[str, Question]:
    """Return the questions of the case group `billion` or `sharp`, by names such as "1_5" and "1_5/holds"."""
    found = {}
    for case in cases(name):
        label, flags = case["name"].removeprefix("acas-"), case["args"]
        k, delta, eps = (float(flags[flags.index(flag) + 1]) for flag in ("--k", "--delta", "--eps"))
        p = 0.0 if case["expect"] == "holds" else None
        found[label] = Question(label, acas(label[:3]), property_box(), k, delta, eps, case["expect"], p)
    return found


def stored(name: str) -> dict[str, Any]:
    """Return what `python -m benchmarks.calibrate NAME` stored, by network."""
    found: dict[str, Any] = json.loads((STORED / f"{name}.json").read_text())
    return found


def wide(network: str) -> Question:
    k = 2 * stored("steepest")[network]["whole"]["slope"]
    return Question(network, acas(network), WHOLE_RANGE, k, ACAS_DELTA, 1e-9)


def is_vague(estimate: dict[str, float]) -> bool:
    """Return whether an estimate of p is too loose to use: its interval spans more than a factor of ten."""
    return estimate["upper"] > 10 * estimate["lower"]


def tight(network: str, side: str) -> Question:
    """Return a question calibrated to p = eps / 3 (if `side` is "holds") or p = 3 eps (if it is "violated")."""
    entry = stored("tight")[network][side]
    expect = None if entry["lower"] <= TIGHT_EPS < entry["upper"] else side
    p = TIGHT_P[side] if is_vague(entry) else entry["p"]
    name = f"{network}/{side}"
    return Question(name, acas(network), property_box(), entry["k"], ACAS_DELTA, TIGHT_EPS, expect, p)
