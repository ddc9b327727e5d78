"""Runs Marabou on a network file and a property file, which it parses itself."""

import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.baselines.marabou import PYTHON, START_SECONDS, version
from benchmarks.networks import Layer

# Two branching heuristics run in parallel: input splitting (Marabou's default for few inputs) and ReLU splitting.
_PORTFOLIO = ("largest-interval", "pseudo-impact")
_SCRIPT = """
import sys, time
from maraboupy import MarabouCore
start = time.perf_counter()
MarabouCore.maraboupyMain(["Marabou", *sys.argv[1:]])
print("\\nseconds", time.perf_counter() - start)
"""


def solve(model: Path, specification: Path, limit: float) -> dict[str, Any] | None:
    """Return the first answer of either heuristic, timed without Python's start-up, or None without Marabou."""
    if version() is None:
        return None
    found = {
        "verdict": "unknown",
        "outcome": "timeout",
        "seconds": limit,
        "limit": limit,
        "version": version(),
    }
    with ExitStack() as resources:
        running = {}
        for branching in _PORTFOLIO:
            log = resources.enter_context(tempfile.TemporaryFile("w+"))
            arguments = [str(model), str(specification), "--verbosity", "0", "--branch", branching]
            command = [str(PYTHON), "-I", "-c", _SCRIPT, *arguments]
            process = resources.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            resources.callback(process.kill)
            running[process] = log
        deadline = time.monotonic() + limit + START_SECONDS
        while running and time.monotonic() < deadline:
            time.sleep(0.01)
            for log in [running.pop(process) for process in list(running) if process.poll() is not None]:
                log.seek(0)
                text = log.read()
                answer, seconds = re.search("^(un)?sat$", text, re.M), re.search("^seconds (.+)$", text, re.M)
                if answer and seconds:
                    verdict = "holds" if answer[1] else "violated"
                    return found | {"verdict": verdict, "outcome": verdict, "seconds": float(seconds[1])}
    return found if running else found | {"outcome": "error"}


def nnet(layers: list[Layer]) -> str:
    """Write the layers in the NNet text format, for inputs in [0, 1]. Marabou reads wide ONNX layers very slowly."""
    sizes = [len(layers[0][0]), *(len(bias) for _, bias in layers)]
    scales = [[0] * sizes[0], [1] * sizes[0], [0] * (sizes[0] + 1), [1] * (sizes[0] + 1)]
    rows = [[len(layers), sizes[0], sizes[-1], max(sizes)], sizes, [0], *scales]
    for weights, bias in layers:
        rows += [*weights.T.tolist(), *bias[:, None].tolist()]
    return "".join(f"{','.join(f'{value:.10g}' for value in row)},\n" for row in rows)
