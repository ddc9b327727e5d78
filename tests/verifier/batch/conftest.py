"""A folder of small models, and batches that are planned but not run."""

import threading
from pathlib import Path

import onnx
import pytest

import verifier
from tests.models import chain


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder. In double.onnx every pair has ratio 2, and wave.onnx can only be sampled."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    onnx.save(chain(([[2, 0], [0, 2]], [0, 0])), "double.onnx")
    onnx.save(chain(([[1]], [0]), "Asinh"), "wave.onnx")
    declarations = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0", "Y_1"))
    box = "".join(f"(assert (>= X_{i} 0)) (assert (<= X_{i} 1))" for i in (0, 1))
    Path("high.vnnlib").write_text(f"{declarations} {box} (assert (>= Y_0 3))")
    Path("rows.csv").write_text("a,b\n0.9,0.1\n0.2,0.7\n")
    return home


@pytest.fixture
def plan():
    """The rows of a batch that is cancelled when it is about to start. `text` is that of its jobs file."""

    def planned(text=None, path="jobs.csv", **options):
        if text is not None:
            Path(path).write_bytes(text.encode() if isinstance(text, str) else text)
        cancel = threading.Event()
        jobs = None if text is None else path
        return verifier.verify_batch(jobs, progress=lambda _: cancel.set(), cancel=cancel, **options).rows

    return planned
