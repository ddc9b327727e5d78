"""Reads the subject of text tests: texts with optional labels. A sample is one text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from frontends.data.messages import counted, listed
from frontends.data.texts import TextOptions, Texts, read_texts
from frontends.errors import InputError
from verifier.testing.blackbox import files
from verifier.testing.blackbox.labelled import (
    RELABEL,
    LabelledLayout,
    contrasting,
    refuse_amounts,
    respelling,
)
from verifier.testing.blackbox.labels import key
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.subject import DataFile, Placeholders, Sample, Subject
from verifier.testing.blackbox.tester import Task
from verifier.testing.language.models.resources import Resources

KEYS = (
    *files.KEYS,
    Parameter("text", "column", "The column of texts. By default one with a usual name, or the longest."),
    Parameter("label", "column", "The column of true labels. By default one with a usual name."),
    RELABEL,
    Parameter(
        "categorical", "columns", "The label's column, if its numbers are codes that look like amounts."
    ),
    Parameter(
        "resources", "file", "A folder with the language resources. By default they are fetched and cached."
    ),
)
_MOST_CLASSES = 1000


@dataclass(frozen=True, kw_only=True)
class TextLayout(LabelledLayout):
    text: str = "text"

    def sample(self, record: Any) -> Sample:
        if not isinstance(record, str):
            raise ValueError("a sample must be a text")
        return record

    def placeholders(self) -> Placeholders:
        return {
            "texts": list,
            "text": lambda batch: batch[0],
            "records": lambda batch: [{self.text: each} for each in batch],
            "rows": lambda batch: [[each] for each in batch],
            "columns": lambda _: [self.text],
            "count": len,
        }

    def takes_one(self, placeholders: Sequence[str]) -> bool:
        return not set(placeholders) <= {"texts", "records", "rows", "columns", "count"}

    def agree(self, label: Any, other: Any) -> bool:
        return key(label) == key(other)

    def lesson(self, sample: Sample, answer: Any) -> list[dict[str, Any]]:
        return [{self.text: sample, self.label or "label": self.spelt(answer)}]


@dataclass(frozen=True, kw_only=True)
class TextSubject(Subject):
    layout: TextLayout
    data: Texts
    test_data: Texts | None
    where: Resources

    @property
    def tested(self) -> Texts:
        return self.test_data or self.data

    @cached_property
    def facts(self) -> dict[str, Any]:
        rows = self.data.rows
        places = contrasting([next(iter(row.labels), None) for row in rows])
        return {
            "labels": sorted({key(label) for row in (*rows, *self.tested.rows) for label in row.labels}),
            "contrasts": [rows[place].text for place in places],
        }

    def described(self) -> dict[str, Any]:
        described: dict[str, Any] = {"label": self.layout.label, "classes": list(self.layout.classes)}
        for role, texts in (("data", self.data), ("test_data", self.test_data)):
            described[role] = texts and {
                "samples": [row.text for row in texts.rows],
                "labels": [next(iter(row.labels), None) for row in texts.rows] if texts.label else None,
            }
        return described


def read_subject(
    settings: Mapping[str, Any], *_: object, layout: type[TextLayout] = TextLayout
) -> TextSubject:
    names = files.names_of(settings)
    options = TextOptions(
        settings["text"], settings["label"], settings["header"], names, settings["encoding"]
    )
    data = _relabelled(read_texts(settings["data"], options), settings["relabel"], ())
    if data.label and data.label not in (settings["categorical"] or ()):
        refuse_amounts(data.label, data.counts())
    labels = {key(label): label for row in data.rows for label in row.labels}.values()
    classes = sorted(labels, key=lambda label: (isinstance(label, str), label))[:_MOST_CLASSES]
    read = {"data": data}
    if settings["test_data"]:
        tested = read_texts(settings["test_data"], options)
        read["test_data"] = _relabelled(tested, settings["relabel"], classes)
    account = [f"{data.name}: {counted(len(data.rows), 'row')}", f"  text: {data.text}"]
    account += [f"  label: {data.label} ({listed(list(map(str, classes)))})"] * bool(data.label)
    account += [f"  left out: {listed(data.left_out, 16)}"] * bool(data.left_out)
    if not data.rows:
        raise InputError(f"{data.name} holds no text; add some")
    return TextSubject(
        layout=layout(text=data.text, label=data.label, classes=classes),
        files=tuple(DataFile(role, each.name, each.sha256, len(each.rows)) for role, each in read.items()),
        account=tuple(account),
        data=data,
        test_data=read.get("test_data"),
        where=Resources.of(settings["resources"]),
    )


def first_texts(task: Task, subject: TextSubject) -> list[Sample]:
    return [row.text for row in subject.data.rows[:2]]


def _relabelled(texts: Texts, relabel: Mapping[str, Any], classes: Sequence[Any]) -> Texts:
    if not (relabel or classes):
        return texts
    respelt = respelling(relabel, classes)
    return replace(texts, rows=[row._replace(labels=list(map(respelt, row.labels))) for row in texts.rows])
