"""JSON for many small values. The standard library steps in for what msgspec refuses, such as half a surrogate pair."""

import json
from contextlib import suppress
from typing import Any

import msgspec

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode
_escaped = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def dumped(value: Any) -> bytes:
    """In ASCII. The numbers must be finite."""
    with suppress(TypeError, ValueError):
        if (text := _encode(value)).isascii():
            return text
    return _escaped(value).encode()


def loaded(text: str | bytes) -> Any:
    try:
        return _decode(text)
    except (msgspec.DecodeError, ValueError):
        return json.loads(text)
