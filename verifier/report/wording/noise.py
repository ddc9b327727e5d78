"""Describes the result of `verify profile --property label` in plain words."""

from collections.abc import Sequence

from frontends.data.messages import counted
from verifier.report.wording.curves import change, command_facts, effort_in_words, known
from verifier.report.wording.figures import exact, percent
from verifier.report.wording.layout import Entry, Table, entries
from verifier.report.wording.properties import perturbed
from verifier.report.wording.verdicts import (
    assumption,
    file_in_words,
    head_in_words,
    setting_facts,
    terms_in_words,
)
from verifier.results import NoiseCurve, NoiseLevel, Profile


def describe_noise(profile: Profile, paths: Sequence[str], words: Sequence[str]) -> list[str]:
    """Return the lines to print. Suggested commands use the model `paths` and the flags `words`."""
    lines = entries(noise_facts(profile))
    for path, curve in zip(paths, profile.noise_curves, strict=True):
        facts = [*noise_curve_facts(curve), *_next(curve, path, words)]
        lines += ["", f"{path} ({effort_in_words(curve)})", *entries(facts)]
    if len(paths) > 1:
        lines += ["", "The largest delta shown to hold, side by side"]
        lines += [f"  {line}" for line in compared_noise(profile, paths).lines()]
    return lines


def noise_facts(profile: Profile) -> list[Entry]:
    question = profile.question
    meaning = (
        f"p is the chance that {perturbed(question, 'pair')} get different labels{terms_in_words(question)}"
        f"{assumption(profile)}. The verdicts for a model are all right at "
        f"once, at {percent(profile.confidence)} confidence. Each is about its own delta, and not about smaller ones."
    )
    return [("question", meaning), *setting_facts(question), *(("note", note) for note in profile.notes)]


def noise_curve_facts(curve: NoiseCurve) -> list[Entry]:
    rows = [
        [exact(each.eps), known(each.delta), each.evidence or "", known(each.violated)]
        for each in curve.thresholds
    ]
    return [
        ("about", _subject(curve)),
        ("head", head_in_words(curve.model["head"], curve.model["softmax"])),
        ("largest delta", Table(["eps", "delta holds", "evidence", "delta is violated"], rows)),
        *(("note", note) for note in curve.notes),
    ]


def level_in_words(found: NoiseLevel) -> str:
    if found.delta is None:
        return f"no delta was shown to hold at eps {exact(found.eps)}"
    ground = "proved" if found.evidence == "proof" else "statistical"
    return f"delta = {exact(found.delta)} holds at eps {exact(found.eps)} ({ground})"


def compared_noise(profile: Profile, names: Sequence[str]) -> Table:
    """Tabulate the largest delta that holds for each model and eps, and its change from the first model's."""
    first, rows = profile.noise_curves[0], []
    for name, curve in zip(names, profile.noise_curves, strict=True):
        pairs = zip(curve.thresholds, first.thresholds, strict=True)
        rows.append(
            [name, *(known(own.delta) if curve is first else _against(own, other) for own, other in pairs)]
        )
    unsure = any("?" in cell for row in rows for cell in row[1:])
    head = ["model", *(f"eps {exact(eps)}" for eps in profile.question["eps"])]
    return Table(head, rows, note="a ? marks a change that the verdicts leave in doubt" * unsure)


def _against(found: NoiseLevel, first: NoiseLevel) -> str:
    if found.delta is None or first.delta is None:
        return known(found.delta)
    pairs = (found.violated, first.delta), (first.violated, found.delta)
    return change(
        found.delta, first.delta, any(fails is not None and fails <= holds for fails, holds in pairs)
    )


def _subject(curve: NoiseCurve) -> str:
    if curve.function == "file":
        return f"{file_in_words(curve.arithmetic)}, for at least one of the verdicts"
    if not curve.replayed:
        return "the real function that the weights define, with no replay on the file"
    return f"the real function, checked by a replay of {counted(curve.replayed, 'pair')} on the file"


def _next(curve: NoiseCurve, path: str, words: Sequence[str]) -> list[Entry]:
    """Suggest the command for the smallest eps at which some delta holds."""
    found = [(each.eps, each.delta) for each in curve.thresholds if each.delta is not None]
    if not found:
        return []
    eps, delta = min(found)
    return command_facts(path, ["--eps", exact(eps), "--delta", exact(delta), *words])
