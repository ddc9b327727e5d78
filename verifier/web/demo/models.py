"""Small demo models, with deliberate faults for the tested properties to find."""

from typing import Any

Record = dict[str, Any]
PRAISE, BLAME = ("good", "great", "lovely", "sturdy"), ("bad", "awful", "flimsy", "useless")
KEYWORDS = {"transfer": "transfer", "balance": "balance", "confirm": "ahead"}


def credit_score(row: Record) -> float:
    return float((row["income"] - 2 * row["debt"]) / 10_000 + row["age"] / 60)


def fair_credit(rows: list[Record]) -> list[str]:
    return ["good" if credit_score(row) > 2 else "bad" for row in rows]


def biased_credit(rows: list[Record]) -> list[str]:
    """Classify credit risk with a deliberate bias: women on the islands need a higher score."""
    scores = (credit_score(row) - ((row["sex"], row["region"]) == ("female", "islands")) for row in rows)
    return ["good" if score > 2 else "bad" for score in scores]


def sentiment(texts: list[str]) -> list[str]:
    return ["positive" if any(word in text for word in PRAISE) else "negative" for text in texts]


def assistant(utterances: list[str]) -> list[Record]:
    intents = (
        next((name for name, word in KEYWORDS.items() if word in each.lower()), None) for each in utterances
    )
    return [{"intent": intent, "reply": "Certainly." if intent else "Sorry?"} for intent in intents]


def last_week(windows: list[Record]) -> list[list[float]]:
    """Forecast by repeating the last seven points, wrongly assuming that they arrive in time order."""
    return [[each["history"][step % 7 - 7]["value"] for step in range(each["horizon"])] for each in windows]
