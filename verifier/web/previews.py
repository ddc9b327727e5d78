"""What a subject's files hold. Workers read them, since they can be large, and their answers are kept."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

from frontends.data.source import file_and_member
from verifier.suites.kinds import KINDS
from verifier.suites.network.extents import READING, Extent
from verifier.web.checks import Checks
from verifier.web.jobs import Jobs
from verifier.web.refusals import ConflictError
from verifier.web.workspace import Setup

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

    def _look(
        self, setup: Setup, subject: Mapping[str, Any], keys: Sequence[str], job: str, **arguments: Any
    ) -> dict[str, Any]:
        """A worker's answer about the data. It is kept until the file changes, which only one that is no upload can."""
        settings = {key: subject[key] for key in keys if subject.get(key) is not None}
        self._checks.table(setup, KINDS[setup.type].keys, settings)
        path = file_and_member(os.path.join(setup.folder, settings["data"]))[0]
        changed = os.path.exists(path) and os.path.getmtime(path)
        if (key := repr((setup.id, settings, job, arguments, changed))) not in self._descriptions:
            self._descriptions[key] = self._jobs.ask(setup.folder, job, settings=settings, **arguments)
        return self._descriptions[key]
