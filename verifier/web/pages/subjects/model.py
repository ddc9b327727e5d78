"""A subject's model, and a trial of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from frontends.errors import InputError
from verifier.blackbox.models.assistants import ASSISTANTS
from verifier.blackbox.models.presets import PRESETS
from verifier.blackbox.parameters import Parameter
from verifier.suites.kinds import KINDS
from verifier.web.api import Work
from verifier.web.forms import Form
from verifier.web.pages.common import Sent, go_to
from verifier.web.pages.subjects.steps import received, step_page
from verifier.web.studio import Studio
from verifier.web.workspace import Setup

router = APIRouter()

_OF_A_URL = ("url", "headers", "preset", "template", "named", "region")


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
    return step_page(
        studio, setup, "model", error, fields=fields, sources=sources, source=source, trial=trial,
        of_a_url=_OF_A_URL, placeholders=list(layout.placeholders()), policy=studio.policy,
    )  # fmt: skip


@router.get("/model")
def model(studio: Work, number: int) -> Response:
    return _model_page(studio, studio.workspace.setup(number))


@router.post("/model")
def set_model(studio: Work, number: int, sent: Sent) -> Response:
    setup, sent, refusal = received(studio, number, sent)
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
