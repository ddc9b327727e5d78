"""The setup page on which a subject's properties and gates are chosen, and a run is started."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from frontends.errors import InputError, inside
from verifier.testing.blackbox.gates import SIDES, side_of
from verifier.testing.blackbox.models.model import SOURCES
from verifier.testing.blackbox.parameters import Parameter, is_plain
from verifier.testing.blackbox.tester import Declaration
from verifier.testing.suites.network import extents
from verifier.web import launching
from verifier.web.api import Work
from verifier.web.forms import Form
from verifier.web.memory import Memory
from verifier.web.pages.common import Sent, go_to, project_link
from verifier.web.pages.subjects.stale import Stored, texts_of
from verifier.web.pages.subjects.steps import earlier_of, form_of, received, step_page
from verifier.web.project_service import ProjectService
from verifier.web.refusals import FAILURES
from verifier.web.workspace import Setup, bare_name

router = APIRouter()

_MOST_CHECKBOXES = 64


def _gates(declaration: Declaration, given: Mapping[str, Any]) -> list[Parameter]:
    """Return a numeric limit field per metric, including per-column ones in `given`, like `disparate_impact.sex`."""
    meanings = {metric.name: metric.description for metric in declaration.metrics}
    parts = (name for side in SIDES for name in side_of(given, side, declaration) if name not in meanings)
    return [Parameter(name, "number", text) for name, text in (meanings | dict.fromkeys(parts, "")).items()]


def _columns(service: ProjectService, setup: Setup, form: Form) -> list[str]:
    """Return the columns that a property may name. If there are none to tick, their names or indices are typed."""
    if setup.type != "network":
        return [each for each in form.columns if each != setup.document["subject"].get("label")]
    with suppress(*FAILURES):  # the data page reports these errors
        names = service.previews.input_names(setup)
        return names if len(names) <= _MOST_CHECKBOXES else []
    return []


def _cards(service: ProjectService, setup: Setup, sent: FormData | None) -> list[dict[str, Any]]:
    form, chosen, cards = form_of(service, setup, sent), setup.document.get("properties", {}), []
    form = replace(form, columns=_columns(service, setup, form))
    known = Memory.read(setup.folder).unticked | chosen
    for each in service.checks.declarations(setup.type):
        given = known.get(each.name, {})
        limits = [side_of(given, side, each) for side in SIDES]
        sides = [
            form.fields(_gates(each, given), one, f"{each.name}.{side}.").values()
            for side, one in zip(SIDES, limits, strict=True)
        ]
        card = {
            "declaration": each,
            "is_chosen": each.name in (chosen if sent is None else form.texts("property")),
            "fields": list(form.fields(each.parameters, given, f"{each.name}.").values()),
            "gates": list(zip(*sides, strict=True)),
            "is_gated": any(limits),
            "usual": service.usual_limits(each, given),
        }
        cards.append(card)
    return cards


def _stored(service: ProjectService, setup: Setup) -> Stored:
    """Return the saved settings that this page depends on, which are compared to detect an out-of-date form."""
    cards, document = _cards(service, setup, None), setup.document
    fields = [each for card in cards for each in chain(card["fields"], *card["gates"])]
    return texts_of(fields) | {
        "property": [card["declaration"].name for card in cards if card["is_chosen"]],
        "the model": [document.get("model", {}).get(key, "") for key in SOURCES],
        "the data": [document["subject"].get(key, "") for key in ("data", "test_data")],
    }


def _properties_page(
    service: ProjectService,
    setup: Setup,
    sent: FormData | None = None,
    error: Exception | None = None,
    **values: Any,
) -> Response:
    values |= {"cards": _cards(service, setup, sent), "inputs": _inputs(service, setup)}
    return step_page(service, setup, "properties", error, _stored(service, setup), **values)


def _inputs(service: ProjectService, setup: Setup) -> list[str]:
    """Describe the data files that a run would use, with the range of their values if the model is a network."""
    subject, found = setup.document["subject"], {}
    with suppress(*FAILURES):  # the data page reports these errors
        found = service.previews.extents(setup, subject) if setup.type == "network" else {}
    return [
        bare_name(subject[key]) + (f" ({extents.in_words(found[key])})" if key in found else "")
        for key in ("data", "test_data")
        if key in subject
    ]


@router.get("/properties")
def properties(service: Work, number: int, since: int | None = None) -> Response:
    setup = service.workspace.setup(number)
    return _properties_page(service, setup, earlier=earlier_of(service, setup, since))


@router.post("/properties")
def set_properties(service: Work, number: int, sent: Sent) -> Response:
    setup, sent, refusal = received(service, number, sent, _stored)
    try:
        if refusal:
            raise refusal
        chosen, memory = _entered(service, setup, form_of(service, setup, sent))
        _check_files(service, setup, chosen)
        setup = service.change(number, memory, properties=chosen)
    except FAILURES as error:
        return _properties_page(service, setup, sent, error)
    try:
        if "run" in sent:
            return go_to(f"/collections/{launching.launch(service, setup)}")
        return go_to(project_link(service, setup.project)[1])
    except FAILURES as error:
        return _properties_page(service, setup, error=error)


def _entered(service: ProjectService, setup: Setup, form: Form) -> tuple[dict[str, Any], Memory]:
    """Return the form's settings for the selected properties, and a Memory with the deselected properties' settings."""
    memory = Memory.read(setup.folder).forgetting(["properties"])
    known, ticked = memory.unticked | setup.document.get("properties", {}), form.texts("property")
    declared = {each.name: each for each in service.checks.declarations(setup.type)}
    for name, each in declared.items():
        # The fields of an unselected property are hidden, so errors in them must not block the form.
        with inside(name) if name in ticked else suppress(InputError):
            table = _table(form, each, known.get(name, {}))
            if name in ticked or (is_plain(table) and (table or name in known)):
                known[name] = table
    order = [*setup.document.get("properties", {}), *declared]
    chosen = {name: known[name] for name in order if name in ticked and name in declared}
    memory.unticked = {name: table for name, table in known.items() if name not in chosen}
    return chosen, memory


def _check_files(service: ProjectService, setup: Setup, chosen: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise if a property names a new file that cannot be read, so that it does not replace a readable one."""
    service.proposed(setup, properties=chosen)  # no file is opened unless the policy allows it
    before = setup.document.get("properties", {})
    for declaration in service.checks.declarations(setup.type):
        table, was = (each.get(declaration.name, {}) for each in (chosen, before))
        keys = [each.name for each in declaration.parameters if each.type == "file" and not each.is_written]
        for key in keys:
            if key in table and table[key] != was.get(key):
                with inside(f"{key} of {declaration.name.replace('_', ' ')}"):
                    service.previews.check_parameter(setup, table, key)


def _table(form: Form, declaration: Declaration, given: Mapping[str, Any]) -> dict[str, Any]:
    table = form.values(declaration.parameters, given, f"{declaration.name}.")
    for side in SIDES:
        before = side_of(given, side, declaration)
        limits = form.values(_gates(declaration, given), before, f"{declaration.name}.{side}.")
        if limits != before:
            table[side] = limits
    return {key: value for key, value in table.items() if key not in SIDES or value != {}}
