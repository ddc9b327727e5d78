"""A collection and its runs in plain words."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from frontends.data.messages import counted, listed
from verifier.blackbox.results import WORST_FIRST, Collection, Run
from verifier.report.wording import answers, figures
from verifier.report.wording.layout import Entry, Marked, Table, columns, entries

_WIDEST = 300


def describe_collection(collection: Collection, *, examples: int = 3) -> list[str]:
    lines = []
    for run in collection.runs:
        lines += [heading(run), *entries(run_facts(collection, run, examples)), ""]
    return [*lines, summary(collection)]


def heading(run: Run) -> str:
    return f"{run.property}: {run.status}; {run.message}"


def summary(collection: Collection) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in totals(collection).items())
    return f"collection {collection.collection} ({name_of(collection)}): {counts}" + "".join(
        f"; {each}" for each in _history(collection)
    )


def name_of(collection: Collection) -> str:
    return f"{collection.project}/{collection.subject}"


def totals(collection: Collection) -> dict[str, int]:
    statuses = [run.status for run in collection.runs]
    return {status: statuses.count(status) for status in WORST_FIRST if status in statuses}


def _history(collection: Collection) -> list[str]:
    words = [f"a replay of collection {collection.replay_of}"] * bool(collection.replay_of)
    words += ["resumed, so some answers are from an earlier attempt"] * collection.resumed
    return words + [collection.state] * (collection.state != "finished")


def run_facts(collection: Collection, run: Run, examples: int) -> list[Entry]:
    facts: list[Entry] = [("cases", cases_in_words(run))]
    facts += [("metrics", metric_table(collection, run))] * bool(run.metrics)
    for finding in run.findings:
        facts += [("found", finding["title"]), ("", finding_table(finding))]
    facts += [(each["outcome"], f"case {each['number']}: {reason(each)}") for each in run.examples[:examples]]
    facts += [("advice", run.advice)] if run.advice else []
    return facts + [("note", note) for note in run.notes]


def cases_in_words(run: Run) -> str:
    counts = run.cases
    parts = {"passed": counts.passed, "failed": counts.failed, "errored": counts.errored}
    parts["undecided" if run.finished else "not reached"] = counts.generated - counts.executed
    words = ", ".join(f"{count:,} {outcome}" for outcome, count in parts.items() if count)
    return f"{counts.generated:,}: {words}" if words else "none"


def metric_table(collection: Collection, run: Run, *, explained: bool = False) -> Table:
    rows = []
    for name, value in run.metrics.items():
        low, high = run.intervals.get(name, (None, None))
        ends = (
            figures.below(low) if low is not None else "-inf",
            figures.above(high) if high is not None else "inf",
        )
        is_infinite = value is None and (high is None and low is not None)
        row = [
            name,
            "infinite" if is_infinite else amount(value),
            " to ".join(ends) if name in run.intervals else "",
        ]
        rows.append(row + [run._meanings.get(name, "")] * explained)
    bounds = (
        "bounds" if collection.type == "network" else f"{figures.percent(collection.confidence)} interval"
    )
    return Table(
        ["metric", "value", bounds if run.intervals else "", *["meaning"] * explained], rows, right=(1,)
    )


def amount(value: float | None) -> str:
    """A share that is not the whole never reads as 1."""
    if value is None:
        return "undefined"
    if value == int(value) and abs(value) < 1e15:
        return f"{int(value):,}"
    return figures.below(value, 4) if 0.999 < value < 1 else figures.near(value, 4)


def finding_table(finding: Mapping[str, Any]) -> Table:
    rows = [[cell if isinstance(cell, str) else amount(cell) for cell in row] for row in finding["rows"]]
    numeric = {
        place for row in finding["rows"] for place, cell in enumerate(row) if not isinstance(cell, str)
    }
    return Table(finding["head"], rows, right=numeric)


def reason(example: Mapping[str, Any]) -> str:
    return str(example["explanation"].get("text") or f"it is {example['outcome']}, with no reason given")


def sample_facts(example: Mapping[str, Any]) -> list[Entry]:
    """Rows are set side by side, with only what differs from the first. Other samples are shown as JSON."""
    samples, predictions = example["samples"], example["predictions"]
    facts = _changed_words(example["explanation"].get("parts", ()))
    if all(isinstance(each, str) for each in samples):
        rows = [
            [_brief(text), _answer(each), _entities(each)]
            for text, each in zip(samples, predictions, strict=True)
        ]
        facts.append(("samples", Table(["text", "answer", "entities" * any(row[2] for row in rows)], rows)))
    elif all("turns" in each for each in predictions):
        facts += [("dialog", _dialog(*pair)) for pair in zip(samples, predictions, strict=True)]
    elif all(
        isinstance(each, dict) and not any(isinstance(cell, list | dict) for cell in each.values())
        for each in samples
    ):
        first = samples[0]
        rows = [
            [name, _cell(cell), *("" if each[name] == cell else _cell(each[name]) for each in samples[1:])]
            for name, cell in first.items()
        ]
        head = ["", *(f"sample {number}" for number in range(1, len(samples) + 1))]
        note = "an empty cell is as in sample 1" * (len(samples) > 1)
        facts.append(
            ("samples", Table(head, [*rows, ["the model's answer", *map(_answer, predictions)]], note=note))
        )
    else:
        for sample, prediction in zip(samples, predictions, strict=True):
            facts += [("sample", _brief(sample)), ("answer", _answer(prediction))]
    if left := example["all_samples"] - len(samples):
        facts.append(("", f"and {counted(left, 'more sample')}"))
    # A dialog's reference is its script, of which the explanation names the part that matters.
    shown = (
        each for each in example["reference"].items() if each[0] != "turns" and each[1] not in (None, [])
    )
    return facts + [(name, _referred(value)) for name, value in shown]


def _referred(value: Any) -> str:
    if isinstance(value, list) and not any(isinstance(each, list | dict) for each in value):
        return _brief(", ".join(map(_referred, value)))
    return f"{value:.6g}" if isinstance(value, float) else _brief(value)


def _changed_words(parts: Sequence[Sequence[str]]) -> list[Entry]:
    return [
        (label, Marked([(_brief(part[side]), part[0] != part[1]) for part in parts if part[side]]))
        for side, label in enumerate(("before", "after") if parts else ())
    ]


def _dialog(sample: Mapping[str, Any], prediction: Mapping[str, Any]) -> Table:
    rows = [
        [_brief(text), _answer(each), _entities(each), _brief(each.get("reply", ""))]
        for text, each in zip(sample["turns"], prediction["turns"], strict=True)
    ]
    return Table(["user", "intent", "entities", "reply"], rows)


def _entities(prediction: Mapping[str, Any]) -> str:
    return _brief(
        ", ".join(f"{each['entity']} = {_cell(each['value'])}" for each in prediction.get("entities", ()))
    )


def _cell(value: Any) -> str:
    return "(missing)" if value is None else str(value)


def _answer(prediction: Mapping[str, Any]) -> str:
    if "label" in prediction:
        confidence = prediction.get("confidence")
        return _cell(prediction["label"]) + ("" if confidence is None else f" ({amount(confidence)})")
    if "result" in prediction:
        return str(prediction["result"].get("verdict", "measured"))
    return "error" if "error" in prediction else _brief(next(iter(prediction.values())))


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST // 2]} ... {text[-_WIDEST // 2 :]}"


def model_in_words(collection: Collection) -> str:
    return next(
        (str(collection.model[name]) for name in ("url", "onnx", "python") if name in collection.model), ""
    )


def setting_facts(collection: Collection) -> list[Entry]:
    facts: list[Entry] = [
        (
            "collection",
            "; ".join([f"{collection.collection}, started {collection.started}", *_history(collection)]),
        ),
        ("subject", f"{name_of(collection)}, {collection.type}"),
        ("model", model_in_words(collection)),
    ]
    facts += [
        (file["role"], file["name"] + ("" if file["rows"] is None else f", {counted(file['rows'], 'row')}"))
        for file in collection.data
    ]
    facts += [("what if", f"{name} = {_brief(value)}") for name, value in collection.what_if.items()]
    facts += answers.hash_facts([(file["name"], file["sha256"]) for file in collection.data]) * bool(
        collection.data
    )
    return [
        *facts,
        ("seed", str(collection.seed)),
        ("versions", answers.versions_in_words(collection.versions)),
    ]


def parameters_in_words(run: Run) -> str:
    return (
        "; ".join(
            f"{name} = {_brief(value)}"
            for name, value in run.parameters.items()
            if value not in (None, [], {})
        )
        or "none"
    )


def describe_comparison(compared: Mapping[str, Any]) -> list[str]:
    before, after = compared["before"], compared["after"]
    lines = []
    for run in compared["runs"]:
        rows = [
            [
                name,
                amount(each["before"]),
                amount(each["after"]),
                f"{each['change']:+.4g}" if each["change"] else "",
            ]
            for name, each in run["metrics"].items()
        ]
        facts: list[Entry] = [("cases", _moves(run["cases"]))]
        facts += [
            ("metrics", Table(["metric", f"in {before}", f"in {after}", "change"], rows, right=(1, 2, 3)))
        ] * bool(rows)
        facts += [("note", f"The runs differ in {listed(run['parameters'])}.")] * bool(run["parameters"])
        was, now = (run["status"][side] or "not run" for side in ("before", "after"))
        lines += [
            f"{run['property']}: {f'still {now}' if was == now else f'{was}, then {now}'}",
            *entries(facts),
            "",
        ]
    differences = (
        f"differ in {listed(compared['differences'])}"
        if compared["differences"]
        else "have the same settings"
    )
    return [*lines, f"collections {before} and {after} {differences}"]


def _moves(cases: Mapping[str, int]) -> str:
    if not cases["shared"]:
        return "none in common; `verify runs replay` sends the same ones"
    return (
        f"{cases['shared']:,} in common: {cases['fixed']:,} fixed, {cases['broken']:,} newly failing, "
        f"{cases['still_failing']:,} still failing"
    )


def describe_history(collections: list[Collection]) -> list[str]:
    rows = [
        [
            str(each.collection),
            each.started.removesuffix("+00:00").replace("T", " "),
            name_of(each),
            each.status if each.state == "finished" else each.state,
            ", ".join(f"{count} {status}" for status, count in totals(each).items()),
            model_in_words(each) + f" (replay of {each.replay_of})" * bool(each.replay_of),
        ]
        for each in collections
    ]
    return columns([["collection", "started (UTC)", "subject", "status", "runs", "model"], *rows], right=(0,))
