"""A result in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

from frontends.data.messages import counted, listed
from verifier.cli import figures
from verifier.cli.figures import exact
from verifier.cli.layout import Entry, columns, entries
from verifier.results import Counterexample, Probability, Result

_SHOWN = 8  # entries of a counterexample's input, and of its output

_NORMS = {"inf": "max norm", "2": "2-norm", "1": "1-norm"}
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


def describe(result: Result) -> list[str]:
    question, model = result.question, result.model
    facts: list[Entry] = [
        ("p", _probability(result)),
        ("question", _question(question)),
        ("inputs", question["distribution"]["description"]),
        *_measures(question),
        ("model", f"{model['name']}, output {', '.join(model['outputs'])}"),
        ("head", head_in_words(model["head"], model["softmax"])),
    ]
    if pair := result.counterexample:
        facts += [("violation", _ratios(pair, question["k"])), ("", _pair(pair, question))]
    facts += [("note", note) for note in result.notes]
    return [_headline(result), *entries(facts)]


def head_in_words(head: str, softmax: bool) -> str:
    return _HEADS.get((head, softmax), head)


def bounds_in_words(probability: Probability, eps: float) -> str:
    lower, estimate, upper = figures.bounds(probability.lower, probability.estimate, probability.upper, eps)
    if lower == upper:
        return f"exactly {lower}"
    reach = f"at most {upper}" if lower == "0" and upper != "1" else f"between {lower} and {upper}"
    return reach if estimate in (None, "0") else f"{reach}, estimated {estimate}"


def _headline(result: Result) -> str:
    if result.evidence == "proof":
        ground = "proved"
    elif result.evidence == "statistical":
        ground = f"statistical evidence, at {figures.percent(result.confidence)} confidence"
    else:
        ground = _STOPS.get(result.stopped, "not settled")
    samples = f", {counted(result.work.samples, 'pair')} sampled" if result.work.samples else ""
    return f"{result.verdict}: {ground} ({result.work.seconds:.1f} s{samples})"


def _probability(result: Result) -> str:
    text = bounds_in_words(result.probability, result.question["eps"])
    if result.verdict == "violated" and result.probability.lower == 0:
        # One pair refutes eps = 0, but gives p no lower bound.
        return "above 0, and " + text.replace("between 0 and", "at most")
    if result.evidence is None and result.confidence < 1:
        return f"{text} (at {figures.percent(result.confidence)} confidence)"
    return text


def _question(question: Mapping[str, Any]) -> str:
    eps, k, delta = (exact(question[key]) for key in ("eps", "k", "delta"))
    return (
        f"is p at most {eps}? p is the chance that two inputs within {delta} of each other give outputs "
        f"more than {k} times as far apart ({_NORMS[question['norm']]})"
    )


def _measures(question: Mapping[str, Any]) -> list[Entry]:
    facts: list[Entry] = [
        ("units", f"{side}s are divided by {listed([f'{unit:.6g}' for unit in units])}")
        for side in ("input", "output")
        if (units := question[f"{side}_units"])
    ]
    if question["fixed"]:
        facts.append(("fixed", listed([_input_name(question, i) for i in question["fixed"]])))
    return facts


def _ratios(pair: Counterexample, k: float) -> str:
    runtime = (
        "undefined in its precision" if pair.ratio_runtime is None else figures.against(pair.ratio_runtime, k)
    )
    return (
        f"the outputs of this pair are {figures.against(pair.ratio, k)} times as far apart as its inputs "
        f"({'confirmed' if pair.confirmed else 'replayed only'}; onnxruntime: {runtime})"
    )


def _pair(pair: Counterexample, question: Mapping[str, Any]) -> list[str]:
    inputs = _most_changed(pair.x, pair.x_prime, question["input_units"])
    outputs = _most_changed(pair.y, pair.y_prime, question["output_units"])
    rows = [["", "x", "x'"]]
    rows += [[_input_name(question, i), *figures.apart(pair.x[i], pair.x_prime[i])] for i in inputs]
    rows += [[f"output {i}", *figures.apart(pair.y[i], pair.y_prime[i])] for i in outputs]
    cut = [
        f"{len(shown)} of {len(values):,} {side}"
        for side, shown, values in (("inputs", inputs, pair.x), ("outputs", outputs, pair.y))
        if len(shown) < len(values)
    ]
    return columns(rows) + ([f"(the {' and '.join(cut)} that differ most; --json has all)"] if cut else [])


def _most_changed(a: Sequence[float], b: Sequence[float], units: Sequence[float] | None) -> list[int]:
    if len(a) <= _SHOWN:
        return list(range(len(a)))
    ranked = sorted(range(len(a)), key=lambda i: -abs(b[i] - a[i]) / (units[i] if units else 1))
    return sorted(ranked[: _SHOWN // 2])


def _input_name(question: Mapping[str, Any], position: int) -> str:
    return str(question["input_names"][position]) if question["input_names"] else f"input {position}"
