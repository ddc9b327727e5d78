"""Setting subjects up and starting their runs: all that the pages and the API change."""

import os
import re
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from frontends.data.source import file_and_member
from frontends.errors import InputError
from frontends.spelling import check_keys
from verifier.blackbox import gates
from verifier.blackbox.parameters import Parameter, is_plain
from verifier.blackbox.results import Collection
from verifier.blackbox.tester import Declaration, Limit, Task
from verifier.store import history, projects
from verifier.store.database import Database
from verifier.suites import keys
from verifier.suites.kinds import KINDS
from verifier.suites.network.extents import READING, Extent
from verifier.suites.testers import Testers
from verifier.web import workspace
from verifier.web.jobs import Jobs
from verifier.web.memory import Memory
from verifier.web.policy import Policy
from verifier.web.refusals import FAILURES, ConflictError, ForbiddenError, NotFoundError
from verifier.web.workspace import Setup, Workspace

_READING = ("data", "encoding", "header", "names")
_FOR_A_TRIAL = {"tabular": "adversarial_robustness", "timeseries": "small_linear_change"}


def can_resume(collection: Collection) -> bool:
    has_work = any(run.cases.errored or not run.finished for run in collection.runs)
    return has_work and collection.state != "running"


class Studio:
    """`store` is an address of the database that holds in any working folder."""

    def __init__(self, database: Database, store: str, folder: Path, policy: Policy) -> None:
        self.database, self.policy = database, policy
        self.workspace = Workspace(folder, is_read_only=database.is_read_only)
        self.jobs, self._store, self._changing = Jobs(policy.environment()), store, threading.Lock()
        self._descriptions: dict[str, dict[str, Any]] = {}

    def declarations(self, type: str) -> list[Declaration]:
        """Of the properties for a type of subject, with those of outside testers."""
        offered = (offer.declaration for offer in Testers(self._store).offers())
        return [each for each in offered if each is not None and each.subject == type]

    def usual_limits(self, declaration: Declaration, given: Mapping[str, Any]) -> Sequence[Limit]:
        """The gates that hold unless they are replaced."""
        parameters = {each.name: given.get(each.name, each.default) for each in declaration.parameters}
        task = Task(
            layout=KINDS[declaration.subject].layout(), parameters=parameters, confidence=0.95, seed=0
        )
        with suppress(Exception):  # a package's tester may need a parameter that is still missing
            return Testers(self._store).find(declaration.name, declaration.subject).limits(task)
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
        """Replaces whole tables of the suite. Without a `memory`, all that is in them counts as chosen."""
        with self._changing:
            setup = self.proposed(self.workspace.setup(number), **tables)
            memory = memory or Memory.read(setup.folder).overruled(tables)
            workspace.write(setup.folder / workspace.SUITE, setup.document)
            memory.write(setup.folder)
        return self.workspace.setup(number)

    def proposed(self, setup: Setup, **tables: Mapping[str, Any]) -> Setup:
        """As it would be with those tables, which are checked but not stored. The subject's name and type stay."""
        if not is_plain(tables):
            raise InputError("a suite holds only text and finite numbers, in lists and tables up to 16 deep")
        document = {**setup.document, **tables}
        document["subject"] = {"name": setup.name, "type": setup.type} | _own(document["subject"])
        self._check(setup, document, list(tables))
        return replace(setup, document=document)

    def upload(self, setup: Setup, name: str, content: IO[bytes]) -> str:
        """A model that is refused is removed again. An earlier upload of the same bytes may be in use, and stays."""
        earlier, file = setup.files, workspace.store_upload(setup, name, content)
        if ".onnx" in file and file not in earlier:
            try:
                self.jobs.ask(setup.folder, "model", file=file)
            except FAILURES:
                (setup.folder / file).unlink()
                raise
        return file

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
        self._check(setup, setup.document, ["model"])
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
        self._check_table(setup, KINDS[setup.type].keys, settings)
        path = file_and_member(os.path.join(setup.folder, settings["data"]))[0]
        changed = os.path.exists(path) and os.path.getmtime(path)
        if (key := repr((setup.id, settings, job, arguments, changed))) not in self._descriptions:
            self._descriptions[key] = self.jobs.ask(setup.folder, job, settings=settings, **arguments)
        return self._descriptions[key]

    def try_out(self, setup: Setup) -> dict[str, Any]:
        """One request, and how its reply was read. A network is only read."""
        properties = setup.document.get("properties") if setup.type == "timeseries" else None
        document = {**setup.document, "properties": properties or {_FOR_A_TRIAL.get(setup.type, "typo"): {}}}
        self._require(setup, document, is_trial=True)
        if setup.type == "network":
            model = document["model"]
            output = model.get("output", [])
            return self.jobs.ask(
                setup.folder,
                "network",
                file=model["onnx"],
                output=output if isinstance(output, list) else [output],
            )
        with _written(setup, document) as suite:
            return self.jobs.ask(setup.folder, "try", suite=suite.name, store=self._store)

    def launch(
        self, setup: Setup, document: Mapping[str, Any] | None = None, resumed: int | None = None
    ) -> int:
        """The collection's number, once its suite has been read. `document` is the suite of one that is `resumed`."""
        document = dict(document or setup.document)
        self._require(setup, document)
        document["properties"] = {
            name: _with_certificate(setup, each) for name, each in document["properties"].items()
        }
        with _written(setup, document) as suite:
            begun = self.jobs.ask(setup.folder, "run", suite=suite.name, store=self._store, resumed=resumed)
            workspace.write(_snapshot(setup, number := int(begun["collection"])), document)
        return number

    def origin(self, collection: Collection) -> tuple[Setup, dict[str, Any]] | None:
        """The subject and the suite of a collection that was begun here."""
        setup = self.workspace.setup_at(history.configuration(self.database, collection.collection).folder)
        if setup is None or not (path := _snapshot(setup, collection.collection)).is_file():
            return None
        return setup, workspace.read(path)

    def restore(self, collection: Collection) -> Setup:
        """Gives its subject the data, model and properties that it ran with."""
        if (origin := self.origin(collection)) is None:
            raise ConflictError("it was begun on the command line, so its settings are in its suite file")
        setup, document = origin
        tables = {name: document.get(name, {}) for name in ("subject", "what_if", "model", "properties")}
        memory = Memory.read(setup.folder).overruled(tables)
        ticked = memory.unticked | setup.document.get("properties", {})
        memory.unticked = {name: each for name, each in ticked.items() if name not in tables["properties"]}
        return self.change(setup.id, memory, **tables)

    def without_folders(self, message: str) -> str:
        """A refusal as a user may see it, who has no need to know where the server keeps its files."""
        store = self.database.name
        message = self.workspace.with_bare_names(message)
        return re.sub(
            f"{re.escape(self._store)}|{re.escape(store)}", lambda _: os.path.basename(store), message
        )

    def resume(self, collection: Collection) -> int:
        if not can_resume(collection):
            raise ConflictError("it has no work that waits; run the properties again instead")
        if (origin := self.origin(collection)) is None:
            raise ConflictError(
                "it was begun on the command line; resume it there with `verify test SUITE --resume`"
            )
        try:
            return self.launch(*origin, None if collection.type == "network" else collection.collection)
        except ForbiddenError:
            raise
        except InputError as error:
            raise ConflictError(str(error)) from None

    def cancel(self, collection: Collection) -> None:
        if not self.jobs.has(collection.collection):
            raise ConflictError(
                "this server is not running it; if it was begun on the command line, press Ctrl-C there"
            )
        self.jobs.cancel(collection.collection)

    def _require(self, setup: Setup, document: Mapping[str, Any], *, is_trial: bool = False) -> None:
        """The policy is checked again, since the server may have been started with another."""
        if "data" not in document["subject"] and setup.type != "network":
            raise ConflictError("the subject has no data yet; upload it first")
        if not {"url", "onnx", "python"} & set(document.get("model", ())):
            raise ConflictError("the subject has no model yet; register it first")
        if not document.get("properties"):
            raise ConflictError("no property is chosen; choose one or more")
        self._check(
            setup,
            document,
            ["subject", "model", *["properties"] * (not (is_trial and setup.type == "network"))],
        )

    def _check(self, setup: Setup, document: Mapping[str, Any], tables: Sequence[str]) -> None:
        kind = KINDS[setup.type]
        if "subject" in tables:
            self._check_table(setup, kind.keys, _own(document["subject"]))
        if "model" in tables:
            self._check_table(setup, kind.model_keys, document["model"])
            self.policy.check_model(document["model"])
            if preset := document["model"].get("preset"):
                kind.preset_name(preset)
        if "properties" in tables:
            declared = {each.name: each for each in self.declarations(setup.type)}
            check_keys(document["properties"], [], declared)
            for name, given in document["properties"].items():
                own = {key: value for key, value in given.items() if key not in gates.SIDES}
                self._check_table(setup, declared[name].parameters, own)
                gates.read_limits(given, declared[name])

    def _check_table(self, setup: Setup, declared: Sequence[Parameter], given: Mapping[str, Any]) -> None:
        """A required key may still be missing."""
        check_keys(given, [], (each.name for each in declared))
        for each in declared:
            if each.name in given:
                each.checked(given[each.name])
        self.policy.check(declared, given, setup.folder)


def _name(what: str, written: str) -> str:
    if not (name := written.strip()):
        raise InputError(f"{what} is empty; give one")
    return keys.name(what, name)


def _own(subject: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in subject.items() if key not in ("name", "type")}


def _snapshot(setup: Setup, collection: int) -> Path:
    return setup.folder / f"collection-{collection}.toml"


def _with_certificate(setup: Setup, given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Whatever name was asked for, each run writes to a new file of the subject's own."""
    if setup.type != "network" or "certificate" not in given:
        return given
    return {**given, "certificate": f"certificate-{secrets.token_hex(6)}.json"}


@contextmanager
def _written(setup: Setup, document: Mapping[str, Any]) -> Iterator[Path]:
    workspace.write(path := setup.folder / f".{secrets.token_hex(8)}.toml", document)
    try:
        yield path
    finally:
        path.unlink()
