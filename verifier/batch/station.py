"""What a batch keeps and does on a Dask worker: its files by content, and a folder for each job."""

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
"""The seconds after which an unused station clears up. A batch that was killed cannot ask for that."""

Piece = tuple[str, int, bytes, bool]
"""A file's hash, an offset in it, the bytes from there, and whether they are its last."""


@dataclass(frozen=True)
class Parcel:
    """A job for a worker. All paths are relative, and an `order` with no memory limit gets the worker's share."""

    batch: str
    order: Order
    reads: Mapping[str, str]
    """The hash of the file at each path."""
    writes: Sequence[str]


@dataclass(frozen=True)
class Reply:
    """The outcome, with the files that were written. There is none if the worker lacks some of the inputs."""

    worker: str
    outcome: Outcome | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)


class _Station:
    def __init__(self, home: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="verify-batch-", dir=home)).absolute()
        self.processes = Processes()
        self.users = 0
        self.timer: threading.Timer | None = None


_STATIONS: dict[str, _Station] = {}
_LOCK = threading.Lock()


def work(parcel: Parcel) -> Reply:
    """The Dask task."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def cancelled() -> bool:
        """Dask cannot stop a running task. It only marks it, as it does when the client is gone."""
        return bool(task.state == "cancelled")

    with _visit(parcel.batch, worker) as station:
        if lacking(parcel.batch, parcel.reads.values(), worker):
            return Reply(worker.address)
        share = memory_share(worker.state.nthreads, worker.memory_manager.memory_limit)
        with tempfile.TemporaryDirectory(dir=station.folder) as root:
            folder = _lay_out(parcel, station.folder, root)
            order = replace(parcel.order, folder=str(folder), memory=parcel.order.memory or share)
            outcome = station.processes.run(order, cancelled)
            answered = outcome is not None and outcome.result is not None
            files = {path: (folder / path).read_bytes() for path in parcel.writes if answered}
    if outcome is None:
        leave(parcel.batch)
    return Reply(worker.address, outcome=outcome, files=files)


def lacking(batch: str, hashes: Iterable[str], dask_worker: Any) -> list[str]:
    with _visit(batch, dask_worker) as station:
        return [sha256 for sha256 in hashes if not (station.folder / sha256).exists()]


def receive(batch: str, pieces: Sequence[Piece], dask_worker: Any) -> None:
    """A file gets its name only once it is whole."""
    with _visit(batch, dask_worker) as station:
        for sha256, offset, content, is_last in pieces:
            draft = station.folder / f"{sha256}.part"
            with draft.open("r+b" if offset else "wb") as file:
                file.seek(offset)
                file.write(content)
            if is_last:
                draft.replace(station.folder / sha256)


def leave(batch: str) -> None:
    """Clear up, unless a job is still running. The last one to be cancelled does it then."""
    with _LOCK:
        if (station := _STATIONS.get(batch)) is None or station.users:
            return
        del _STATIONS[batch]
    if station.timer is not None:
        station.timer.cancel()
    station.processes.close()
    shutil.rmtree(station.folder, ignore_errors=True)


@contextmanager
def _visit(batch: str, worker: Any) -> Iterator[_Station]:
    with _LOCK:
        if batch not in _STATIONS:
            _STATIONS[batch] = _Station(worker.local_directory)
        station = _STATIONS[batch]
        station.users += 1
    try:
        yield station
    finally:
        with _LOCK:
            station.users -= 1
            if station.timer is not None:
                station.timer.cancel()
            station.timer = threading.Timer(_IDLE, leave, [batch])
            station.timer.daemon = True
            station.timer.start()


def _lay_out(parcel: Parcel, store: Path, root: str) -> Path:
    """A working folder in which every path means what it does for the user. No `..` leads out of `root`."""
    paths = [*parcel.reads, *parcel.writes]
    folder = Path(root, *["_"] * max(path.split("/").count("..") for path in paths))
    for path in paths:
        os.makedirs(os.path.dirname(os.path.join(folder, path)), exist_ok=True)
    for path, sha256 in parcel.reads.items():
        if not (folder / path).exists():
            try:
                os.link(store / sha256, folder / path)
            except OSError:
                shutil.copyfile(store / sha256, folder / path)
    return folder
