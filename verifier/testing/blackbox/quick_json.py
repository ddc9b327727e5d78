"""Fast JSON with msgspec. The standard library handles what msgspec refuses, such as a lone surrogate."""

import json
from contextlib import suppress
from typing import Any

import msgspec

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode
_escaped = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def dumped(value: Any) -> bytes:
    """Serialise a value as ASCII JSON. Its numbers must be finite."""
    with suppress(TypeError, ValueError):
        if (text := _encode(value)).isascii():
            return text
    return _escaped(value).encode()


def loaded(text: str | bytes) -> Any:
    try:
        return _decode(text)
    except (msgspec.DecodeError, ValueError):
        return json.loads(text)
