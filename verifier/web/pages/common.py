"""Links and redirects that several pages use."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import FormData
from starlette.responses import RedirectResponse

from verifier.testing.store import projects
from verifier.web.project_service import ProjectService

_MOST_FIELDS = 20_000


async def _sent(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_fields=_MOST_FIELDS) as form:
        yield form


Sent = Annotated[FormData, Depends(_sent)]


def go_to(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)


def project_link(service: ProjectService, name: str) -> tuple[str, str]:
    number = next((number for number, each in projects.names(service.database).items() if each == name), None)
    return name, "/" if number is None else f"/projects/{number}"
