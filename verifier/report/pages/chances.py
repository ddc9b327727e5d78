"""Plots of the violation probability p, against time and against k."""

from collections.abc import Iterable, Sequence
from math import inf

from verifier.report.axes import Axis, Linear, Logarithmic
from verifier.report.plots import COLOURS, DASHES, INK, RED, Mark, Plot, Spot, steps
from verifier.report.wording.figures import exact, percent
from verifier.results import NOTHING_KNOWN, Curve, Moment, Probability, Result

_REACH = 4  # a k above this multiple of the largest sampled k is not marked, as it would squash the curve


def bounds_over_time(result: Result) -> Plot:
    eps, last = result.question["eps"], result.history[-1]
    end = 1.08 * last.seconds or 1.0  # so that the final bounds have some width
    moments = [Moment(0.0, NOTHING_KNOWN), *result.history, Moment(end, last.probability)]
    upper = steps((each.seconds, each.probability.upper) for each in moments)
    lower = steps((each.seconds, each.probability.lower) for each in moments)
    estimate = steps((each.seconds, p) for each in moments if (p := each.probability.estimate) is not None)
    marks = [Mark("area", upper + lower[::-1], label="bounds on p"), Mark("line", upper), Mark("line", lower)]
    if any(p for _, p in estimate):
        marks.append(Mark("line", estimate, INK, "estimate", "2 3"))
    marks.append(Mark("line", [(0, eps), (end, eps)], RED, f"eps = {exact(eps)}", "9 3"))
    caption = (
        "The property holds once the upper bound is at or below eps, and is violated once the lower bound is "
        "above it. The time includes any compiling."
    )
    axis = _chance_axis([each.probability for each in moments], [eps])
    return Plot(Linear("seconds", 0, end), axis, marks, caption)


def against_k(curves: Sequence[tuple[str, Curve]], confidence: float, asked: Spot | None = None) -> Plot:
    """Plot violation probability against slope k for each (label, non-empty curve), and circle `asked` = (k, eps)."""
    points = [point for _, curve in curves for point in curve.points]
    reach = _REACH * max((point.k for point in points if point.probability.estimate is not None), default=inf)
    points = [point for point in points if point.k <= reach]
    rings: list[Spot] = []
    discs: list[Spot] = []
    ring = Mark("ring", rings, INK, "smallest k, statistical")
    if asked is not None:
        rings.append(asked)
        ring = Mark("ring", rings, RED, f"asked: k = {exact(asked[0])}, eps = {exact(asked[1])}")
    elif len(curves) == 1:
        found = [(each.k, each.eps, each.evidence) for each in curves[0][1].thresholds if each.k is not None]
        for evidence, marked in (("statistical", rings), ("proof", discs)):
            marked += [(k, eps) for k, eps, its in found if its == evidence and k <= reach]
    across = _slope_axis([point.k for point in points] + [k for k, _ in rings + discs])
    marks = []
    for (label, curve), colour, dash in zip(curves, COLOURS, DASHES, strict=False):
        marks.append(Mark("area", band(curve), colour, "bounds on p" * (len(curves) == 1)))
        # Estimates of 0 are left out: they only mean that no violation was sampled at that k.
        seen = [(point.k, p) for point in curve.points if (p := point.probability.estimate)]
        marks.append(Mark("line" if len(seen) != 1 else "dots", seen, colour, label or "estimate", dash))
    caption = (
        "The chance that a close pair's outputs are more than k times as far apart as its inputs. A band "
        f"contains p for all its k at once, at {percent(confidence)} confidence."
    )
    up = _chance_axis([point.probability for point in points], [eps for _, eps in rings + discs])
    marks += [mark for mark in (ring, Mark("discs", discs, INK, "smallest k, proved")) if mark.spots]
    return Plot(across, up, marks, caption)


def band(curve: Curve) -> list[Spot]:
    """Return the stepped outline of the confidence band around a curve of violation probability against k.

    The probability never rises with k, so an upper bound also holds at every larger k, and a lower bound at smaller k.
    """
    end = inf if curve.lipschitz_bound is None else curve.lipschitz_bound
    points = [point for point in curve.points if point.k < end]
    upper = [(0.0, 1.0), *((point.k, point.probability.upper) for point in points), (end, 0.0)]
    lower = [(end, 0.0), *((point.k, point.probability.lower) for point in reversed(points))]
    return steps(upper) + steps([*lower, (0.0, lower[-1][1])])


def _slope_axis(slopes: Sequence[float]) -> Axis:
    positive = sorted(k for k in slopes if k > 0)
    if positive and positive[-1] > 12 * positive[len(positive) // 2]:
        return Logarithmic.around("k", positive, zero=0 in slopes)
    return Linear.around("k", slopes)


def _chance_axis(chances: Sequence[Probability], levels: Iterable[float]) -> Logarithmic:
    """Return a log axis for probabilities. Lower bounds and estimates far below the other values are drawn at 0."""
    marked = [1.0, *levels, *(p.upper for p in chances)]
    least = min(value for value in marked if value > 0) / 1000
    others = [value for p in chances for value in (p.lower, p.estimate or 0.0) if value >= least]
    return Logarithmic.around("p", marked + others, zero=True)
