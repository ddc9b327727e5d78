"""A store that its reader may not write to."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

# Root may write anywhere, until it gives that right up.
BOUND_BY_MODES = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
COMMANDS = """
import json, sys
from verifier.cli import main
print(json.dumps([main([*line.split(), "--store", sys.argv[1]]) for line in sys.argv[2:]]))
"""
PLACE = Path("read only? 100%")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("endings", "locked"),
    [
        ([""], ["", "runs"]),
        ([""], [""]),
        ([""], ["runs"]),
        (["", "-wal"], ["", "runs", "runs-wal"]),
        (["", "-wal"], ["runs", "runs-wal"]),
        (["", "-wal", "-shm"], ["", "runs", "runs-wal", "runs-shm"]),
    ],
    ids=["all", "folder", "file", "with a log", "with a log, in an open folder", "with a log and its index"],
)
def test_it_is_read_whole_and_left_as_it_is(desk, endings, locked):
    """While another connection is open, the second collection is only in the log."""
    desk.store = "runs"
    desk.run("correctness", "cases = 5")
    PLACE.mkdir()
    with closing(sqlite3.connect("runs")) as other:
        if "-wal" in endings:
            other.execute("SELECT * FROM runs").fetchall()
        desk.run("correctness", "cases = 50", lambda row: "good")
        for ending in endings:
            shutil.copy(f"runs{ending}", PLACE)
    before = {path: path.read_bytes() for path in PLACE.iterdir()}
    for name in locked:
        (PLACE / name).chmod(0o555)
    Path("model.py").write_text("def predict(rows):\n    return ['good'] * len(rows)\ncount = len\n")
    reading = ["runs show 2 --json --report r.html", "runs list", "runs compare", "runs export --out a.csv"]
    writing = ["runs replay --python model:predict", "runs measure --metric model:count"]
    done = subprocess.run(
        [*BOUND_BY_MODES, sys.executable, "-c", COMMANDS, PLACE / "runs", *reading, *writing],
        capture_output=True,
        text=True,
    )
    PLACE.chmod(0o755)
    shown, *_, statuses = done.stdout.splitlines()
    assert json.loads(statuses) == [0] * len(reading) + [2] * len(writing), done.stderr
    assert json.loads(shown) == desk.verify("runs show 2 --json").json
    assert Path("a.csv").read_text() == desk.verify("runs export").out
    assert done.stderr.count("is read-only, so nothing can be added") == len(writing)
    assert {path: path.read_bytes() for path in PLACE.iterdir()} == before
