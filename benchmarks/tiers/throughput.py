"""Times 100,000 test cases against a batch endpoint, and a bare loop that only sends as many rows."""

import json
import multiprocessing
import random
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

import verifier
from benchmarks import tables
from benchmarks.options import Options
from benchmarks.peaks import own_peak
from benchmarks.questions import SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target
from benchmarks.tiers.memory import megabytes

_RUNS = (
    ("individual_discrimination", 0.0),
    ("adversarial_robustness", 0.0),
    ("individual_discrimination", 0.2),
)
_TIMEOUT = 1.0
_SUITE = """
[subject]
type = "tabular"
data = {data}
label = "label"
protected = ["sex"]
[model]
url = "{url}"
preset = "mlflow"
timeout = {timeout}
[properties.{name}]
cases = {cases}
"""


class _Endpoint(ThreadingHTTPServer):
    """A local server with a linear model of the Adult data. A share `faults` of requests fail, hang or get 429."""

    def __init__(self, faults: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.faults, self.rng = f"http://127.0.0.1:{self.server_port}", faults, random.Random(0)
        self.sizes: list[int] = []
        self.example: dict[str, Any] = {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: _Endpoint

    def do_POST(self) -> None:
        table = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["dataframe_split"]
        rng = self.server.rng
        status = rng.choice([500, 504, 429]) if rng.random() < self.server.faults else 200
        if status == 200:
            self.server.sizes.append(len(table["data"]))
            self.server.example = self.server.example or table
        time.sleep(2 * _TIMEOUT * (status == 504))
        scores = (row[0] + 8 * row[3] + row[10] + 6 * (row[8] == "Male") for row in table["data"])
        labels = [">50K" if score > 185 else "<=50K" for score in scores]
        reply = json.dumps({"predictions": labels}).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_: Any) -> None:
        pass


def measure(options: Options) -> Iterator[Record]:
    count = 2000 if options.quick else 100_000
    data = json.dumps(str(SHARED / "data/blackbox/paper/adult.csv"))
    for name, faults in options.some(_RUNS):
        with tempfile.TemporaryDirectory() as folder, _Endpoint(faults) as endpoint:
            threading.Thread(target=endpoint.serve_forever, daemon=True).start()
            suite, timeout = Path(folder, "suite.toml"), _TIMEOUT if faults else 30
            suite.write_text(
                _SUITE.format(data=data, url=endpoint.url, timeout=timeout, name=name, cases=count)
            )
            start = time.perf_counter()
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                record = process.submit(_watched, suite).result()
            seconds, rows = time.perf_counter() - start, sum(endpoint.sizes)
            bare = _bare(endpoint, rows)
            record |= {"name": name, "faults": faults, "seconds": seconds, "rows": rows, "bare_seconds": bare}
            endpoint.shutdown()
        yield record


def _watched(suite: Path) -> Record:
    (run,) = verifier.run_suite(suite, store=suite.with_name("store.sqlite")).runs
    return {**vars(run.cases), "peak": own_peak(), "stored": suite.with_name("store.sqlite").stat().st_size}


def _bare(endpoint: _Endpoint, rows: int) -> float:
    endpoint.faults, start = 0, time.perf_counter()
    with httpx.Client(trust_env=False) as client:
        for _ in range(rows // len(endpoint.example["data"])):
            client.post(endpoint.url, json={"dataframe_split": endpoint.example}).json()
    return time.perf_counter() - start


def line(row: Record) -> dict[str, str]:
    return {
        "Property": row["name"],
        "Faulty requests": f"{row['faults']:.0%}",
        "Passed, failed, errored": "{passed:,}, {failed:,}, {errored:,}".format_map(row),
        "Rows answered": f"{row['rows']:,}",
        "Time": tables.duration(row["seconds"]),
        "Times the bare loop's": tables.number(row["seconds"] / row["bare_seconds"]),
        "Peak memory": megabytes(row["peak"]),
        "Store": megabytes(row["stored"]),
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    full = [row for row in rows if row["generated"] >= 100_000]
    found = []
    if sound := [row for row in full if not row["faults"]]:
        seconds, peak = (max(row[key] for row in sound) for key in ("seconds", "peak"))
        measured = f"{tables.duration(seconds)}, {megabytes(peak)}"
        found.append(Target("100,000 cases in under 30 s and 1 GB", measured, seconds < 30 and peak < 1e9))
    for row in (row for row in full if row["faults"]):
        (twin,) = (each for each in sound if each["name"] == row["name"])
        is_same = all(row[key] == twin[key] for key in ("passed", "failed", "errored"))
        measured = f"{row['passed'] + row['failed']:,} judged"
        found.append(Target("the same counts with one request in five faulty", measured, is_same))
    return found
