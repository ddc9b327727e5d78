"""A job that has to run, and the limits that it gets."""

from collections.abc import Mapping
from dataclasses import dataclass

from verifier.batch import commands
from verifier.batch.commands import Values
from verifier.batch.contents import Content, Member
from verifier.batch.jobs import Job
from verifier.batch.orders import Order

_TO_START = 10.0
"""The seconds, beyond a tenth of the time limit, for starting and for writing the result."""
_TO_STOP = 20.0


@dataclass(frozen=True)
class Task:
    key: str
    job: Job
    contents: Mapping[str, Content]

    @property
    def members(self) -> list[Member]:
        return [member for content in self.contents.values() for member in content.members]

    def order(self, *, threads: int, memory: int, folder: str, paths: Values | None = None) -> Order:
        """`threads` and `memory` serve unless the job has its own. `paths` replace the job's."""
        job = self.job
        values = {"workers": (str(threads),)} | job.values | (paths or {})
        stop = 1.1 * job.settings["timeout"] + _TO_START
        arguments = (*commands.words(job.command, values), "--json")
        return Order(arguments, folder, job.memory or memory, stop, 1.1 * stop + _TO_STOP)
