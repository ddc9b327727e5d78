"""Matches the labels of two classifiers that were loaded for their decisions.

A model with a known rule numbers its classes in the order of its scores. One without gives whole numbers as they are,
and numbers its texts in no useful order. Bare scores have no classes, and take those of a model with a rule.
"""

from collections.abc import Sequence
from typing import Any

from frontends.network import Network


def are_comparable(first: Network, second: Network) -> bool:
    tables = [_classes(each) for each in (first, second)]
    are_named = first._decision is not None and second._decision is not None
    if _lacks_rule(first) or _lacks_rule(second):
        return are_named and isinstance(tables[0][0], str) == isinstance(tables[1][0], str)
    return list(tables[0]) == list(tables[1]) if are_named else len(tables[0]) == len(tables[1])


def renumbering(first: Network, second: Network) -> tuple[int, dict[int, int]] | None:
    """If one of two comparable models has no rule, return which, 0 or 1, and the other's numbers for its labels."""
    both = first, second
    place = int(_lacks_rule(second))
    own, other = both[place], both[1 - place]
    if own._decision is None or not _lacks_rule(own) or not are_comparable(first, second):
        return None
    numbers = {value: number for number, value in enumerate(_classes(other))}
    if texts := own._decision.classes:
        return place, {label: numbers[text] for label, text in enumerate(texts) if text in numbers}
    return None if _lacks_rule(other) else (place, {int(v): n for v, n in numbers.items() if v == int(v)})


def _lacks_rule(network: Network) -> bool:
    return network._decision is not None and network._decision.rule is None


def _classes(network: Network) -> Sequence[Any]:
    return (network._decision and network._decision.classes) or range(max(network.output_size, 2))
