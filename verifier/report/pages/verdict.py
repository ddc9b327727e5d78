"""Builds the report page of a verdict, for every command but `verify local`."""

from collections.abc import Sequence

from verifier.fairness_results import FairnessResult, GroupRate
from verifier.report.blocks import Bars, Beside, Block, Facts, Page, Section, Text
from verifier.report.extras import Extras, matching_curve
from verifier.report.pages.chances import against_k, bounds_over_time
from verifier.report.pages.common import around_verdict
from verifier.report.pages.examples import example_blocks, image_layout
from verifier.report.pages.maps import where_blocks
from verifier.report.wording import figures
from verifier.report.wording.curves import effort_in_words
from verifier.report.wording.properties import asks_chance
from verifier.report.wording.verdicts import attribute_facts, probability_in_words
from verifier.results import Result


def verdict_page(result: Result, command: Sequence[str] | None, extras: Extras) -> Page:
    chance = asks_chance(result.question)
    sections = [
        Section("Bounds over time", [bounds_over_time(result)] if chance and result.history else []),
        Section("Protected attributes", _attributes(result)),
        Section("p against k", _curve(result, extras)),
        Section("Where the violations lie", where_blocks(result, extras)),
        Section("A counterexample", _example(result, extras)),
    ]
    return around_verdict(result, [("p", probability_in_words(result))] if chance else [], sections, command)


def _attributes(result: Result) -> list[Block]:
    if not isinstance(result, FairnessResult) or not (facts := attribute_facts(result)):
        return []
    charts = [
        Bars(f"Favourable rate by {each.name}", [_bar(group) for group in each.groups])
        for each in result.attributes
        if each.groups
    ]
    return [
        Facts(facts),
        *[Beside(charts)] * bool(charts),
        Text("No verdict rests on these figures.", small=True),
    ]


def _bar(group: GroupRate) -> tuple[str, float, str]:
    bounds = group.probability
    rate = (bounds.lower + bounds.upper) / 2 if bounds.estimate is None else bounds.estimate
    return group.group, rate, figures.share(rate)


def _curve(result: Result, extras: Extras) -> list[Block]:
    if extras.profile is None:
        return [Text(f"There is no curve: {extras.no_profile}.")] if extras.no_profile else []
    curve = matching_curve(result, extras.profile)
    if not curve.points:
        return [Text("There is no curve: its sample was stopped before it had measured anything.")]
    effort = effort_in_words(curve) + ", then interrupted" * (curve.stopped == "interrupted")
    return [
        Text(f"This curve comes from a separate sample ({effort}). The verdict does not rest on it."),
        against_k([("", curve)], extras.profile.confidence, (result.question["k"], result.question["eps"])),
    ]


def _example(result: Result, extras: Extras) -> list[Block]:
    if result.counterexample is None:
        return []
    blocks = example_blocks(result.counterexample, result.question, image_layout(result, extras))
    if result.verdict == "unknown":
        blocks.insert(0, Text("This violation was found, but it does not settle the question."))
    return blocks
