"""The list of projects, and one project with its subjects and runs."""

from typing import Any

from fastapi import APIRouter, Response

from frontends.errors import InputError
from verifier.testing.store import projects
from verifier.web import archive
from verifier.web.api import Work
from verifier.web.pages.common import Sent, go_to
from verifier.web.refusals import status_of
from verifier.web.rendering import html

router = APIRouter()
_LISTED = 100


def _home(studio: Work, status: int = 200, **values: Any) -> Response:
    setups = studio.workspace.setups()
    rows = [
        (
            number,
            name,
            [each for each in setups if each.project == name],
            archive.collections(studio, name, 1),
        )
        for number, name in projects.names(studio.database).items()
    ]
    return html("home.html", status, projects=rows, **{"name": ""} | values)


@router.get("/")
def home(studio: Work) -> Response:
    return _home(studio)


@router.post("/projects")
def add_project(studio: Work, form: Sent) -> Response:
    name = str(form.get("name", ""))
    try:
        return go_to(f"/projects/{studio.add_project(name)}")
    except InputError as error:
        return _home(studio, status_of(error), error=studio.without_folders(str(error)), name=name)


@router.get("/projects/{number}")
def project(studio: Work, number: int) -> Response:
    name = studio.project(number)
    collections = archive.collections(studio, name, _LISTED)
    return html("project.html", number=number, name=name, setups=studio.setups(name), collections=collections)


@router.get("/projects/{number}/new")
def new_subject(studio: Work, number: int) -> Response:
    return html("new_subject.html", number=number, project=studio.project(number), name="", type="tabular")


@router.post("/projects/{number}/new")
def add_subject(studio: Work, number: int, form: Sent) -> Response:
    title, name, type = studio.project(number), str(form.get("name", "")), str(form.get("type", ""))
    try:
        setup = studio.add_setup(number, name, type)
    except InputError as error:
        return html(
            "new_subject.html",
            status_of(error),
            number=number,
            project=title,
            name=name,
            type=type,
            error=str(error),
        )
    return go_to(f"/subjects/{setup.id}/{'model' if type == 'network' else 'data'}")
