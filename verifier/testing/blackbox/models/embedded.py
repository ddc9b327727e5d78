"""Extracts JSON that is embedded in a string, as language models and some servers return it."""

import re
from typing import Any

from verifier.testing.blackbox import quick_json

_FENCE = re.compile(r"```(?:json\w*)?(.*?)```", re.DOTALL | re.IGNORECASE)
_BEGUN = re.compile(r'\s*(```(json\w*)?\s*)?(\[\s*)?\{\s*"', re.IGNORECASE)


def unwrapped(value: Any) -> Any:
    """Parse a string that is a JSON object or list, bare or in one code fence. Return anything else unchanged."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if not text.startswith(("{", "[")) and len(fenced := _FENCE.findall(text)) == 1:
        text = fenced[0].strip()
    try:
        return quick_json.loaded(text) if text.startswith(("{", "[")) else value
    except (ValueError, RecursionError):
        return value


def all_unwrapped(value: Any) -> Any:
    """Parse the JSON that is embedded in strings, at every depth of a value."""
    value = unwrapped(value)
    if isinstance(value, dict):
        return {name: all_unwrapped(each) for name, each in value.items()}
    return list(map(all_unwrapped, value)) if isinstance(value, list) else value


def begins_as_json(text: str) -> bool:
    """Return whether a text starts like a JSON object, as does the output of a model that ran out of tokens."""
    return bool(_BEGUN.match(text))
