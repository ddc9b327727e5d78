"""A command's options as a property's parameters, so that a new flag is a new parameter."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from frontends.errors import InputError
from verifier.batch.commands import Setting, settings_of
from verifier.cli.groups import flattened
from verifier.report.wording.layout import Entry, Marked, Table
from verifier.testing.blackbox.parameters import Parameter, Type, is_value, shown
from verifier.testing.blackbox.tester import Case, Executed, Finding
from verifier.testing.suites.keys import as_keys
from verifier.testing.suites.network import extents

_OF_THE_SUITE = ("model", "output", "report", "junit", "minimum")
_REPEATED = ("COLUMN", "COLUMNS")


class Command:
    def __init__(self, name: str, function: Callable[..., Any], required: Sequence[str] = ()) -> None:
        self._name = name
        self._settings = {
            key: each for key, each in settings_of(flattened(function)).items() if key not in _OF_THE_SUITE
        }
        self.parameters = tuple(
            Parameter(
                key,
                _type(each),
                each.help.partition("  [default")[0],
                choices=each.choices if all(map(str.isalpha, each.choices)) else (),
                required=key in required,
                is_written=each.is_written,
            )
            for key, each in self._settings.items()
        )

    def case(self, *layers: Mapping[str, Any]) -> Case:
        """A later layer's values replace an earlier one's."""
        given = {name: value for layer in layers for name, value in layer.items() if value is not None}
        question: dict[str, Any] = {"command": self._name, "options": [], "writes": []}
        for name, setting in self._settings.items():
            if name in given:
                question["writes" if setting.is_written else "options"] += setting.words(
                    _spelt(setting, given[name])
                )
        if "data" in given:
            question["reading"] = {name: given[name] for name in extents.READING if name in given}
            question["reading"]["data"] = os.path.abspath(given["data"])
        return Case([question], {})


def _type(setting: Setting) -> Type:
    if setting.is_file:
        return "file"
    kinds: Sequence[tuple[type, Type]] = ((bool, "boolean"), (int, "integer"), (float, "number"))
    return next((name for kind, name in kinds if setting.holds(kind)), "any")


def _spelt(setting: Setting, value: Any) -> list[str]:
    if setting.is_file:
        return [os.path.abspath(value)]
    values = value if isinstance(value, list) else [value]
    if not all(is_value(each) and "\0" not in str(each) for each in values):
        raise InputError(f"{setting.name} is {shown(value)}; give text, a number, or a list of those")
    words = [str(each).lower() if isinstance(each, bool) else str(each) for each in values]
    return words if setting.metavar in _REPEATED else [",".join(words)]


def result_of(cases: Iterable[Executed]) -> Mapping[str, Any] | None:
    return next((case.predictions[0].get("result") for case in cases), None)


def asked(case: Executed) -> list[Any]:
    """What makes two questions the same. Files count by what they held, and what was written does not count."""
    (question,) = case.samples
    words = [word for word in question["options"] if not os.path.isabs(word)]
    result = case.predictions[0].get("result")
    return [question["command"], words, data_hashes(result) if result else question["options"]]


def data_hashes(result: Mapping[str, Any]) -> list[str]:
    """Of all that a command read, but the network."""
    reference = result.get("definition", {}).get("reference")
    return [*_hashes([result.get("question"), result.get("data")]), *filter(None, [reference])]


def _hashes(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from [value["sha256"]] if "sha256" in value else ()
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _hashes(each)


def data_facts(case: Executed) -> list[Entry]:
    extent = case.predictions[0].get("extent")
    return [("data", extents.in_words(extent))] if extent else []


def findings(title: str, facts: Sequence[Entry]) -> list[Finding]:
    rows, tables = [], []
    for label, content in facts:
        if isinstance(content, Table):
            tables.append(Finding(label.capitalize(), content.head, content.rows))
        elif not isinstance(content, Marked):
            rows += [
                ("" if i else label, as_keys(line))
                for i, line in enumerate([content] if isinstance(content, str) else content)
            ]
    return [Finding(title, (), rows), *tables]
