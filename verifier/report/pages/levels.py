"""Plots of what holds at each allowed probability eps: the smallest k, or the largest level of noise."""

from collections.abc import Sequence
from typing import NamedTuple

from verifier.report.axes import Axis, Linear, Logarithmic
from verifier.report.plots import COLOURS, DASHES, INK, RED, Mark, Plot, Spot
from verifier.results import Curve, Evidence, NoiseCurve

_WIDE = 30  # values that differ by more than this factor get a logarithmic axis


class _Level(NamedTuple):
    eps: float
    holds: float | None
    evidence: Evidence | None
    violated: float | None


def k_against_eps(named: Sequence[tuple[str, Curve]]) -> list[Plot]:
    series = [(name, [_Level(t.eps, t.k, t.evidence, t.violated) for t in c.thresholds]) for name, c in named]
    return _plots("k", series, "The smallest k shown to hold at each eps. Every larger k holds too.")


def noise_against_eps(named: Sequence[tuple[str, NoiseCurve]]) -> list[Plot]:
    series = [
        (name, [_Level(t.eps, t.delta, t.evidence, t.violated) for t in c.thresholds]) for name, c in named
    ]
    return _plots("delta", series, "The largest level of noise, delta, shown to hold at each eps.")


def _plots(quantity: str, series: Sequence[tuple[str, Sequence[_Level]]], caption: str) -> list[Plot]:
    """Plot the named series together, in as few plots as the colours allow. Leave out those with nothing to show."""
    drawn = [each for each in series if any(t.holds is not None or t.violated is not None for t in each[1])]
    caption += " The lines only join the points, and claim nothing in between."
    return [_plot(quantity, drawn[i : i + len(COLOURS)], caption) for i in range(0, len(drawn), len(COLOURS))]


def _plot(quantity: str, series: Sequence[tuple[str, Sequence[_Level]]], caption: str) -> Plot:
    marks = []
    for (name, levels), colour, dash in zip(series, COLOURS, DASHES, strict=False):
        marks.append(Mark("line", _holding(levels), colour, name or f"{quantity} holds", dash))
    every = [level for _, levels in series for level in levels]
    marks.append(Mark("discs", _holding([each for each in every if each.evidence == "proof"]), INK, "proved"))
    marks.append(
        Mark("ring", _holding([each for each in every if each.evidence != "proof"]), INK, "statistical")
    )
    violated = [(each.eps, each.violated) for each in every if each.violated is not None]
    # With several series, one could not tell whose violations these are.
    if len(series) == 1:
        marks.append(Mark("line", violated, RED, dash=DASHES[2]))
        marks.append(Mark("discs", violated, RED, f"{quantity} is violated"))
    marks = [mark for mark in marks if mark.spots]
    chances, values = [each.eps for each in every], [y for mark in marks for _, y in mark.spots]
    return Plot(
        Logarithmic.around("eps", chances, zero=0 in chances), _axis(quantity, values), marks, caption
    )


def _holding(levels: Sequence[_Level]) -> list[Spot]:
    return [(each.eps, each.holds) for each in levels if each.holds is not None]


def _axis(label: str, values: Sequence[float]) -> Axis:
    positive = [value for value in values if value > 0]
    if positive and max(positive) > _WIDE * min(positive):
        return Logarithmic.around(label, positive, zero=0 in values)
    return Linear(label, 0, 1.08 * max(positive, default=1))
