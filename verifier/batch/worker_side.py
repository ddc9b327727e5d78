"""The part of a batch that runs on a Dask worker: it caches input files by hash, and runs each job in a folder."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from verifier.api.processes.orders import Order, Outcome
from verifier.api.processes.pool import Processes, memory_share

_IDLE = 60.0
"""The seconds after which an unused workspace is deleted, since a batch that was killed cannot clean up."""

Piece = tuple[str, int, bytes, bool]
"""A piece of a file: the file's hash, the piece's offset, its bytes, and whether it is the last piece."""


@dataclass(frozen=True)
class RemoteJob:
    """A job for a worker, with relative paths. Without a memory limit, it gets a share of the worker's memory."""

    batch: str
    order: Order
    reads: Mapping[str, str]
    """The hash of the file at each path."""
    writes: Sequence[str]


@dataclass(frozen=True)
class Reply:
    """A worker's reply, with the files that the job wrote. `outcome` is None if the worker lacks an input file."""

    worker: str
    outcome: Outcome | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)


class _Workspace:
    def __init__(self, home: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="verify-batch-", dir=home)).absolute()
        self.processes = Processes()
        self.users = 0
        self.timer: threading.Timer | None = None


_WORKSPACES: dict[str, _Workspace] = {}
_LOCK = threading.Lock()


def work(job: RemoteJob) -> Reply:
    """Run one job on a Dask worker, unless an input file is missing there. This is what is submitted to Dask."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def cancelled() -> bool:
        """Return whether Dask has marked the task as cancelled. It cannot stop a running task itself."""
        return bool(task.state == "cancelled")

    with _using(job.batch, worker) as workspace:
        if lacking(job.batch, job.reads.values(), worker):
            return Reply(worker.address)
        share = memory_share(worker.state.nthreads, worker.memory_manager.memory_limit)
        with tempfile.TemporaryDirectory(dir=workspace.folder) as root:
            folder = _lay_out(job, workspace.folder, root)
            order = replace(job.order, folder=str(folder), memory=job.order.memory or share)
            outcome = workspace.processes.run(order, cancelled)
            answered = outcome is not None and outcome.result is not None
            files = {path: (folder / path).read_bytes() for path in job.writes if answered}
    if outcome is None:
        leave(job.batch)
    return Reply(worker.address, outcome=outcome, files=files)


def lacking(batch: str, hashes: Iterable[str], dask_worker: Any) -> list[str]:
    with _using(batch, dask_worker) as workspace:
        return [sha256 for sha256 in hashes if not (workspace.folder / sha256).exists()]


def receive(batch: str, pieces: Sequence[Piece], dask_worker: Any) -> None:
    """Store pieces of input files. A file is named by its hash only once it is complete."""
    with _using(batch, dask_worker) as workspace:
        for sha256, offset, content, is_last in pieces:
            draft = workspace.folder / f"{sha256}.part"
            with draft.open("r+b" if offset else "wb") as file:
                file.seek(offset)
                file.write(content)
            if is_last:
                draft.replace(workspace.folder / sha256)


def leave(batch: str) -> None:
    """Delete the batch's folder on this worker. If a job is using it, do nothing: a cancelled job retries on exit."""
    with _LOCK:
        if (workspace := _WORKSPACES.get(batch)) is None or workspace.users:
            return
        del _WORKSPACES[batch]
    if workspace.timer is not None:
        workspace.timer.cancel()
    workspace.processes.close()
    shutil.rmtree(workspace.folder, ignore_errors=True)


@contextmanager
def _using(batch: str, worker: Any) -> Iterator[_Workspace]:
    with _LOCK:
        if batch not in _WORKSPACES:
            _WORKSPACES[batch] = _Workspace(worker.local_directory)
        workspace = _WORKSPACES[batch]
        workspace.users += 1
    try:
        yield workspace
    finally:
        with _LOCK:
            workspace.users -= 1
            if workspace.timer is not None:
                workspace.timer.cancel()
            workspace.timer = threading.Timer(_IDLE, leave, [batch])
            workspace.timer.daemon = True
            workspace.timer.start()


def _lay_out(job: RemoteJob, store: Path, root: str) -> Path:
    """Create the job's working folder with its input files, nested so that no `..` in a path escapes `root`."""
    paths = [*job.reads, *job.writes]
    folder = Path(root, *["_"] * max(path.split("/").count("..") for path in paths))
    for path in paths:
        os.makedirs(os.path.dirname(os.path.join(folder, path)), exist_ok=True)
    for path, sha256 in job.reads.items():
        if not (folder / path).exists():
            try:
                os.link(store / sha256, folder / path)
            except OSError:
                shutil.copyfile(store / sha256, folder / path)
    return folder
