"""Writes test cases as JUnit XML, using only the features that both Jenkins and GitLab accept."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from verifier.report.wording.layout import printable

_MARKER = "[[ATTACHMENT|"  # CI systems take what follows for the path of a file to publish


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    seconds: float
    problem: Literal["failure", "error"] | None
    kind: str
    message: str
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Suite:
    name: str
    cases: Sequence[Case]
    properties: Sequence[tuple[str, str]] = ()


def as_xml(suite: Suite) -> str:
    """Render a suite as JUnit XML. The text is ASCII, so the file's encoding does not matter."""
    problems = [case.problem for case in suite.cases]
    totals = {
        "tests": str(len(problems)),
        "failures": str(problems.count("failure")),
        "errors": str(problems.count("error")),
        "time": f"{sum(case.seconds for case in suite.cases):.3f}",
    }
    root = Element("testsuites", {"name": "probverify"} | totals)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    parent = _child(root, "testsuite", name=suite.name, **totals, skipped="0", timestamp=now)
    if suite.properties:
        properties = _child(parent, "properties")
        for name, value in suite.properties:
            _child(properties, "property", name=name, value=value)
    taken: set[tuple[str, str]] = set()
    for number, case in enumerate(suite.cases, 1):
        group, name = _text(case.group), _text(case.name)
        while (group, name) in taken:  # GitLab keeps only the first of a name, which could hide a failure
            name += f" #{number}"
        taken.add((group, name))
        test = _child(parent, "testcase", classname=group, name=name, time=f"{case.seconds:.3f}")
        if case.problem is None:
            body = _child(test, "system-out")
        else:
            body = _child(test, case.problem, type=case.kind, message=case.message)
        body.text = "\n".join(map(_text, [case.message, *case.lines]))  # some readers show only this
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _child(parent: Element, tag: str, /, **attributes: str) -> Element:
    return SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})


def _text(text: str) -> str:
    """Escape unprintable characters, which XML may forbid. Break up `[[ATTACHMENT|`, which makes CI publish a file."""
    return printable(text).replace(_MARKER, _MARKER.replace("|", " |"))
