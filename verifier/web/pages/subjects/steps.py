"""Helpers shared by the three setup pages of a subject: data, model and properties."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from fastapi import Response
from starlette.datastructures import FormData, UploadFile

from frontends.data.messages import listed, quoted
from frontends.data.workbooks import sheet_titles
from verifier.testing.suites.kinds import KINDS
from verifier.web import archive, changes, error_wording, launching, mentions
from verifier.web.forms import Form
from verifier.web.memory import Memory
from verifier.web.mentions import Table
from verifier.web.pages.common import project_link
from verifier.web.pages.subjects import stale
from verifier.web.previews import BESIDE_THE_DATA
from verifier.web.project_service import ProjectService
from verifier.web.refusals import FAILURES, ConflictError, status_of
from verifier.web.rendering import html
from verifier.web.uses import Described
from verifier.web.workspace import Setup, bare_name


def step_page(
    service: ProjectService,
    setup: Setup,
    step: str,
    error: Exception | None,
    stored: stale.Stored,
    **values: Any,
) -> Response:
    def in_words(fault: str) -> str:
        return error_wording.for_a_page(bare_name(service.without_folders(fault)), setup.type)

    document = setup.document
    # The user of an outdated form has not seen the notices yet.
    notices = []
    if error is None or isinstance(error, ConflictError):
        notices = [*Memory.read(setup.folder).notices, *map(in_words, _unusable(service, setup))]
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
        project=project_link(service, setup.project),
        error=error and in_words(str(error)),
        in_words=in_words,
        drawn_from=stale.hidden_field(stored),
        notices=[*notices, *_missing_columns(service, setup)],
        model_name=changes.model_of(document),
        largest_upload=service.policy.largest_upload,
        **{"earlier": None} | values,
    )


def _unusable(service: ProjectService, setup: Setup) -> Iterator[str]:
    """Yield a notice for each extra data file (`test_data`, `display_data`) that does not suit the training data."""
    subject = setup.document["subject"]
    if setup.type != "network" and "data" in subject and any(key in subject for key in BESIDE_THE_DATA):
        with suppress(*FAILURES):
            for key, fault in service.previews.faults(setup, subject).items():
                if key != "data":
                    yield f"The {BESIDE_THE_DATA[key]} cannot be used with this data: {fault}"


def _missing_columns(service: ProjectService, setup: Setup) -> Iterator[str]:
    # Such a setting is not dropped automatically, since that would weaken the test.
    if (described := described_of(service, setup)) is None:
        return
    document = setup.document
    declared = {each.name: each.parameters for each in service.checks.declarations(setup.type)}
    tables = [
        Table("the data", KINDS[setup.type].keys, document["subject"]),
        *(Table(name, declared.get(name, ()), each) for name, each in document.get("properties", {}).items()),
    ]
    named = [(f"{key} of {each.title}", each.values[key]) for each in tables for key in each.naming]
    for place, choices in [*named, ("what if", list(document.get("what_if", {})))]:
        if gone := listed(list(map(quoted, mentions.missing(choices, described["names"])))):
            title = place.replace("_", " ").capitalize()
            yield f"{title} names {gone}, which the data lacks. Change that before you run."


def earlier_of(service: ProjectService, setup: Setup, number: int | None) -> tuple[int, list[str]] | None:
    """Return (`number`, the settings changed since suite execution `number`), or None if there are no changes."""
    origin = None if number is None else launching.origin(service, archive.collection(service, number))
    if number is None or origin is None or origin[0].id != setup.id:
        return None
    differences = changes.since(origin[1], setup.document)
    return (number, differences) if differences else None


def received(
    service: ProjectService,
    number: int,
    sent: FormData,
    stored_of: Callable[[ProjectService, Setup], stale.Stored],
) -> tuple[Setup, FormData, Exception | None]:
    """Save a form's uploads, merge it with the saved settings, and return (subject, form, error or None).

    Uploads are saved first, so that an error in another field does not lose them. `stored_of` returns the saved values.
    """
    setup, stored, error = service.workspace.setup(number), {}, None
    for name, file in sent.multi_items():
        if isinstance(file, UploadFile) and file.filename and name.endswith(".upload"):
            try:
                stored[name.removesuffix(".upload")] = service.upload(setup, file.filename, file.file)
            except FAILURES as fault:
                error = fault
    others = [(name, value) for name, value in sent.multi_items() if name not in stored]
    sent, conflict = stale.merged_with_saved(FormData([*others, *stored.items()]), stored_of(service, setup))
    return setup, sent, conflict or error


def described_of(service: ProjectService, setup: Setup) -> Described | None:
    """Return a summary of the data file, or None if there is no readable file or the subject's type is `network`."""
    if "data" in setup.document["subject"] and setup.type != "network":
        with suppress(*FAILURES):
            return service.previews.columns(setup, setup.document["subject"])
    return None


def form_of(service: ProjectService, setup: Setup, sent: FormData | None) -> Form:
    """Return a form whose menus list the subject's files and, for tables and time series, its columns."""
    described = described_of(service, setup) if setup.type in ("tabular", "timeseries") else None
    columns = described["names"] if described else []
    return Form(columns, [each for path in setup.files for each in _with_sheets(setup, path)], sent)


def _with_sheets(setup: Setup, path: str) -> list[str]:
    titles = sheet_titles(str(setup.folder / path))
    return [path, *(f"{path}:{title}" for title in titles if len(titles) > 1)]
