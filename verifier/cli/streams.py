"""Results go to standard output and messages to standard error, as plain text."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from verifier.report.wording.layout import printable


def show(*lines: str) -> None:
    """Print the lines of a result on standard output. Raise OSError if that fails."""
    _write(sys.stdout, _joined(lines))


def show_file(parts: Sequence[str]) -> None:
    """Print a file's content on standard output. Control characters are escaped only if that is a terminal."""
    if sys.stdout is not None and not sys.stdout.isatty():
        _write(sys.stdout, "".join(parts))
    else:
        show(*(part.removesuffix("\n") for part in parts))


def flush() -> None:
    _write(sys.stdout, "")


def tell(*lines: str) -> None:
    """Print the lines of a message on standard error. A failure to write them is ignored."""
    with suppress(OSError):
        _write(sys.stderr, _joined(lines))


def _joined(lines: Sequence[str]) -> str:
    return "".join(printable(line) + "\n" for line in lines)


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        raise OSError("cannot write the result: the output is closed")
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Python flushes once more as it ends, and a second failure would replace the exit status.
        with open(os.devnull, "w") as sink:
            os.dup2(sink.fileno(), stream.fileno())
        raise OSError(f"cannot write the result: {error.strerror}") from error
