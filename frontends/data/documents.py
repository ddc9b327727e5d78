"""JSON, lines of JSON, YAML and TOML, told apart by the file's name."""

import json
from typing import Any

from frontends.data.source import Source
from frontends.data.toml import read_toml
from frontends.errors import InputError

_YAML, _JSON = (".yml", ".yaml"), (".json", ".jsonl", ".ndjson")


def is_document(name: str) -> bool:
    return _ending(name).endswith((*_YAML, *_JSON))


def read_document(source: Source) -> Any:
    """Lines of JSON give a list. A file with any other ending is TOML."""
    text, ending = "".join(source.lines(len(source.content))), _ending(source.name)
    if ending.endswith(_YAML):
        return _yaml(text, source.name)
    if not ending.endswith(_JSON):
        return read_toml(source)
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") != "Extra data":
            raise InputError(f"{source.name} is not valid JSON: {error}; correct it there") from None
        return [
            _line(line, number, source.name)
            for number, line in enumerate(text.split("\n"), 1)
            if line.strip()
        ]
    return whole if ending.endswith(".json") or isinstance(whole, list) else [whole]


def _ending(name: str) -> str:
    return name.lower().removesuffix(".gz")


def _line(line: str, number: int, name: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise InputError(f"{name}, line {number} is not valid JSON; correct it there") from None


def _yaml(text: str, name: str) -> Any:
    """Every value is text: to YAML itself, a user who says "no" says false."""
    import yaml

    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
            raise InputError(f"{name} has an alias, which could make it of any size; write the value out")
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{name} is not valid YAML: {' '.join(str(error).split())}; correct it there"
        ) from None
