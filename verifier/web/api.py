"""The REST API. It takes settings in the form of a suite file's tables, and gives results as `--json` does."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query, Request, UploadFile
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from verifier.suite_results import SCHEMA, document
from verifier.testing.store import projects
from verifier.testing.suites.kinds import KINDS
from verifier.web import archive, launching
from verifier.web.project_service import ProjectService
from verifier.web.workspace import Setup


def _service(request: Request) -> ProjectService:
    service: ProjectService = request.app.state.service
    return service


Work = Annotated[ProjectService, Depends(_service)]
Keys = Annotated[dict[str, Any], Body()]
Position = Annotated[int | None, Query(ge=0, lt=2**31)]
Search = Annotated[str, Query(max_length=200)]


class Reply(JSONResponse):
    """In ASCII, since a stored text may hold half a surrogate pair."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False).encode()


class Refusal(BaseModel):
    error: str


class NewProject(BaseModel):
    name: str


class NewSubject(BaseModel):
    name: str
    type: Literal["tabular", "text", "conversation", "timeseries", "network"]


class Project(BaseModel):
    id: int
    name: str


class Subject(BaseModel):
    """`suite` has the tables of a suite file, and `files` the uploads as it names them."""

    id: int
    suite: dict[str, Any]
    files: list[str]


class Started(BaseModel):
    collection: int


class Uploaded(BaseModel):
    file: str


router = APIRouter(
    prefix="/api",
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the description; the guard checks it
    responses={status: {"model": Refusal} for status in (400, 401, 403, 404, 409, 413, 422, 503)},
)


def _subject(setup: Setup) -> Subject:
    return Subject(id=setup.id, suite=dict(setup.document), files=setup.files)


@router.get("/types")
def list_types(service: Work) -> Reply:
    """For each type of subject, the declarations of its `data` and `model` keys and of its `properties`."""
    types = {
        name: {
            "data": list(map(asdict, kind.keys)),
            "model": list(map(asdict, kind.model_keys)),
            "properties": list(map(asdict, service.checks.declarations(name))),
        }
        for name, kind in KINDS.items()
    }
    return Reply({"schema": SCHEMA, "types": types})


@router.get("/projects")
def list_projects(service: Work) -> list[Project]:
    return [Project(id=number, name=name) for number, name in projects.names(service.database).items()]


@router.post("/projects", status_code=201)
def add_project(service: Work, new: NewProject) -> Project:
    """Gives the project of that name if there is one."""
    number = service.add_project(new.name)
    return Project(id=number, name=service.project(number))


@router.get("/projects/{project}/subjects")
def list_subjects(service: Work, project: int) -> list[Subject]:
    return list(map(_subject, service.setups(service.project(project))))


@router.post("/projects/{project}/subjects", status_code=201)
def add_subject(service: Work, project: int, new: NewSubject) -> Subject:
    return _subject(service.add_setup(project, new.name, new.type))


@router.get("/projects/{project}/collections")
def list_collections(service: Work, project: int, last: Annotated[int, Query(ge=1, le=1000)] = 50) -> Reply:
    """As `verify runs list --json`, with the latest first."""
    found = archive.collections(service, service.project(project), last)
    return Reply({"schema": SCHEMA, "collections": list(map(document, found))})


@router.get("/subjects/{subject}")
def get_subject(service: Work, subject: int) -> Subject:
    return _subject(service.workspace.setup(subject))


@router.post("/subjects/{subject}/files", status_code=201)
def upload(service: Work, subject: int, file: UploadFile) -> Uploaded:
    """Gives the name by which the subject's keys refer to the file."""
    return Uploaded(file=service.upload(service.workspace.setup(subject), file.filename or "", file.file))


@router.put("/subjects/{subject}/data")
def set_data(service: Work, subject: int, keys: Keys) -> Subject:
    """Replaces the keys of `[subject]`, but for its name and type."""
    return _subject(service.change(subject, subject=keys))


@router.put("/subjects/{subject}/what-if")
def set_what_if(service: Work, subject: int, keys: Keys) -> Subject:
    return _subject(service.change(subject, what_if=keys))


@router.put("/subjects/{subject}/model")
def set_model(service: Work, subject: int, keys: Keys) -> Subject:
    return _subject(service.change(subject, model=keys))


@router.put("/subjects/{subject}/properties")
def set_properties(
    service: Work, subject: int, properties: Annotated[dict[str, dict[str, Any]], Body()]
) -> Subject:
    """By name, each with its parameters and perhaps `min` and `max`."""
    return _subject(service.change(subject, properties=properties))


@router.get("/subjects/{subject}/columns")
def get_columns(service: Work, subject: int) -> Reply:
    """The data's `rows` and `columns`, and the guesses of `verify init` for its `subject` and `properties`."""
    return Reply(service.previews.described(service.workspace.setup(subject)))


@router.post("/subjects/{subject}/trial")
def try_model(service: Work, subject: int) -> Reply:
    """Sends one request, as `verify test --dry-run --json` does. Of a network it gives only a `heading`."""
    return Reply(launching.try_out(service, service.workspace.setup(subject)))


@router.post("/subjects/{subject}/collections", status_code=202)
def start(service: Work, subject: int) -> Started:
    """Starts a run of each property, and answers once the suite and its data have been read."""
    return Started(collection=launching.launch(service, service.workspace.setup(subject)))


@router.get("/collections/{collection}")
def get_collection(service: Work, collection: int) -> Reply:
    """As `verify runs show --json`. While its `state` is `running`, a run's `message` says how far it is."""
    return Reply(document(archive.with_examples(service, archive.collection(service, collection))))


@router.post("/collections/{collection}/cancel", status_code=202)
def cancel(service: Work, collection: int) -> Started:
    launching.cancel(service, archive.collection(service, collection))
    return Started(collection=collection)


@router.post("/collections/{collection}/resume", status_code=202)
def resume(service: Work, collection: int) -> Started:
    """A network's collection begins anew, under another number."""
    return Started(collection=launching.resume(service, archive.collection(service, collection)))


@router.get("/collections/{collection}/runs/{property}/cases")
def list_cases(
    service: Work,
    collection: int,
    property: str,
    outcome: archive.Chosen = "failed",
    text: Search = "",
    before: Position = None,
    after: Position = None,
) -> Reply:
    """A page of `cases` whose samples or explanation hold the text. Pass its `before` or `after` to get the next."""
    found = archive.collection(service, collection)
    return Reply(
        archive.cases(service, found, archive.run_of(found, property), outcome, text, before, after)._asdict()
    )


@router.get("/collections/{collection}/downloads/{name}", response_class=StreamingResponse)
def download(service: Work, collection: int, name: archive.Download) -> StreamingResponse:
    lines = iter(archive.DOWNLOADS[name](service, archive.collection(service, collection)))

    def parts() -> Iterator[bytes]:
        while part := "".join(islice(lines, 500)):
            yield part.encode(errors="replace")

    disposition = f'attachment; filename="collection-{collection}-{name}"'
    return StreamingResponse(
        parts(), media_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


@router.get("/comparison")
def compare(service: Work, before: int, after: int) -> Reply:
    """As `verify runs compare --json`."""
    return Reply(archive.comparison(service, before, after))
