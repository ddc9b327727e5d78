"""The protocols of Rasa and Watson Assistant. Each reply is converted to the form that `Understanding` reads."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from verifier.testing.blackbox.models.dialogs import Utterance
from verifier.testing.blackbox.models.endpoint import Endpoint
from verifier.testing.blackbox.models.faults import BrokenError

_RASA_PARSE, _RASA_TALK = "/model/parse", "/webhooks/rest/webhook"


class Assistant(NamedTuple):
    request: Callable[[Utterance], Any]
    send: Callable[[Endpoint, Any], Awaitable[Any]]
    answer: Callable[[Any], dict[str, Any]]


def _to_rasa(said: Utterance) -> Any:
    talk = {_RASA_TALK: {"sender": said.conversation_id, "message": str(said)}} if said.is_turn else {}
    return {_RASA_PARSE: {"text": str(said)}, **talk}


async def _ask_rasa(endpoint: Endpoint, request: Any) -> Any:
    """Post to Rasa's parse route for the intent and, for a turn of a dialog, to its webhook for the bot's reply."""
    root = re.sub(f"({_RASA_PARSE}|{_RASA_TALK})?/?$", "", endpoint.path)
    replies = {route: await endpoint.post(body, root + route) for route, body in request.items()}
    if replies.get(_RASA_TALK) == []:
        raise BrokenError("Rasa sent no message, as it does after an internal error; see its log")
    return replies


def _of_rasa(reply: Any) -> dict[str, Any]:
    answer = {name: reply[_RASA_PARSE][name] for name in ("intent", "entities")}
    if _RASA_TALK in reply:
        answer["reply"] = [message["text"] for message in reply[_RASA_TALK] if "text" in message]
    return answer


def _to_watson(said: Utterance) -> Any:
    """Build a Watson request. Watson refuses tabs and line breaks, so each becomes one space, which preserves spans."""
    text = re.sub("[\t\r\n]", " ", said)
    context = {"context": said.context} if said.context else {}
    return {"input": {"text": text}, "user_id": "probverify", **context}


def _of_watson(reply: Any) -> dict[str, Any]:
    """Extract the answer from a Watson reply. API v1 has intents and entities at the top level, v2 under `output`."""
    output = reply["output"]
    found = reply if "intents" in reply else output
    best = next(iter(found.get("intents", ())), {"intent": None})
    said = [each["text"] for each in output.get("generic", ()) if "text" in each] or output.get("text", [])
    return {**best, "entities": found.get("entities", []), "reply": said, "context": reply.get("context")}


ASSISTANTS = {
    "rasa": Assistant(_to_rasa, _ask_rasa, _of_rasa),
    "watson-assistant": Assistant(_to_watson, lambda endpoint, body: endpoint.post(body), _of_watson),
}
