"""Merges a submitted form with settings that changed after it was shown, such as in another tab.

A hidden field of each form holds the settings as they were when it was shown. That is the base of a three-way merge.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import unquote

from pydantic import TypeAdapter
from starlette.datastructures import FormData

from frontends.data.messages import listed
from frontends.errors import InputError
from verifier.web.forms import SHOWN, Field, Form, filled
from verifier.web.refusals import ConflictError

Stored = Mapping[str, Sequence[str]]
"""Maps each form field's name to the texts that it shows for the saved settings."""

_FIELD = "drawn from"


def texts_of(fields: Iterable[Field]) -> dict[str, Sequence[str]]:
    return {each.name: each.values for each in fields}


def hidden_field(stored: Stored) -> tuple[str, str]:
    return _FIELD, json.dumps({name: texts for name, texts in stored.items() if texts})


def merged_with_saved(sent: FormData, stored: Stored) -> tuple[FormData, InputError | None]:
    """Merge the form's edits with the saved settings. Also return an error if the form was out of date."""
    form = Form(sent=sent)
    if not (written := form.texts(_FIELD)):
        return sent, None
    try:
        drawn = TypeAdapter(dict[str, list[str]]).validate_python(json.loads(written[0]))
    except (ValueError, RecursionError):
        return FormData(), InputError("the form arrived damaged; enter your changes again")
    merged = {}
    for name, now in stored.items():
        was = drawn.get(name, [])
        mine = form.texts(name) if form.has(name) else was
        if _is_same(now, was) or _is_same(now, mine):
            continue
        if name in form.texts(SHOWN):  # merge a group of checkboxes box by box
            kept = [each for each in now if each in mine or each not in was]
            merged[name] = kept + [each for each in mine if each not in (*was, *now)]
        else:
            merged[name] = list(now or [""]) if _is_same(mine, was) else mine
    if not merged:
        return sent, None
    others = [(name, value) for name, value in sent.multi_items() if name not in merged]
    refusal = ConflictError(
        f"this page was out of date, so nothing was saved. Changed since it was opened: {_titles(merged)}. "
        "The form now has the present settings, with your own changes on top; check it, and send it again"
    )
    return FormData([*others, *((name, each) for name in merged for each in merged[name])]), refusal


def _is_same(texts: Sequence[str], others: Sequence[str]) -> bool:
    return sorted(filled(texts)) == sorted(filled(others))


def _titles(changed: Stored) -> str:
    def title(name: str) -> str:
        group, _, key = name.partition(".")
        if group == "use":
            return f"the use of {unquote(key)}"
        if key:
            return f"{key.replace('.', ' ')} of {group}".replace("_", " ")
        return "ticked properties" if name == "property" else name.replace("_", " ")

    return listed(list(map(title, changed)))
