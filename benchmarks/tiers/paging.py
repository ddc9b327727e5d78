"""Measures how fast the web interface pages through a large run while another run is in progress."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from statistics import median

import httpx

from benchmarks import tables
from benchmarks.options import Options
from benchmarks.questions import ROOT, SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target

_MODEL = f"{__name__}:rule"
_PROPERTY = "adversarial_robustness"


def rule(rows: Sequence[Record]) -> list[str]:
    scores = (sum(v for v in row.values() if isinstance(v, int) and v < 100) for row in rows)
    return [">50K" if score > 90 else "<=50K" for score in scores]


def measure(options: Options) -> Iterator[Record]:
    count = 200 if options.quick else 100_000
    command = [sys.executable, "-m", "verifier", "serve", "--port", "0", "--allow-python", _MODEL]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [*command, "--store", f"{folder}/store.sqlite"], cwd=ROOT, stdout=subprocess.PIPE, text=True
        ) as server,
    ):
        assert server.stdout is not None
        address, _, token = server.stdout.readline().strip().partition("/?token=")
        headers = {"Authorization": f"Bearer {token}"}
        try:
            with httpx.Client(base_url=address, headers=headers, timeout=300, trust_env=False) as client:
                yield from _timed(client, count)
        finally:
            server.terminate()


def _timed(client: httpx.Client, count: int) -> Iterator[Record]:
    def state(number: int) -> str:
        return client.get(f"/collections/{number}/progress").headers["X-State"]

    client.post("/api/projects", json={"name": "census"})
    client.post("/api/projects/1/subjects", json={"name": "income", "type": "tabular"})
    upload = {"file": ("adult.csv", (SHARED / "data/blackbox/paper/adult.csv").read_bytes())}
    file = client.post("/api/subjects/1/files", files=upload).json()["file"]
    tables_ = {
        "data": {"data": file, "label": "label"},
        "model": {"python": _MODEL},
        "properties": {_PROPERTY: {"cases": count}},
    }
    for name, keys in tables_.items():
        client.put(f"/api/subjects/1/{name}", json=keys).raise_for_status()
    client.post("/api/subjects/1/collections").raise_for_status()
    while state(1) == "running":
        time.sleep(0.5)
    client.post("/api/subjects/1/collections").raise_for_status()
    cases = f"/collections/1/{_PROPERTY}/cases"
    pages = {
        "the run": "/collections/1",
        "the first failures": cases,
        "the last failures": f"{cases}?before={count + 1}",
        "the middle of all cases": f"{cases}?outcome=all&after={count // 2}",
        "failures with a word": f"{cases}?text=Doctorate",
        "failures with a word that none has": f"{cases}?text=zebra",
    }
    for name, address in pages.items():
        times = [client.get(address).raise_for_status().elapsed.total_seconds() for _ in range(5)]
        busy = state(2) == "running"
        yield {"name": name, "cases": count, "seconds": median(times), "longest": max(times), "busy": busy}


def line(row: Record) -> dict[str, str]:
    return {
        "Page": row["name"],
        "Median": tables.duration(row["seconds"]),
        "Longest": tables.duration(row["longest"]),
        "The other run was going": "yes" if row["busy"] else "no",
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    if not (full := [row["longest"] for row in rows if row["cases"] == 100_000 and row["busy"]]):
        return []
    claim = "100,000 cases page in under 300 ms beside another run"
    return [Target(claim, tables.duration(max(full)), max(full) < 0.3)]
