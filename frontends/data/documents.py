"""Reads JSON, JSON Lines, YAML and TOML documents, which it tells apart by the file's extension."""

import json
from collections.abc import Iterator
from typing import Any

from frontends.data.dataset import check_size
from frontends.data.nesting import MAX_DEPTH, check_depth, too_deep
from frontends.data.numbers import TextCells
from frontends.data.source import MIB, NESTED, Source
from frontends.data.toml import read_toml
from frontends.errors import InputError

MAX_BYTES = 64 * MIB

_YAML, _JSON = (".yml", ".yaml"), (".json", ".jsonl", ".ndjson")


def is_json(name: str) -> bool:
    return _ending(name).endswith(_JSON)


def is_document(name: str) -> bool:
    return _ending(name).endswith((*_YAML, *_JSON))


def read_document(source: Source) -> Any:
    """Parse a document by its extension. JSON Lines gives a list, and an unknown extension is read as TOML."""
    if len(source.content) > MAX_BYTES:
        raise InputError(
            f"{source.name} is larger than the limit of {MAX_BYTES // MIB} MiB; export it as CSV"
        )
    text, ending = "".join(source.lines(len(source.content))), _ending(source.name)
    if ending.endswith(_YAML):
        return _yaml(text, source.name)
    if not ending.endswith(_JSON):
        return read_toml(source)
    try:
        document = _json(text, source.name)
    except RecursionError:
        raise too_deep(source.name) from None
    check_depth(document, source.name)
    return document if ending.endswith(".json") or isinstance(document, list) else [document]


def record_rows(records: Any, texts: TextCells) -> Iterator[list[str]]:
    """Yield a list of JSON objects as the rows of a table, beginning with a row of column names."""
    if not (isinstance(records, list) and records and all(isinstance(each, dict) for each in records)):
        raise InputError(
            "it is JSON, but no list of objects; give an object for each row, or export it as CSV"
        )
    names = list(dict.fromkeys(name for each in records for name in each))
    check_size(len(records) * len(names), "it")
    nested = {name for each in records for name, value in each.items() if isinstance(value, list | dict)}
    yield list(names)
    for record in records:
        cells = [NESTED if name in nested else record.get(name) for name in names]
        for place, cell in enumerate(cells):
            if isinstance(cell, str):
                texts.note(place, cell)
        yield ["" if cell is None else str(cell) for cell in cells]


def _ending(name: str) -> str:
    return name.lower().removesuffix(".gz")


def _json(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        if getattr(error, "msg", "") != "Extra data":
            raise InputError(f"{name} is not valid JSON: {error}; correct it there") from None
    return [_line(line, number, name) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def _line(line: str, number: int, name: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        raise InputError(f"{name}, line {number} is not valid JSON; correct it there") from None


def _yaml(text: str, name: str) -> Any:
    """Parse YAML with every scalar kept as a string, so that a text such as "no" does not become False."""
    import yaml

    depth = 0
    try:
        for event in yaml.parse(text):
            if isinstance(event, yaml.AliasEvent):
                raise InputError(f"{name} has an alias, which could make it of any size; write the value out")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise too_deep(name)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(
            f"{name} is not valid YAML: {' '.join(str(error).split())}; correct it there"
        ) from None
