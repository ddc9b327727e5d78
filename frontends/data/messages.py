"""Helpers that quote, list and count things in one-line messages."""

from collections.abc import Sequence


def quoted(text: str) -> str:
    """Return a user's text in quotes, shortened and with control characters escaped."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(items: Sequence[str], most: int = 8) -> str:
    """Join the items with commas, leaving out the middle of a long list."""
    return ", ".join(items if len(items) <= most else [*items[: most - 2], "...", items[-1]])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
