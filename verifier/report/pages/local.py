"""Builds the report page of `verify local`."""

from collections.abc import Sequence

from frontends.data.messages import counted
from verifier.report.axes import Linear
from verifier.report.blocks import Block, Item, Listing, Page, Section, Text
from verifier.report.extras import Extras
from verifier.report.pages.common import TONES, around_verdict
from verifier.report.pages.examples import example_blocks, example_pictures, image_layout
from verifier.report.plots import BLUE, GREEN, INK, RED, Mark, Plot, Spot, steps
from verifier.report.wording.figures import exact
from verifier.report.wording.rows import certified_facts, row_table
from verifier.results import LocalResult

_MOST_PICTURED, _MOST_ROWS = 6, 2000


def local_page(result: LocalResult, command: Sequence[str] | None, extras: Extras) -> Page:
    sections = [
        Section("Rows against radius", _radii(result)),
        Section("Counterexamples", _examples(result, extras)),
        Section("Each row", _rows(result)),
    ]
    return around_verdict(result, certified_facts(result), sections, command)


def _radii(result: LocalResult) -> list[Block]:
    safe = [row.safe_radius for row in result.rows if row.safe_radius is not None]
    likely = [row.radius_at_eps for row in result.rows if row.radius_at_eps is not None]
    if not safe and not likely:
        return []
    unsafe = [row.unsafe_radius for row in result.rows if row.unsafe_radius is not None]
    count, delta = result.question["rows"], result.question["delta"]
    end = 1.05 * max(delta, *safe, *unsafe, *likely)

    def falling(start: int, radii: list[float]) -> list[Spot]:
        drops = [(radius, start - i) for i, radius in enumerate(sorted(radii), 1)]
        return steps((x, 100 * left / count) for x, left in [(0.0, start), *drops, (end, start - len(radii))])

    marks, captions, case = [], [], " in the worst case" * bool(likely)
    if safe:
        proved, open_ = falling(len(safe), safe), falling(count, unsafe)
        marks += [
            Mark("area", open_ + proved[::-1], BLUE, "undecided" + case),
            Mark("line", proved, BLUE, "proved safe" + case),
            Mark("line", open_, RED, "no counterexample found", "9 3"),
        ]
        captions.append(
            "The share of the rows that always keep their label up to a radius lies in the shaded band."
        )
    if likely:
        eps = exact(result.question["eps"])
        sampled = any(row.radius_evidence == "statistical" for row in result.rows)
        label = f"{'holds' if sampled else 'proved'} at eps = {eps}" + ", with statistical evidence" * sampled
        marks.append(Mark("line", falling(len(likely), likely), GREEN, label, "9 3 2 3"))
        captions.append(
            f"The line for eps = {eps} counts the rows that were shown to hold under random noise of that radius, or "
            "of some larger one."
        )
    marks.append(Mark("line", [(delta, -2), (delta, 102)], INK, f"delta = {exact(delta)}", "2 3"))
    return [Plot(Linear("radius", 0, end), Linear("% of rows", -2, 102), marks, " ".join(captions))]


def _examples(result: LocalResult, extras: Extras) -> list[Block]:
    violated = (row for row in result.rows if row.verdict == "violated")
    found = [(row.row, row.counterexample) for row in violated if row.counterexample]
    if not found:
        return []
    layout, (first, example) = image_layout(result, extras), found[0]
    blocks = [Text(f"Here x is row {first}."), *example_blocks(example, result.question, layout)]
    shown = found[: 1 if layout is None else _MOST_PICTURED]
    if layout is not None:
        blocks += [example_pictures(each, layout, f"row {number}", brief=True) for number, each in shown[1:]]
    if left := len(found) - len(shown):
        note = f"--json also has the counterexamples of {counted(left, 'other row')}."
        blocks.append(Text(note, small=True))
    return blocks


def _rows(result: LocalResult) -> list[Block]:
    """List the verdict for each data row. If there are too many, rows that hold are the first to be left out."""
    table, rows = row_table(result), result.rows
    kept = sorted(sorted(range(len(rows)), key=lambda i: rows[i].verdict == "holds")[:_MOST_ROWS])
    items = [Item(rows[i].verdict, TONES[rows[i].verdict], table.rows[i]) for i in kept]
    blocks: list[Block] = [Listing(table.head, items, table.head.index("verdict"))]
    if len(kept) < len(rows):
        cut = f"These are {len(kept):,} of {len(rows):,} rows, with those that do not hold preferred. --json has all."
        blocks.insert(0, Text(cut))
    return blocks
