"""Finds, checks and renames the column names that a suite's settings refer to."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from frontends.errors import InputError
from verifier.testing.blackbox.columns import positions
from verifier.testing.blackbox.gates import SIDES
from verifier.testing.blackbox.parameters import Parameter, as_list


class Table(NamedTuple):
    """One table of a suite, [subject] or a property, with the declarations of its keys."""

    title: str
    declared: Sequence[Parameter]
    values: dict[str, Any]

    @property
    def naming(self) -> list[str]:
        """The keys that are set and whose values refer to columns. This excludes `names`, which defines columns."""
        keys = (each.name for each in self.declared if each.type in ("column", "columns"))
        return [key for key in keys if key != "names" and self.values.get(key) is not None]


def resolved(choices: Any, names: Sequence[str]) -> list[Any]:
    """Resolve column indices and loose spellings to exact names. Entries that match no column are left unchanged."""
    return [each for choice in as_list(choices) for each in _found(choice, names) or [choice]]


def missing(choices: Any, names: Sequence[str]) -> Iterator[str]:
    return (str(choice) for choice in as_list(choices) if not _found(choice, names))


def rename(table: Table, old: Sequence[str], renamed: Mapping[str, str]) -> None:
    """Rename the columns that a suite table refers to, in place. `old` lists the column names before the renaming."""
    for key in table.naming:
        names = [renamed.get(each, each) for each in resolved(table.values[key], old)]
        is_one = len(names) == 1 and not isinstance(table.values[key], list)
        table.values[key] = names[0] if is_one else names
    for key, value in table.values.items():
        if isinstance(value, dict) and key != "relabel":
            table.values[key] = (_gates if key in SIDES else with_keys)(value, renamed)


def with_keys(by_column: Mapping[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    return {renamed.get(name, name): value for name, value in by_column.items()}


def _gates(limits: Mapping[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    """Rename the columns in limits on per-column metrics, such as `disparate_impact.sex`."""
    found = {}
    for name, limit in limits.items():
        metric, dot, part = name.partition(".")
        key = metric + dot + renamed.get(part, part)
        found[key] = with_keys(limit, renamed) if isinstance(limit, dict) else limit
    return found


def _found(choice: Any, names: Sequence[str]) -> list[str]:
    with suppress(InputError):
        return [names[place] for place in positions("", choice, names)]
    return []
