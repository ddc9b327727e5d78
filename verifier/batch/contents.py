"""Hashes a job's input files, and computes the key under which the journal caches the job's answer."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from frontends.data.images import image_files
from frontends.data.source import file_and_member
from frontends.errors import InputError, inside
from frontends.onnx.files import read_file
from verifier.batch.columns import MODELS
from verifier.batch.jobs import Job


@dataclass(frozen=True)
class Member:
    """One file on the disk, with its hash."""

    path: str
    sha256: str
    stamp: tuple[int, ...]
    """The file's size and its modification and change times, taken before it was hashed."""

    def is_unchanged(self) -> bool:
        try:
            return _stamp(self.path) == self.stamp or sha256_of(self.path) == self.sha256
        except OSError:
            return False


@dataclass(frozen=True)
class Content:
    """The files that one path stands for: a model with its external weights, a folder's images, or one file."""

    path: str
    members: tuple[Member, ...]
    digest: str
    """A hash of the members' hashes and relative names, so that moving their folder does not change it."""


class Contents:
    """A cache that hashes each path once, however many jobs name it."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, bool], Content] = {}

    def of(self, job: Job) -> dict[str, Content]:
        """Return the content of each file that the job reads, by option. Raise InputError if one cannot be used."""
        found = {}
        for name, text in job.reads.items():
            entry = file_and_member(text)[0] if name == "data" else text, name in MODELS
            if entry not in self._known:
                self._known[entry] = _content(*entry)
            found[name] = self._known[entry]
        return found


def key_of(job: Job, contents: dict[str, Content], edition: str, home: str) -> str:
    """Return a hash of everything that the job's answer depends on.

    Input files are identified by content, and output files by their path relative to `home`. So the key stays the
    same when the whole batch is moved.
    """
    settings = job.settings
    for name, content in contents.items():
        settings[name] = content.digest, job.reads[name].removeprefix(content.path)
    settings |= {name: os.path.relpath(path, home) for name, path in job.command.writes.items()}
    return _digest([edition, job.command.kind.command, settings])


def sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content(path: str, is_model: bool) -> Content:
    folder = os.path.dirname(path.rstrip("/"))
    try:
        if os.path.isdir(path) and not is_model:
            members = [_member(str(image)) for image in image_files(Path(path))]
        else:
            members = [_member(path)]
        if is_model:
            with inside(path):
                locations = read_file(path).external_sha256
            members += (_member(os.path.join(folder, location)) for location in locations)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}; check the path") from error
    listing = [(os.path.relpath(member.path, folder or "."), member.sha256) for member in members]
    return Content(path, tuple(members), _digest(listing))


def _member(path: str) -> Member:
    stamp = _stamp(path)
    if not os.path.isfile(path):
        raise InputError(f"{path} is not a regular file, and a batch reads it more than once; give a file")
    return Member(path, sha256_of(path), stamp)


def _stamp(path: str) -> tuple[int, ...]:
    found = os.stat(path)
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
