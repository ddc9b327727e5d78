"""Runs Marabou on two copies of a network to decide eps = 0. `make` creates its separate Python environment."""

import json
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from math import log2
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.baselines.evaluators import replayed_ratio
from benchmarks.networks import Array, dense, layers_of
from benchmarks.questions import ROOT, Box, Question

PYTHON = ROOT / ".venv-marabou" / "bin" / "python"
MARGIN = 1e-4
"""A violation must exceed this share of k * delta: Marabou has no strict inequalities, so x = x' would count."""

_WORKER = Path(__file__).with_name("marabou_worker.py")
# One process each. With the usual beta of 10 the local search can walk for ever between mirrored patterns of the
# two copies, which cost the same; with an infinite one it refuses ties, and goes on to split.
_PORTFOLIO = ({"branching": "pseudo-impact", "beta": "inf"}, {"branching": "largest-interval", "beta": "10"})
START_SECONDS = 0.5


@cache
def version() -> str | None:
    """Return the installed version of Marabou, or None if it is not installed."""
    script = "from importlib.metadata import version; print(version('maraboupy'))"
    if not PYTHON.exists():
        return None
    return subprocess.run([PYTHON, "-I", "-c", script], capture_output=True, text=True).stdout.strip() or None


def solve(question: Question, limit: float) -> dict[str, Any]:
    """Run Marabou's configurations in parallel, and return the first sound answer with its solving time alone.

    The verdict is `unknown` if there is none, and `outcome` then says why.
    """
    box = question.inputs
    assert isinstance(box, Box)
    # Marabou's tolerances are absolute. Scaling inputs and biases scales all values alike and keeps the slopes.
    scale = 2.0 ** round(log2(10 / question.delta))
    task = {
        "low": (scale * box.low).tolist(),
        "high": (scale * box.high).tolist(),
        "delta": scale * question.delta,
        "k": question.k,
        "margin": MARGIN * question.k * scale * question.delta,
        "layers": [(w.T.tolist(), (scale * bias).tolist()) for w, bias in layers_of(question.model)],
    }
    outcome = "timeout"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        running = {}
        for number, settings in enumerate(_PORTFOLIO):
            path = Path(folder, f"{number}.json")
            path.write_text(json.dumps(task | settings))
            process = subprocess.Popen([PYTHON, "-I", _WORKER, path], stdout=subprocess.DEVNULL)
            running[path] = processes.enter_context(process)
            processes.callback(running[path].kill)
        deadline = time.monotonic() + limit + START_SECONDS
        while running and time.monotonic() < deadline:
            time.sleep(0.02)
            for path in [path for path, process in running.items() if process.poll() is not None]:
                answer = {"status": "error"} if running.pop(path).returncode else json.loads(path.read_text())
                outcome = _judged(question, box, answer, scale)
                if outcome in ("holds", "violated"):
                    seconds = answer["seconds"]
                    return {"verdict": outcome, "outcome": outcome, "seconds": seconds, "limit": limit}
    return {"verdict": "unknown", "outcome": outcome, "seconds": limit, "limit": limit}


def _judged(question: Question, box: Box, answer: dict[str, Any], scale: float) -> str:
    if answer["status"] == "unsat":
        return "missed the violation" if question.expect == "violated" else "holds"
    if answer["status"] != "sat":
        return str(answer["status"]).lower()
    pair: Array = np.clip(np.array(answer["pair"]) / scale, box.low, box.high)
    close = 1e-6 < np.abs(pair[1] - pair[0]).max() / question.delta <= 1 + 1e-6
    return "violated" if close and replayed_ratio(question.model, pair) > question.k else "spurious pair"


def check_encoding() -> None:
    """Raise unless Marabou finds the known steepest slope of three tiny networks, from both sides."""
    row, eye = np.array([[1.0]]), np.eye(2)
    falling = [(row, np.array([-0.7])), (-2 * row, np.zeros(1))]
    second_output = [(eye, np.array([-0.5, -0.2])), (np.array([[1.0, 2.0], [0.5, -1.0]]), np.zeros(2))]
    steep_outside = [(np.ones((1, 2)), np.array([0.0, -1.0])), (np.array([[1.0], [9.0]]), np.zeros(1))]
    for layers, slope in ((falling, 2.0), (second_output, 3.0), (steep_outside, 1.0)):
        box = Box.cube(0, 1, len(layers[0][0]))
        for factor, expected in ((0.99, "violated"), (1.01, "holds")):
            outcome = solve(Question("", dense(layers), box, factor * slope, 0.01, 0.0), 30)["outcome"]
            if outcome != expected:
                raise RuntimeError(f"Marabou at {factor} times a slope of {slope}: {outcome}, not {expected}")
