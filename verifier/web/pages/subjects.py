"""The three steps of setting a subject up: its data, its model and its properties."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import FormData, UploadFile

from frontends.data.toml import inside
from frontends.errors import InputError
from verifier.blackbox.gates import SIDES, side_of
from verifier.blackbox.models.assistants import ASSISTANTS
from verifier.blackbox.models.presets import PRESETS
from verifier.blackbox.parameters import Parameter
from verifier.blackbox.tester import Declaration
from verifier.suites.kinds import KINDS
from verifier.web.api import Work
from verifier.web.forms import Form
from verifier.web.pages.common import Sent, go_to, project_link
from verifier.web.refusals import status_of
from verifier.web.rendering import html
from verifier.web.studio import Studio
from verifier.web.workspace import Setup

router = APIRouter(prefix="/subjects/{number}")

_WHAT_IF = Parameter(
    "what_if", "table", "Conditions on the made-up rows, such as age = { min = 18, max = 30 }."
)
_BY_ROLE = ("label", "ignore", "categorical")
_OF_A_URL = ("url", "headers", "preset", "template", "named", "region")


def _page(studio: Studio, setup: Setup, step: str, error: Exception | None, **values: Any) -> Response:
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


def _received(studio: Studio, number: int, sent: FormData) -> tuple[Setup, FormData, InputError | None]:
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


def _columns(studio: Studio, setup: Setup) -> list[str]:
    with suppress(InputError):
        return [each["name"] for each in studio.described(setup)["columns"]]
    return []


def _form(studio: Studio, setup: Setup, sent: FormData | None) -> Form:
    """Of texts only two columns are known, so the others must be typed."""
    return Form(_columns(studio, setup) if setup.type in ("tabular", "timeseries") else [], setup.files, sent)


@router.get("")
def subject(number: int) -> Response:
    return go_to(f"/subjects/{number}/properties")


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
    fields = _form(studio, setup, sent).fields(declared, given)
    return _page(studio, setup, "data", error, fields=fields, described=described, roles=roles)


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
    setup, sent, error = _received(studio, number, sent)
    form, before, columns = _form(studio, setup, sent), setup.document["subject"], _columns(studio, setup)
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
        if not columns or columns != _columns(studio, setup):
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


def _model_keys(studio: Studio, setup: Setup) -> list[Parameter]:
    kind = KINDS[setup.type]
    presets = [*(ASSISTANTS if setup.type == "conversation" else ()), *PRESETS]
    choices = {"preset": presets, "python": list(studio.policy.functions)}
    offered = (
        each for each in kind.model_keys if each.name not in kind.idle_keys and choices.get(each.name, True)
    )
    return [replace(each, choices=choices.get(each.name, each.choices)) for each in offered]


def _model_page(
    studio: Studio,
    setup: Setup,
    sent: FormData | None = None,
    error: Exception | None = None,
    trial: Any = None,
) -> Response:
    given = setup.document.get("model", {})
    fields = Form((), [each for each in setup.files if ".onnx" in each], sent).fields(
        _model_keys(studio, setup), given
    )
    sources = [name for name in ("url", "onnx", "python") if name in fields]
    source = sent.get("source") if sent else next((name for name in sources if name in given), sources[0])
    layout = KINDS[setup.type].layout()
    return _page(
        studio, setup, "model", error, fields=fields, sources=sources, source=source, trial=trial,
        of_a_url=_OF_A_URL, placeholders=list(layout.placeholders()), policy=studio.policy,
    )  # fmt: skip


@router.get("/model")
def model(studio: Work, number: int) -> Response:
    return _model_page(studio, studio.workspace.setup(number))


@router.post("/model")
def set_model(studio: Work, number: int, sent: Sent) -> Response:
    setup, sent, refusal = _received(studio, number, sent)
    if refusal:
        return _model_page(studio, setup, sent, refusal)
    source = sent.get("source", "onnx")
    parts: Mapping[str, Sequence[str]] = {"url": _OF_A_URL, "onnx": ("onnx", "output"), "python": ("python",)}
    idle = {key for name, keys in parts.items() if name != source for key in keys}
    try:
        declared = [each for each in _model_keys(studio, setup) if each.name not in idle]
        given = Form(sent=sent).values(declared, setup.document.get("model", {}))
        if source not in given:
            raise InputError("the model is missing; give its address, file or function")
        setup = studio.change(number, model=given)
    except InputError as error:
        return _model_page(studio, studio.workspace.setup(number), sent, error)
    if "try" not in sent:
        return go_to(f"/subjects/{number}/{'data' if setup.type == 'network' else 'properties'}")
    try:
        return _model_page(studio, setup, trial=studio.try_out(setup))
    except InputError as error:
        return _model_page(studio, setup, error=error)


def _gates(declaration: Declaration, given: Mapping[str, Any]) -> list[Parameter]:
    """One for each metric, and for each of their parts that has a limit already."""
    meanings = {metric.name: metric.description for metric in declaration.metrics}
    parts = (name for side in SIDES for name in side_of(given, side, declaration) if name not in meanings)
    return [Parameter(name, "number", text) for name, text in (meanings | dict.fromkeys(parts, "")).items()]


def _properties_page(
    studio: Studio, setup: Setup, sent: FormData | None = None, error: Exception | None = None
) -> Response:
    form, chosen, cards = _form(studio, setup, sent), setup.document.get("properties", {}), []
    form = replace(
        form, columns=[each for each in form.columns if each != setup.document["subject"].get("label")]
    )
    for each in studio.declarations(setup.type):
        given = chosen.get(each.name, {})
        limits = [side_of(given, side, each) for side in SIDES]
        sides = [
            form.fields(_gates(each, given), one, f"{each.name}.{side}.").values()
            for side, one in zip(SIDES, limits, strict=True)
        ]
        cards.append(
            {
                "declaration": each,
                "is_chosen": each.name in (chosen if sent is None else form.texts("property")),
                "fields": list(form.fields(each.parameters, given, f"{each.name}.").values()),
                "gates": list(zip(*sides, strict=True)),
                "is_gated": any(limits),
                "usual": studio.usual_limits(each, given),
            }
        )
    return _page(studio, setup, "properties", error, cards=cards)


@router.get("/properties")
def properties(studio: Work, number: int) -> Response:
    return _properties_page(studio, studio.workspace.setup(number))


@router.post("/properties")
def set_properties(studio: Work, number: int, sent: Sent) -> Response:
    setup, sent, refusal = _received(studio, number, sent)
    if refusal:
        return _properties_page(studio, setup, sent, refusal)
    form, chosen = _form(studio, setup, sent), {}
    try:
        for each in studio.declarations(setup.type):
            if each.name in form.texts("property"):
                with inside(each.name):
                    given = setup.document.get("properties", {}).get(each.name, {})
                    sides = {
                        side: form.values(_gates(each, given), {}, f"{each.name}.{side}.") for side in SIDES
                    }
                    chosen[each.name] = form.values(each.parameters, given, f"{each.name}.")
                    chosen[each.name] |= {side: limits for side, limits in sides.items() if limits}
        setup = studio.change(number, properties=chosen)
    except InputError as error:
        return _properties_page(studio, studio.workspace.setup(number), sent, error)
    try:
        return go_to(
            f"/collections/{studio.launch(setup)}"
            if "run" in sent
            else project_link(studio, setup.project)[1]
        )
    except InputError as error:
        return _properties_page(studio, setup, error=error)
