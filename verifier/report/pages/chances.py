"""Plots of p: against time, and against k."""

from collections.abc import Iterable, Sequence

from verifier.report.axes import Axis, Linear, Logarithmic
from verifier.report.plots import COLOURS, DASHES, INK, RED, Mark, Plot, Spot, steps
from verifier.report.wording.figures import exact, percent
from verifier.results import Curve, Moment, Probability, Result


def bounds_over_time(result: Result) -> Plot:
    eps, last = result.question["eps"], result.history[-1]
    end = 1.08 * last.seconds or 1.0  # so that the final bounds have some width
    moments = [Moment(0.0, Probability(0.0, None, 1.0)), *result.history, Moment(end, last.probability)]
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
    """Each curve comes with its label, and has points. `asked` is a k and an eps to mark."""
    marks = []
    for (label, curve), colour, dash in zip(curves, COLOURS, DASHES, strict=False):
        # Between two points, p is at most what it may be at the left one and at least what it is at the right.
        upper = steps((point.k, point.probability.upper) for point in curve.points)
        lower = steps((point.k, point.probability.lower) for point in reversed(curve.points))
        estimate = [(point.k, point.probability.estimate or 0.0) for point in curve.points]
        marks.append(Mark("area", upper + lower, colour, "bounds on p" * (len(curves) == 1)))
        name = label or "estimate"
        marks.append(Mark("line" if len(estimate) > 1 else "dots", estimate, colour, name, dash))
    slopes = [point.k for _, curve in curves for point in curve.points]
    if asked is not None:
        marks.append(Mark("ring", [asked], RED, f"asked: k = {exact(asked[0])}, eps = {exact(asked[1])}"))
    elif len(curves) == 1:
        reach = 4 * max(slopes)
        found = [
            (each.k, each.eps) for each in curves[0][1].thresholds if each.k is not None and each.k <= reach
        ]
        marks += [Mark("ring", found, INK, "smallest k shown to hold")] * bool(found)
    rings = [spot for mark in marks if mark.kind == "ring" for spot in mark.spots]
    chances = [point.probability for _, curve in curves for point in curve.points]
    caption = (
        "The chance that a close pair's outputs are more than k times as far apart as its inputs. A band "
        f"contains p for all its k at once, at {percent(confidence)} confidence."
    )
    across = _slope_axis(slopes + [k for k, _ in rings])
    return Plot(across, _chance_axis(chances, [eps for _, eps in rings]), marks, caption)


def _slope_axis(slopes: Sequence[float]) -> Axis:
    positive = sorted(k for k in slopes if k > 0)
    if positive and positive[-1] > 12 * positive[len(positive) // 2]:
        return Logarithmic.around("k", positive, zero=0 in slopes)
    return Linear.around("k", slopes)


def _chance_axis(chances: Sequence[Probability], levels: Iterable[float]) -> Logarithmic:
    """A lower bound far below all else is drawn at 0, which understates it."""
    marked = [1.0, *levels, *(p.upper for p in chances)]
    least = min(value for value in marked if value > 0) / 1000
    others = [value for p in chances for value in (p.lower, p.estimate or 0.0) if value >= least]
    return Logarithmic.around("p", marked + others, zero=True)
