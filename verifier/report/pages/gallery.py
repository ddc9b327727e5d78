"""Builds the report page of `verify generate`, a gallery of the generated inputs."""

from collections.abc import Sequence

import numpy as np

from frontends.data.messages import counted, listed
from frontends.data.pixels import ImageLayout
from verifier.generation.results import GeneratedRow, Generation
from verifier.report.axes import Linear
from verifier.report.blocks import Block, Facts, Item, Listing, Page, Pictures, Section, Text
from verifier.report.pages.common import again, provenance_facts
from verifier.report.pages.examples import shades_in_words
from verifier.report.pictures import Picture, shaded
from verifier.report.plots import COLOURS, DASHES, Mark, Plot, steps
from verifier.report.wording import figures
from verifier.report.wording import generation as words
from verifier.report.wording.coverage import percent

_MOST_SHOWN, _MOST_PIXELS = 600, 1 << 22


def gallery_page(result: Generation, command: Sequence[str] | None) -> Page:
    (source,) = result.data
    record = provenance_facts(result.models, [(source.name, source.sha256)], result.versions)
    lead = (
        f"{percent(result.adversarial_ratio)} of the seeds gave a find, and the new inputs alone have a triplet "
        f"coverage of {percent(result.coverage)}. Each was clipped and rounded as it is stored, and only then "
        "judged, by onnxruntime."
    )
    caveat = "With these files and versions, the same seed gives the same inputs on the same processor."
    return Page(
        subject=f"{listed(words.model_names(result), 4)}: {result.settings['constraint']} on {source.name}",
        headline=f"{counted(result.finds, 'find')} from {counted(result.seeds, 'seed')}"
        + ", interrupted" * (result.stopped == "interrupted"),
        tone="open" if result.stopped == "interrupted" else "plain",
        lead=[Text(lead), Facts([*words.setting_facts(result), *(("note", note) for note in result.notes)])],
        sections=[
            Section("Beside the baselines", [words.comparison(result), _curve(result)]),
            Section("The inputs", _inputs(result)),
            Section("Record", [Facts([("seed", str(result.seed)), *record])]),
            again(command, caveat),
        ],
    )


def _curve(result: Generation) -> Plot:
    sets = words.sets_of(result)
    end = 105 * max((each.curve[-1].change for each in sets.values() if each.curve), default=0) or 100
    marks = []
    for (name, each), colour, dash in zip(sets.items(), COLOURS, DASHES, strict=False):
        spots = [(100 * point.change, 100 * point.adversarial_ratio) for point in each.curve]
        line = steps([(0, 0), *spots, (end, 100 * each.adversarial_ratio)])
        marks.append(Mark("line", line, colour, name, dash))
    caption = "The share of the seeds that gave a find in which no input changed by more than this."
    across = Linear("largest change, % of the range", 0, end)
    return Plot(across, Linear("adversarial ratio, %", -2, 102), marks, caption)


def _inputs(result: Generation) -> list[Block]:
    """Show the generated inputs, with those that reveal a failure first, and then by the size of their change."""
    image = result._display.image
    most = _MOST_SHOWN if image is None else min(_MOST_SHOWN, 1 + _MOST_PIXELS // (2 * image.size))
    shown = sorted(result.rows, key=lambda row: (not row.find, row.change))[:most]
    blocks = _table(result, shown) if image is None else _pictures(result, shown, image)
    cut = f"These are {len(shown):,} of {result.seeds:,}, with finds and small changes preferred. The manifest has all."
    return [Text(cut)] * (len(shown) < result.seeds) + blocks


def _pictures(result: Generation, shown: list[GeneratedRow], image: ImageLayout) -> list[Block]:
    display, blocks = result._display, list[Block]()

    def picture(row: GeneratedRow) -> Picture:
        seed, new = (
            shaded(image.pixels(each[row.row]), *display.shades) for each in (display.seeds, display.rows)
        )
        gap = np.ones((image.height, 1 + image.width // 32, seed.shape[2]))
        return Picture.of(f"#{row.row}: {words.change_in_words(result, row)}", np.hstack([seed, gap, new]))

    order = f", by {listed(words.model_names(result))}" * (len(result.models) > 1)
    before = "the given label" if result.settings["oracle"] == "labels" else "the answer on the seed"
    key = (
        f"Each shows a seed and then the new input, with its row, {before} and the answer now{order}. "
        f"{shades_in_words(image, *display.shades)}"
    )
    for find, title in ((True, "Finds, from the smallest change to the largest."), (False, "No finds.")):
        if some := [picture(row) for row in shown if row.find == find]:
            blocks += [Text(f"{title} {key}" if not blocks else title), Pictures(some, "", size="pairs")]
    return blocks


def _table(result: Generation, shown: list[GeneratedRow]) -> list[Block]:
    display = result._display

    def item(row: GeneratedRow) -> Item:
        seed, new = display.seeds[row.row], display.rows[row.row]
        changed = [
            f"{display.names[at] if display.names else f'input {at}'}: {' to '.join(figures.apart(seed[at], new[at]))}"
            for at in np.flatnonzero(seed != new)[:_MOST_SHOWN]
        ]
        status = "find" if row.find else "no find"
        cells = [str(row.row), status, words.change_in_words(result, row), listed(changed, 12) or "none"]
        return Item(status, "bad" if row.find else "plain", cells)

    return [Listing(["row", "status", "answers", "changes"], list(map(item, shown)), 1)]
