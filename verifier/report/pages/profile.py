"""Builds the report page of `verify profile`."""

from collections.abc import Sequence
from itertools import groupby

from verifier.report.blocks import Block, Facts, Page, Section, Text
from verifier.report.pages.chances import against_k
from verifier.report.pages.common import record
from verifier.report.pages.levels import k_against_eps, noise_against_eps
from verifier.report.plots import COLOURS
from verifier.report.wording import answers, claims, curves, noise
from verifier.report.wording.figures import percent
from verifier.report.wording.layout import Entry
from verifier.report.wording.properties import perturbed
from verifier.results import Curve, Profile, Work


def profile_page(profile: Profile, command: Sequence[str] | None) -> Page:
    models = answers.curve_models(profile)
    named = [(curves.curve_name(c, model), c) for c, model in zip(profile.curves, models, strict=True)]
    meaning = (
        f"A k holds at eps if the chance p is at most eps that {perturbed(profile.question, 'pair')} give outputs "
        "more than k times as far apart."
    )
    lead: list[Block] = [Text(meaning)]
    if len(named) > 1:
        lead += [Text("The smallest k shown to hold:"), curves.compared(profile, models)]
    else:
        thresholds = profile.curves[0].thresholds
        lead.append(Facts([("result", curves.threshold_in_words(each)) for each in thresholds]))
    plotted = named if len(named) > 1 else [("", profile.curves[0])]
    evidence = (
        f"The bounds of one curve, and its statistical k, are all right at once with {percent(profile.confidence)} "
        "confidence. A k that is proved holds with no appeal to chance."
    )
    sections = [
        _assumed(profile, evidence),
        Section("k against eps", k_against_eps(plotted)),
        Section("p against k", _plots(plotted, profile.confidence)),
    ]
    for name, curve in named:
        facts = [*curves.curve_facts(curve), ("work", curves.effort_in_words(curve))]
        sections.append(Section(name, [Facts(facts)]))
    return _page(profile, "Which k holds", lead, sections, command)


def noise_page(profile: Profile, command: Sequence[str] | None) -> Page:
    """Build the page for the property `label`."""
    models, found = answers.model_names(profile), profile.noise_curves
    named = list(zip(models, found, strict=True))
    meaning = (
        "A level of noise, delta, holds at eps if the chance p is at most eps that "
        f"{perturbed(profile.question, 'pair')} get different labels. "
        "That says nothing of smaller deltas, since p need not rise with delta."
    )
    lead: list[Block] = [Text(meaning)]
    if len(found) > 1:
        lead += [Text("The largest delta shown to hold:"), noise.compared_noise(profile, models)]
    else:
        lead.append(Facts([("result", noise.level_in_words(each)) for each in found[0].thresholds]))
    evidence = (
        f"The statistical verdicts for one model are all right at once with {percent(profile.confidence)} confidence. "
        "A delta that is proved holds with no appeal to chance."
    )
    plots = noise_against_eps(named if len(named) > 1 else [("", found[0])])
    sections = [_assumed(profile, evidence), Section("Noise against eps", plots)]
    for name, curve in named:
        facts = [*noise.noise_curve_facts(curve), ("work", curves.effort_in_words(curve))]
        sections.append(Section(name, [Facts(facts)]))
    return _page(profile, "How much noise keeps the labels", lead, sections, command)


def _page(
    profile: Profile, headline: str, lead: list[Block], sections: list[Section], command: Sequence[str] | None
) -> Page:
    """Add what both pages share: the notes, the record of the work, and whether some eps is undecided."""
    notes = [Facts([("note", note) for note in profile.notes])] * bool(profile.notes)
    work = sum((curve.work for curve in profile.curves or profile.noise_curves), Work())
    return Page(
        subject=answers.asked_in_brief(profile),
        headline=headline if profile else f"{headline}: partly undecided",
        tone="plain" if profile else "open",
        lead=[*lead, *notes],
        sections=[*sections, *record(profile, work, command)],
    )


def _assumed(profile: Profile, evidence: str) -> Section:
    arithmetic = dict.fromkeys(
        claims.arithmetic_in_words(each.function, bool(each.replayed))
        for each in profile.curves or profile.noise_curves
    )
    facts: list[Entry] = [("evidence", evidence), *(("arithmetic", each) for each in arithmetic)]
    return Section("What this rests on", [Facts(facts + claims.assumed_facts(profile.question))])


def _plots(named: Sequence[tuple[str, Curve]], confidence: float) -> list[Block]:
    """Plot the curves together if there are enough colours, and otherwise in groups, by delta where possible."""
    drawn, most = [each for each in named if each[1].points], len(COLOURS)
    groups = [drawn]
    if len(drawn) > most >= len({curve.delta for _, curve in drawn}):
        by_delta = groupby(sorted(drawn, key=lambda each: each[1].delta), lambda each: each[1].delta)
        groups = [list(group) for _, group in by_delta]
    return [
        against_k(group[i : i + most], confidence) for group in groups for i in range(0, len(group), most)
    ]
