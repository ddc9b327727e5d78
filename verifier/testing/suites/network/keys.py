"""Derives suite-file keys and web form fields from the options of verification requests, so that they stay in step."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from frontends.errors import InputError
from verifier.api.requests.base import Request
from verifier.api.requests.options import Option, Texts
from verifier.testing.blackbox.parameters import Parameter, Type, is_value, shown
from verifier.testing.suites.keys import as_keys

_OF_THE_SUITE = ("model", "output", "report", "junit", "min", "scheduler")
"""The options that are not parameters of a property, because the suite or its command sets them another way."""
_TYPES: dict[type, Type] = {bool: "boolean", int: "integer", float: "number"}
_NAMING_INPUTS = ("protected", "linked", "increasing", "decreasing")


def keys_of(kind: type[Request]) -> dict[str, Option]:
    return {name: option for name, option in kind.options().items() if name not in _OF_THE_SUITE}


def parameters_of(kind: type[Request]) -> tuple[Parameter, ...]:
    """Return the parameters in the order of the help, but within a section those peculiar to the command first."""
    own = inspect.get_annotations(kind)
    ordered = sorted(keys_of(kind).items(), key=lambda item: (item[1].section, item[0] not in own))
    return tuple(
        Parameter(
            name,
            "file"
            if option.file
            else "columns"
            if name in _NAMING_INPUTS
            else _TYPES.get(option.kind, "any"),
            as_keys(option.help) + f" Default: {option.otherwise}." * bool(option.otherwise),
            choices=option.choices if all(map(str.isalpha, option.choices)) else (),
            required=option.is_required,
            is_written=option.is_written,
        )
        for name, option in ordered
    )


def texts_of(options: Mapping[str, Option], given: Mapping[str, Any]) -> Texts:
    """Convert the values of a suite's keys to the strings that these options take. Paths become absolute."""
    stated = (name for name in options if given.get(name) not in (None, []))
    return {name: _texts(options[name], given[name]) for name in stated}


def _texts(option: Option, value: Any) -> tuple[str, ...]:
    if option.file:
        return (os.path.abspath(value),)
    values = value if isinstance(value, list) else [value]
    if not all(is_value(each) and "\0" not in str(each) for each in values):
        raise InputError(f"{option.name} is {shown(value)}; give text, a number, or a list of those")
    words = [str(each).lower() if isinstance(each, bool) else str(each) for each in values]
    return tuple(words) if option.repeats else (",".join(words),)
