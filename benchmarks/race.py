"""One question put to the verifier and to Monte Carlo, and what several such races amount to."""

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
    """Monte Carlo really runs in float64, and in float32 if that takes about a second at most."""
    ours = solving.solve(question, options.limit(limit))
    p = (ours["estimate"] or 0.0) if question.p is None else question.p
    patience = options.limit(1.0 if dtype is np.float32 else limit)
    theirs = monte_carlo.measure(question, p, dtype, effort=options.effort, patience=patience)
    if {ours["verdict"], theirs["verdict"]} == {"holds", "violated"} and question.expect is None:
        ours["wrong"] = True  # or the baseline is: either way, someone must look
    return {"name": question.name, "k": question.k, "eps": question.eps, "ours": ours, "monte_carlo": theirs}


def our_seconds(row: Record) -> float | None:
    """Measured or extrapolated. None if the run was cut off and says nothing of the rest."""
    seconds: float | None = row["ours"]["projected" if row["ours"]["verdict"] == "unknown" else "seconds"]
    return seconds


def speed_up(row: Record) -> float:
    """Without a time of ours, the most that it can be."""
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
    if least is not None:
        worst = min(rows, key=speed_up)
        measured = f"{_qualified(speed_up(worst), rows)} ({worst['name']}){scope}"
        found.append(
            Target(
                f"no case under {least:,} times", measured, known and speed_up(worst) >= least, bool(scope)
            )
        )
    return found


def _qualified(factor: float, rows: Sequence[Record]) -> str:
    """One mark if Monte Carlo's time is extrapolated, and two if ours is."""
    if not all(our_seconds(row) for row in rows):
        return f"under {number(factor)}"
    if any(row["ours"]["verdict"] == "unknown" for row in rows):
        return number(factor) + 2 * EXTRAPOLATED
    return number(factor) + EXTRAPOLATED * any(row["monte_carlo"]["extrapolated"] for row in rows)
