"""Reads TOML files as editors save them, in any of the usual encodings."""

import re
import tomllib
from typing import Any

from frontends.data.nesting import MAX_DEPTH, check_depth, too_deep
from frontends.data.source import Source
from frontends.errors import InputError

# tomllib needs time and memory that grow with the square of a dotted key's parts.
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?:^|[\[{{,])(?:[ \t]*+{_PART}[ \t]*+\.){{{MAX_DEPTH}}}", re.MULTILINE)


def read_toml(source: Source) -> dict[str, Any]:
    # Text pasted from a page brings no-break spaces, which look right and which TOML refuses.
    return parse_toml("".join(source.lines(len(source.content))).replace("\u00a0", " "), source.name)


def parse_toml(text: str, name: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise too_deep(name)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep(name) from None
    except ValueError as error:
        raise InputError(f"{name}: is not valid TOML: {error}; correct it there") from None
    check_depth(document, name)
    return document
