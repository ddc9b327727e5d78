"""What each column of a table is used as: an amount, a category, the label, or nothing."""

from collections.abc import Mapping
from typing import Any

from verifier.web import mentions

Described = Mapping[str, Any]
"""What `describing.description` gives."""

KEYS = ("categorical", "ignore", "label")
"""Each of these uses is the key of [subject] that asks for it. A later one overrides an earlier one."""
IN_WORDS = {"amount": "an amount", "categorical": "a category", "label": "the label", "ignore": "left out"}


def usual(column: Mapping[str, Any]) -> str:
    """Its use if no key names it. A column of numbers with a stray cell is an amount, which a run refuses."""
    return "amount" if column["kind"] in ("integer", "number") or column["fault"] else "categorical"


def refusal(column: Mapping[str, Any]) -> str:
    """Of a column with a fault, with the remedies that the page offers in place of those of a suite file."""
    fault: str = column["fault"]
    return f"{fault.rpartition('; ')[0] or fault}; upload a corrected file, or make it a category or leave it out"


def in_force(subject: Mapping[str, Any], described: Described) -> dict[str, str]:
    """By the columns' names."""
    named = {name: key for key in KEYS for name in mentions.resolved(subject.get(key), described["names"])}
    return {each["name"]: named.get(each["name"], usual(each)) for each in described["columns"]}


def guessed(described: Described) -> dict[str, str]:
    """But for the label. A stray cell is no reason to make a category of a column, or to leave it out."""
    found = in_force({key: described["subject"].get(key) for key in ("categorical", "ignore")}, described)
    return found | {each["name"]: "amount" for each in described["columns"] if each["fault"]}


def assign(subject: dict[str, Any], described: Described, chosen: Mapping[str, str]) -> None:
    """Changes the keys for those columns, and for no other."""
    declared = [(each["name"], usual(each)) for each in described["columns"] if each["name"] in chosen]
    for key in KEYS:
        before = mentions.resolved(subject.get(key), described["names"])
        names = [name for name in before if name not in chosen]
        names += [name for name, otherwise in declared if chosen[name] == key != otherwise]
        if not names:
            subject.pop(key, None)
        elif names != before:
            subject[key] = names[-1] if key == "label" else names
