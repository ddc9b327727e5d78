"""Formats a command so that it can be pasted into a shell."""

import os
import shlex
from collections.abc import Iterable


def command_line(words: Iterable[str]) -> str:
    return " ".join(shlex.quote(word) if word.isprintable() else _spelt_out(word) for word in words)


def _spelt_out(word: str) -> str:
    """Quote a word in the $'...' syntax of bash and zsh, which writes control characters as printable escapes."""
    try:
        encoded = os.fsencode(word)
    except UnicodeEncodeError:  # it names no file
        encoded = word.encode(errors="backslashreplace")
    plain = range(32, 127)
    return "$'" + "".join(chr(b) if b in plain and b not in b"\\'!" else f"\\x{b:02x}" for b in encoded) + "'"
