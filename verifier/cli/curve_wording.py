"""The result of `verify profile` in plain words."""

import shlex
from collections.abc import Sequence
from math import floor, log10

from frontends.data.messages import counted
from verifier.cli import figures
from verifier.cli.figures import exact
from verifier.cli.layout import Entry, columns, entries
from verifier.cli.wording import NORMS, head_in_words, setting_facts
from verifier.results import Curve, Point, Profile, Threshold


def describe_curves(profile: Profile, paths: Sequence[str], words: Sequence[str]) -> list[str]:
    """`paths` has one for each model, and `words` the flags that the next command must repeat."""
    question, each = profile.question, len(profile.curves) // len(paths)
    meaning = (
        "p is the chance that two inputs within delta of each other give outputs more than k times as far apart "
        f"({NORMS[question['norm']]}). The bounds of a curve are right for all k at once, at "
        f"{figures.percent(profile.confidence)} confidence."
    )
    lines = entries(
        [("question", meaning), *setting_facts(question), *(("note", note) for note in profile.notes)]
    )
    names = [paths[number // each] for number in range(len(profile.curves))]
    for path, curve in zip(names, profile.curves, strict=True):
        effort = f"{curve.work.seconds:.1f} s, {counted(curve.work.samples, 'pair')} sampled"
        lines += ["", f"{path}, delta {exact(curve.delta)} ({effort})", *entries(_facts(curve, path, words))]
    if len(profile.curves) > 1:
        lines += [
            "",
            "The smallest k shown to hold, side by side",
            *(f"  {line}" for line in _compared(profile, names)),
        ]
    return lines


def _facts(curve: Curve, path: str, words: Sequence[str]) -> list[Entry]:
    points = [["k", "p at least", "estimate", "p at most"], *map(_point, _thinned(curve.points))]
    levels = [["eps", "k holds", "evidence", "k is violated"], *map(_threshold, curve.thresholds)]
    proved = curve.lipschitz_bound
    bound = (
        "no bound was proved"
        if proved is None
        else f"the constant is proved to be at most {figures.above(proved, 4)}"
    )
    facts: list[Entry] = [
        ("head", head_in_words(curve.model["head"], curve.model["softmax"])),
        *([("curve", columns(points))] if curve.points else []),
        ("smallest k", columns(levels)),
        ("Lipschitz", f"the steepest slope found is {figures.below(curve.steepest_slope, 4)}; {bound}"),
        *(("note", note) for note in curve.notes),
    ]
    if (best := _recommended(curve)) is not None and best.k is not None:
        asked = ["--eps", exact(best.eps), "--k", exact(best.k), "--delta", exact(curve.delta)]
        command = ["robustness"] * path.isalpha()  # a file may have the name of a command
        facts.append(("next", [shlex.join(["verify", *command, path, *asked, *words])]))
    return facts


def _recommended(curve: Curve) -> Threshold | None:
    """The smallest eps with a k, unless that k is far above any slope that was seen and a larger eps has a better."""
    known = [each for each in curve.thresholds if each.k is not None]
    useful = [each for each in known if each.k is not None and each.k <= 4 * curve.steepest_slope]
    return min(useful or known, key=lambda each: each.eps, default=None)


def _thinned(points: Sequence[Point]) -> list[Point]:
    """One near a half, then the first under each power of ten, and the last."""
    kept: dict[float, Point] = {}
    for point in points:
        p = point.probability.estimate or 0.0
        kept.setdefault(1 if p > 0.5 else floor(log10(p) - 1e-9) if p else -99, point)
    return sorted({*kept.values(), *points[-1:]}, key=lambda point: point.k)


def _point(point: Point) -> list[str]:
    p = point.probability
    return [exact(point.k), figures.below(p.lower), figures.near(p.estimate or 0.0), figures.above(p.upper)]


def _threshold(found: Threshold) -> list[str]:
    k, violated = ("not known" if value is None else exact(value) for value in (found.k, found.violated))
    return [exact(found.eps), k, found.evidence or "", violated]


def _compared(profile: Profile, names: Sequence[str]) -> list[str]:
    """A change is shown against the first model at the same delta, and marked if the ranges overlap."""
    rows = [
        ["model", "delta", *(f"eps {exact(eps)}" for eps in profile.question["eps"]), "steepest", "proved"]
    ]
    for name, curve in zip(names, profile.curves, strict=True):
        first = next(each for each in profile.curves if each.delta == curve.delta)
        cells = [
            _against(*both, first is curve) for both in zip(curve.thresholds, first.thresholds, strict=True)
        ]
        bound = "none" if curve.lipschitz_bound is None else figures.above(curve.lipschitz_bound, 4)
        rows.append([name, exact(curve.delta), *cells, figures.below(curve.steepest_slope, 4), bound])
    unsure = any("?" in cell for row in rows for cell in row[2:])
    return columns(rows) + ["(a ? marks a change that the bounds leave in doubt)"] * unsure


def _against(found: Threshold, first: Threshold, is_first: bool) -> str:
    if found.k is None or not first.k or is_first:
        return "not known" if found.k is None else exact(found.k)
    sure = found.k <= (first.violated or 0) or first.k <= (found.violated or 0)
    return f"{exact(found.k)} ({found.k / first.k - 1:+.0%}{'?' * (not sure)})"
