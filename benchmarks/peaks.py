"""Measures peak memory. It imports no tier, since their libraries would add 200 MB to a fresh process."""

import re
import resource
import sys
from pathlib import Path
from typing import Any

import numpy as np

import verifier


def own_peak() -> int:
    """Return this process's peak memory in bytes. On Linux, getrusage would include the parent's peak."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else usage(resource.RUSAGE_SELF)


def usage(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def of_coverage(path: Path, shape: tuple[int, int]) -> dict[str, Any]:
    """Measure a model's coverage on random inputs of this shape, with the peaks after loading it and at the end."""
    network, loaded = verifier.load(path), own_peak()
    result = verifier.measure_coverage(network, np.random.default_rng(0).standard_normal(shape))
    figures = {field: getattr(result, field) for field in ("triplets", "rows", "seconds")}
    return {**figures, "loaded": loaded, "peak": own_peak()}
