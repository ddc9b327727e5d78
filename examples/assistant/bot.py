"""A bank's assistant that goes by keywords, so that a slip of the fingers throws it."""

import re
from typing import Any

KEYWORDS = {
    "transfer": ("send", "transfer"),
    "balance": ("balance", "how much"),
    "confirm": ("yes", "go ahead"),
}


def answer(utterances: list[Any]) -> list[dict[str, Any]]:
    """Each utterance is a text, with the `context` that this function gave back in the turn before."""
    return [_answer(each, dict(each.context)) for each in utterances]


def _answer(text: str, context: dict[str, Any]) -> dict[str, Any]:
    intent = next(
        (name for name, words in KEYWORDS.items() if any(word in text.lower() for word in words)), None
    )
    entities = [
        {"entity": "amount", "value": int(found[0]), "start": found.start(), "end": found.end()}
        for found in re.finditer(r"\d+", text)
    ]
    reply = "Your balance is 120." if intent == "balance" else "Sorry, I did not follow."
    if intent == "transfer" and entities:
        context["amount"] = entities[0]["value"]
        reply = f"Shall I send {context['amount']}?"
    elif intent == "confirm" and "amount" in context:
        reply = f"I have sent {context.pop('amount')}."
    return {"intent": intent, "entities": entities, "reply": reply, "context": context}
