"""Describes the progress of a running search in one line."""

from frontends.data.messages import counted
from verifier.report.wording.verdicts import bounds_in_words, polyhedra_in_words
from verifier.results import Progress


def progress_in_words(latest: Progress | None, eps: float) -> str:
    if latest is None:
        return "starting"
    if latest.compiling:
        return "compiling, which is slow on the first run only and is outside the time limit"
    work = latest.work
    counts = {"sample": work.samples, "cell": work.cells}
    effort = [counted(count, noun) for noun, count in counts.items() if count]
    if work.polyhedra:
        effort.append(polyhedra_in_words(work.polyhedra))
    known = (latest.probability.lower, latest.probability.upper) != (0, 1)
    bounds = [f"p is {bounds_in_words(latest.probability, eps)}"] * known
    return "; ".join(filter(None, [latest.stage, *bounds, *effort])) or "searching"
