"""Defines a task, which is a job that the journal has no answer for, and computes its time limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from verifier.api.processes.orders import Order
from verifier.api.requests.options import Texts
from verifier.batch.contents import Content, Member
from verifier.batch.jobs import Job

_TO_START = 10.0
"""The seconds that a job gets, beyond 1.1 times its time limit, for starting and for writing its result."""
_TO_STOP = 20.0


@dataclass(frozen=True)
class Task:
    key: str
    job: Job
    contents: Mapping[str, Content]

    @property
    def members(self) -> list[Member]:
        return [member for content in self.contents.values() for member in content.members]

    def order(self, *, threads: int, memory: int, folder: str, paths: Texts | None = None) -> Order:
        """Return the command and limits for the job's subprocess. `threads` and `memory` are defaults for the job."""
        job = self.job
        command = replace(job.command, texts={"workers": (str(threads),)} | job.command.texts | (paths or {}))
        stop = 1.1 * job.settings["timeout"] + _TO_START
        return Order(command, folder, job.memory or memory, stop, 1.1 * stop + _TO_STOP)
