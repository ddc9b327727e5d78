"""The hardware and the versions that a result was measured with."""

import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> dict[str, Any]:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return {
        "processor": named[1] if named else platform.processor(),
        "cores": CORES,
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
    }


def versions() -> dict[str, str]:
    packages = ("probverify", "numpy", "numba", "onnxruntime", "z3-solver")
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in packages}


def commit() -> str:
    """Return the short hash of the current git commit, with a remark if any Python file differs from it."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", *words], cwd=Path(__file__).parents[1], text=True).strip()

    try:
        suffix = ", with changes" if git("status", "--porcelain", "--", "*.py") else ""
        return git("rev-parse", "--short", "HEAD") + suffix
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
