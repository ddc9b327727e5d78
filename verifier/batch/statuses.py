"""Tracks the status of every job of a running batch. An answer is written to the journal before it is reported."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from frontends.errors import InputError
from verifier.api.processes.orders import Outcome
from verifier.batch.contents import Contents, key_of, sha256_of
from verifier.batch.jobs import Job
from verifier.batch.journal import Entry, Journal
from verifier.batch.tasks import Task
from verifier.batch_results import JobResult, JobStatus
from verifier.cluster.edition import edition


class JobStatuses:
    """A row for each job, and the tasks that are still to run. Jobs that ask the same question share one task."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.rows = [
            JobResult(job.number, job.name, job.command.words, "pending", None, "", 0.0, False)
            for job in jobs
        ]
        self.tasks: dict[str, Task] = {}
        """The tasks that have no answer yet, by their journal key."""
        self._jobs = jobs
        self._row_indices: dict[str, list[int]] = defaultdict(list)

    def read_files(self, journal_path: str, cancelled: Callable[[], bool]) -> None:
        """Hash each job's files and create its task. A job with an unreadable file is refused, and the rest go on."""
        contents, version, home = Contents(), edition(), os.path.dirname(journal_path) or "."
        for index, job in enumerate(self._jobs):
            if cancelled():
                return
            try:
                found = contents.of(job)
            except InputError as error:
                message = f"{job.place}: {error}" if job.place else str(error)
                self.rows[index] = replace(self.rows[index], status="refused", message=message)
            else:
                key = key_of(job, found, version, home)
                self.tasks.setdefault(key, Task(key, job, found))
                self._row_indices[key].append(index)

    def reuse(self, journal: Journal) -> None:
        for key, entry in journal.read(self.tasks).items():
            try:
                intact = _written(self.tasks[key].job) == entry.files
            except OSError:
                intact = False
            if intact:
                self._settle(key, Outcome(entry.result, entry.message, entry.seconds), reused=True)

    def finish(self, task: Task, outcome: Outcome, journal: Journal) -> None:
        if (result := outcome.result) is not None:
            try:
                files = _written(task.job)
                if changed := [member.path for member in task.members if not member.is_unchanged()]:
                    raise InputError(f"{changed[0]} changed while the batch ran; run it again")
            except (InputError, OSError) as error:
                outcome = Outcome(message=str(error), seconds=outcome.seconds)
            else:
                arguments = list(task.job.command.words)
                journal.add(Entry(task.key, arguments, result, outcome.message, outcome.seconds, files))
        self._settle(task.key, outcome, reused=False)

    def _settle(self, key: str, outcome: Outcome, *, reused: bool) -> None:
        del self.tasks[key]
        fault: JobStatus = "refused" if outcome.refused else "error"
        status = fault if outcome.result is None else outcome.result["verdict"]
        found: dict[str, Any] = {
            "result": outcome.result,
            "message": outcome.message,
            "seconds": outcome.seconds,
        }
        for index in self._row_indices[key]:
            self.rows[index] = replace(self.rows[index], status=status, reused=reused, **found)


def _written(job: Job) -> dict[str, str]:
    return {name: sha256_of(path) for name, path in job.command.writes.items()}
