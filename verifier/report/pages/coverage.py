"""Builds the report page of `verify coverage`."""

from collections.abc import Sequence

import numpy as np

from frontends.data.messages import counted
from verifier.coverage.results import Coverage
from verifier.report.axes import Linear, Logarithmic
from verifier.report.blocks import Bars, Block, Facts, Page, Pictures, Section, Text, Tone
from verifier.report.pages.common import again, provenance_facts
from verifier.report.pictures import Picture
from verifier.report.plots import BLUE, INK, Mark, Plot
from verifier.report.wording.coverage import definition_facts, layer_table, percent, score_facts

_MOST_MAPS = 24
_SHADES = np.array([[247, 249, 251], [246, 207, 150], [224, 130, 40], [150, 60, 10], [28, 37, 48]]) / 255
_MEANING = (
    "A triplet is two neurons of one layer and one of the next. A pair of them is complete once it has been seen in "
    "all four on/off combinations, and coverage is the mean share of a triplet's three pairs that are."
)


def coverage_page(result: Coverage, command: Sequence[str] | None) -> Page:
    tone: Tone = "plain" if not result.gate else "good" if result.passed else "bad"
    ending = ": below a minimum" * (not result.passed)
    if result.stopped == "interrupted":
        tone, ending = "open", ", interrupted"
    files = [(each.name, each.sha256) for each in result.data]
    record = [*definition_facts(result), *provenance_facts([result.model], files, result.versions)]
    caveat = "A neuron that is within a rounding of its threshold may differ on another processor."
    return Page(
        subject=f"{result.model['name']}: {counted(result.rows, 'input')}",
        headline=f"Triplet coverage is {percent(result.coverage)}{ending}",
        tone=tone,
        lead=[Text(_MEANING), Facts([*score_facts(result), *(("note", note) for note in result.notes)])],
        sections=[
            Section("By layer", [_bars(result), layer_table(result)]),
            Section("As inputs are added", _growth(result)),
            Section("Which pairs are incomplete", _maps(result)),
            Section("Record", [Facts(record)]),
            again(command, caveat),
        ],
    )


def _bars(result: Coverage) -> Bars:
    shares = [(f"{n} {layer.name}", layer.coverage) for n, layer in enumerate(result.layers)]
    known = [(name, share) for name, share in shares if share is not None]
    bars = [(name, share, f"{min(share, 0.99) if share < 1 else 1:.0%}") for name, share in known]
    return Bars("Coverage of the triplets whose third neuron is in the layer", bars)


def _growth(result: Coverage) -> list[Block]:
    spots = [(each.rows, 100 * each.coverage) for each in result.growth if each.rows]
    if len(spots) < 2:
        return []
    across = Logarithmic.around("inputs", [1, spots[-1][0]])
    marks = [Mark("line", spots, BLUE, "coverage"), Mark("dots", spots, BLUE)]
    minima = [100 * gate.min for gate in result.gate if gate.metric == "coverage"]
    marks += [Mark("line", [(1, y), (10**across.last, y)], INK, "minimum", "2 3") for y in minima]
    merged = ", on top of the merged states" * (result.growth[0].coverage > 0)
    caption = (
        f"In the order of the data{merged}. Where the line is flat, more inputs of the same kind add little."
    )
    return [Plot(across, Linear("coverage, %", 0, 100), marks, caption)]


def _maps(result: Coverage) -> list[Block]:
    """Draw heat maps of how many on/off combinations each neuron pair lacks. Only the largest maps are shown."""
    largest = sorted(result._maps, key=lambda table: -result._maps[table].size)[:_MOST_MAPS]
    pictures = []
    for a, b in sorted(largest):
        label = f"within layer {a}" if a == b else f"layer {a} (down) with {b} (across)"
        pictures.append(Picture.of(label, _SHADES[_framed(result._maps[a, b])]))
    settled = " or ruled out" * bool(result.reachable)
    caption = (
        f"A cell is a pair of neurons. It is white if all four combinations are seen{settled}, and darker for each "
        "that is missing. A stripe is a neuron that is seldom or never in one of its states. Wide layers are thinned, "
        "and each table is stretched to a square."
    )
    return [Pictures(pictures, caption)]


def _framed(cells: np.ndarray) -> np.ndarray:
    side = max(cells.shape) * max(1, 256 // max(cells.shape))
    rows, columns = (np.arange(side) * length // side for length in cells.shape)
    return np.asarray(cells[rows][:, columns])
