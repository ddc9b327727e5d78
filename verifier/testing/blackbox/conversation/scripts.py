"""Reads and validates a file of scripted dialogs."""

from typing import Any

from frontends.data.documents import read_document
from frontends.data.source import MIB, read_source
from frontends.errors import InputError, inside
from verifier.testing.blackbox.models.understanding import NO_INTENT
from verifier.testing.blackbox.parameters import Parameter, is_value, settled

_OF_A_DIALOG = (Parameter("name", "value", ""), Parameter("turns", "list", "", required=True))
_OF_A_TURN = (
    Parameter("user", "value", "What the user says.", required=True),
    Parameter("intent", "value", "The intent that it must get."),
    Parameter("entities", "table", "Values that must be among its entities, by name.", {}),
    Parameter("reply", "any", "Words, or a list of them, that the reply must contain.", []),
    Parameter("context", "table", "Values that the context must then hold, by name.", {}),
)
_SPELLINGS = {"text": "user", "say": "user", "bot": "reply", "response": "reply"}
_NULLS = (None, "", "null", "~")  # the YAML reader returns its nulls as strings
_LARGEST, _MOST_TURNS = 16 * MIB, 200


def read_scripts(path: str) -> list[dict[str, Any]]:
    """Return the dialogs in a file. Each has a `name` and `turns`, with defaults filled in for each turn."""
    document = read_document(read_source(path, _LARGEST))
    dialogs = document.get("dialogs", document.get("dialog")) if isinstance(document, dict) else document
    if not isinstance(dialogs, list) or not dialogs:
        raise InputError(f"{path} has no dialogs; write each under [[dialogs]], with a list of turns")
    scripts = []
    for number, written in enumerate(dialogs, 1):
        with inside(f"{path}, dialog {number}"):
            dialog = settled(_OF_A_DIALOG, written if isinstance(written, dict) else {"turns": written})
            if not 0 < len(dialog["turns"]) <= _MOST_TURNS:
                raise InputError(f"it must have from 1 to {_MOST_TURNS} turns; correct it")
            turns = [_turn(place, each) for place, each in enumerate(dialog["turns"], 1)]
        scripts.append({"name": str(dialog["name"] or f"dialog {number}"), "turns": turns})
    return scripts


def _turn(number: int, written: Any) -> dict[str, Any]:
    with inside(f"turn {number}"):
        given = written if isinstance(written, dict) else {"user": written}
        keys = {_SPELLINGS.get(name, name): value for name, value in given.items()}
        if len(keys) < len(given):
            raise InputError("it gives user or reply under two names; keep one")
        if "intent" in keys and keys["intent"] in _NULLS:
            keys["intent"] = NO_INTENT
        turn = settled(_OF_A_TURN, keys)
        replies = turn["reply"] if isinstance(turn["reply"], list) else [turn["reply"]]
        expected = [*replies, *turn["entities"].values(), *turn["context"].values()]
        if turn["user"] is None or not all(map(is_value, expected)):
            raise InputError("user, reply, entities and context must hold texts or numbers; correct it")
        if not all(str(each).strip() for each in replies):
            raise InputError("reply is blank, which any answer would match; give words, or leave it out")
    return turn | {"user": str(turn["user"]), "reply": list(map(str, replies))}
