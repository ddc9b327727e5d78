"""What the three steps share."""

from contextlib import suppress
from typing import Any

from fastapi import Response
from starlette.datastructures import FormData, UploadFile

from frontends.data.workbooks import sheet_titles
from frontends.errors import InputError
from verifier.web.forms import Form
from verifier.web.pages.common import project_link
from verifier.web.refusals import status_of
from verifier.web.rendering import html
from verifier.web.studio import Studio
from verifier.web.workspace import Setup


def step_page(studio: Studio, setup: Setup, step: str, error: Exception | None, **values: Any) -> Response:
    document = setup.document
    done = {
        "data": "data" in document["subject"],
        "model": bool(document.get("model")),
        "properties": bool(document.get("properties")),
    }
    return html(
        f"{step}.html",
        200 if error is None else status_of(error),
        setup=setup,
        step=step,
        done=done,
        project=project_link(studio, setup.project),
        error=error and str(error),
        **values,
    )


def received(studio: Studio, number: int, sent: FormData) -> tuple[Setup, FormData, InputError | None]:
    """Stores the uploads and puts their names in their fields, so that a mistake elsewhere does not lose them."""
    setup, stored, error = studio.workspace.setup(number), {}, None
    for name, file in sent.multi_items():
        if isinstance(file, UploadFile) and file.filename and name.endswith(".upload"):
            try:
                stored[name.removesuffix(".upload")] = studio.upload(setup, file.filename, file.file)
            except InputError as fault:
                error = fault
    others = [(name, value) for name, value in sent.multi_items() if name not in stored]
    return setup, FormData([*others, *stored.items()]), error


def columns_of(studio: Studio, setup: Setup) -> list[str]:
    with suppress(InputError):
        return [each["name"] for each in studio.described(setup)["columns"]]
    return []


def form_of(studio: Studio, setup: Setup, sent: FormData | None) -> Form:
    """Of texts only two columns are known, so the others must be typed."""
    columns = columns_of(studio, setup) if setup.type in ("tabular", "timeseries") else []
    return Form(columns, [each for path in setup.files for each in _with_sheets(setup, path)], sent)


def _with_sheets(setup: Setup, path: str) -> list[str]:
    titles = sheet_titles(str(setup.folder / path))
    return [path, *(f"{path}:{title}" for title in titles if len(titles) > 1)]
