"""A user's file as bytes and as lines of text, however it was compressed or encoded."""

import codecs
import gzip
import hashlib
import io
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from frontends.errors import InputError
from frontends.stopping import with_checkpoints

MIB = 1 << 20

_MARKS = {  # UTF-32 comes first, because its little-endian mark begins like that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Source:
    """`content` is unpacked; `sha256` is that of the file as it is stored."""

    name: str
    sha256: str
    content: bytes = field(repr=False)
    stored: bytes = field(repr=False)
    origin: str = ""
    """What `content` was before it became CSV, if it was no text."""
    part: str = ""
    """Which sheet this is, of a workbook."""
    has_names: bool = False
    """Whether the first row is known to be names."""
    doubtful: frozenset[str] = frozenset()
    """Cells that were stored as text, and could be two numbers."""

    def lines(self, longest: int) -> Iterator[str]:
        """The text, decoded as it is needed. Every kind of line ending becomes a newline."""
        text = io.TextIOWrapper(io.BytesIO(self.content), self._encoding)
        for number, line in enumerate(
            with_checkpoints(iter(lambda: text.readline(longest + 1), "")), start=1
        ):
            if len(line) > longest:
                raise InputError(
                    f"{self.name}, line {number}: over the limit of {longest:,} characters; shorten the line"
                )
            # Joining files leaves their byte-order marks inside, and DOS ends a file with Ctrl-Z.
            yield line.strip("\ufeff\x1a")

    @cached_property
    def _encoding(self) -> str:
        for encoding in _likely_encodings(self.content[:4096]):
            if _is_text(self.content, encoding):
                return encoding
        raise InputError(f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8 text")


def read_source(path: str | os.PathLike[str], limit: int) -> Source:
    """Read a file or a pipe of at most `limit` bytes, before and after gzip."""
    name = os.fspath(path)
    return source_of(name, _read(name, limit), limit)


def source_of(name: str, stored: bytes, limit: int) -> Source:
    """The same, for a file that has been read already."""
    content = _gunzip(name, stored, limit) if stored.startswith(b"\x1f\x8b") else stored
    if not content:
        raise InputError(f"{name} is empty; check that it was written in full")
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return Source(name, hashlib.sha256(stored).hexdigest(), content, stored)


def file_and_member(path: str) -> tuple[str, str | None]:
    """The two parts of `FILE.npz:NAME` or `FILE.xlsx:SHEET`. Any other path names no member."""
    file, colon, member = path.rpartition(":")
    chooses = (
        bool(colon)
        and not os.path.exists(path)
        and (os.path.isfile(file) or file.lower().endswith((".npz", ".xlsx")))
    )
    return (file, member) if chooses else (path, None)


def _read(name: str, limit: int) -> bytes:
    buffer = io.BytesIO()
    try:
        with Path(name).open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            while max(size, buffer.tell()) <= limit:
                if not buffer.write(file.read(MIB)):
                    return buffer.getvalue()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from error
    raise InputError(f"{name} is larger than the limit of {limit // MIB:,} MiB; use a smaller file")


def _gunzip(name: str, stored: bytes, limit: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(stored)) as file:
            size = file.seek(limit + 1)  # measures the content without keeping it
            if size > limit:
                raise InputError(
                    f"{name} unpacks to more than the limit of {limit // MIB:,} MiB; use a smaller file"
                )
            file.seek(0)
            return file.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}); copy or compress it again") from error


def _likely_encodings(start: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return (encoding,)
    # Without a mark, UTF-16 shows in the zero byte beside each ASCII character.
    for zeros, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if 2 * zeros.count(0) > len(zeros):
            return (encoding,)
    return ("utf-8", "cp1252")


def _is_text(content: bytes, encoding: str) -> bool:
    pieces = (content[start : start + MIB] for start in range(0, len(content), MIB))
    try:
        return not any("\0" in text for text in codecs.iterdecode(pieces, encoding))
    except UnicodeError:
        return False
