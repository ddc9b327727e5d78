"""The journal: an append-only file of answers, from which an interrupted batch resumes.

It has one JSON line that names the format, then one for each answer. A line counts only once its newline is written, so
a crash in the middle of a write loses that line alone.
"""

import fcntl
import json
import os
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, BinaryIO, get_args

from frontends.errors import InputError
from verifier.results import Verdict

FORMAT, SCHEMA = "probverify journal", 1

_HEADER = json.dumps({"format": FORMAT, "schema": SCHEMA}).encode() + b"\n"


@dataclass(frozen=True)
class Entry:
    key: str
    arguments: list[str]
    """The job's command line, stored only for a person who reads the journal."""
    result: Mapping[str, Any]
    message: str
    seconds: float
    files: Mapping[str, str]
    """The SHA-256 of each file that the job wrote, by option."""


class Journal:
    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path, self._file = path, file

    def read(self, keys: Container[str]) -> dict[str, Entry]:
        """Return the last entry for each of `keys`, and cut off an incomplete last line. Call it once, before `add`."""
        found = {}
        with open(self._file.fileno(), "rb", closefd=False) as lines:
            lines.seek(0)
            first = lines.readline(1000)
            whole = 0 if first != _HEADER and _HEADER.startswith(first) else self._after_header(first)
            for line in lines:
                if line.endswith(b"\n"):
                    whole += len(line)
                    if (entry := _entry(line)) and entry.key in keys:
                        found[entry.key] = entry
        self._file.truncate(whole)
        if not whole:
            self._append(_HEADER)
        return found

    def add(self, entry: Entry) -> None:
        self._append(json.dumps(vars(entry), allow_nan=False).encode() + b"\n")

    def _append(self, line: bytes) -> None:
        try:
            while line:
                line = line[self._file.write(line) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise OSError(f"cannot write {self._path}: {error.strerror}") from error

    def _after_header(self, line: bytes) -> int:
        header = _object(line) if line.endswith(b"\n") else {}
        if header.get("format") != FORMAT:
            raise InputError(f"{self._path} is not a batch's journal; give --journal another name")
        if header.get("schema") != SCHEMA:
            raise InputError(
                f"{self._path} is from a later probverify; upgrade, or give --journal another name"
            )
        return len(line)


@contextmanager
def opened(path: str) -> Iterator[Journal]:
    """Open a journal, and lock it until the block or the process ends."""
    with open(path, "a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another batch is writing {path}; wait for it, or give --journal another name"
            ) from None
        except OSError as error:
            raise OSError(f"cannot lock {path}: {error.strerror}; put --journal on a local disk") from error
        yield Journal(path, file)


def _entry(line: bytes) -> Entry | None:
    """Parse a line of the journal. Return None if it is damaged, so that its job runs again."""
    stored = _object(line)
    kinds: dict[str, Any] = {"key": str, "arguments": list, "result": dict}
    kinds |= {"message": str, "seconds": float | int, "files": dict}
    if not all(isinstance(stored.get(name), kind) for name, kind in kinds.items()):
        return None
    entry = Entry(*(stored[each.name] for each in fields(Entry)))
    return entry if entry.result.get("verdict") in get_args(Verdict) else None


def _object(line: bytes) -> dict[str, Any]:
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
