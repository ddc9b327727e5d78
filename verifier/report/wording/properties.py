"""The phrases that describe each property in reports. No other report code depends on which property it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from verifier.report.wording.figures import exact
from verifier.results import Verdict


@dataclass(frozen=True, kw_only=True)
class Wording:
    """The text templates for one property. A placeholder stands for `event`, a phrase of `_BALLS`, or a field."""

    command: str
    """The command that asks about the property."""
    event: str
    """What a violation is. It completes "the chance that ..."."""
    sample: str = "pair"
    """The noun for one random draw."""
    chance_question: str = "is p at most {eps}? p is the chance that {event}"
    worst_case_question: str | None = None
    """The question at eps = 0, or None to use `chance_question` there too."""
    worst_case_claims: tuple[str, str, str] = (
        "It never happens that {event}.",
        "It can happen that {event}.",
        "It is not known whether it can happen that {event}.",
    )
    """The sentences for the verdicts `holds`, `violated` and `unknown`, in that order, when eps = 0."""
    scope: str = ""
    """A remark that is appended to the description of the input distribution."""


_BALLS = {
    "pair": "two inputs within {delta} of each other",
    "copy": "an input within {delta} of a row",
    "copies": "inputs within {delta} of it",
}
_NOISES = {
    "normal": "with normal noise of deviation {delta}",
    "brightness": "with a change of brightness of up to {delta}",
    "contrast": "with a change of contrast of up to {delta}",
    "shift": "with a shift, in pixels, of up to {delta}",
}


def _of_inputs(command: str, event: str, worst_case_question: str) -> Wording:
    return Wording(command=command, event=event, sample="input", worst_case_question=worst_case_question)


_UNSAFE = "input is unsafe, as {specification[name]} defines it"

PROPERTIES = {
    "lipschitz": Wording(command="robustness", event="{pair} give outputs more than {k} times as far apart"),
    "label": Wording(command="robustness", event="{pair} get different labels"),
    "global": Wording(
        command="global",
        event="{pair} get different labels",
        worst_case_question="do {pair} always get the same label?",
        scope="; every possible input counts, however unlikely",
    ),
    "local": Wording(
        command="local",
        event="{copy} gets another label",
        chance_question="does each row keep its label on all but a share {eps} of the {copies}?",
        worst_case_question="does each row keep its label on all {copies}?",
    ),
    "spec": Wording(
        command="spec",
        event=f"an {_UNSAFE}",
        sample="input",
        worst_case_question="is no input unsafe, as {specification[name]} defines it?",
        worst_case_claims=(f"No {_UNSAFE}.", f"Some {_UNSAFE}.", f"It is not known whether any {_UNSAFE}."),
    ),
    "equivalence": _of_inputs(
        "equivalence",
        "the two models give an input outputs more than {tolerance} apart",
        "do the two models always give outputs within {tolerance} of each other?",
    ),
    "agreement": _of_inputs(
        "equivalence",
        "the two models give an input different labels",
        "do the two models always give the same label?",
    ),
    "fairness": _of_inputs(
        "fairness",
        "another value of {attributes} gives an input another label",
        "does every input keep its label for every other value of {attributes}?",
    ),
    "monotone": _of_inputs(
        "monotone",
        "the output {wrong_ways}",
        "does the output never {never_ways}?",
    ),
}
_CHANCE_CLAIMS = (
    "The chance p that {event} is at most {eps}.",
    "The chance p that {event} is above {eps}, the most that was allowed.",
    "It is not known whether the chance p that {event} is at most {eps}.",
)


def wording_of(question: Mapping[str, Any]) -> Wording:
    by_label = question["property"] == "equivalence" and "decision" in question
    return PROPERTIES["agreement" if by_label else question["property"]]


def input_name(question: Mapping[str, Any], position: int) -> str:
    return str(question["input_names"][position]) if question["input_names"] else f"input {position}"


def asks_chance(question: Mapping[str, Any]) -> bool:
    """Return whether the question is about the probability of a violation, and not about the worst case."""
    return bool(question["eps"]) or wording_of(question).worst_case_question is None


def uses_norm(question: Mapping[str, Any]) -> bool:
    """Return whether the norm matters. It does not for labels under noise that fills no ball."""
    return "norm" in question and ("decision" not in question or _perturbations(question) is _BALLS)


def bare_question(question: Mapping[str, Any]) -> str:
    """Return the question as a sentence, without its norm and decision rule."""
    wording = wording_of(question)
    worst_case = None if question["eps"] else wording.worst_case_question
    return _filled(worst_case or wording.chance_question, question)


def verdict_claim(question: Mapping[str, Any], verdict: Verdict) -> str:
    claims = _CHANCE_CLAIMS if asks_chance(question) else wording_of(question).worst_case_claims
    return _filled(claims[("holds", "violated", "unknown").index(verdict)], question)


def _filled(template: str, question: Mapping[str, Any]) -> str:
    shown = {name: exact(each) if isinstance(each, int | float) else each for name, each in question.items()}
    if "delta" in shown:
        shown |= {name: phrase.format_map(shown) for name, phrase in _perturbations(question).items()}
    if "protected" in shown:
        shown["attributes"] = " or ".join(each["name"] for each in question["protected"])
    if "increasing" in shown:
        shown |= {"wrong_ways": _wrong_ways(question, "s"), "never_ways": _wrong_ways(question, "")}
    return template.format_map(shown | {"event": wording_of(question).event.format_map(shown)})


def _wrong_ways(question: Mapping[str, Any], ending: str) -> str:
    ways = (("fall", question["increasing"]), ("rise", question["decreasing"]))
    names = {
        verb: " or ".join(input_name(question, place) for place in places) for verb, places in ways if places
    }
    return ", or ".join(f"{verb}{ending} as {listed} rises" for verb, listed in names.items())


def perturbed(question: Mapping[str, Any], what: str, delta: str = "delta") -> str:
    """Return the phrase for a "pair", a "copy" or the "copies", with the text `delta` for the size of the noise."""
    return _perturbations(question)[what].format(delta=delta)


def _perturbations(question: Mapping[str, Any]) -> dict[str, str]:
    """Return the phrases for a pair, for one perturbed copy of a row, and for all of a row's copies."""
    if (how := _NOISES.get((question.get("distribution") or {}).get("noise", ""))) is None:
        return _BALLS
    return {"pair": f"a row and its copy {how}", "copy": f"a copy of a row {how}", "copies": f"copies {how}"}
