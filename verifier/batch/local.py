"""Runs a batch's tasks on this machine."""

import os
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from verifier.api.processes.orders import Outcome
from verifier.api.processes.pool import Processes, memory_share
from verifier.batch.tasks import Task


def run_locally(
    tasks: Sequence[Task], cores: int, cancel: threading.Event
) -> Generator[tuple[Task, Outcome]]:
    """Yield each task with its outcome as it finishes. With fewer tasks than cores, each gets several threads."""
    at_once = min(cores, len(tasks))
    threads, memory, folder = cores // at_once, memory_share(at_once), os.getcwd()
    left = threading.Event()

    def cancelled() -> bool:
        return cancel.is_set() or left.is_set()

    def run(task: Task) -> Outcome | None:
        if cancelled():
            return None
        return processes.run(task.order(threads=threads, memory=memory, folder=folder), cancelled)

    with closing(Processes()) as processes, ThreadPoolExecutor(at_once) as pool:
        try:
            futures = {pool.submit(run, task): task for task in tasks}
            for future in as_completed(futures):
                if (outcome := future.result()) is not None:
                    yield futures[future], outcome
        finally:
            left.set()
