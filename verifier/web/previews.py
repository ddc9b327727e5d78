"""Cached previews of a subject's files. Worker processes read the files, since they can be large."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

from frontends.data.source import file_and_member
from frontends.errors import InputError
from verifier.testing.suites.kinds import KINDS
from verifier.testing.suites.network.extents import READING, Extent
from verifier.web.checks import Checks
from verifier.web.jobs import Jobs
from verifier.web.refusals import ConflictError
from verifier.web.workspace import Setup

BESIDE_THE_DATA = {"test_data": "test data", "display_data": "display data"}
"""The keys of the other files of [subject], and their names in a sentence."""

_READING = ("data", "encoding", "header", "names")


class Previews:
    def __init__(self, jobs: Jobs, checks: Checks) -> None:
        self._jobs, self._checks = jobs, checks
        self._descriptions: dict[str, dict[str, Any]] = {}

    def described(self, setup: Setup) -> dict[str, Any]:
        """The data's `rows` and `columns`, and guesses for the `subject` and its `properties`."""
        subject = setup.document["subject"]
        if "data" not in subject or setup.type == "network":
            raise ConflictError("the subject has no table or texts; upload its data first")
        return self._look(
            setup, subject, (*_READING, "text", "label", "categorical"), "data", type=setup.type
        )

    def columns(self, setup: Setup, subject: Mapping[str, Any]) -> dict[str, Any]:
        """The same for any keys of [subject], with guesses that no choice of a table's columns has swayed."""
        if setup.type in ("text", "conversation"):
            return self._look(setup, subject, (*_READING, "text", "label"), "data", type=setup.type)
        type = "tabular" if setup.type == "network" else setup.type
        return self._look(setup, subject, _READING, "data", type=type)

    def extents(self, setup: Setup, subject: Mapping[str, Any]) -> dict[str, Extent]:
        """Of a network's `data` and `test_data`, once it has a model to give them their shape."""
        if "onnx" not in (model := setup.document.get("model", {})):
            return {}
        self._checks.tables(setup, setup.document, ["model"])
        network = {"file": model["onnx"], "output": model.get("output")}
        return {
            key: cast(
                Extent, self._look(setup, {**subject, "data": subject[key]}, READING, "inputs", **network)
            )
            for key in ("data", "test_data")
            if key in subject
        }

    def faults(self, setup: Setup, subject: Mapping[str, Any]) -> dict[str, str]:
        """Why a run would refuse the `data`, or the files that go with it, by their keys."""
        keys = [each.name for each in KINDS[setup.type].keys]
        return self._look(setup, subject, keys, "faults", type=setup.type)

    def check_parameter(self, setup: Setup, table: Mapping[str, Any], key: str) -> None:
        """Reads the file that a property's `table` names there. The policy must have allowed it."""
        if setup.type == "network" and key in ("data", "reference"):
            given = setup.document["subject"] | dict(table)
            self.extents(
                setup, {name: given[name] for name in READING if name in given} | {"data": table[key]}
            )
        elif found := self._jobs.ask(setup.folder, "parameter", key=key, file=table[key]):
            raise InputError(found[key])

    def _look(
        self, setup: Setup, subject: Mapping[str, Any], keys: Sequence[str], job: str, **arguments: Any
    ) -> dict[str, Any]:
        """A worker's answer about the data. It is kept until a file changes, which only one that is no upload can."""
        settings = {key: subject[key] for key in keys if subject.get(key) is not None}
        self._checks.table(setup, KINDS[setup.type].keys, settings)
        named = (settings[key] for key in ("data", *BESIDE_THE_DATA) if key in settings)
        paths = (file_and_member(os.path.join(setup.folder, each))[0] for each in named)
        changed = [os.path.getmtime(path) for path in paths if os.path.exists(path)]
        if (key := repr((setup.id, settings, job, arguments, changed))) not in self._descriptions:
            self._descriptions[key] = self._jobs.ask(setup.folder, job, settings=settings, **arguments)
        return self._descriptions[key]
