"""Formats the benchmark's figures as text, and its tables as Markdown."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from benchmarks.solving import Record

EXTRAPOLATED = "†"


class Target(NamedTuple):
    """A performance target and the figure measured for it. `met` is None if it could not be measured."""

    claim: str
    measured: str
    met: bool | None
    is_partial: bool = False
    """Whether only some of the cases were run."""


def markdown(rows: Sequence[dict[str, str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cells) + " |"

    return "\n".join([line(rows[0]), line(["---"] * len(rows[0])), *(line(row.values()) for row in rows)])


def number(value: float) -> str:
    """Format a number to three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= rounded < 1e8 else f"{rounded:g}".replace("e-0", "e-")


def duration(seconds: float, extrapolated: bool = False) -> str:
    units = ((2 * 86400, 86400, "days"), (7200, 3600, "h"), (120, 60, "min"), (1, 1, "s"), (0, 1e-3, "ms"))
    size, unit = next((size, unit) for least, size, unit in units if seconds >= least)
    return f"{number(seconds / size)} {unit}{EXTRAPOLATED * extrapolated}"


def span(values: Iterable[float], written: Callable[[float], str] = number) -> str:
    """Format the range of the values as "least to largest", or as one figure if both read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(map(written, (ordered[0], ordered[-1]))))


def decided(rows: Sequence[Record], run: str = "ours") -> str:
    return f"{sum(row[run]['verdict'] != 'unknown' for row in rows)} of {len(rows)} decided"


def verdict(run: Record) -> str:
    """Format a run's verdict and evidence or, if it is undecided, the bounds on p that it reached."""
    if run["verdict"] == "unknown":
        least = f"{number(run['lower'])} ≤ " if run["lower"] else ""
        return f"unknown, {least}p ≤ {number(run['upper'])}"
    return f"{'WRONG: ' * run['wrong']}{run['verdict']}, {run['evidence']}"


def solving_time(run: Record) -> str:
    if run["verdict"] != "unknown":
        return duration(run["seconds"])
    if run.get("projected"):
        return f"{duration(run['projected'], True)} (ran {duration(run['seconds'])})"
    return f"{'over' if run['stopped'] == 'timeout' else 'gave up after'} {duration(run['seconds'])}"


def against_marabou(row: Record) -> dict[str, str]:
    theirs = row["marabou"]
    time = theirs and "over " * (theirs["verdict"] == "unknown") + duration(theirs["seconds"])
    return {
        "Time": solving_time(row["ours"]),
        "Marabou": theirs["outcome"] if theirs else "not installed",
        "Its time": time or "",
    }
