"""Stores a verification query as a test case, and turns the verifier's answer into a test result."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from verifier.api.requests import REQUESTS
from verifier.api.requests.base import Request
from verifier.api.requests.command import Command
from verifier.report.wording.layout import Entry, Marked, Table
from verifier.testing.blackbox.subject import Sample
from verifier.testing.blackbox.tester import Case, Executed, Finding
from verifier.testing.suites.keys import as_keys
from verifier.testing.suites.network import extents
from verifier.testing.suites.network.keys import keys_of, texts_of


def case_of(kind: type[Request], *layers: Mapping[str, Any]) -> Case:
    """Build a test case that holds a verification request's flags. `layers` are dicts of options; later ones win."""
    given = {name: value for layer in layers for name, value in layer.items() if value is not None}
    command = Command(kind, texts_of(keys_of(kind), given))
    # An argument, such as the second model, is stored like a flag, so that `from_flags` can tell what it is.
    arguments = {name: texts for name, texts in command.texts.items() if kind.options()[name].is_argument}
    options = [word for name, (text,) in arguments.items() for word in (kind.options()[name].flag, text)]
    options += command.flags(command.texts.keys() - command.writes - arguments.keys())
    return Case([{"command": kind.command, "options": options, "writes": command.flags(command.writes)}], {})


def command_of(question: Sample) -> Command:
    """Rebuild the command that `case_of` stored in a sample."""
    return Command.from_flags(REQUESTS[question["command"]], [*question["options"], *question["writes"]])


def result_of(cases: Iterable[Executed]) -> Mapping[str, Any] | None:
    return next((case.predictions[0].get("result") for case in cases), None)


def asked(case: Executed) -> list[Any]:
    """Return a key that identifies the case's request, using its input files' hashes and ignoring its output files."""
    (question,) = case.samples
    # A Command gives its words in one order and spelling, however they were stored.
    command = command_of(question | {"writes": []})
    words = [word for word in command.words if not os.path.isabs(word)]
    result = case.predictions[0].get("result")
    return [words, data_hashes(result) if result else command.words]


def data_hashes(result: Mapping[str, Any]) -> list[str]:
    """Return the hashes of all the files that the request read, except the models."""
    reference = result.get("definition", {}).get("reference")
    question = {**result.get("question", {}), "other": None}
    return [*_hashes([question, result.get("data")]), *filter(None, [reference])]


def other_hashes(result: Mapping[str, Any]) -> list[str]:
    """Return the hashes of the files of the model that the network was compared with, if there is one."""
    other = result.get("question", {}).get("other")
    return [other["sha256"], *other["external_sha256"].values()] if other else []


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
            lines = [content] if isinstance(content, str) else content
            rows += [("" if i else label, as_keys(line)) for i, line in enumerate(lines)]
    return [Finding(title, (), rows), *tables]
