"""Describes the result of `verify local` in plain words."""

from collections import Counter
from statistics import median

from frontends.data.messages import counted
from verifier.report.wording import figures
from verifier.report.wording.layout import Entry, Table, entries
from verifier.report.wording.verdicts import (
    bounds_in_words,
    headline,
    model_facts,
    question_in_words,
    setting_facts,
    subject_in_words,
)
from verifier.results import LocalResult, RowResult


def describe_rows(result: LocalResult) -> list[str]:
    """Return the lines that `verify local` prints. The summary comes last, so it stays in view on a terminal."""
    return [*row_table(result).lines(), "", headline(result), *entries(local_facts(result))]


def row_table(result: LocalResult) -> Table:
    table = [row_cells(row, result.question["eps"]) for row in result.rows]
    return Table(list(table[0]), [list(row.values()) for row in table], right=(0, 1))


def local_facts(result: LocalResult) -> list[Entry]:
    question = result.question
    facts = [("about", subject_in_words(result)), *certified_facts(result)]
    facts += [("question", question_in_words(question)), *setting_facts(question), *model_facts(result.model)]
    return facts + [("note", note) for note in result.notes]


def certified_facts(result: LocalResult) -> list[Entry]:
    question, verdicts = result.question, Counter(row.verdict for row in result.rows)
    left = question["rows"] - verdicts["holds"] - verdicts["violated"]
    held = f"{verdicts['holds']:,} of {counted(question['rows'], 'row')}"
    others = f"{verdicts['violated']:,} violated, {left:,} undecided"
    facts: list[Entry] = [("certified", f"{held} ({figures.below(100 * result.certified)}%); {others}")]
    if radii := [row.safe_radius for row in result.rows if row.safe_radius is not None]:
        which = "row" if len(radii) == question["rows"] else "row that was reached"
        least, middle = figures.below(min(radii)), figures.below(median(radii))
        case = "in the worst case, " * (question["eps"] > 0)
        found = f"every {which} is safe up to {least}, and half up to {middle}"
        if unproved := radii.count(0):
            found = f"no radius was proved for {unproved:,} of {counted(len(radii), 'row')}"
            found += f", and half are safe up to {middle}" * (median(radii) > 0)
        facts.append(("radius", case + found))
    if radii := [row.radius_at_eps for row in result.rows if row.radius_at_eps is not None]:
        sampled = sum(row.radius_evidence == "statistical" for row in result.rows)
        ground = f"{sampled:,} of them statistical, at {figures.percent(question['confidence'])} confidence"
        least, middle = figures.below(min(radii)), figures.below(median(radii))
        sizes = f"the least of the rows' radii is {least}, and the median {middle}"
        ground = f" ({ground if sampled else 'all proved'})" * any(radii)
        facts.append(("radius", f"at eps {figures.exact(question['eps'])}, {sizes}{ground}"))
    return facts


def row_cells(row: RowResult, eps: float) -> dict[str, str]:
    cells = {"row": str(row.row), "label": "?" if row.label is None else str(row.label)}
    cells["verdict"] = row.verdict + ", statistical" * (row.evidence == "statistical")
    cells["verdict"] += ", in the file" * (row.function == "file")
    if eps > 0:
        cells["p"] = bounds_in_words(row.probability, eps)
    if row.radius_at_eps is not None:
        cells["radius at eps"] = figures.below(row.radius_at_eps, 4)
        cells["radius at eps"] += ", statistical" * (row.radius_evidence == "statistical")
    if row.safe_radius is not None:
        cells["safe up to"] = figures.below(row.safe_radius, 4)
        cells["unsafe at"] = "" if row.unsafe_radius is None else figures.above(row.unsafe_radius, 4)
    cells["other label"] = ""
    if (found := row.counterexample) is not None:
        cells["other label"] = "NaN" if found.label_prime is None else str(found.label_prime)
    return cells | {"time": f"{row.work.seconds:.1f} s"}
