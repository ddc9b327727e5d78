"""Describes the result of `verify profile` in plain words."""

import shlex
from collections.abc import Sequence
from math import floor, log10

from frontends.data.messages import counted
from verifier.report.wording import figures
from verifier.report.wording.figures import exact
from verifier.report.wording.layout import Entry, Table, entries
from verifier.report.wording.properties import perturbed
from verifier.report.wording.verdicts import NORMS, assumption, file_in_words, head_in_words, setting_facts
from verifier.results import Curve, NoiseCurve, Point, Profile, Threshold


def describe_curves(profile: Profile, paths: Sequence[str], words: Sequence[str]) -> list[str]:
    """Return the lines that `verify profile` prints. Suggested commands use the model `paths` and the flags `words`."""
    each, lines = len(profile.curves) // len(paths), entries(profile_facts(profile))
    names = [paths[number // each] for number in range(len(profile.curves))]
    for path, curve in zip(names, profile.curves, strict=True):
        facts = [*curve_facts(curve), *_next(curve, path, words)]
        lines += ["", f"{curve_name(curve, path)} ({effort_in_words(curve)})", *entries(facts)]
    if len(profile.curves) > 1:
        lines += ["", "The smallest k shown to hold, side by side"]
        lines += [f"  {line}" for line in compared(profile, names).lines()]
    return lines


def profile_facts(profile: Profile) -> list[Entry]:
    meaning = (
        f"p is the chance that {perturbed(profile.question, 'pair')} give outputs more than k times as far apart "
        f"({NORMS[profile.question['norm']]}){assumption(profile)}. The bounds of a curve are right for all k "
        f"at once, at {figures.percent(profile.confidence)} confidence."
    )
    notes = [("note", note) for note in profile.notes]
    return [("question", meaning), *setting_facts(profile.question), *notes]


def curve_name(curve: Curve, model: str) -> str:
    return f"{model}, delta {exact(curve.delta)}"


def effort_in_words(curve: Curve | NoiseCurve) -> str:
    return f"{curve.work.seconds:.1f} s, {counted(curve.work.samples, 'pair')} sampled"


def curve_subject(curve: Curve) -> str:
    if curve.function == "file":
        return file_in_words(curve.arithmetic)
    if not curve.replayed:
        return "the real function that the weights define, with no replay on the file"
    return f"the real function; a replay of {counted(curve.replayed, 'pair')} on the file refutes no k below"


def _slopes(curve: Curve) -> str:
    proved, bound = curve.lipschitz_bound, "no bound was proved"
    if proved is not None:
        bound = f"the constant is proved to be at most {figures.above(proved, 4)}"
    if proved is None and not curve.steepest_slope:
        return bound
    return f"the steepest slope found is {figures.below(curve.steepest_slope, 4)}; {bound}"


def curve_facts(curve: Curve) -> list[Entry]:
    points = Table(["k", "p at least", "estimate", "p at most"], [*map(_point, _thinned(curve.points))])
    levels = Table(["eps", "k holds", "evidence", "k is violated"], [*map(_threshold, curve.thresholds)])
    return [
        ("about", curve_subject(curve)),
        ("head", head_in_words(curve.model["head"], curve.model["softmax"])),
        *([("curve", points)] if curve.points else []),
        ("smallest k", levels),
        ("Lipschitz", _slopes(curve)),
        *(("note", note) for note in curve.notes),
    ]


def _next(curve: Curve, path: str, words: Sequence[str]) -> list[Entry]:
    if (best := _recommended(curve)) is None or best.k is None:
        return []
    asked = ["--eps", exact(best.eps), "--k", exact(best.k), "--delta", exact(curve.delta)]
    return command_facts(path, [*asked, *words])


def command_facts(path: str, flags: Sequence[str]) -> list[Entry]:
    """Suggest the `verify` command for the model at `path`."""
    command = ["robustness"] * path.isalpha()  # a file may have the name of a command
    return [("next", [shlex.join(["verify", *command, path, *flags])])]


def _recommended(curve: Curve) -> Threshold | None:
    """Pick the (eps, k) to suggest: the smallest eps for which a k holds, preferring a k near the slopes observed."""
    found = [each for each in curve.thresholds if each.k is not None]
    useful = [each for each in found if each.k is not None and each.k <= 4 * curve.steepest_slope]
    return min(useful or found, key=lambda each: each.eps, default=None)


def _thinned(points: Sequence[Point]) -> list[Point]:
    """Thin a curve for printing: keep one sampled point above 0.5, one per decade below, the last, and the others."""
    kept: dict[float, Point] = {}
    sampled = [point for point in points if point.probability.estimate is not None]
    for point in sampled:
        p = point.probability.estimate or 0.0
        kept.setdefault(1 if p > 0.5 else floor(log10(p) - 1e-9) if p else -99, point)
    return sorted(
        {*kept.values(), *sampled[-1:], *set(points).difference(sampled)}, key=lambda point: point.k
    )


def _point(point: Point) -> list[str]:
    p = point.probability
    estimate = "" if p.estimate is None else figures.near(p.estimate)
    return [
        exact(point.k),
        figures.below(p.lower),
        estimate,
        figures.above(p.upper) + ", proved" * point.proved,
    ]


def threshold_in_words(found: Threshold) -> str:
    if found.k is None:
        return f"no k was shown to hold at eps {exact(found.eps)}"
    ground = "proved" if found.evidence == "proof" else "statistical"
    return f"k = {exact(found.k)} holds at eps {exact(found.eps)} ({ground})"


def _threshold(found: Threshold) -> list[str]:
    return [exact(found.eps), known(found.k), found.evidence or "", known(found.violated)]


def known(value: float | None) -> str:
    return "not known" if value is None else exact(value)


def change(value: float, first: float, is_sure: bool) -> str:
    return f"{exact(value)} ({value / first - 1:+.0%}{'?' * (not is_sure)})"


def compared(profile: Profile, names: Sequence[str]) -> Table:
    """Tabulate the smallest k that holds for each model, delta and eps, and its change from the first model's."""
    head = ["model", "delta", *(f"eps {exact(eps)}" for eps in profile.question["eps"]), "steepest", "proved"]
    rows = []
    for name, curve in zip(names, profile.curves, strict=True):
        first = next(each for each in profile.curves if each.delta == curve.delta)
        pairs = zip(curve.thresholds, first.thresholds, strict=True)
        cells = [_against(*pair, first is curve) for pair in pairs]
        bound = "none" if curve.lipschitz_bound is None else figures.above(curve.lipschitz_bound, 4)
        rows.append([name, exact(curve.delta), *cells, figures.below(curve.steepest_slope, 4), bound])
    unsure = any("?" in cell for row in rows for cell in row[2:])
    return Table(head, rows, note="a ? marks a change that the bounds leave in doubt" * unsure)


def _against(found: Threshold, first: Threshold, is_first: bool) -> str:
    if found.k is None or not first.k or is_first:
        return known(found.k)
    sure = found.k <= (first.violated or 0) or first.k <= (found.violated or 0)
    return change(found.k, first.k, sure)
