"""Drafts a suite file from a data file. Its guesses are written out, for the user to correct."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from frontends.data.frames import Column, Frame
from frontends.data.source import NESTED
from frontends.errors import InputError
from verifier.report.wording.layout import printable
from verifier.testing.blackbox import files
from verifier.testing.blackbox.columns import positions
from verifier.testing.blackbox.labelled import refuse_amounts
from verifier.testing.blackbox.models.presets import PRESETS
from verifier.testing.language.rewriting import REWRITERS
from verifier.testing.suites import guessing

Lines = Iterator[str]

LEFT_OUT = "# Left out: "
"""The prefix of each comment about a column that the draft withholds from the model without being asked."""


def draft(
    data: str,
    folder: str,
    *,
    kind: str | None,
    table: Mapping[str, Any],
    source: Mapping[str, str],
    checks_cells: bool = False,
) -> str:
    """Return the text of a suite file for `data`, with its paths relative to `folder`.

    `table` has the keys label, ignore, categorical, names, header and encoding, each of which may be None.
    With `checks_cells`, a stray word in a column of numbers is refused now, since it would mislead the guesses.
    """
    if data.lower().endswith(".onnx"):
        return _document(data, "network", ['# data = "inputs.npy"', *_network(_relative(folder, data))])
    if kind == "network":
        return _of_a_network(data, folder, table, source.get("onnx", "model.onnx"))
    source = {name: _relative(folder, value) if name == "onnx" else value for name, value in source.items()}
    if kind in ("text", "conversation") or (kind is None and guessing.holds_texts(data, table)):
        return _of_texts(data, folder, kind, table, source)
    frame = files.whole_frame(opened := files.open_table({**table, "data": data}))
    chosen = {
        name: [frame.names[place] for place in positions(name, table[name], frame.names)]
        for name in ("label", "ignore", "categorical")
    }
    names, time = frame.names, guessing.time_column(frame, is_wanted=kind == "timeseries")
    others = [name for name in names if name not in (*chosen["label"], time and time.name)]
    index = [names[place] for place in opened.index_columns if names[place] in others]
    lists = [name for name in others if frame[name].values == (NESTED,)]
    frame = frame.only(name for name in names if name not in (*index, *lists))
    if checks_cells and any(column.kind == "text" for column in frame.columns):
        free = [*index, *lists, *chosen["ignore"], *chosen["categorical"]]
        files.whole_frame(opened, {**dict.fromkeys(chosen["label"], "codes"), **dict.fromkeys(free, "any")})
    if not kind:
        is_series = time and not chosen["label"] and guessing.looks_measured(frame, time)
        kind = "timeseries" if is_series else "tabular"
    head = _data_keys(_relative(folder, data), table, names=names if table["names"] else None)
    if kind == "timeseries":
        return _document(data, kind, [*head, *_timeseries(frame, time, source)])
    return _document(data, kind, [*head, *_tabular(frame, chosen, source, lists)])


def _data_keys(path: str, table: Mapping[str, Any], **others: Any) -> list[str]:
    given = {"data": path, "encoding": table.get("encoding"), "header": table["header"], **others}
    return [_key(name, value) for name, value in given.items() if value is not None]


def _of_texts(
    data: str, folder: str, kind: str | None, table: Mapping[str, Any], source: Mapping[str, str]
) -> str:
    texts = guessing.texts_in(data, table)
    kind = kind or ("conversation" if (texts.label or "").lower().startswith("intent") else "text")
    names = files.names_of(table) or None
    lines = _data_keys(_relative(folder, data), table, names=names, text=texts.text, label=texts.label)
    lines += [_key("categorical", codes)] if (codes := table["categorical"]) else []
    if texts.label and not codes:
        refuse_amounts(texts.label, texts.counts())
    lines += _left_out(
        texts.left_out, "a model of texts gets one column; to send several, use --type tabular"
    )
    lines.append('# test_data = "test.csv"  # texts that the model was not trained on')
    preset = 'preset = "hugging-face"' if kind == "text" else 'preset = "rasa"  # or watson-assistant'
    lines += _model(source, [preset])
    gate = "# min = { accuracy = 0.9 }  # without a gate, it only reports"
    lines += _section("correctness" if kind == "text" else "intent", texts.label is not None, gate)
    if kind == "conversation":
        lines += [*_section("entity", True), *_section("dialog_flow", False, 'dialogs = "dialogs.toml"')]
    for name, needs in REWRITERS.items():
        lines += _section(name, not needs, *["# needs probverify[text]"] * bool(needs))
    return _document(data, kind, lines)


def _of_a_network(data: str, folder: str, table: Mapping[str, Any], model: str) -> str:
    label = table["label"][0] if table["label"] else None
    protected: list[str] = []
    with suppress(InputError):  # the data may be arrays or images, which have no named columns
        frame = files.whole_frame(files.open_table({**table, "data": data}))
        left_out = files.places_of([table["label"], table["ignore"]], frame.names)
        inputs = (column for place, column in enumerate(frame.columns) if place not in left_out)
        protected = [column.name for column in inputs if guessing.is_protected(column)]
    stated = {name: table[name] or None for name in ("ignore", "categorical")}
    lines = _data_keys(
        _relative(folder, data), table, names=files.names_of(table) or None, label=label, **stated
    )
    return _document(data, "network", [*lines, *_network(_relative(folder, model), protected, has_data=True)])


def _document(data: str, kind: str, lines: Sequence[str] | Lines) -> str:
    name = printable(Path(data).stem)
    advice = "# A draft. Check its guesses, then try it with `verify test FILE --dry-run`."
    subject = ["[subject]", _key("name", name), _key("type", kind), *lines]
    return "\n".join([advice, _key("project", name), "", *subject, ""])


def _tabular(
    frame: Frame, chosen: Mapping[str, list[str]], source: Mapping[str, str], lists: list[str]
) -> Lines:
    identifiers = (column.name for column in frame.columns if guessing.is_identifier(column))
    ignored = chosen["ignore"] or [name for name in identifiers if name not in chosen["label"]]
    ignored = list(dict.fromkeys([*ignored, *lists]))
    kept = [column for column in frame.columns if column.name not in ignored]
    label = frame[chosen["label"][0]] if chosen["label"] else guessing.label_column(kept)
    inputs = [column for column in kept if column is not label]
    protected = [column for column in inputs if guessing.is_protected(column)]
    groups = [column.name for column in protected if guessing.has_groups(column)]
    codes = chosen["categorical"]
    if label and label.name not in codes:
        refuse_amounts(label.name, label.counts())
    yield '# test_data = "test.csv"  # rows that the model was not trained on, for correctness'
    no_label = '# label = "COLUMN"  # the true labels, which never reach the model'
    yield _key("label", label.name) if label else no_label
    if not label and (target := guessing.regression_target(kept)):
        yield f"# {printable(repr(target.name))} holds amounts, and regressors cannot be tested yet"
    guessed = [name for name in ignored if name not in (*chosen["ignore"], *lists)]
    yield from _left_out(guessed, "every row has another value there, as for an identifier")
    nested = [name for name in lists if name not in chosen["ignore"]]
    yield from _left_out(nested, "a cell there holds several values")
    yield from [_key("ignore", ignored)] * bool(ignored)
    no_codes = '# categorical = ["COLUMN"]  # numbers that are codes, not amounts'
    yield _key("categorical", codes) if codes else no_codes
    presets = ", ".join(name for name in PRESETS if name != "mlflow")
    yield from _model(source, [f'preset = "mlflow"  # or {presets}'])
    gate = "# min = { accuracy = 0.9 }  # without a gate, it only reports"
    yield from _section("correctness", label is not None, gate)
    columns = _key("protected", [each.name for each in protected] or ["COLUMN"])
    yield from _section("individual_discrimination", bool(protected), columns)
    favourable = '# favourable = "LABEL"  # the label that people want'
    columns = _key("protected", groups or ["COLUMN"])
    yield from _section("group_discrimination", bool(groups), columns, favourable)
    has_amounts = any(column.kind in ("integer", "number") and column.name not in codes for column in inputs)
    gate = "# max = { flip_rate_reweighted = 0.05 }  # without a gate, any flip fails"
    yield from _section("adversarial_robustness", has_amounts or not (label or protected), gate)


def _timeseries(frame: Frame, time: Column | None, source: Mapping[str, str]) -> Lines:
    numbers = [each for each in frame.columns if each is not time and each.kind in ("integer", "number")]
    if time is None or not numbers:
        raise InputError(
            "a time series needs a column of times and one of numbers; give a table that has both"
        )
    value = max(reversed(numbers), key=lambda column: len(column.present))
    yield from (_key("time", time.name), _key("value", value.name))
    if series := [each.name for each in guessing.series_columns(frame, time)]:
        yield _key("series", series if len(series) > 1 else series[0])
    others = [name for name in frame.names if name not in (time.name, value.name, *series)]
    yield from _left_out(others, "to send a column with each point, list it under covariates")
    yield "horizon = 6"
    template = """template = '{"history": {{history}}, "horizon": {{horizon}}}'"""
    yield from _model(source, [template, 'forecast_path = "$.forecast[*]"'])
    for name in ("small_linear_change", "unordered_data", "large_linear_change"):
        yield from _section(name, True)


def _network(model: str, protected: Sequence[str] = (), *, has_data: bool = False) -> Lines:
    yield from ("", "[model]", _key("onnx", model))
    law = [] if has_data else ["uniform = [0, 1]"]
    question = ["eps = 1e-4", "delta = 0.01", "k = 10  # `verify profile` shows which k holds"]
    yield from _section("probabilistic_robustness", True, *question, *law)
    copy = ['other = "copy.onnx"', 'tolerance = 0.01  # or else property = "label"']
    yield from _section("equivalence", False, *copy, *law)
    share = "# eps = 0.01  # without it, any input whose label changes fails"
    gate = "# min = { favourable_ratio = 0.8 }"
    yield from _section(
        "fairness", bool(protected), _key("protected", protected or ["COLUMN"]), *law, share, gate
    )
    yield from _section("monotone", False, 'increasing = ["COLUMN"]', *law)
    gate = "# min = { coverage = 0.5 }  # without a gate, it only reports"
    yield from _section("triplet_coverage", has_data, gate)


def _model(source: Mapping[str, str], of_a_url: Sequence[str]) -> Lines:
    yield from ("", "[model]")
    yield from (_key(name, value) for name, value in source.items())
    if not source:
        yield 'url = "${MODEL_URL}"  # or else onnx = "model.onnx", or python = "module:function", with no other key'
    if not source or "url" in source:
        yield from (*of_a_url, '# headers = { Authorization = "Bearer ${MODEL_TOKEN}" }')


def _section(name: str, applies: bool, *lines: str) -> Lines:
    yield ""
    for line in (f"[properties.{name}]", *lines):
        yield line if applies or line.startswith("#") else f"# {line}"


def _left_out(names: Sequence[str], reason: str) -> list[str]:
    return [f"{LEFT_OUT}{printable(', '.join(map(repr, names)))}; {reason}"] * bool(names)


def _relative(folder: str, path: str) -> str:
    return path if os.path.isabs(path) else os.path.relpath(path, folder or ".")


def _key(name: str, value: Any) -> str:
    """Format a TOML assignment. JSON's strings, numbers and lists are valid TOML once DEL is escaped."""
    return f"{name} = " + json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
