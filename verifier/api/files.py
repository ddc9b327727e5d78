"""Checks a command's output paths before the work starts, and writes each output file atomically."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from frontends.data.source import file_and_member
from frontends.errors import InputError
from verifier.whole_files import write_whole


def check_targets(targets: Mapping[str, str | None], inputs: Iterable[str]) -> None:
    """Refuse output paths that cannot be written, coincide, or would overwrite an input. `targets` is keyed by flag."""
    read = [name for path in inputs for name in (path, file_and_member(path)[0])]
    flags: dict[str, str] = {}
    for flag, path in targets.items():
        if path is not None:
            _check_target(flag, path, read)
            if (other := flags.setdefault(os.path.realpath(path), flag)) != flag:
                raise InputError(f"{other} and {flag} both name {path}; choose another name for one")


def _check_target(flag: str, path: str, inputs: Iterable[str]) -> None:
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise InputError(f"{flag} {path!r} is not a regular file; give a file's name")
    if os.path.exists(path) and any(os.path.exists(read) and os.path.samefile(path, read) for read in inputs):
        raise InputError(f"{flag} would overwrite {path}, which this command reads; choose another name")
    try:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise InputError(f"{flag}: cannot write {path}: {error.strerror}; choose another folder") from error


@contextmanager
def delivering(files: Iterable[tuple[str | None, Callable[[], str | bytes | None]]]) -> Iterator[None]:
    """When the block exits, even by an error, write each (path, function that makes the content). None skips a file."""
    with ExitStack() as stack:
        for path, content in files:
            if path is not None:
                stack.callback(_write, path, content)
        yield


def _write(path: str, content: Callable[[], str | bytes | None]) -> None:
    if (made := content()) is not None:
        write_whole(path, made)
