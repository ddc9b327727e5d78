"""Describes a verification result in plain words."""

from collections.abc import Mapping
from typing import Any

from frontends.data.messages import counted, listed
from verifier.fairness_results import FairnessResult
from verifier.report.wording import figures
from verifier.report.wording.failures import counterexample_facts, failure_facts, hotspot_in_words
from verifier.report.wording.layout import Entry, entries
from verifier.report.wording.properties import (
    asks_chance,
    bare_question,
    input_name,
    perturbed,
    uses_norm,
    wording_of,
)
from verifier.results import ASSUMED, Evidence, Probability, Profile, Result, Stop

NORMS = {"inf": "max norm", "2": "2-norm", "1": "1-norm"}
_STOPS = {
    "timeout": "the time ran out",
    "interrupted": "interrupted",
    "exhausted": "the method can do no more",
}
_HEADS = {
    ("as-is", False): "as-is: the model's own outputs",
    ("as-is", True): "as-is: the model's own outputs, after its Softmax",
    ("logits", False): "logits: the outputs without a final Softmax",
    ("softmax", True): "softmax: the outputs after a Softmax",
}

_EVERY_ORDER = "its own types, for every order of summation"


def describe(result: Result) -> list[str]:
    return [headline(result), *entries(verdict_facts(result))]


def verdict_facts(result: Result) -> list[Entry]:
    question = result.question
    facts: list[Entry] = [("about", subject_in_words(result))]
    facts += [("p", probability_in_words(result))] if asks_chance(question) else []
    facts += attribute_facts(result) if isinstance(result, FairnessResult) else []
    facts += [("question", question_in_words(question)), *setting_facts(question), *all_model_facts(result)]
    if result.counterexample:
        facts += counterexample_facts(result.counterexample, question)
    if result.failures:
        facts += failure_facts(result.failures, question)
    return facts + [("note", note) for note in result.notes]


def subject_in_words(result: Result) -> str:
    """Say whether the verdict is about real arithmetic, the file as onnxruntime runs it, or every execution of it."""
    if result.function == "file":
        return file_in_words(result.arithmetic)
    if result.function == "deployed":
        return f"the file in {_EVERY_ORDER}"
    if result.covers_deployed:
        return f"the real function; the proof also covers the file in {_EVERY_ORDER}"
    if (replay := result.replay) is None or result.verdict != "holds":
        caveat = ", with no replay on the file" if result.verdict == "holds" else ""
        return f"the real function that the weights define{caveat}"
    draws = counted(replay.draws, wording_of(result.question).sample)
    return f"the real function; a replay of {draws} on the file, in {replay.precision}, does not refute it"


def file_in_words(precision: str) -> str:
    return f"the file as onnxruntime runs it, in {precision}"


def decision_in_words(question: Mapping[str, Any]) -> str:
    rule, output = question["decision"], question.get("decision_output")
    if output is None:
        return str(rule)
    return f"the model's output '{output}'" + ("" if rule == "own" else f", which is {rule}")


def model_facts(model: Mapping[str, Any]) -> list[Entry]:
    return [
        ("model", f"{model['name']}, output {', '.join(model['outputs'])}"),
        ("head", head_in_words(model["head"], model["softmax"])),
    ]


def all_model_facts(result: Result) -> list[Entry]:
    if (other := result.question.get("other")) is None:
        return model_facts(result.model)
    (_, model), (_, head) = model_facts(other)
    return [
        *model_facts(result.model),
        ("other", model if head == model_facts(result.model)[1][1] else f"{model}; {head}"),
    ]


def attribute_facts(result: FairnessResult) -> list[Entry]:
    """Describe each protected attribute's own share of unfair inputs, and its groups' favourable rates."""
    facts: list[Entry] = []
    for each in result.attributes:
        lines = []
        if len(result.question["protected"]) > 1:
            lines.append(f"by itself it changes the label of a share of {_rate_in_words(each.probability)}")
            lines += [hotspot_in_words(spot, result.question) for spot in each.hotspots[:1]]
        lines += [
            f"{group.group} gets {_favourable(result)} at a rate of {_rate_in_words(group.probability)}"
            for group in each.groups
        ]
        lines += (
            [f"the lowest rate divided by the highest is {_rate_in_words(each.ratio)}"] if each.ratio else []
        )
        if lines and each.evidence == "statistical":
            lines[-1] += f" (all at {figures.percent(result.question['confidence'])} confidence)"
        facts += [
            ("protected", f"{each.name}: {line}") if not i else ("", f"{each.name}: {line}")
            for i, line in enumerate(lines)
        ]
    return facts


def _favourable(result: Result) -> str:
    label, classes = result.question["favourable"], result.question.get("classes")
    return f"label {label}" + (f" ({classes[label]})" if classes and classes[label] != str(label) else "")


def _rate_in_words(bounds: Probability) -> str:
    if bounds.lower == bounds.upper:
        return figures.near(bounds.lower)
    return f"{figures.below(bounds.lower)} to {figures.above(bounds.upper)}"


def head_in_words(head: str, softmax: bool) -> str:
    return _HEADS.get((head, softmax), head)


def bounds_in_words(probability: Probability, eps: float) -> str:
    lower, estimate, upper = figures.bounds(probability.lower, probability.estimate, probability.upper, eps)
    if lower == upper:
        return f"exactly {lower}"
    if probability.lower == probability.upper:
        return figures.against(probability.lower, eps)
    reach = f"at most {upper}" if lower == "0" and upper != "1" else f"between {lower} and {upper}"
    return reach if estimate in (None, "0") else f"{reach}, estimated {estimate}"


def polyhedra_in_words(count: int) -> str:
    return f"{count:,} {'polyhedron' if count == 1 else 'polyhedra'}"


def ground_in_words(evidence: Evidence | None, confidence: float, stopped: Stop) -> str:
    if evidence == "statistical":
        return f"statistical evidence, at {figures.percent(confidence)} confidence"
    return "proved" if evidence == "proof" else _STOPS.get(stopped, "not settled")


def headline(result: Result) -> str:
    ground = ground_in_words(result.evidence, result.confidence, result.stopped)
    noun = wording_of(result.question).sample
    samples = f", {counted(result.work.samples, noun)} sampled" if result.work.samples else ""
    return f"{result.verdict}: {ground} ({result.work.seconds:.1f} s{samples}){assumption(result)}"


def assumption(answer: Result | Profile) -> str:
    """Return a caveat to append to a verdict if the user gave no input distribution, or else an empty string."""
    if ASSUMED in answer.notes:
        return ", for inputs assumed uniform on [0, 1]"
    on_region = (answer.question["distribution"] or {}).get("kind") == "region"
    return ", for inputs assumed uniform on the specification's region" * on_region


def probability_in_words(result: Result) -> str:
    text = bounds_in_words(result.probability, result.question["eps"])
    if result.verdict == "violated" and result.probability.lower == 0:
        # One pair refutes eps = 0, but gives p no lower bound.
        return "above 0, and " + text.replace("between 0 and", "at most")
    law, bounds = result.question["distribution"] or {}, result.probability
    if "rows" in law and "delta" not in result.question and bounds.lower == bounds.upper > 0:
        return f"{text} ({round(bounds.lower * law['rows']):,} of {counted(law['rows'], 'row')})"
    if result.evidence is None:
        ground = "proved" if result.confidence == 1 else f"at {figures.percent(result.confidence)} confidence"
        return f"{text} ({ground})"
    return text


def question_in_words(question: Mapping[str, Any]) -> str:
    return bare_question(question) + terms_in_words(question)


def terms_in_words(question: Mapping[str, Any]) -> str:
    """Return the question's norm and decision rule in brackets, after a space, or "" if it has neither."""
    terms = [NORMS[question["norm"]]] if uses_norm(question) else []
    terms += [f"decision {decision_in_words(question)}"] if "decision" in question else []
    return f" ({'; '.join(terms)})" * bool(terms)


def setting_facts(question: Mapping[str, Any]) -> list[Entry]:
    facts: list[Entry] = []
    if law := question["distribution"]:
        is_cut = question.get("rows", law.get("rows")) != law.get("rows")
        first = f"; the first {question['rows']:,}" if is_cut else ""
        near = ""
        if "delta" in question and wording_of(question).sample == "input":
            near = f"; {perturbed(question, 'copy', figures.exact(question['delta']))}"
        facts.append(("inputs", law["description"] + wording_of(question).scope + first + near))
    for side in ("input", "output"):
        if units := question.get(f"{side}_units"):
            facts.append(("units", f"{side}s are divided by {listed([f'{unit:.6g}' for unit in units])}"))
    for attribute in question.get("protected", ()):
        if len(places := attribute["inputs"]) > 1:
            facts.append(("together", listed([input_name(question, i) for i in places])))
    if question.get("fixed"):
        facts.append(("fixed", listed([input_name(question, i) for i in question["fixed"]])))
    return facts
