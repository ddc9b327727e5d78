"""Creates and changes projects and subjects, for both the web pages and the REST API."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from frontends.errors import InputError
from verifier.testing.blackbox.parameters import is_plain
from verifier.testing.blackbox.tester import Declaration, Limit, Task
from verifier.testing.store import projects
from verifier.testing.store.database import Database
from verifier.testing.suites import keys
from verifier.testing.suites.kinds import KINDS
from verifier.testing.suites.testers import Testers
from verifier.web import workspace
from verifier.web.checks import Checks, own_keys
from verifier.web.jobs import Jobs
from verifier.web.memory import Memory
from verifier.web.policy import Policy
from verifier.web.previews import Previews
from verifier.web.refusals import FAILURES, ConflictError, NotFoundError
from verifier.web.workspace import Setup, Workspace


class ProjectService:
    """Holds the store, the uploads and the worker processes of a server.

    `store` is the database's address, in a form that worker processes can use from any working folder.
    """

    def __init__(self, database: Database, store: str, folder: Path, policy: Policy) -> None:
        self.database, self.policy = database, policy
        self.workspace = Workspace(folder, is_read_only=database.is_read_only)
        self.jobs, self.store, self._changing = Jobs(policy.environment()), store, threading.Lock()
        self.checks = Checks(policy, store)
        self.previews = Previews(self.jobs, self.checks)

    def usual_limits(self, declaration: Declaration, given: Mapping[str, Any]) -> Sequence[Limit]:
        """Return the limits on a property's metrics that apply if the suite sets none."""
        parameters = {each.name: given.get(each.name, each.default) for each in declaration.parameters}
        layout = KINDS[declaration.subject].layout()
        task = Task(layout=layout, parameters=parameters, confidence=0.95, seed=0)
        with suppress(Exception):  # a package's tester may need a parameter that is still missing
            return Testers(self.store).find(declaration.name, declaration.subject).limits(task)
        return ()

    def add_project(self, name: str) -> int:
        return projects.found_or_added(self.database, _name("a project's name", name))

    def project(self, number: int) -> str:
        if (name := projects.names(self.database).get(number)) is None:
            raise NotFoundError("there is no such project")
        return name

    def setups(self, project: str) -> list[Setup]:
        return [each for each in self.workspace.setups() if each.project == project]

    def add_setup(self, project: int, name: str, type: str) -> Setup:
        title, name = self.project(project), _name("a subject's name", name)
        if type not in KINDS:
            raise InputError(f"choose what the model takes: {', '.join(KINDS)}")
        with self._changing:
            if any(each.name == name for each in self.setups(title)):
                raise ConflictError(f"the project has a subject named {name!r} already; choose another name")
            return self.workspace.add({"project": title, "subject": {"name": name, "type": type}})

    def change(self, number: int, memory: Memory | None = None, /, **tables: Mapping[str, Any]) -> Setup:
        """Replace whole tables of suite `number`. Values count as the user's unless `memory` marks them as guessed."""
        with self._changing:
            setup = self.proposed(self.workspace.setup(number), **tables)
            memory = memory or Memory.read(setup.folder).forgetting(tables)
            workspace.write(setup.folder / workspace.SUITE, setup.document)
            memory.write(setup.folder)
        return self.workspace.setup(number)

    def proposed(self, setup: Setup, **tables: Mapping[str, Any]) -> Setup:
        """Validate these suite tables and return the subject as it would be with them, without saving anything."""
        if not is_plain(tables):
            raise InputError("a suite holds only text and finite numbers, in lists and tables up to 16 deep")
        document = {**setup.document, **tables}
        document["subject"] = {"name": setup.name, "type": setup.type} | own_keys(document["subject"])
        self.checks.tables(setup, document, list(tables))
        return replace(setup, document=document)

    def upload(self, setup: Setup, name: str, content: IO[bytes]) -> str:
        """Store an upload and return its path. If it is a new ONNX file that does not load, delete it and raise."""
        earlier, file = setup.files, workspace.store_upload(setup, name, content)
        if ".onnx" in file and file not in earlier:
            try:
                self.jobs.ask(setup.folder, "model", file=file)
            except FAILURES:
                (setup.folder / file).unlink()
                raise
        return file

    def without_folders(self, message: str) -> str:
        """Remove the server's folders and the store's location from an error message that a user will see."""
        store = self.database.name
        pattern = f"{re.escape(self.store)}|{re.escape(store)}"
        return re.sub(pattern, lambda _: os.path.basename(store), self.workspace.with_bare_names(message))


def _name(what: str, written: str) -> str:
    if not (name := written.strip()):
        raise InputError(f"{what} is empty; give one")
    return keys.name(what, name)
