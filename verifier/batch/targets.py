"""The files that a batch and its jobs write: none twice, and none that is read."""

import os
from collections.abc import Iterable, Mapping, Sequence

from frontends.errors import InputError
from verifier.batch.commands import SETTINGS
from verifier.batch.jobs import Job, placed
from verifier.cli.files import check_targets


def check_all_targets(own: Mapping[str, str | None], jobs: Sequence[Job], inputs: Iterable[str]) -> None:
    """`own` has the batch's files by flag."""
    targets = [("", flag, flag, path) for flag, path in own.items() if path is not None]
    for job in jobs:
        for name, path in job.writes.items():
            title = SETTINGS[name].title
            targets.append((job.place, f"--{title}", f"the {title} of job {job.number}", path))
    read = {os.path.realpath(path) for path in inputs}
    writers: dict[str, str] = {}
    for place, flag, writer, path in targets:
        with placed(place):
            real = os.path.realpath(path)
            if real in read:
                raise InputError(
                    f"{writer} would overwrite {path}, which the batch reads; choose another name"
                )
            if (other := writers.setdefault(real, writer)) != writer:
                raise InputError(
                    f"{other} and {writer} both name {path}; choose another name, or put {{number}} in a job's"
                )
            check_targets({flag: path}, ())
