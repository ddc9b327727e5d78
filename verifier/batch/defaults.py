"""Reads the default options of a batch, and decides which of them apply to each row."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from numbers import Real
from typing import Any

from frontends.data.numbers import Notation
from frontends.errors import InputError, inside
from verifier.api.requests import parsing
from verifier.api.requests.options import Texts
from verifier.api.requests.sources import DISTRIBUTIONS, RowOptions
from verifier.batch import cells, columns
from verifier.batch.columns import COLUMNS, OF_EVERY_JOB, TAKEN

AXES = ("model", "specification", "delta", "k", "eps")
"""The options whose values form a grid, with a job for each combination. The last varies fastest."""

WITH_DATA = ("fit", *(each.name for each in fields(RowOptions)))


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
    said = offered | own
    command = (own.get("command") or offered.get("command") or (_inferred(own, said),))[0]
    by_label = command == "label" or said.get("property") == ("label",)
    command = "robustness" if command == "label" else command
    columns.refuse_foreign(command, own)
    offered = {name: value for name, value in offered.items() if name in (*TAKEN[command], *OF_EVERY_JOB)}
    if command == "robustness":
        offered = _without(offered, ("k", "output_units") if by_label else ("decision",))
    if command == "spec":
        sampled = any(map(float, said.get("eps", ())))
        offered = _without(offered, ("bounds", "noise", *(() if sampled else DISTRIBUTIONS)))
    if "data" not in offered | own:
        offered = _without(offered, WITH_DATA)
    if by_label and command == "robustness":
        if own.get("property", ("label",)) != ("label",):
            raise InputError("the command is label and the property is not; leave the property empty")
        offered["property"] = ("label",)
    return command, offered


def _inferred(own: Texts, said: Texts) -> str:
    """Infer which command a row runs from the options set in its `own` cells, or else in `said` (cells plus defaults).

    One distinctive option, such as `k`, decides. So an incomplete row is later refused, not run as another command.
    """
    for values in (own, _without(said, ("k",)) if "decision" in own else said):
        if "specification" in values:
            return "spec"
        if values.keys() & {"k", "property"}:
            return "robustness"
        if "rows" in values or values.get("largest_radius") == ("true",):
            return "local"
    if "eps" in said:
        return "label" if "decision" in said else "robustness"
    return "local" if "data" in said else "global"


def _without(values: Texts, names: tuple[str, ...]) -> Texts:
    return {name: value for name, value in values.items() if name not in names}
