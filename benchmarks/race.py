"""Times the verifier and plain Monte Carlo on the same question, and summarises the speed-ups."""

from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from benchmarks import solving, tables
from benchmarks.baselines import monte_carlo
from benchmarks.options import Options
from benchmarks.questions import ACAS, Question
from benchmarks.solving import Record
from benchmarks.tables import EXTRAPOLATED, Target, number


def race(question: Question, limit: float, options: Options, dtype: type = np.float32) -> Record:
    """Time both methods on a question. Monte Carlo is extrapolated if it needs over 1 s (in float64, `limit`)."""
    ours = solving.solve(question, options.limit(limit))
    p = (ours["estimate"] or 0.0) if question.p is None else question.p
    patience = options.limit(1.0 if dtype is np.float32 else limit)
    theirs = monte_carlo.measure(question, p, dtype, effort=options.effort, patience=patience)
    if {ours["verdict"], theirs["verdict"]} == {"holds", "violated"} and question.expect is None:
        ours["wrong"] = True  # one of the two is wrong, so flag the row for inspection
    return {"name": question.name, "k": question.k, "eps": question.eps, "ours": ours, "monte_carlo": theirs}


def our_seconds(row: Record) -> float | None:
    """Return the verifier's measured or extrapolated time, or None if it timed out and cannot be extrapolated."""
    seconds: float | None = row["ours"]["projected" if row["ours"]["verdict"] == "unknown" else "seconds"]
    return seconds


def speed_up(row: Record) -> float:
    """Return Monte Carlo's time divided by the verifier's. If the latter is unknown, this is an upper bound."""
    return float(row["monte_carlo"]["seconds"] / (our_seconds(row) or row["ours"]["seconds"]))


def line(row: Record) -> dict[str, str]:
    theirs = row["monte_carlo"]
    return {
        "Case": row["name"],
        "k": f"{row['k']:.5g}",
        "eps": number(row["eps"]),
        "Verdict": tables.verdict(row["ours"]),
        "Time": tables.solving_time(row["ours"]),
        "Monte Carlo": tables.duration(theirs["seconds"], theirs["extrapolated"]),
        "Its pairs a second": number(theirs["rate"]),
        "Times faster": _qualified(speed_up(row), [row]),
    }


def summary(rows: Sequence[Record]) -> str:
    ours, theirs = ([row[side]["seconds"] for row in rows] for side in ("ours", "monte_carlo"))
    mark = EXTRAPOLATED * any(row["monte_carlo"]["extrapolated"] for row in rows)
    extremes = (min(rows, key=speed_up), max(rows, key=speed_up))
    factors = " to ".join(dict.fromkeys(_qualified(speed_up(row), [row]) for row in extremes))
    return (
        f"{tables.decided(rows)}; runs take {tables.span(ours, tables.duration)}; "
        f"Monte Carlo takes {tables.span(theirs, tables.duration)}{mark}, or {factors} times as long"
    )


def speed_targets(rows: Sequence[Record], mean: float, least: float | None = None) -> list[Target]:
    known = all(our_seconds(row) for row in rows)
    average = geometric_mean(map(speed_up, rows))
    claim = f"at least {mean:,} times faster than Monte Carlo, by geometric mean"
    networks = len({row["name"].partition("/")[0] for row in rows})
    scope = f", on {networks} of the {len(ACAS)} networks" * (networks < len(ACAS))
    found = [Target(claim, _qualified(average, rows) + scope, known and average >= mean, bool(scope))]
    return found if least is None else [*found, slowest_target(rows, least, scope)]


def slowest_target(rows: Sequence[Record], least: float, scope: str = "") -> Target:
    """Return the target that no row is under `least` times as fast as Monte Carlo. `scope` says what was left out."""
    worst = min(rows, key=speed_up)
    measured = f"{_qualified(speed_up(worst), [worst])} ({worst['name']}){scope}"
    met = all(our_seconds(row) for row in rows) and speed_up(worst) >= least
    return Target(f"no case under {least:,} times", measured, met, bool(scope))


def _qualified(factor: float, rows: Sequence[Record]) -> str:
    """Format a speed-up, with one dagger if Monte Carlo's time is extrapolated and two if the verifier's is."""
    if not all(our_seconds(row) for row in rows):
        return f"under {number(factor)}"
    if any(row["ours"]["verdict"] == "unknown" for row in rows):
        return number(factor) + 2 * EXTRAPOLATED
    return number(factor) + EXTRAPOLATED * any(row["monte_carlo"]["extrapolated"] for row in rows)
