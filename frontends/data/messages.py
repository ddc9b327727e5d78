"""Helpers that quote, list and count things in one-line messages."""

from collections.abc import Sequence


def quoted(text: str) -> str:
    """A user's text in quotes, cut short and with control characters spelt out."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(items: Sequence[str], most: int = 8) -> str:
    """The items between commas, without the middle of a long list."""
    return ", ".join(items if len(items) <= most else [*items[: most - 2], "...", items[-1]])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
