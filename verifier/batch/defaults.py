"""Reads the default options of a batch, and decides which of them apply to each row."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from numbers import Real
from typing import Any

from frontends.data.numbers import Notation
from frontends.errors import InputError, inside
from verifier.api.requests import parsing
from verifier.api.requests.options import Texts
from verifier.api.requests.relations import RateRequest
from verifier.api.requests.sources import DISTRIBUTIONS, RowOptions
from verifier.batch import cells, columns
from verifier.batch.columns import AXES, COLUMNS, COMMANDS, OF_EVERY_JOB, TAKEN
from verifier.batch.inference import inferred

WITH_DATA = ("fit", *(each.name for each in fields(RowOptions)))

_AROUND_ROWS = ("delta", "noise", "bounds", "fixed", "input_units")
_LABEL = ("label",)


def read_defaults(options: Mapping[str, Any]) -> Texts:
    defaults = Texts()
    for name, value in options.items():
        if name not in COLUMNS:
            near = columns.nearest_name(name)
            remedy = f"did you mean {near.replace('-', '_')!r}?" if near else "see `verify batch --help`"
            raise InputError(f"there is no option {name!r}; {remedy}")
        if value is None or not (texts := _texts(name, value)):
            continue
        if len(texts) > 1 and name not in AXES and not COLUMNS[name].repeats:
            raise InputError(f"{name} has several values; only {', '.join(AXES)} make a grid")
        with inside(f"--{COLUMNS[name].title}"):
            spelt = (cells.spelt(COLUMNS[name], text, Notation(), "") for text in texts)
            defaults[name] = tuple(dict.fromkeys(spelt))
    return defaults


def _texts(name: str, value: Any) -> list[str]:
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    if not all(isinstance(item, str | Real | os.PathLike) for item in items):
        raise InputError(f"{name} is a {type(value).__name__}; a batch takes text, numbers and paths")
    texts = [str(os.fspath(item) if isinstance(item, os.PathLike) else item) for item in items]
    if texts and name in AXES and cells.is_numeric(COLUMNS[name]):
        return list(map(repr, parsing.number_lists(f"--{name}", texts)))
    return [",".join(texts)] if texts and all(isinstance(item, Real) for item in items) else texts


def completed(own: Texts, defaults: Texts) -> tuple[str, Texts]:
    """Return a row's command, and the defaults for those options that the command uses and the row leaves empty."""
    offered = {name: value for name, value in defaults.items() if name not in own}
    if own.keys() & DISTRIBUTIONS:
        offered = _without(offered, DISTRIBUTIONS)
    command = (own.get("command") or offered.get("command") or (inferred(own, offered | own),))[0]
    if command == "label":
        if own.get("property", _LABEL) != _LABEL:
            raise InputError("the command is label and the property is not; leave the property empty")
        command, offered = "robustness", offered | {"property": _LABEL}
    columns.refuse_foreign(command, own)
    offered = {name: value for name, value in offered.items() if name in (*TAKEN[command], *OF_EVERY_JOB)}
    if "property" in offered and not _fits(offered["property"][0], command, own):
        del offered["property"]
    offered = _without(offered, tuple(_without_effect(command, offered | own)))
    return command, offered if "data" in offered | own else _without(offered, WITH_DATA)


def _fits(property: str, command: str, own: Texts) -> bool:
    """Return whether a default `property` is one of the command's, and agrees with the row's own tolerance."""
    return property in TAKEN[command]["property"].choices and (property != "label" or "tolerance" not in own)


def _without_effect(command: str, said: Texts) -> Iterator[str]:
    """Yield the options that a command takes, but that mean nothing beside the options in `said`."""
    is_worst_case = not any(map(float, said.get("eps", ())))
    if "property" in TAKEN[command]:
        yield from ("k", "tolerance", "output_units") if said.get("property") == _LABEL else ("decision",)
    if command == "spec":
        yield from ("bounds", "noise", *(DISTRIBUTIONS if is_worst_case else ()))
    if issubclass(COMMANDS[command], RateRequest):
        if "delta" not in said or "data" not in said or "fit" in said:
            yield from _AROUND_ROWS
        if is_worst_case:
            yield "width"


def _without(values: Texts, names: tuple[str, ...]) -> Texts:
    return {name: value for name, value in values.items() if name not in names}
