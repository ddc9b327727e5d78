"""A subject's properties with their gates, and the start of a run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from frontends.errors import InputError, inside
from verifier.blackbox.gates import SIDES, side_of
from verifier.blackbox.parameters import Parameter
from verifier.blackbox.tester import Declaration
from verifier.web.api import Work
from verifier.web.pages.common import Sent, go_to, project_link
from verifier.web.pages.subjects.steps import form_of, received, step_page
from verifier.web.studio import Studio
from verifier.web.workspace import Setup

router = APIRouter()


def _gates(declaration: Declaration, given: Mapping[str, Any]) -> list[Parameter]:
    """One for each metric, and for each of their parts that has a limit already."""
    meanings = {metric.name: metric.description for metric in declaration.metrics}
    parts = (name for side in SIDES for name in side_of(given, side, declaration) if name not in meanings)
    return [Parameter(name, "number", text) for name, text in (meanings | dict.fromkeys(parts, "")).items()]


def _properties_page(
    studio: Studio, setup: Setup, sent: FormData | None = None, error: Exception | None = None
) -> Response:
    form, chosen, cards = form_of(studio, setup, sent), setup.document.get("properties", {}), []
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
    return step_page(studio, setup, "properties", error, cards=cards)


@router.get("/properties")
def properties(studio: Work, number: int) -> Response:
    return _properties_page(studio, studio.workspace.setup(number))


@router.post("/properties")
def set_properties(studio: Work, number: int, sent: Sent) -> Response:
    setup, sent, refusal = received(studio, number, sent)
    if refusal:
        return _properties_page(studio, setup, sent, refusal)
    form, chosen = form_of(studio, setup, sent), {}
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
