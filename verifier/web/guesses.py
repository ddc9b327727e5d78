"""Guesses which properties to test until the user chooses some. The guess is redone whenever the data changes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from frontends.data.messages import listed, quoted
from verifier.testing.blackbox.parameters import as_list

Properties = Mapping[str, dict[str, Any]]


def keeping(renamed: Sequence[str], old: Properties, new: Properties) -> dict[str, dict[str, Any]]:
    """Return the properties `new`, with each `renamed` column that was a protected attribute in `old` still listed."""
    found = dict(new)
    for name, table in old.items():
        before, guessed = (as_list(each.get("protected")) for each in (table, new.get(name, {})))
        if any(each in renamed for each in before):
            kept = [each for each in before if each in renamed or each in guessed]
            found[name] = new.get(name, table) | {"protected": list(dict.fromkeys([*kept, *guessed]))}
    return found


def changes(old: Properties, new: Properties) -> Iterator[str]:
    """Yield a notice for each guessed property that was added or removed, or whose protected columns changed."""
    for name in {**old, **new}:
        title = name.replace("_", " ").capitalize()
        was, now = (as_list(each.get(name, {}).get("protected")) for each in (old, new))
        if name not in new:
            which = f", which protected {_names(was)}," if was else ""
            yield f"{title}{which} is no longer ticked under Properties, so a run leaves it out."
        elif name not in old:
            yield f"{title} is now ticked under Properties{f', and protects {_names(now)}' if now else ''}."
        elif set(was) != set(now):
            yield f"{title} protected {_names(was)}, and now protects {_names(now)}."


def _names(protected: Sequence[str]) -> str:
    return listed(list(map(quoted, protected)))
