"""Scatter plots that show where in the input space the violations lie."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frontends.data.messages import counted, listed
from frontends.data.pixels import ImageLayout, shade_range
from verifier.report.axes import Linear
from verifier.report.blocks import Bars, Beside, Block, Facts, Pictures, Text
from verifier.report.extras import Extras
from verifier.report.pages.examples import image_layout, shades_in_words
from verifier.report.pictures import Picture, shaded
from verifier.report.plots import BLUE, INK, RED, Mark, Plot, rectangle, steps
from verifier.report.wording import figures
from verifier.report.wording.failures import hotspot_in_words
from verifier.report.wording.properties import input_name
from verifier.results import Failures, Result, Share

_MOST_DOTS, _MOST_NUMBERS, _THUMBNAILS, _BINS = 500, 1 << 20, 8, 40

Rows = NDArray[np.float64]


def examples_wanted(size: int, shape: Sequence[int] | None) -> int:
    """Return how many counterexamples the page can show, for a model with `size` inputs."""
    if shape is not None and ImageLayout.of(shape) is not None:
        return _THUMBNAILS
    return max(1, min(_MOST_DOTS, _MOST_NUMBERS // size))


def where_blocks(result: Result, extras: Extras) -> list[Block]:
    if (failures := result.failures) is None:
        return []
    blocks: list[Block] = []
    layout = image_layout(result, extras)
    if result.counterexamples and len(drawn := result.counterexamples["x"][:_MOST_DOTS]):
        rows = drawn.reshape(len(drawn), -1)
        if layout is None:
            blocks.append(Beside(_Map(result, failures, rows, extras).plots()))
        elif len(rows) > 1:
            blocks.append(_thumbnails(rows[:_THUMBNAILS], layout))
    if failures.hotspots:
        boxes = enumerate(failures.hotspots, 1)
        blocks.append(Facts([(f"box {i}", hotspot_in_words(box, result.question)) for i, box in boxes]))
    sampled = counted(failures.sampled, "violation")
    basis = f"These shares are estimates from {sampled}. No verdict rests on them."
    return [*blocks, Beside(_bars(result, failures, of_image=layout is not None)), Text(basis, small=True)]


def _bars(result: Result, failures: Failures, of_image: bool) -> list[Bars]:
    def named(shares: Sequence[Share], name: Callable[[int], str]) -> list[tuple[str, float]]:
        return [(name(each.index), each.share) for each in shares]

    inputs = () if of_image else failures.inputs  # single pixels tell nothing
    charts = {
        "Rows that they lie around": named(failures.rows, "row {}".format),
        "Changes of label": [(f"{each.label} to {each.label_prime}", each.share) for each in failures.labels],
        "Outputs that violate": named(failures.outputs, "output {}".format),
        "Inputs that drive them": named(inputs, lambda i: input_name(result.question, i)),
    }
    return [
        Bars(title, [(label, share, figures.share(share)) for label, share in shares])
        for title, shares in charts.items()
        if shares
    ]


def _thumbnails(rows: Rows, layout: ImageLayout) -> Pictures:
    images = [layout.pixels(row) for row in rows]
    black, white = shade_range(images)
    pictures = [Picture.of("", shaded(image, black, white)) for image in images]
    caption = f"Some inputs at which it fails. {shades_in_words(layout, black, white)}"
    return Pictures(pictures, caption, size="many")


class _Map:
    """Plots violating inputs, projected onto the input dimensions that best locate the violations."""

    def __init__(self, result: Result, failures: Failures, rows: Rows, extras: Extras) -> None:
        self._result, self._failures, self._rows = result, failures, rows
        law = result.question["distribution"] or {}
        self._box: Sequence[Any] = extras.box or law.get("bounds") or (law.get("low"), law.get("high"))

    def plots(self) -> list[Plot]:
        size = self._rows.shape[1]
        telling = [each.input for spot in self._failures.hotspots for each in spot.ranges]
        telling += [each.index for each in self._failures.inputs]
        ranked = list(dict.fromkeys([*telling, *range(size)]))
        varied = (self._rows != self._rows[0]).any(axis=0)
        chosen = [i for i in ranked if varied[i]] or ranked
        if len(chosen) == 1:
            return [self._histogram(chosen[0])]
        pairs = [chosen[:2], chosen[2:4] if len(chosen) > 3 else chosen[::2]][: 1 + (len(chosen) > 2)]
        return [self._scatter(*pair) for pair in pairs]

    def _scatter(self, across: int, up: int) -> Plot:
        x, y = self._axis(across), self._axis(up)
        marks = [Mark("dots", self._rows[:, [across, up]].tolist(), BLUE, "violations")]
        for number, spot in enumerate(self._failures.hotspots, 1):
            ranges = {each.input: (each.low, each.high) for each in spot.ranges}
            if across in ranges or up in ranges:
                corners = rectangle(ranges.get(across, (x.low, x.high)), ranges.get(up, (y.low, y.high)))
                dash = ("none", "6 3", "2 3")[number % 3 - 1]
                marks.append(Mark("outline", corners, INK, f"box {number}", dash))
        if found := self._result.counterexample:
            marks.append(Mark("ring", [(found.x[across], found.x[up])], RED, "the counterexample"))
        size = self._rows.shape[1]
        view = f", seen along 2 of the {size:,} inputs" * (size > 2)
        return Plot(x, y, marks, f"{counted(len(self._rows), 'violation')}{view}. {self._extent(across, up)}")

    def _histogram(self, position: int) -> Plot:
        x = self._axis(position)
        counts, _ = np.histogram([*map(x.place, self._rows[:, position].tolist())], _BINS, (0, 100))
        edges = [x.low * (1 - i / _BINS) + x.high * (i / _BINS) for i in range(_BINS + 1)]
        outline = [(x.low, 0.0), *steps(zip(edges, [*counts.tolist(), 0], strict=True))]
        caption = f"{counted(len(self._rows), 'violation')}. {self._extent(position)}"
        y = Linear("violations", 0, max(5, 1.05 * int(counts.max())))
        return Plot(x, y, [Mark("area", outline), Mark("line", outline)], caption)

    def _axis(self, position: int) -> Linear:
        values = [*self._rows[:, position].tolist(), *self._ends(position)]
        return Linear.around(input_name(self._result.question, position), values, margin=0.02)

    def _ends(self, position: int) -> list[float]:
        """Return one input's lower and upper bound, omitting a bound that the result has no number for."""
        ends = (side if not isinstance(side, list) else side[position % len(side)] for side in self._box)
        return [end for end in ends if isinstance(end, int | float)]

    def _extent(self, *positions: int) -> str:
        question, codes = self._result.question, ""
        for position in positions:
            if categories := question.get("categories", {}).get(str(position)):
                key = listed([f"{code} is {category}" for code, category in enumerate(categories)])
                codes += f" In {input_name(question, position)}, {key}."
        if all(len(self._ends(position)) == 2 for position in positions):
            return f"The plot spans all values that the inputs can take.{codes}"
        return f"The plot spans the violations, and the inputs may range further.{codes}"
