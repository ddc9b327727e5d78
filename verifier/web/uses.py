"""The role, or "use", of each column of a table: numeric (an "amount"), categorical, the label, or ignored."""

from collections.abc import Iterator, Mapping
from typing import Any

from frontends.data.messages import listed, quoted
from verifier.web import mentions

Described = Mapping[str, Any]
"""The summary of a data file that `describing.description` returns."""

KEYS = ("categorical", "ignore", "label")
"""The [subject] keys that give columns a role. If several name one column, the last of them wins."""
IN_WORDS = {"amount": "an amount", "categorical": "a category", "label": "the label", "ignore": "left out"}
CODES = "codes"
"""The role of a label that is also declared categorical. Otherwise a run refuses labels that look like amounts."""

_INPUTS = ("amount", "categorical")


def usual(column: Mapping[str, Any]) -> str:
    """Return a column's default role. Numbers with a stray word count as numeric, so that testing flags the word."""
    return "amount" if column["kind"] in ("integer", "number") or column["fault"] else "categorical"


def in_force(subject: Mapping[str, Any], described: Described) -> dict[str, str]:
    """Return the current role of each column, by name."""
    named = {name: key for key in KEYS for name in mentions.resolved(subject.get(key), described["names"])}
    return {each["name"]: named.get(each["name"], usual(each)) for each in described["columns"]}


def shown(subject: Mapping[str, Any], described: Described) -> dict[str, str]:
    """Return each column's role for display. A label column that is also declared categorical gets the role `CODES`."""
    declared = mentions.resolved(subject.get("categorical"), described["names"])
    found = in_force(subject, described)
    return {name: CODES if use == "label" and name in declared else use for name, use in found.items()}


def guessed(described: Described) -> dict[str, str]:
    """Guess whether each column is numeric, categorical or ignored. Numbers with a stray word count as numeric."""
    found = in_force({key: described["subject"].get(key) for key in ("categorical", "ignore")}, described)
    with_strays = (each["name"] for each in described["columns"] if each["fault"] and not each["are_lists"])
    return found | dict.fromkeys(with_strays, "amount")


def assign(subject: dict[str, Any], described: Described, chosen: Mapping[str, str]) -> None:
    """Give the columns in `chosen` their roles by editing the keys of `subject` in place. Others keep theirs."""
    declared = [(each["name"], usual(each)) for each in described["columns"] if each["name"] in chosen]
    for key in KEYS:
        before = mentions.resolved(subject.get(key), described["names"])
        names = [name for name in before if name not in chosen]
        for name, default in declared:
            if chosen[name] == key != default or (chosen[name] == CODES and key != "ignore"):
                names.append(name)
        if not names:
            subject.pop(key, None)
        elif names != before:
            subject[key] = names[-1] if key == "label" else names


def chosen_in(subject: Mapping[str, Any], described: Described) -> dict[str, str]:
    """Return the column roles, other than the label, that differ from the guesses and so were the user's choice.

    A categorical text column does not count, since an earlier release declared every text column categorical.
    """
    guesses, found = guessed(described), shown(subject, described)
    texts = {each["name"] for each in described["columns"] if each["kind"] == "text"}
    return {
        name: "categorical" if use == CODES else use
        for name, use in found.items()
        if use not in ("label", guesses[name]) and not (use == "categorical" and name in texts)
    }


def changes(was: Mapping[str, str], now: Mapping[str, str], chosen: Mapping[str, str]) -> Iterator[str]:
    """Yield a notice for each column, other than the label, that is new, is gone or has changed its role."""
    for name, use in now.items():
        if name not in was and use != "label":
            yield f"{quoted(name)} is new, and is {IN_WORDS[use]}."
        elif use != was.get(name) and "label" not in (use, was.get(name)):
            yield f"{quoted(name)} was {IN_WORDS[was[name]]}, and is now {IN_WORDS[use]}."
    gone = {name: use for name, use in was.items() if name not in now and use != "label"}
    for name in filter(chosen.__contains__, gone):
        yield f"This file has no {quoted(name)}. In a later one that has it, it will be {IN_WORDS[gone[name]]} again."
    if others := [quoted(name) for name in gone if name not in chosen]:
        yield f"This file has no {listed(others)}, which the previous one had."


def reordering(was: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    before, after = ([name for name, use in each.items() if use in _INPUTS] for each in (was, now))
    if [name for name in before if name in after] != [name for name in after if name in before]:
        yield (
            f"The model now gets its inputs in another order: {listed(after, 12)}. If it takes them by "
            "position, upload them in the order that it expects."
        )


def outdated_choices(chosen: Mapping[str, str], old: Described, new: Described) -> Iterator[str]:
    """Yield a notice for each column that the user made categorical or ignored, if it held text and no longer does."""
    texts = {each["name"] for each in old["columns"] if each["kind"] == "text"}
    for each in new["columns"]:
        use = chosen.get(each["name"])
        if use in ("categorical", "ignore") and each["name"] in texts and each["kind"] != "text":
            yield f"{quoted(each['name'])} now holds no text, but is still {IN_WORDS[use]}, as you chose."
