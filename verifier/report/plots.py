"""Plots as plain data, which the page template draws as SVG. A plot stretches to any width, but its text does not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from verifier.report.axes import Axis

Spot = tuple[float, float]

# These colours stay distinct under the commonest kinds of colour blindness.
BLUE, RED, GREEN, INK = "#0072b2", "#d55e00", "#009e73", "#1c2530"
COLOURS = (BLUE, RED, GREEN, "#b0508f", "#b88200", "#5a6470")
DASHES = ("none", "9 3", "2 3", "9 3 2 3", "14 4", "4 4")
"""An SVG dash pattern for each colour, so that the lines can be told apart when printed in grey."""


@dataclass(frozen=True)
class Mark:
    """One series of a plot. `spots` are its points in the axes' units. A mark with a label is in the legend."""

    kind: Literal["area", "outline", "line", "dots", "discs", "ring"]
    spots: Sequence[Spot]
    colour: str = BLUE
    label: str = ""
    dash: str = "none"


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    caption: str

    def placed(self, mark: Mark) -> list[Spot]:
        """Return the positions of a mark's points, in percent from the top left of the plot."""
        return [(self.x.place(x), round(100 - self.y.place(y), 2)) for x, y in mark.spots]


def steps(spots: Iterable[Spot]) -> list[Spot]:
    """Return the corners of a step line that keeps each point's height until the next point."""
    corners: list[Spot] = []
    for x, y in spots:
        corners += [(x, corners[-1][1]), (x, y)] if corners else [(x, y)]
    return corners


def rectangle(across: Spot, up: Spot) -> list[Spot]:
    return [(across[0], up[0]), (across[1], up[0]), (across[1], up[1]), (across[0], up[1])]
