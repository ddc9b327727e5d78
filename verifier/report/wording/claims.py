"""Puts a verdict, its evidence and its assumptions into full sentences, for readers of the HTML report."""

from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from frontends.data.messages import counted
from verifier.report.wording.figures import exact, percent
from verifier.report.wording.layout import Entry
from verifier.report.wording.properties import asks_chance, input_name, perturbed, uses_norm, verdict_claim
from verifier.report.wording.verdicts import NORMS, decision_in_words, setting_facts
from verifier.results import Function, LocalResult, Result

_UNSETTLED = {"timeout": "The time ran out", "interrupted": "The search was interrupted"}


def claim(result: Result) -> str:
    if isinstance(result, LocalResult):
        return _of_rows(result)
    return verdict_claim(result.question, result.verdict)


def _of_rows(result: LocalResult) -> str:
    question, verdicts = result.question, Counter(row.verdict for row in result.rows)
    nearly = f"but a share {exact(question['eps'])} of the " * bool(question["eps"])
    kept = f"its label on all {nearly}{perturbed(question, 'copies', exact(question['delta']))}"
    rows = counted(question["rows"], "row")
    return {
        "holds": f"Each row keeps {kept}.",
        "violated": f"Each row was to keep {kept}. That fails for {verdicts['violated']:,} of {rows}.",
        "unknown": f"It is not known whether each row keeps {kept}.",
    }[result.verdict]


def evidence_in_words(result: Result) -> str:
    if result.evidence == "proof":
        return "A proof, with no appeal to chance."
    confidence = (
        f"A run like this one gives bounds that contain p with {percent(result.confidence)} confidence. "
        "That does not cover trying seeds until one gives the wanted answer."
    )
    if result.evidence == "statistical":
        return f"Statistical, not a proof. {confidence}"
    cause = _UNSETTLED.get(result.stopped, "The method could do no more")
    unsettled = f"None. {cause}, so the property may hold or fail."
    has_bounds = result.confidence < 1 and asks_chance(result.question)
    return f"{unsettled} {confidence}" if has_bounds else unsettled


def arithmetic_in_words(function: Function, replayed: bool, covers_deployed: bool = False) -> str:
    every = "in its own types, for every order of summation, with or without fused multiply-add"
    if function == "deployed":
        return f"Deployed: the file {every}."
    if function == "file":
        return (
            "The file as it runs: in its own types, in a default session of onnxruntime. It was only run, and nothing "
            "is claimed of the real function, or of another runtime or processor."
        )
    real = "Real numbers: the exact function that the weights define. The verifier's own rounding is accounted for."
    if covers_deployed:
        return f"{real} The proof also covers the file {every}."
    if replayed:
        return (
            f"{real} The file was also run by onnxruntime on some draws. That is a test of it, and no proof."
        )
    return f"{real} The file rounds as it runs, and may behave otherwise."


def assumed_facts(question: Mapping[str, Any]) -> list[Entry]:
    settings = setting_facts(question)
    inputs = str(dict(settings).get("inputs", "every input that the specification allows"))
    scope = "Nothing is claimed about other inputs."
    if asks_chance(question):
        scope = "Under another distribution, p may be quite different."
    facts: list[Entry] = [("inputs", f"{inputs[:1].upper()}{inputs[1:]}. {scope}")]
    facts += [("distance", NORMS[question["norm"]])] if uses_norm(question) else []
    facts += [("decision", decision_in_words(question))] if "decision" in question else []
    return facts + [fact for fact in settings if fact[0] != "inputs"]


def question_in_brief(question: Mapping[str, Any]) -> str:
    """Return a short name for a question, such as `lipschitz k=2.5 delta=0.01 eps=1e-09`."""
    parts = [PurePath(question["specification"]["name"]).name] if "specification" in question else []
    parts += ["label"] * (question["property"] == "equivalence" and "decision" in question)
    parts += [",".join(each["name"] for each in question["protected"])] if "protected" in question else []
    for name in ("increasing", "decreasing"):
        parts += (
            [f"{name}={','.join(input_name(question, i) for i in question[name])}"]
            if question.get(name)
            else []
        )
    for name in ("k", "tolerance", "delta", "eps"):
        value = question.get(name)
        if value is not None and (name != "eps" or asks_chance(question)):
            parts.append(f"{name}={','.join(map(exact, value if isinstance(value, list) else [value]))}")
    return " ".join([question["property"], *parts])
