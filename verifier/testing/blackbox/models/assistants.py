"""The protocols of Rasa and of Watson Assistant. Each reply is brought into the form that `Understanding` reads."""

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
    """One route tells the intent and has no effect. The other moves the conversation on, and tells only the reply."""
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
    """It refuses tabs and line breaks. Each becomes one space, so that spans still fit."""
    text = re.sub("[\t\r\n]", " ", said)
    return {"input": {"text": text}, "user_id": "probverify"} | (
        {"context": said.context} if said.context else {}
    )


def _of_watson(reply: Any) -> dict[str, Any]:
    """Version 1 has intents and entities at the top, and version 2 in `output`."""
    output = reply["output"]
    found = reply if "intents" in reply else output
    best = next(iter(found.get("intents", ())), {"intent": None})
    said = [each["text"] for each in output.get("generic", ()) if "text" in each] or output.get("text", [])
    return {**best, "entities": found.get("entities", []), "reply": said, "context": reply.get("context")}


ASSISTANTS = {
    "rasa": Assistant(_to_rasa, _ask_rasa, _of_rasa),
    "watson-assistant": Assistant(_to_watson, lambda endpoint, body: endpoint.post(body), _of_watson),
}
