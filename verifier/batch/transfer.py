"""Packs a task for a Dask worker that shares no file system with the client, and unpacks its reply."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from frontends.data.source import MIB
from frontends.errors import InputError
from verifier.api.processes.orders import Outcome
from verifier.api.requests.options import Texts
from verifier.batch.contents import Member
from verifier.batch.tasks import Task
from verifier.batch.worker_side import Piece, RemoteJob
from verifier.whole_files import write_whole

_LOAD = 8 * MIB


def packed(task: Task, batch: str) -> RemoteJob:
    """Pack a task for a Dask worker. Its files keep their relative paths there, so the result names them correctly."""
    paths: Texts = {name: (_relative(path),) for name, path in task.job.command.writes.items()}
    reads = {}
    for name, content in task.contents.items():
        path = _relative(content.path)
        paths[name] = (path + task.job.reads[name].removeprefix(content.path),)
        for member in content.members:
            way = os.path.relpath(member.path, content.path)
            # relpath treats a model file as a folder, so the path to its external weights starts with "../".
            start = os.path.dirname(path) if way.startswith("../") else path
            reads[path if way == "." else os.path.join(start, way.removeprefix("../"))] = member.sha256
    order = task.order(threads=1, memory=0, folder="", paths=paths)
    return RemoteJob(batch, order, reads, [paths[name][0] for name in task.job.command.writes])


def unpacked(task: Task, outcome: Outcome, files: Mapping[str, bytes]) -> Outcome:
    """Write the files that a remote job returned, and restore the user's absolute paths in its outcome."""
    try:
        for path in task.job.command.writes.values() if outcome.result is not None else ():
            write_whole(path, files[_relative(path)])
    except OSError as error:
        return Outcome(message=str(error), seconds=outcome.seconds)
    given = [content.path for content in task.contents.values()]
    names = {_relative(path): path for path in given if os.path.isabs(path)}
    if not names:
        return outcome
    pattern = re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})")

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restored(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(restored, value))
        return pattern.sub(lambda found: names[found[1]], value) if isinstance(value, str) else value

    return replace(outcome, result=restored(outcome.result), message=restored(outcome.message))


def loads(members: Iterable[Member]) -> Iterator[list[Piece]]:
    """Yield the files' content, a few megabytes at a time. Raise InputError if one changed since it was hashed."""
    load: list[Piece] = []
    size = 0
    for member in members:
        for piece in _pieces(member):
            load.append(piece)
            if (size := size + len(piece[2])) >= _LOAD:
                yield load
                load, size = [], 0
    if load:
        yield load


def _pieces(member: Member) -> Iterator[Piece]:
    digest, offset = hashlib.sha256(), 0
    try:
        with open(member.path, "rb") as file:
            while len(content := file.read(_LOAD)) == _LOAD:
                digest.update(content)
                yield member.sha256, offset, content, False
                offset += _LOAD
    except OSError as error:
        raise InputError(f"cannot read {member.path}: {error.strerror}; check the path") from error
    digest.update(content)
    if digest.hexdigest() != member.sha256:
        raise InputError(f"{member.path} changed while the batch ran; run it again")
    yield member.sha256, offset, content, True


def _relative(path: str) -> str:
    """Make an absolute path relative, with a leading ./ or ../ so that it is recognisable in the job's result."""
    if not os.path.isabs(path):
        return path
    way = os.path.relpath(path)
    return way if way.startswith("../") else f"./{way}"
