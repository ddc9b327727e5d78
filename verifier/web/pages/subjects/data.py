"""A subject's data, and the roles of its columns."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from frontends.errors import InputError
from verifier.blackbox.parameters import Parameter
from verifier.suites.kinds import KINDS
from verifier.web.api import Work
from verifier.web.forms import Form
from verifier.web.pages.common import Sent, go_to
from verifier.web.pages.subjects.steps import columns_of, form_of, received, step_page
from verifier.web.studio import Studio
from verifier.web.workspace import Setup

router = APIRouter()


_WHAT_IF = Parameter(
    "what_if", "table", "Conditions on the made-up rows, such as age = { min = 18, max = 30 }."
)
_BY_ROLE = ("label", "ignore", "categorical")


def _data_keys(setup: Setup) -> list[Parameter]:
    kind = KINDS[setup.type]
    return [*(each for each in kind.keys if each.name != "resources"), *[_WHAT_IF] * kind.takes_what_if]


def _data_page(
    studio: Studio, setup: Setup, sent: FormData | None = None, error: Exception | None = None
) -> Response:
    given, described = {**setup.document["subject"], "what_if": setup.document.get("what_if") or None}, None
    if "data" in given and setup.type != "network":
        try:
            described = studio.described(setup)
        except InputError as fault:
            error = error or fault
    roles = {}
    if described is not None and setup.type == "tabular":
        roles = {
            each["name"]: (sent and sent.get(f"role.{place}")) or _role(each, given)
            for place, each in enumerate(described["columns"])
        }
    declared = [each for each in _data_keys(setup) if not (roles and each.name in _BY_ROLE)]
    fields = form_of(studio, setup, sent).fields(declared, given)
    return step_page(studio, setup, "data", error, fields=fields, described=described, roles=roles)


def _role(column: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    named = (
        role
        for role in _BY_ROLE
        if column["name"] in (each if isinstance(each := given.get(role), list) else [each])
    )
    return next(named, "amount" if column["kind"] in ("integer", "number") else "categorical")


def _of_roles(form: Form) -> dict[str, Any]:
    roles = {name: next(iter(form.texts(f"role.{place}")), None) for place, name in enumerate(form.columns)}
    found: dict[str, Any] = {role: [name for name in roles if roles[name] == role] for role in _BY_ROLE}
    if len(found["label"]) > 1:
        raise InputError("several columns are marked as the label; mark one")
    return {role: names[0] if role == "label" else names for role, names in found.items() if names}


@router.get("/data")
def data(studio: Work, number: int) -> Response:
    return _data_page(studio, studio.workspace.setup(number))


@router.post("/data")
def set_data(studio: Work, number: int, sent: Sent) -> Response:
    """New data is shown again, so that its columns can be confirmed."""
    setup, sent, error = received(studio, number, sent)
    form, before, columns = form_of(studio, setup, sent), setup.document["subject"], columns_of(studio, setup)
    try:
        if error:
            raise error
        given = form.values(_data_keys(setup), {**before, "what_if": setup.document.get("what_if", {})})
        what_if = given.pop("what_if", {})
        if setup.type == "network":
            studio.change(number, subject=given)
            return go_to(f"/subjects/{number}/properties")
        if "data" not in given:
            raise InputError("no file is chosen; choose the data that the model was trained on")
        if setup.type == "tabular" and columns:
            given = {key: value for key, value in given.items() if key not in _BY_ROLE} | _of_roles(form)
        setup = studio.change(number, subject=given, what_if=what_if)
        if columns and all(given.get(key) == before.get(key) for key in ("data", "header", "names")):
            return go_to(f"/subjects/{number}/model")
        if not columns or columns != columns_of(studio, setup):
            sent = FormData()
            _guess(studio, setup)
    except InputError as fault:
        return _data_page(studio, studio.workspace.setup(number), sent or None, fault)
    return go_to(f"/subjects/{number}/data")


def _guess(studio: Studio, setup: Setup) -> None:
    """For data with other columns, all that names a column is guessed anew."""
    keys, given = _data_keys(setup), setup.document["subject"]
    kept = {
        each.name: given[each.name]
        for each in keys
        if each.name in given and (each.name == "names" or each.type not in ("column", "columns"))
    }
    guessed = studio.described(studio.change(setup.id, subject=kept))
    shared = {key: value for key, value in guessed["subject"].items() if key == "series"}
    studio.change(
        setup.id,
        subject={each.name: guessed["subject"][each.name] for each in keys if each.name in guessed["subject"]}
        | kept,
        properties=setup.document.get("properties")
        or {name: shared | each for name, each in guessed["properties"].items()},
    )
